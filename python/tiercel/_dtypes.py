"""NumPy's types for the engine's, including those that only ml_dtypes has."""

from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tiercel import _core
from tiercel._errors import InvalidArgumentError

# A type of NumPy's, or a number of ONNX's.
ElementType = DTypeLike | int

# ONNX's number for each of the engine's names.
ELEMENT_TYPES = _core.element_types()
PACKED = ("int4", "uint4", "int2", "uint2", "float4_e2m1fn")

_NAMES = {number: name for name, number in ELEMENT_TYPES.items()}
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


# NumPy works out a type's name slowly, and each length of string is another type.
@lru_cache(maxsize=256)
def name_of(dtype: np.dtype[Any]) -> str:
    """The engine's name for a type of NumPy's."""
    if dtype.kind in "OSTU":
        return "string"
    if dtype.name not in ELEMENT_TYPES:
        raise InvalidArgumentError(f"expected an element type that ONNX has, found {dtype}")
    return dtype.name


def element_name(element_type: ElementType) -> str:
    """The engine's name for a type as a caller gives it."""
    try:
        if isinstance(element_type, int | np.integer):
            return _NAMES[int(element_type)]
        if element_type is not None:
            return name_of(np.dtype(element_type))
    except (KeyError, TypeError):
        pass
    raise InvalidArgumentError(
        f"element_type: expected a NumPy type or ONNX's number for one, found {element_type!r}"
    )


def to_bits(array: NDArray[Any]) -> NDArray[Any]:
    """An array of numbers in the form in which the engine is shown it."""
    bits_dtype = number_type(name_of(array.dtype)).bits_dtype
    return array if bits_dtype is None else array.view(bits_dtype)
