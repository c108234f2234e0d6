"""What is wrong with an input, and where inside it."""

import os
import reprlib
from collections.abc import Iterable
from numbers import Integral

from tiercel._errors import InvalidArgumentError

LARGEST_C_INT = 2**31 - 1
LARGEST_ADDRESS = 2**64 - 1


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


def checked_path(path: object) -> str:
    if not isinstance(path, str | os.PathLike):
        raise InvalidArgumentError(f"expected a path or bytes, found {type(path).__name__}")
    text = os.fsdecode(path)
    # The operating system would stop reading there, and open another file.
    if "\0" in text:
        raise InvalidArgumentError(f"expected a path without a null character, found {text!r}")
    return text
