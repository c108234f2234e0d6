"""Checks what a caller feeds against the declared type, and brings it into the engine's form.

That form is None for an absent optional, a list for a sequence, a pair of keys and values for a
map, a `_core.Tensor` for strings, and an array that can be read in place for any other tensor.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tiercel import _dlpack, _tensors
from tiercel._core import TypeInfo, ValueKind
from tiercel._dtypes import number_type
from tiercel._errors import UnsupportedError
from tiercel._faults import MismatchError, brief

Preparer = Callable[[Any], object]

_SCALARS = (int, float, complex, str, bytes, np.generic)
_LITERALS = (list, Sequence, *_SCALARS)


@dataclass(frozen=True)
class _Place:
    """What errors call a wrong kind of value, and a wrong element type, in one kind of place."""

    kind: str
    element_type: str = "element type"


_INPUT = _Place("kind of value")
_SEQUENCE_ELEMENT = _Place("kind of sequence element")
_MAP_KEY = _Place("map key type", "map key type")
_MAP_VALUE = _Place("map value type", "map value type")


def make_preparer(declared: TypeInfo, place: _Place = _INPUT) -> Preparer:
    """Looks at a type once, so that each run has little left to do."""
    element = declared.element
    if declared.kind is ValueKind.TENSOR and declared.dtype != "undefined":
        return _TensorPreparer(declared.dtype, place).prepare
    if declared.kind is ValueKind.OPTIONAL and element is not None:
        return partial(_prepare_optional, make_preparer(element, place))
    if declared.kind is ValueKind.SEQUENCE and element is not None:
        return partial(_prepare_sequence, place, make_preparer(element, _SEQUENCE_ELEMENT))
    if declared.kind is ValueKind.MAP and element is not None:
        return _MapPreparer(declared.dtype, element, place).prepare
    return partial(_refuse, f"{declared.kind.name.lower()} of {declared.dtype}")


def _refuse(declared: str, value: object) -> object:
    raise UnsupportedError(
        f"expected an input that is a tensor, sequence, map or optional, found a {declared}"
    )


def _prepare_optional(prepare: Preparer, value: object) -> object:
    return None if value is None else prepare(value)


def _prepare_sequence(place: _Place, prepare: Preparer, value: object) -> list[object]:
    if not isinstance(value, list | tuple):
        raise MismatchError(place.kind, "a list", brief(value))
    return _prepare_each(prepare, enumerate(value))


def _prepare_each(prepare: Preparer, items: Iterable[tuple[object, object]]) -> list[object]:
    prepared = []
    for step, item in items:
        try:
            prepared.append(prepare(item))
        except MismatchError as mismatch:
            mismatch.path.insert(0, step)
            raise
    return prepared


class _TensorPreparer:
    from_array: Callable[[NDArray[Any]], object]
    from_literal: Preparer

    def __init__(self, dtype: str, place: _Place) -> None:
        self._dtype = dtype
        self._place = place
        if dtype == "string":
            self.from_array = partial(_tensors.strings_from_array, place.element_type)
            self.from_literal = partial(_tensors.strings_from_literal, place.element_type)
        else:
            wanted = number_type(dtype)
            self.from_array = partial(_tensors.numbers_from_array, wanted, place.element_type)
            self.from_literal = partial(_tensors.numbers_from_literal, wanted, place.element_type)

    def prepare(self, value: object) -> object:
        if type(value) is np.ndarray:
            return self.from_array(value)
        if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
            if _dlpack.is_on_gpu(value):
                raise MismatchError("device", "the CPU, for a tensor within another value", "a GPU")
            # First, because PyTorch's `__array__` refuses the types that NumPy lacks.
            if (array := _dlpack.to_array(value)) is not None:
                return self.from_array(array)
            if not hasattr(value, "__array__"):
                raise MismatchError(self._place.kind, _dlpack.EXPECTED, brief(value))
        if hasattr(value, "__array__") or isinstance(value, memoryview):
            return self.from_array(np.asarray(value))
        if isinstance(value, _LITERALS):
            return self.from_literal(value)
        expected = f"an array or nested lists of {self._dtype}"
        raise MismatchError(self._place.kind, expected, brief(value))


class _MapPreparer:
    def __init__(self, key_dtype: str, element: TypeInfo, place: _Place) -> None:
        self._place = place
        self._has_string_keys = key_dtype == "string"
        self._keys = _TensorPreparer("string" if self._has_string_keys else "int64", _MAP_KEY)
        self._prepare_value = make_preparer(element, _MAP_VALUE)
        is_tensor = element.kind is ValueKind.TENSOR and element.dtype != "undefined"
        self._scalars = _TensorPreparer(element.dtype, _MAP_VALUE) if is_tensor else None

    def prepare(self, value: object) -> tuple[object, object]:
        if not isinstance(value, Mapping):
            raise MismatchError(self._place.kind, "a dict", brief(value))
        keys = list(value)
        self._check_keys(keys)
        prepared_keys = _prepare_column(self._keys, keys, keys)
        items = list(value.values())
        if self._scalars and all(issubclass(kind, _SCALARS) for kind in set(map(type, items))):
            return prepared_keys, _prepare_column(self._scalars, keys, items)
        prepared = _prepare_each(self._prepare_value, zip(keys, items, strict=True))
        if self._scalars and all(np.ndim(item) == 0 for item in items):
            scalars = [
                item if isinstance(item, _SCALARS) else np.asarray(item).item() for item in items
            ]
            return prepared_keys, _prepare_column(self._scalars, keys, scalars)
        return prepared_keys, prepared

    def _check_keys(self, keys: list[object]) -> None:
        wanted, name = (str, "string") if self._has_string_keys else (Integral, "int64")
        wrong = {
            kind for kind in set(map(type, keys)) if kind is bool or not issubclass(kind, wanted)
        }
        if wrong:
            key = next(key for key in keys if type(key) in wrong)
            raise MismatchError(_MAP_KEY.kind, name, brief(key), [key])


def _prepare_column(tensor: _TensorPreparer, keys: list[object], scalars: list[object]) -> object:
    """One tensor with an element for each key."""
    try:
        return tensor.from_literal(scalars)
    except MismatchError as mismatch:
        mismatch.path = [keys[index] for index in mismatch.path if isinstance(index, int)]
        raise
