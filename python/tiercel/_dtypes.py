"""NumPy's types for the engine's, including those that only ml_dtypes has."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

_LOW_PRECISION = ("bfloat16", "float8_", "float4_", "int4", "uint4", "int2", "uint2")


@dataclass(frozen=True)
class NumberType:
    """An element type other than string."""

    dtype: np.dtype[Any]
    kind: str
    """"i" for bool and the integers, "f" for floats, "c" for complex numbers."""
    lowest: int | float
    highest: int | float
    """For floats, the limits lie just beyond the largest finite values."""
    bits_dtype: np.dtype[Any] | None
    """The integer type as which the engine is shown an array whose own type is not NumPy's."""


@cache
def number_type(name: str) -> NumberType:
    """Takes the engine's name for the type. The native extension calls this too."""
    limits: Any = np
    if name.startswith(_LOW_PRECISION):
        # Imported late, so that programs that have no use for it start sooner.
        import ml_dtypes

        limits = ml_dtypes
        dtype = np.dtype(getattr(ml_dtypes, name))
    else:
        dtype = np.dtype(name)
    bits_dtype = None if limits is np else np.dtype(f"u{dtype.itemsize}")
    if name == "bool":
        return NumberType(dtype, "i", 0, 1, bits_dtype)
    if "int" in name:
        return NumberType(dtype, "i", limits.iinfo(dtype).min, limits.iinfo(dtype).max, bits_dtype)
    highest = float(limits.finfo(dtype).max) * (1 + float(limits.finfo(dtype).eps) / 4)
    return NumberType(dtype, "c" if "complex" in name else "f", -highest, highest, bits_dtype)
