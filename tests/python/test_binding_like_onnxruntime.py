"""What programs written for onnxruntime rely on. Each test runs against both modules."""

import gc
import threading

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_array_equal
from onnx import TensorProto

import tiercel
from bound_models import COUNTING, FOREVER, THRICE, TWO_OUTPUTS, load, model_bytes, rows


@pytest.fixture(params=[tiercel, onnxruntime], ids=["tiercel", "onnxruntime"])
def ort(request):
    return request.param


def test_arrays_are_kept_alive_and_read_anew(ort):
    session = load(TWO_OUTPUTS, ort)
    binding = session.io_binding()
    x = rows(3)
    binding.bind_cpu_input("x", x)
    binding.bind_output("z")
    binding.bind_output("y", "cpu", 0)
    binding.bind_output("z")
    session.run_with_iobinding(binding)
    first = binding.copy_outputs_to_cpu()
    x += 1
    del x
    gc.collect()
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()
    assert_array_equal(first, [-rows(3), 2 * rows(3)])
    assert_array_equal(binding.copy_outputs_to_cpu(), [-rows(3) - 1, 2 * rows(3) + 2])
    binding.clear_binding_outputs()
    assert binding.get_outputs() == []


@pytest.mark.parametrize("element_type", [np.float32, np.dtype("float32"), TensorProto.FLOAT])
def test_addresses(ort, element_type):
    session = load(TWO_OUTPUTS, ort)
    x, y = rows(3), np.zeros((3, 2), np.float32)
    binding = ort.IOBinding(session)
    binding.bind_input(
        name="x",
        device_type="cpu",
        device_id=0,
        element_type=element_type,
        shape=x.shape,
        buffer_ptr=x.ctypes.data,
    )
    binding.bind_output("y", "cpu", 0, element_type, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding, ort.RunOptions())
    assert_array_equal(y, 2 * x)
    assert binding.get_outputs()[0].data_ptr() == y.ctypes.data
    with pytest.raises(ValueError, match="element_type"):
        binding.bind_output("y", buffer_ptr=y.ctypes.data)


def test_ortvalues(ort):
    session = load(TWO_OUTPUTS, ort)
    x = ort.OrtValue.ortvalue_from_numpy(rows(2))
    y = ort.OrtValue.ortvalue_from_shape_and_type([2, 2], np.float32, "cpu", 0)
    address = y.data_ptr()
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", y)
    x.update_inplace(5 * rows(2))
    session.run_with_iobinding(binding)
    assert_array_equal(y.numpy(), 10 * rows(2))
    assert y.numpy().ctypes.data == binding.get_outputs()[0].data_ptr() == address
    assert_array_equal(session.run(["z"], {"x": y})[0], -10 * rows(2))
    results = session.run_with_ort_values(None, {"x": y})
    assert_array_equal([result.numpy() for result in results], [20 * rows(2), -10 * rows(2)])


def test_missing_input_and_foreign_binding(ort):
    session = load(TWO_OUTPUTS, ort)
    binding = session.io_binding()
    binding.bind_cpu_input("x", rows(1))
    binding.bind_output("y")
    assert not binding.get_outputs()[0].has_value()
    with pytest.raises(ValueError, match="session"):
        load(TWO_OUTPUTS, ort).run_with_iobinding(binding)
    binding.clear_binding_inputs()
    with pytest.raises(Exception, match=r"[Mm]issing"):
        session.run_with_iobinding(binding)


@pytest.mark.parametrize(
    ("dtype", "name", "number"),
    [("float32", "float", 1), ("int64", "int64", 7), ("bool", "bool", 9), ("f2", "float16", 10)],
)
def test_description_of_a_tensor(ort, dtype, name, number):
    array = np.ones((2, 3), dtype)
    value = ort.OrtValue.ortvalue_from_numpy(array)
    assert (value.shape(), value.data_type()) == ([2, 3], f"tensor({name})")
    assert (value.element_type(), value.device_name()) == (number, "cpu")
    assert (value.data_ptr(), value.tensor_size_in_bytes()) == (array.ctypes.data, array.nbytes)
    assert (value.has_value(), value.is_tensor()) == (True, True)
    assert (value.is_tensor_sequence(), value.is_sparse_tensor()) == (False, False)
    assert_array_equal(np.asarray(value), array, strict=True)


def test_bits_as_another_type(ort):
    bits = np.array([0x3F80, 0x4040], np.uint16)
    value = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, TensorProto.BFLOAT16)
    session = load("g (bfloat16[2] x) => (float[2] y) { y = Cast<to = 1>(x) }", ort)
    assert value.data_type() == "tensor(bfloat16)"
    assert_array_equal(session.run_with_ort_values(["y"], {"x": value})[0].numpy(), [1, 3])


def test_a_sequence_goes_from_one_model_to_the_next(ort):
    first = load("g (float[2] x) => (seq(float[2]) s) { s = SequenceConstruct(x, x) }", ort)
    second = load("g (seq(float[2]) s) => (float[4] y) { y = ConcatFromSequence<axis=0>(s) }", ort)
    x = ort.OrtValue.ortvalue_from_numpy(np.array([1, 2], np.float32))
    [sequence] = first.run_with_ort_values(None, {"x": x})
    del x
    assert (sequence.is_tensor_sequence(), sequence.is_tensor()) == (True, False)
    assert (sequence.data_type(), sequence.element_type()) == ("seq(tensor(float))", 1)
    binding = second.io_binding()
    binding.bind_ortvalue_input("s", sequence)
    binding.bind_output("y")
    second.run_with_iobinding(binding)
    assert_array_equal(binding.copy_outputs_to_cpu()[0], [1, 2, 1, 2])


def test_feeding_back_gives_fourth_powers(ort, shared):
    session = ort.InferenceSession(str(shared / "models" / "mul_1" / "model.onnx"))
    binding = session.io_binding()
    binding.bind_cpu_input("X", rows(3))
    binding.bind_output("Y")
    for _ in range(3):
        session.run_with_iobinding(binding)
        binding.bind_ortvalue_input("X", binding.get_outputs()[0])
    assert_array_equal(binding.copy_outputs_to_cpu()[0], rows(3) ** 4)


def test_run_options_accept_the_logging_fields(ort):
    options = ort.RunOptions()
    assert (options.terminate, options.logid, options.log_severity_level) == (False, "", -1)
    options.logid = "mine"
    options.log_severity_level = 3
    options.log_verbosity_level = 1
    options.only_execute_path_to_fetches = True
    options.add_run_config_entry("some.key", "1")
    assert options.get_run_config_entry("some.key") == "1"
    assert load(COUNTING, ort).run(None, THRICE, options)[0] == [3]
    with pytest.raises(AttributeError):
        options.terminat = True


def test_terminate_from_another_thread_and_reset(ort):
    session = load(COUNTING, ort)
    options = ort.RunOptions()
    options.log_severity_level = 4
    timer = threading.Timer(0.05, setattr, (options, "terminate", True))
    timer.start()
    for feed in (FOREVER, THRICE):
        with pytest.raises(Exception, match=r"terminate|cancel"):
            session.run(None, feed, options)
    timer.join()
    options.terminate = False
    assert session.run(None, THRICE, options)[0] == [3]


def test_run_async_calls_back(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2

    session = ort.InferenceSession(model_bytes(TWO_OUTPUTS), options)
    calls = []
    done = threading.Semaphore(0)

    def callback(results, user_data, error):
        calls.append((results, user_data, error))
        done.release()

    for x in (rows(2), np.zeros((2, 3), np.float32)):
        session.run_async(["z"], {"x": x}, callback, "mine")
        assert done.acquire(timeout=60)
    assert_array_equal(calls[0][0], [-rows(2)])
    assert calls[0][1:] == ("mine", "")
    assert calls[1][:2] == ([], "mine")
    assert "x" in calls[1][2]
