"""Checks of what callers pass, and the words for what is wrong with it."""

import os
import reprlib
from collections.abc import Iterable
from enum import Enum
from numbers import Integral
from typing import TypeVar

from tiercel._errors import InvalidArgumentError

LARGEST_C_INT = 2**31 - 1
LARGEST_INT64 = 2**63 - 1
LARGEST_ADDRESS = 2**64 - 1

_Instance = TypeVar("_Instance")
_Choice = TypeVar("_Choice", bound=Enum)


class MismatchError(Exception):
    """Rises through an input's containers, each of which adds its index or key to the path."""

    def __init__(self, aspect: str, expected: object, found: object, path: Iterable[object] = ()):
        super().__init__()
        self.problem = f"has the wrong {aspect}: expected {expected}, found {found}"
        self.path = list(path)

    def for_input(self, name: str) -> InvalidArgumentError:
        path = "".join(f"[{reprlib.repr(step)}]" for step in self.path)
        return InvalidArgumentError(f"input {name!r}{path} {self.problem}")


def brief(value: object) -> str:
    """A scalar with its type, or only the type of anything else."""
    if value is None:
        return "None"
    name = type(value).__name__
    if isinstance(value, int) and value.bit_length() > 128:
        return f"an int of {value.bit_length()} bits"
    if isinstance(value, int | float | complex | str | bytes):
        return f"{name} {reprlib.repr(value)}"
    return name


def checked_integer(name: str, value: object, lowest: int, highest: int) -> int:
    if not isinstance(value, Integral) or not lowest <= int(value) <= highest:
        raise InvalidArgumentError(
            f"{name}: expected an integer from {lowest} to {highest}, found {value!r}"
        )
    return int(value)


def checked_instance(name: str, value: object, wanted: type[_Instance]) -> _Instance:
    """The message has the modules, since onnxruntime's classes have the same names as ours."""
    if not isinstance(value, wanted):
        found = f"{type(value).__module__}.{type(value).__name__}"
        raise InvalidArgumentError(f"{name}: expected tiercel.{wanted.__name__}, found {found}")
    return value


def choose(choices: type[_Choice], name: str, value: object) -> _Choice:
    """The member that `value` names, in any letter case."""
    if isinstance(value, str) and value.upper() in choices.__members__:
        return choices[value.upper()]
    known = [choice.name.lower() for choice in choices]
    raise InvalidArgumentError(f"{name}: expected one of {known}, found {value!r}")


def checked_path(path: object, name: str | None = None) -> str:
    """Without a `name`, it is an argument that could also have been a file's bytes."""
    opening = f"{name}: expected a path" if name else "expected a path"
    if not isinstance(path, str | os.PathLike):
        alternative = "" if name else " or bytes"
        raise InvalidArgumentError(f"{opening}{alternative}, found {type(path).__name__}")
    text = os.fsdecode(path)
    # The operating system would stop reading there, and open another file.
    if "\0" in text:
        raise InvalidArgumentError(f"{opening} without a null character, found {text!r}")
    return text
