"""Brings what a caller feeds into the form that the engine reads in place."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel._core import TypeInfo, ValueKind
from tiercel._errors import InvalidArgumentError, UnsupportedError

Preparer = Callable[[object], object]

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_DTYPES = {name: np.dtype(name) for name in ("bool", "float16", "float32", "float64", *_INTEGERS)}

# For each kind of element, the kinds of Python's numbers that may stand for it.
_LITERAL_KINDS = {"b": "b", "i": "biu", "u": "biu", "f": "biuf"}


def make_preparer(name: str, declared: TypeInfo) -> Preparer:
    """Looks at an input's type once, so that each run has little left to do."""
    element = declared.element
    if declared.kind is ValueKind.OPTIONAL and element is not None:
        return partial(_prepare_optional, make_preparer(name, element))
    if declared.kind is ValueKind.SEQUENCE and element is not None:
        return partial(_prepare_sequence, name, make_preparer(name, element))
    if declared.kind is ValueKind.TENSOR and declared.dtype in _DTYPES:
        return partial(_prepare_tensor, name, _DTYPES[declared.dtype])
    return partial(_refuse, name, f"{declared.kind.name.lower()} of {declared.dtype}")


def _refuse(name: str, declared: str, value: object) -> object:
    raise UnsupportedError(
        f"input {name!r}: expected a type among {', '.join(_DTYPES)}, "
        f"but the model declares a {declared}"
    )


def _prepare_optional(prepare: Preparer, value: object) -> object:
    return None if value is None else prepare(value)


def _prepare_sequence(name: str, prepare: Preparer, value: object) -> list[object]:
    if not isinstance(value, list | tuple):
        raise InvalidArgumentError(f"input {name!r}: expected a list, found {type(value).__name__}")
    return [prepare(element) for element in value]


def _prepare_tensor(name: str, dtype: np.dtype[Any], value: object) -> NDArray[Any]:
    if type(value) is np.ndarray:
        array = value
    elif hasattr(value, "__array__") or isinstance(value, memoryview):
        array = np.asarray(value)
    else:
        array = _from_literal(name, dtype, value)
    flags = array.flags
    if array.dtype == dtype and flags.c_contiguous and flags.aligned:
        return array
    # Only the layout may be changed. Another element type is most likely the caller's mistake.
    if not np.can_cast(array.dtype, dtype, "equiv"):
        raise InvalidArgumentError(f"input {name!r}: expected {dtype}, found {array.dtype}")
    return np.array(array, dtype, order="C")


def _from_literal(name: str, dtype: np.dtype[Any], value: object) -> NDArray[Any]:
    """Numbers and nested lists have no element type of their own, so they take the input's."""
    expected = f"input {name!r}: expected an array or nested lists of {dtype}"
    try:
        numbers = np.array(value)
    except ValueError as error:
        raise InvalidArgumentError(f"{expected}, found lists of uneven shape") from error
    if numbers.size > 0 and numbers.dtype.kind not in _LITERAL_KINDS[dtype.kind]:
        raise InvalidArgumentError(
            f"{expected}, found {type(value).__name__} holding {numbers.dtype}"
        )
    array = numbers.astype(dtype)
    if dtype.kind != "f" and (wrapped := numbers[array != numbers]).size > 0:
        raise InvalidArgumentError(f"{expected}, found {wrapped[0]}, which is out of range")
    return array
