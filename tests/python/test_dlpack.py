"""Tensors that come and go by DLPack."""

import ctypes
import gc

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from bound_models import TWO_OUTPUTS, identity, load, rows
from tiercel import InvalidArgumentError, OrtValue


class Foreign:
    """A tensor of another library, which offers nothing but DLPack."""

    def __init__(self, producer):
        self._producer = producer

    def __dlpack__(self, **options):
        return self._producer.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._producer.__dlpack_device__()


@pytest.mark.parametrize("dtype", ["bool", "i1", "u2", "i4", "u8", "f2", "f4", "f8", "c8"])
@pytest.mark.parametrize("shape", [(), (2, 3), (0, 2)])
def test_numpy_there_and_back_without_a_copy(dtype, shape):
    array = np.ones(shape, dtype)
    back = np.from_dlpack(OrtValue.from_dlpack(Foreign(array)))
    assert_array_equal(back, array, strict=True)
    assert np.shares_memory(back, array) == (array.size > 0)


@pytest.mark.parametrize(
    ("onnx_type", "dtype", "code"),
    [("bfloat16", ml_dtypes.bfloat16, 4), ("float8e5m2", ml_dtypes.float8_e5m2, 12)],
)
def test_types_that_numpy_lacks(onnx_type, dtype, code):
    array = np.array([1, -2.5], dtype)
    value = OrtValue.ortvalue_from_numpy(array)
    capsule = value.__dlpack__()
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    # A DLTensor's type code and bits follow its pointer, device and rank.
    assert list(ctypes.string_at(address + 20, 2)) == [code, 8 * array.itemsize]
    back = OrtValue.from_dlpack(capsule)
    assert (back.data_type(), back.data_ptr()) == (f"tensor({onnx_type})", array.ctypes.data)
    assert identity(onnx_type).run(None, {"x": Foreign(value)})[0].tolist() == [1, -2.5]
    with pytest.raises(InvalidArgumentError, match="DLPack"):
        OrtValue.from_dlpack(capsule)


def test_a_producer_as_input_and_output():
    session = load(TWO_OUTPUTS)
    x, y = rows(4)[::-2], np.zeros((2, 2), np.float32)
    target = Foreign(y)
    binding = session.io_binding()
    binding.bind_cpu_input("x", Foreign(x))
    binding.bind_cpu_output("y", target)
    x += 1
    session.run_with_iobinding(binding)
    assert binding.get_output("y") is target
    assert_array_equal(y, 2 * x)


def test_a_consumer_keeps_a_result_alive():
    [result] = load(TWO_OUTPUTS).run_with_ort_values(["y"], {"x": rows(2)})
    assert result.__dlpack_device__() == (1, 0)
    array, copied = np.from_dlpack(result), np.from_dlpack(result, copy=True)
    assert array.ctypes.data == result.data_ptr() != copied.ctypes.data
    del result
    gc.collect()
    assert_array_equal([array, copied], [2 * rows(2)] * 2)


def test_read_only_memory_stays_so():
    value = OrtValue.from_dlpack(Foreign(np.frombuffer(bytes(8), np.float32)))
    assert not np.from_dlpack(value).flags.writeable
    with pytest.raises(BufferError, match="read-only"):
        value.__dlpack__()


def test_what_dlpack_cannot_carry():
    for array in (np.array(["a"]), np.zeros(2, ml_dtypes.int4), np.zeros(2, ">f4")):
        with pytest.raises(BufferError, match="DLPack"):
            np.from_dlpack(OrtValue.ortvalue_from_numpy(array))
    with pytest.raises(BufferError, match="no value"):
        np.from_dlpack(OrtValue.empty(np.float32))
    with pytest.raises(InvalidArgumentError, match="DLPack"):
        identity("float").run(None, {"x": Foreign(np.array(["a"]))})
