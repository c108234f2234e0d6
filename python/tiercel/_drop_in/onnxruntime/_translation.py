"""Turns Tiercel's exceptions into those that programs catch from onnxruntime.

Which class it raises for some causes depends on the operator and the release. Ours is then all of
them at once, under the name of the usual one.
"""

import functools
import re
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import tiercel

from .capi import onnxruntime_pybind11_state as errors

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")

# How ours begin, and how onnxruntime's do. Programs look for these words.
_OPENINGS = {
    r"expected an input among (?>.*, found ')(.*)'": r"Invalid input name: \1",
    r"the model has no output named '(.*?)';.*": r"Invalid output name: \1",
    r"input '(.*?)' is missing.*": r"Required inputs (['\1']) are missing from input feed",
    r"input '.*?' has the wrong (element type|kind of value).*": "Unexpected input data type",
}
# A model's names may hold these very words, and the atomic groups keep the search linear then.
_WRONG_SHAPE = re.compile(
    r"input '(?>(.*?)' has the wrong shape: expected )(?>.*?\[)(?>(.*?)\], found )(?>.*?\[)(.*)\]"
)


def _opening(message: str, is_runtime_error: bool) -> str:
    if is_runtime_error and (found := re.match("input '(.*?)' is missing", message)):
        return f"Missing Input: {found[1]}. "
    if found := _WRONG_SHAPE.fullmatch(message):
        expected, given = (len(sizes.split(",")) if sizes else 0 for sizes in found.group(2, 3))
        fault = "Got invalid dimensions" if expected == given else "Invalid rank"
        return f"{fault} for input: {found[1]}. "
    for pattern, opening in _OPENINGS.items():
        if found := re.fullmatch(pattern, message, re.DOTALL):
            return f"{found.expand(opening)}. "
    return ""


def _any_of(*classes: type[Exception]) -> type[Exception]:
    usual = classes[0]
    # Pickle finds classes by name, so in another process it is only the usual one.
    members = {"__module__": usual.__module__, "__reduce__": lambda self: (usual, self.args)}
    return type(usual.__name__, classes, members)


_ABOUT_A_NODE = re.compile(r"node '|the \S+ node that makes ")
_FAILED_NODE = _any_of(errors.Fail, errors.RuntimeException, errors.InvalidArgument)
_RUNTIME_ERROR = _any_of(errors.Fail, errors.RuntimeException, RuntimeError)
_BAD_GRAPH = _any_of(errors.InvalidGraph, errors.Fail, errors.InvalidArgument)
_UNSUPPORTED = _any_of(errors.NotImplemented, errors.Fail, errors.InvalidGraph)
_FAILED_DEVICE = _any_of(errors.EPFail, errors.Fail, RuntimeError)
_NO_MEMORY = _any_of(errors.Fail, errors.RuntimeException, tiercel.OutOfMemoryError, RuntimeError)


def translated(error: tiercel.Error, *, is_runtime_error: bool = False) -> Exception:
    """Its text opens as onnxruntime's does, since some programs look for the code's name in it."""
    kind: type[Exception]
    match error:
        case tiercel.OutOfMemoryError():
            kind, code = _NO_MEMORY, "1 : FAIL"
        case _ if is_runtime_error:
            kind, code = _RUNTIME_ERROR, "1 : FAIL"
        case tiercel.InvalidArgumentError() if _ABOUT_A_NODE.match(str(error)):
            kind, code = _FAILED_NODE, "1 : FAIL"
        case tiercel.InvalidArgumentError():
            kind, code = errors.InvalidArgument, "2 : INVALID_ARGUMENT"
        case tiercel.NoSuchFileError():
            kind, code = errors.NoSuchFile, "3 : NO_SUCHFILE"
        case tiercel.InvalidModelError() if error._is_in_the_bytes:
            kind, code = errors.InvalidProtobuf, "7 : INVALID_PROTOBUF"
        case tiercel.InvalidModelError():
            kind, code = _BAD_GRAPH, "10 : INVALID_GRAPH"
        case tiercel.UnsupportedError():
            kind, code = _UNSUPPORTED, "9 : NOT_IMPLEMENTED"
        case tiercel.DeviceError():
            kind, code = _FAILED_DEVICE, "11 : EP_FAIL"
        case _:
            kind, code = errors.Fail, "1 : FAIL"
    opening = _opening(str(error), is_runtime_error)
    return kind(f"[ONNXRuntimeError] : {code} : {opening}{error}")


def as_runtime_error(method: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result]:
    """For the methods from which onnxruntime raises a plain RuntimeError."""

    @functools.wraps(method)
    def translating(*arguments: _Parameters.args, **options: _Parameters.kwargs) -> _Result:
        try:
            return method(*arguments, **options)
        except tiercel.Error as error:
            raise translated(error, is_runtime_error=True) from None

    return translating
