"""OrtValue: a value in the engine's form, which runs read and write without a copy."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tiercel import _core, _dlpack, _memory
from tiercel._core import ValueKind
from tiercel._description import TypeInfo, type_name
from tiercel._dtypes import ELEMENT_TYPES, PACKED, ElementType, element_name, number_type
from tiercel._errors import InvalidArgumentError
from tiercel._faults import brief
from tiercel._memory import Allocator


class OrtValue:
    """A tensor, a sequence, a map or nothing. The class methods make one, and so do runs."""

    __slots__ = (
        "__weakref__",
        "_array",
        "_declared",
        "_is_imported",
        "_obstacle",
        "_resizable",
        "_value",
    )

    def __init__(self, value: _core.Value, declared: TypeInfo | None = None) -> None:
        if not isinstance(value, _core.Value):
            raise InvalidArgumentError(
                f"expected a call such as OrtValue.ortvalue_from_numpy, found {brief(value)}"
            )
        self._value = value
        self._declared = declared
        # The array that it was made from, and why `_value` is only a copy of that, if it is.
        self._array: NDArray[Any] | None = None
        self._obstacle: str | None = None
        # What runs resize, without the GIL. So only a binding touches it, and then sets `_value`.
        self._resizable: _core.Value | None = None
        # Whether it is another library's memory on a GPU, which work may still be filling.
        self._is_imported = False

    @classmethod
    def ortvalue_from_numpy(
        cls,
        numpy_obj: NDArray[Any],
        /,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        """Stands for the array and keeps it alive. Each run sees its elements as they then are.

        On a GPU, it is a copy of the array.
        """
        device = _memory.checked_device(device_type, device_id)
        array = _checked_array(numpy_obj)
        if device != "cpu":
            return cls(_memory.view_or_copy(array).copy_to(device))
        made = cls(_memory.view_or_copy(array))
        made._array = array
        made._obstacle = _memory.obstacle(array)
        return made

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], /, onnx_element_type: int
    ) -> Self:
        """Reads the array's bytes as another element type of the same width, or as a packed one."""
        array = _checked_array(data)
        name = element_name(onnx_element_type)
        numbers = name != "string" and not array.dtype.hasobject
        if not numbers or number_type(name).dtype.itemsize != array.itemsize:
            raise InvalidArgumentError(
                f"expected numbers as wide as those of {name}, found {array.dtype}"
            )
        if name not in PACKED:
            return cls.ortvalue_from_numpy(array.view(number_type(name).dtype))
        packed = array.view(np.uint8)
        if obstacle := _memory.obstacle(packed):
            raise InvalidArgumentError(f"expected the packed bytes of {name}, found {obstacle}")
        return cls(_core.Value.view_array(ELEMENT_TYPES[name], packed, packed.flags.writeable))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        *,
        allocator: Allocator | None = None,
    ) -> Self:
        """A tensor of zeros, or one in the allocator's memory, whose contents are left alone."""
        device = _memory.checked_device(device_type, device_id)
        dtype = ELEMENT_TYPES[element_name(element_type)]
        sizes = _memory.checked_shape(shape)
        return cls(_core.Value.allocate(dtype, sizes, device, _memory.to_lease(allocator, device)))

    @classmethod
    def empty(
        cls,
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,
        *,
        allocator: Allocator | None = None,
    ) -> Self:
        """A tensor with no shape yet. Bound to an output, it is sized and filled by each run."""
        dtype = ELEMENT_TYPES[element_name(element_type)]
        device = _memory.checked_device(device_type, device_id)
        resizable = _core.Value.empty(dtype, device, _memory.to_lease(allocator, device))
        made = cls(resizable.pinned())
        made._resizable = resizable
        return made

    @classmethod
    def from_dlpack(cls, data: object, /) -> Self:
        """Shares the memory of an object with `__dlpack__`, or of a DLPack capsule.

        On a GPU it must be C-contiguous, and the default stream waits for the work that fills it.
        """
        if isinstance(data, OrtValue) and data.device_name() == "cpu":
            data = data.numpy()
        array = data if isinstance(data, np.ndarray) else _dlpack.to_array(data)
        if array is not None:
            return cls.ortvalue_from_numpy(array)
        made = cls(_dlpack.to_gpu_value(data))
        made._is_imported = True
        return made

    def has_value(self) -> bool:
        """False for an absent optional, and for an output that no run has filled."""
        return self._value.has_shape if self.is_tensor() else self._value.kind is not ValueKind.NONE

    def is_tensor(self) -> bool:
        return self._value.kind is ValueKind.TENSOR

    def is_tensor_sequence(self) -> bool:
        return self.data_type().startswith("seq(tensor(")

    def is_sparse_tensor(self) -> bool:
        return False

    def device_name(self) -> str:
        """Either "cpu" or "cuda"."""
        return self._value.device.partition(":")[0]

    def data_type(self) -> str:
        """Such as "tensor(float)" or "seq(tensor(int64))"."""
        return type_name(self._type())

    def element_type(self) -> int:
        """ONNX's number for the elements of a tensor, or of a sequence's tensors."""
        info = self._type()
        info = info.element if info.kind == "sequence" and info.element else info
        if info.kind != "tensor" or info.dtype is None:
            raise InvalidArgumentError(f"expected tensors, found {self.data_type()}")
        return ELEMENT_TYPES[info.dtype]

    def shape(self) -> list[int]:
        return self._filled().shape

    def tensor_size_in_bytes(self) -> int:
        return self._filled().byte_size

    def data_ptr(self) -> int:
        """The address of the elements, which lie densely in row-major order."""
        self._require_in_place("data_ptr")
        return self._filled().address

    def numpy(self) -> Any:
        """An array that shares the memory and keeps it alive; else a list, a dict or None.

        Strings and elements of 4 or 2 bits are copies, unless the value was made from an array.
        So is a tensor on a GPU.
        """
        if self._array is not None:
            return self._array
        if self.device_name() != "cpu":
            return self._filled().copy_to("cpu").to_python()
        return (self._filled() if self.is_tensor() else self._value).to_python()

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        """Overwrites the elements with as many others of the same type."""
        source = data if isinstance(data, OrtValue) else OrtValue.ortvalue_from_numpy(data)
        source._filled()
        self._require_in_place("update_inplace")
        self._filled().assign(source._read())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        self._filled()
        if copy is False and self.device_name() != "cpu":
            raise InvalidArgumentError(
                f"expected a tensor on the CPU for copy=False, found {self!r}"
            )
        if copy is None:
            return np.asarray(self.numpy(), dtype)
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if not (self.is_tensor() and self.has_value()):
            raise BufferError(f"expected a tensor with elements for DLPack, found {self!r}")
        if self.device_name() == "cpu" or (dl_device == _dlpack.CPU_DEVICE and copy is not False):
            array = self.numpy()
            return _dlpack.to_capsule(array.copy() if copy else array, max_version, dl_device)
        # Our own runs and copies have finished when they return, so no stream need wait for them.
        if self._is_imported:
            _dlpack.hand_over(self._value, stream)
        value = self._value.copy_to(self._value.device) if copy else self._value
        return _dlpack.to_gpu_capsule(value, max_version, dl_device)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.device_of(self._value)

    def __repr__(self) -> str:
        if not self.has_value():
            return f"<OrtValue {self.data_type()} with no value>"
        place = "" if self.device_name() == "cpu" else f" on {self._value.device}"
        return f"<OrtValue {self.data_type()}{self.shape() if self.is_tensor() else ''}{place}>"

    def _get_c_value(self) -> Self:
        """Private in onnxruntime too, but PyTorch reaches DLPack through it."""
        return self

    def _type(self) -> TypeInfo:
        if self.is_tensor():
            return TypeInfo("tensor", self._value.dtype, None, None)
        declared = self._declared
        if declared is not None and declared.kind == "optional":
            declared = declared.element
        kind = self._value.kind.name.lower().replace("none", "undefined")
        return declared or TypeInfo(kind, None, None, None)

    def _filled(self) -> _core.Value:
        if not (self.is_tensor() and self.has_value()):
            raise InvalidArgumentError(f"expected a tensor with elements, found {self!r}")
        return self._value

    def _require_in_place(self, purpose: str) -> None:
        if self._obstacle:
            raise InvalidArgumentError(
                f"{purpose}: expected memory that the engine can use in place, "
                f"found {self._obstacle}"
            )

    def _read(self) -> _core.Value:
        """What a run that starts now must see."""
        if self._obstacle and self._array is not None:
            return _memory.view_or_copy(self._array)
        return self._value

    def _is_steady(self) -> bool:
        """Whether `_read` always gives the same memory."""
        return self._obstacle is None and self._resizable is None


def _checked_array(array: object) -> NDArray[Any]:
    if not isinstance(array, np.ndarray | np.generic):
        raise InvalidArgumentError(f"expected a NumPy array, found {brief(array)}")
    return np.asarray(array)
