"""A session's inputs by name, and what a caller's values become on the way to them."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tiercel import _core, _dlpack, _picture_tensors
from tiercel._core import ValueKind
from tiercel._errors import InvalidArgumentError
from tiercel._faults import MismatchError
from tiercel._inputs import make_preparer
from tiercel._ortvalue import OrtValue

Feed = list[tuple[_core.ValueInfo, object]]


class InputTable:
    def __init__(self, session: _core.Session, stream: int) -> None:
        self._session = session
        self._stream = stream
        self._required = {value.name: value for value in session.inputs()}
        inputs = [*self._required.values(), *session.overridable_inputs()]
        self.declarations = {value.name: value for value in inputs}
        self._inputs = {value.name: (value, make_preparer(value.type)) for value in inputs}

    def prepare(self, input_feed: Mapping[str, Any], stream: int = 0) -> Feed:
        """The inputs of one run, in the form that `tiercel._inputs` describes, or as Values.

        Work that fills a tensor on a GPU will be done before what is queued in `stream` later.
        """
        if not hasattr(input_feed, "items"):
            found = type(input_feed).__name__
            raise InvalidArgumentError(f"input_feed: expected a dict of inputs, found {found}")
        feed = []
        for name, value in input_feed.items():
            if name not in self._inputs:
                raise self._unknown(name)
            declared, prepare = self._inputs[name]
            if value is None and name not in self._required:
                continue
            if type(value) is OrtValue:
                prepared: object = value._read()
            elif type(value) is not np.ndarray and _picture_tensors.are_in_memory(value):
                prepared = _picture_tensors.convert(self._session, declared, value, {})
            elif type(value) is not np.ndarray and _dlpack.is_on_gpu(value):
                prepared = _dlpack.to_gpu_value(value, stream, f"input {name!r}: ")
            else:
                try:
                    prepared = prepare(value)
                except MismatchError as mismatch:
                    raise mismatch.for_input(name) from None
            feed.append((declared, prepared))
        return feed

    def declared(self, name: str) -> _core.ValueInfo:
        if name not in self._inputs:
            raise self._unknown(name)
        return self._inputs[name][0]

    def keep(self, name: str, value: object) -> _core.Value:
        """A Value that keeps its arrays alive. Flat elements take the input's own shape."""
        feed = self.prepare({name: value}, self._stream)
        if not feed:
            raise InvalidArgumentError(f"input {name!r}: expected a value to bind, found None")
        [(declared, prepared)] = feed
        kept = _core.Value.of_input(declared, prepared)
        if isinstance(value, OrtValue) or kept.kind is not ValueKind.TENSOR or len(kept.shape) != 1:
            return kept
        sizes = (declared.type.element or declared.type).shape
        if sizes is None or len(sizes) < 2:
            return kept
        return kept.reshaped(_unflattened(name, [axis.size for axis in sizes], kept.shape[0]))

    def _unknown(self, name: object) -> InvalidArgumentError:
        known = list(self._required)
        return InvalidArgumentError(f"expected an input among {known}, found {name!r}")


def _unflattened(name: str, declared: list[int], count: int) -> list[int]:
    """One free size follows from the count. If there are two, the first is 1."""
    free = [axis for axis, size in enumerate(declared) if size < 0]
    shape = [1 if size < 0 else size for size in declared]
    if free and math.prod(shape) > 0:
        shape[free[-1]] = count // math.prod(shape)
    if len(free) > 2 or math.prod(shape) != count:
        expected = ", ".join("?" if size < 0 else str(size) for size in declared)
        raise InvalidArgumentError(
            f"input {name!r} has the wrong shape: expected [{expected}], found [{count}]"
        )
    return shape
