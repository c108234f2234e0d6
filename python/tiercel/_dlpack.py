"""DLPack, the protocol by which array libraries share memory."""

from typing import Any

from numpy.typing import NDArray

from tiercel import _core, _cuda_libraries
from tiercel._dtypes import ELEMENT_TYPES, name_of, number_type, to_bits
from tiercel._errors import InvalidArgumentError
from tiercel._faults import brief

CPU_DEVICE = (1, 0)
EXPECTED = "a DLPack tensor on the CPU or a CUDA GPU, with one of ONNX's element types"

_CUDA, _CUDA_MANAGED = 2, 13
# The protocol's numbers for CUDA's legacy default stream, and for a consumer that needs no order.
_DEFAULT_STREAM, _NO_STREAM = 1, -1
_VERSION = (1, 0)


def to_array(producer: object) -> NDArray[Any] | None:
    """A view of a producer's or a capsule's memory, if it is as `EXPECTED` and on the CPU."""
    imported = None if producer is None or is_on_gpu(producer) else _core.import_dlpack(producer)
    if imported is None:
        return None
    bits, name = imported
    return bits.view(number_type(name).dtype)


def to_capsule(
    array: NDArray[Any], max_version: tuple[int, int] | None, dl_device: tuple[int, int] | None
) -> Any:
    name = name_of(array.dtype)
    producer = None
    if name != "string" and array.dtype.isnative:
        producer = _core.export_dlpack(to_bits(array), ELEMENT_TYPES[name])
    if producer is None:
        raise BufferError(
            f"expected whole-byte numbers in native byte order for DLPack, found {array.dtype}"
        )
    return _export(producer, not array.flags.writeable, max_version, dl_device)


def is_on_gpu(producer: Any) -> bool:
    """False for a capsule, which tells its device only when it is used up."""
    if not hasattr(type(producer), "__dlpack_device__"):
        return False
    return producer.__dlpack_device__()[0] in (_CUDA, _CUDA_MANAGED)


def device_of(value: _core.Value) -> tuple[int, int]:
    kind, _, index = value.device.partition(":")
    return CPU_DEVICE if kind == "cpu" else (_CUDA, int(index))


def to_gpu_value(source: object, stream: int = 0, where: str = "") -> _core.Value:
    """A view of a producer's or a capsule's memory. Errors begin with `where`.

    A producer makes `stream` wait for its own work. Without one that is the default stream, which
    a run follows.
    """
    value = None
    try:
        if is_on_gpu(source):
            _cuda_libraries.preload()
            value = _core.import_from_gpu(_ask_for_capsule(source, stream or _DEFAULT_STREAM))
        elif type(source).__name__ == "PyCapsule":
            _cuda_libraries.preload()
            value = _core.import_from_gpu(source)
    except (BufferError, InvalidArgumentError) as error:
        raise InvalidArgumentError(f"{where}{error}") from error
    if value is None:
        raise InvalidArgumentError(f"{where}expected {EXPECTED}, found {brief(source)}")
    return value


def _ask_for_capsule(producer: Any, stream: int) -> object:
    try:
        return producer.__dlpack__(stream=stream, max_version=_VERSION)
    except TypeError:
        # It is older than DLPack 1.0.
        return producer.__dlpack__(stream=stream)


def hand_over(value: _core.Value, stream: object) -> None:
    """Lets a consumer's stream use imported memory, whose producer only the default one follows."""
    if stream not in (None, 0, _DEFAULT_STREAM, _NO_STREAM):
        _core.wait_for_default_stream(value)


def to_gpu_capsule(
    value: _core.Value, max_version: tuple[int, int] | None, dl_device: tuple[int, int] | None
) -> Any:
    producer = _core.export_from_gpu(value)
    if producer is None:
        raise BufferError(f"expected whole-byte numbers for DLPack, found {value.dtype}")
    return _export(producer, value.is_read_only, max_version, dl_device)


def _export(
    producer: Any,
    is_read_only: bool,
    max_version: tuple[int, int] | None,
    dl_device: tuple[int, int] | None,
) -> Any:
    if is_read_only and (max_version is None or max_version[0] < 1):
        raise BufferError("expected DLPack 1.0 or later for a read-only tensor, found an older one")
    return producer.__dlpack__(max_version=max_version, dl_device=dl_device)
