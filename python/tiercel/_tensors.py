"""Makes tensors of arrays and of Python's own numbers, strings and nested lists."""

from numbers import Complex, Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel import _core
from tiercel._dtypes import NumberType
from tiercel._faults import MismatchError, brief

# For each kind of element, the kinds of NumPy's types that convert to it without a closer look.
_PLAIN_KINDS = {"i": "biu", "f": "biuf", "c": "biufc"}


def numbers_from_array(wanted: NumberType, aspect: str, array: NDArray[Any]) -> NDArray[Any]:
    """The array itself wherever the engine can read it in place."""
    flags = array.flags
    if not (array.dtype == wanted.dtype and flags.c_contiguous and flags.aligned):
        # Only the layout may be changed. Another element type is most likely the caller's mistake.
        if not np.can_cast(array.dtype, wanted.dtype, "equiv"):
            raise MismatchError(aspect, wanted.dtype, array.dtype)
        array = np.array(array, wanted.dtype, order="C")
    return array if wanted.bits_dtype is None else array.view(wanted.bits_dtype)


def numbers_from_literal(wanted: NumberType, aspect: str, value: object) -> NDArray[Any]:
    """Numbers have no element type of their own, so they take the input's, if they fit it."""
    try:
        numbers = np.array(value)
    except ValueError:
        raise _uneven(wanted.dtype) from None
    if numbers.dtype.kind not in _PLAIN_KINDS[wanted.kind]:
        numbers = _one_by_one(wanted, aspect, np.array(value, object))
    if numbers.dtype == wanted.dtype:
        return numbers_from_array(wanted, aspect, numbers)
    with np.errstate(all="ignore"):
        array = numbers.astype(wanted.dtype, order="C")
        lost = _lost(wanted, numbers, array)
    if np.count_nonzero(lost):
        path = np.argwhere(lost)[0].tolist()
        raise _out_of_range(wanted, aspect, numbers[tuple(path)].item(), path)
    return numbers_from_array(wanted, aspect, array)


def strings_from_array(aspect: str, array: NDArray[Any]) -> _core.Tensor:
    if array.dtype.kind not in "OSTU":
        raise MismatchError(aspect, "string", array.dtype)
    items = array.ravel().tolist()
    tensor = _core.encode_strings(items, array.shape)
    if isinstance(tensor, int):
        item = items[tensor]
        if isinstance(item, list | tuple | np.ndarray):
            raise _uneven("string")
        found = (
            f"{brief(item)}, which UTF-8 cannot encode" if isinstance(item, str) else brief(item)
        )
        raise MismatchError(
            aspect, "string", found, map(int, np.unravel_index(tensor, array.shape))
        )
    return tensor


def strings_from_literal(aspect: str, value: object) -> _core.Tensor:
    if type(value) is list:
        # Most lists are flat, such as a map's keys, and need no array.
        tensor = _core.encode_strings(value, (len(value),))
        if not isinstance(tensor, int):
            return tensor
    try:
        # As objects, because NumPy would turn numbers into text and drop trailing null characters.
        array = np.array(value, object)
    except ValueError:
        raise _uneven("string") from None
    return strings_from_array(aspect, array)


def _one_by_one(wanted: NumberType, aspect: str, items: NDArray[Any]) -> NDArray[Any]:
    """The slow way, for what NumPy finds no exact type for, and to say which item is at fault."""
    integer_type = np.int64 if wanted.lowest < 0 else np.uint64
    numbers = np.empty(items.shape, {"i": integer_type, "f": float, "c": complex}[wanted.kind])
    for path, item in np.ndenumerate(items):
        number = item.item() if isinstance(item, np.generic) else item
        if not _is_of_kind(number, wanted.kind):
            raise MismatchError(aspect, wanted.dtype, brief(number), path)
        if wanted.kind == "i" and not wanted.lowest <= number <= wanted.highest:
            raise _out_of_range(wanted, aspect, number, path)
        try:
            numbers[path] = number
        except OverflowError:
            raise _out_of_range(wanted, aspect, number, path) from None
    return numbers


def _is_of_kind(number: object, kind: str) -> bool:
    if kind == "i":
        return isinstance(number, Integral) or (isinstance(number, float) and number.is_integer())
    return isinstance(number, Real if kind == "f" else Complex)


def _lost(wanted: NumberType, numbers: NDArray[Any], array: NDArray[Any]) -> Any:
    """Where the conversion did more than round."""
    if wanted.kind == "i":
        if numbers.dtype.kind == "b":
            return np.False_
        return (numbers < wanted.lowest) | (numbers > wanted.highest)
    finite = np.isfinite(numbers)
    lost = finite != np.isfinite(array)
    if wanted.bits_dtype is not None:
        # A type without infinity gives NaN in its place, and one without either saturates.
        lost |= np.isnan(numbers) != np.isnan(array)
        lost |= finite & (abs(numbers.astype(float)) > wanted.highest)
    return lost


def _out_of_range(wanted: NumberType, aspect: str, number: object, path: Any) -> MismatchError:
    return MismatchError(aspect, wanted.dtype, f"{brief(number)}, which is out of range", path)


def _uneven(dtype: object) -> MismatchError:
    return MismatchError("shape", f"an array or nested lists of {dtype}", "lists of uneven shape")
