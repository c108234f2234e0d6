"""Where a tensor's memory comes from: a device, an address, an array or the caller's allocator."""

import operator
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tiercel import _core, _cuda_libraries, _tensors
from tiercel._dtypes import ELEMENT_TYPES, PACKED, name_of, to_bits
from tiercel._errors import InvalidArgumentError, UnsupportedError
from tiercel._faults import LARGEST_C_INT, MismatchError, brief, checked_integer

Lease = Callable[[int], NDArray[np.uint8]]


class Allocator(Protocol):
    """A source of memory for tensors. Any thread that runs or drops a tensor may call it."""

    def allocate(self, size: int, /) -> Any:
        """A writable buffer of at least `size` bytes, aligned for the elements."""

    def free(self, buffer: Any, /) -> None:
        """Gets what `allocate` returned, once no tensor or array uses it any more."""


def to_lease(allocator: Allocator | None, device: str) -> Lease | None:
    """The form in which the engine takes an allocator."""
    if allocator is None:
        return None
    if device != "cpu":
        raise InvalidArgumentError(
            f"allocator: expected the device 'cpu', where its buffers lie, found {device!r}"
        )
    if not all(callable(getattr(allocator, method, None)) for method in ("allocate", "free")):
        raise InvalidArgumentError(
            f"allocator: expected an object with allocate and free, found {brief(allocator)}"
        )
    return partial(_lease, allocator)


def _lease(allocator: Allocator, size: int) -> NDArray[np.uint8]:
    buffer = allocator.allocate(size)
    expected = f"allocator: expected a writable, contiguous buffer of {size} bytes"
    try:
        block = np.frombuffer(buffer, np.uint8)
    except (TypeError, ValueError, BufferError):
        raise InvalidArgumentError(f"{expected}, found {brief(buffer)}") from None
    # At exit a tensor may still be in use.
    weakref.finalize(block, allocator.free, buffer).atexit = False
    if block.size < size or not block.flags.writeable:
        access = "writable" if block.flags.writeable else "read-only"
        raise InvalidArgumentError(f"{expected}, found a {access} one of {block.size}")
    return block


def checked_device(device_type: object, device_id: object) -> str:
    """The engine's name for it. The CPU's index is ignored, since PyTorch gives None for that."""
    if not isinstance(device_type, str):
        raise InvalidArgumentError(f"device_type: expected a name, found {brief(device_type)}")
    if device_type.lower() == "cpu":
        return "cpu"
    if device_type.lower() != "cuda":
        raise UnsupportedError(f"device_type: expected 'cpu' or 'cuda', found {device_type!r}")
    _cuda_libraries.preload()
    return f"cuda:{checked_integer('device_id', device_id, 0, LARGEST_C_INT)}"


def checked_shape(shape: Sequence[int]) -> list[int]:
    try:
        sizes = [operator.index(size) for size in shape]
    except TypeError:
        sizes = [-1]
    if not all(0 <= size < 2**63 for size in sizes):
        raise InvalidArgumentError(f"shape: expected sizes of 0 or more, found {shape!r}")
    return sizes


def view_address(dtype: str, shape: Sequence[int], address: int, device: str) -> _core.Value:
    if dtype == "string":
        raise InvalidArgumentError("element_type: expected numbers at an address, found string")
    if not isinstance(address, int | np.integer) or not 0 <= int(address) < 2**64:
        raise InvalidArgumentError(f"buffer_ptr: expected an address, found {brief(address)}")
    return _core.Value.view_address(
        ELEMENT_TYPES[dtype], checked_shape(shape), int(address), device
    )


def obstacle(array: NDArray[Any]) -> str | None:
    """What keeps the engine from using the array's own memory, if anything does."""
    name = name_of(array.dtype)
    if name == "string":
        return "an array of strings"
    if name in PACKED:
        return f"an array of {name}, which the engine packs"
    if not array.flags.c_contiguous:
        return "an array that is not C-contiguous"
    if not (array.flags.aligned and array.dtype.isnative):
        return "a misaligned or byte-swapped array"
    return None


def view_or_copy(array: NDArray[Any]) -> _core.Value:
    """A view that keeps the array alive, or a copy if there is an `obstacle`."""
    name = name_of(array.dtype)
    if name == "string":
        try:
            return _core.Value.of_strings(_tensors.strings_from_array("element type", array))
        except MismatchError as mismatch:
            raise InvalidArgumentError(f"the array {mismatch.problem}") from None
    native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
    dense = to_bits(np.require(array, native, ["C", "A"]))
    if name in PACKED:
        return _core.Value.pack(ELEMENT_TYPES[name], dense)
    return _core.Value.view_array(ELEMENT_TYPES[name], dense, dense.flags.writeable)
