"""DLPack, the protocol by which array libraries share memory."""

from typing import Any

from numpy.typing import NDArray

from tiercel import _core
from tiercel._dtypes import ELEMENT_TYPES, name_of, number_type, to_bits

CPU_DEVICE = (1, 0)
EXPECTED = "a DLPack tensor on the CPU with one of ONNX's element types"


def to_array(producer: object) -> NDArray[Any] | None:
    """A view of a producer's or a capsule's memory, if it is as `EXPECTED` says."""
    imported = None if producer is None else _core.import_dlpack(producer)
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
    if not array.flags.writeable and (max_version is None or max_version[0] < 1):
        raise BufferError("expected DLPack 1.0 or later for a read-only tensor, found an older one")
    return producer.__dlpack__(max_version=max_version, dl_device=dl_device)
