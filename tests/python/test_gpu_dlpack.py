"""DLPack on a GPU: with our own values as producers, and with PyTorch and CuPy on a real one."""

import ctypes
import gc

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tiercel
from gpu import GPU, IS_MOCK, needs_gpu, needs_mock
from gpu_models import X, bytes_crossed, doubling, mock_stream, on_gpu, queue_copy
from tiercel import InvalidArgumentError, OrtValue

pytestmark = needs_gpu
needs_real_gpu = pytest.mark.skipif(IS_MOCK, reason="other libraries cannot use the mock GPU")

capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("dtype", ctypes.c_uint32),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class Producer:
    """Another library's view of a matrix. It is older than DLPack 1.0, and notes each stream."""

    def __init__(self, value, shape=None, strides=None, offset=0):
        self.value, self.shape, self.strides, self.offset = value, shape, strides, offset
        self.streams = []

    def __dlpack_device__(self):
        return self.value.__dlpack_device__()

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        capsule = self.value.__dlpack__(stream=stream)
        tensor = DLTensor.from_address(capsule_pointer(capsule, b"dltensor"))
        tensor.byte_offset = self.offset
        if self.shape:
            tensor.shape[0], tensor.shape[1] = self.shape
            tensor.strides[0], tensor.strides[1] = self.strides
        return capsule


@pytest.mark.parametrize("dtype", [np.float16, np.int64, bool, ml_dtypes.bfloat16])
@pytest.mark.parametrize("wrap", [lambda value: value, Producer, OrtValue.__dlpack__])
def test_memory_is_shared_and_kept_alive(dtype, wrap):
    value = on_gpu(X.astype(dtype))
    assert value.__dlpack_device__() == (2, 0)
    address, shared = value.data_ptr(), OrtValue.from_dlpack(wrap(value))
    del value
    gc.collect()
    assert on_gpu(X.astype(dtype)).data_ptr() != address
    assert (shared.device_name(), shared.data_ptr()) == ("cuda", address)
    assert_array_equal(shared.numpy(), X.astype(dtype), strict=True)


@needs_mock
def test_the_index_of_the_gpu_travels_along():
    shared = OrtValue.from_dlpack(Producer(on_gpu(X, 1)))
    assert shared.__dlpack_device__() == (2, 1)
    with pytest.raises(InvalidArgumentError, match="found 'cuda:1'"):
        doubling().run(None, {"x": shared})


def test_a_consumer_may_ask_for_a_copy():
    value = on_gpu(X)
    copied = OrtValue.from_dlpack(value.__dlpack__(copy=True, max_version=(1, 0)))
    assert copied.data_ptr() != value.data_ptr()
    assert_array_equal([copied.numpy(), np.from_dlpack(value, device="cpu")], [X, X])
    with pytest.raises(BufferError):
        value.__dlpack__(dl_device=(1, 0), copy=False)
    with pytest.raises(BufferError, match="int4"):
        on_gpu(np.zeros(2, ml_dtypes.int4)).__dlpack__()


def test_only_dense_views_are_taken():
    session, value = doubling(), on_gpu(X)
    # A row that starts between two aligned addresses, and whose first stride means nothing.
    row = Producer(value, (1, 256), (7, 1), offset=4)
    assert_array_equal(session.run(None, {"x": row})[0], [2 * X.ravel()[1:257]])
    assert session.run(None, {"x": Producer(value, (0, 256), (3, 3))})[0].shape == (0, 256)
    with pytest.raises(InvalidArgumentError, match=r"'x': expected a C-contiguous.*\[512, 1\]"):
        session.run(None, {"x": Producer(value, (2, 256), (512, 1))})
    with pytest.raises(InvalidArgumentError, match="'x' has the wrong element type"):
        session.run(None, {"x": Producer(on_gpu(X.astype(np.int32)))})


@needs_mock
def test_producers_are_bound_without_a_copy():
    session, x, y = doubling(), Producer(on_gpu(X)), Producer(on_gpu(X))
    before = bytes_crossed()
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_cpu_output("y", y)
    session.run_with_iobinding(binding)
    assert bytes_crossed() == before
    assert binding.get_output("y") is y
    assert_array_equal(y.value.numpy(), 2 * X)


@needs_mock
def test_a_producer_is_told_the_stream_of_the_run():
    x = Producer(on_gpu(X))
    with mock_stream() as first, mock_stream() as second:
        session = doubling(providers=[(GPU[0], {"user_compute_stream": first})])
        doubling().run(None, {"x": x})
        OrtValue.from_dlpack(x)
        session.run(None, {"x": x})
        session.io_binding().bind_cpu_input("x", x)
        session.run(None, {"x": x}, tiercel.RunOptions(stream=second))
        session.run(None, {"x": x}, tiercel.RunOptions(stream=0))
    assert x.streams == [1, 1, first, first, second, 1]


@needs_mock
def test_imported_memory_is_complete_before_another_stream_gets_it():
    session, target, source = doubling(), on_gpu(0 * X), on_gpu(X)
    with mock_stream() as stream:
        queue_copy(target, source, None)
        passed_on = Producer(OrtValue.from_dlpack(Producer(target)))
        [y] = session.run(None, {"x": passed_on}, tiercel.RunOptions(stream=stream))
    assert_array_equal(y, 2 * X)


@needs_real_gpu
def test_pytorch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a PyTorch that can use the GPU")
    session = doubling()
    binding = session.io_binding()
    binding.bind_output("y", "cuda")
    for stream in (torch.cuda.default_stream(), torch.cuda.Stream()):
        with torch.cuda.stream(stream):
            x = torch.from_numpy(X).cuda() + 1
            assert_array_equal(session.run(None, {"x": x})[0], 2 * (X + 1))
            binding.bind_ortvalue_input("x", OrtValue.from_dlpack(x + 1))
            session.run_with_iobinding(binding)
            y = torch.from_dlpack(binding.get_output("y"))
            assert y.data_ptr() == binding.get_output("y").data_ptr()
            assert_array_equal(y.cpu().numpy(), 2 * (X + 2))
            options = tiercel.RunOptions(stream=stream.cuda_stream)
            assert_array_equal(session.run(None, {"x": y + 1}, options)[0], 4 * X + 10)
    with pytest.raises(InvalidArgumentError, match="C-contiguous"):
        session.run(None, {"x": x[::2]})


@needs_real_gpu
def test_cupy():
    cupy = pytest.importorskip("cupy")
    session = doubling()
    binding = session.io_binding()
    binding.bind_output("y", "cuda")
    for stream in (cupy.cuda.Stream.null, cupy.cuda.Stream(non_blocking=True)):
        with stream:
            x = cupy.asarray(X)
            assert_array_equal(session.run(None, {"x": x})[0], 2 * X)
            binding.bind_ortvalue_input("x", OrtValue.from_dlpack(x))
            session.run_with_iobinding(binding)
            y = cupy.from_dlpack(binding.get_output("y"))
            assert y.data.ptr == binding.get_output("y").data_ptr()
            assert_array_equal(y.get(), 2 * X)
    with pytest.raises(InvalidArgumentError, match="C-contiguous"):
        session.run(None, {"x": x[::2]})
