"""What a binding does beyond onnxruntime's, and the traps that it leaves out."""

import gc
import runpy
import sys
import weakref
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto

from bound_models import TWO_OUTPUTS, Pool, identity, load, rows
from places import EXAMPLES
from tiercel import InvalidArgumentError, OrtValue, UnsupportedError


@pytest.fixture
def session():
    return load(TWO_OUTPUTS)


def run_on(session, binding, x):
    binding.bind_cpu_input("x", x)
    session.run_with_iobinding(binding)
    return binding.get_output("y")


def test_the_result_is_the_bound_object(session):
    y, z = np.zeros((2, 2), np.float32), OrtValue.ortvalue_from_shape_and_type([2, 2], np.float32)
    binding = session.io_binding()
    binding.bind_ortvalue_output("z", z)
    binding.bind_cpu_output("y", y)
    assert run_on(session, binding, rows(2)) is y
    assert binding.get_output_names() == ["z", "y"]
    assert binding.get_outputs()[0] is z
    assert_array_equal([y, z.numpy()], [2 * rows(2), -rows(2)])
    assert not np.shares_memory(binding.copy_outputs_to_cpu()[1], y)


def test_an_empty_output_is_sized_by_each_run_and_old_arrays_stay_valid(session):
    y = OrtValue.empty(np.float32)
    binding = session.io_binding()
    binding.bind_ortvalue_output("y", y)
    assert not y.has_value()
    with pytest.raises(InvalidArgumentError, match="no value"):
        y.shape()
    with pytest.raises(InvalidArgumentError, match="empty tensor"):
        binding.bind_ortvalue_input("x", y)
    counts = [3, 500, 0, 1]
    arrays = []
    for count in counts:
        assert run_on(session, binding, rows(count)) is y
        assert y.shape() == [count, 2]
        arrays.append(y.numpy())
    del y, binding
    for count, array in zip(counts, arrays, strict=True):
        assert_array_equal(array, 2 * rows(count))


def test_an_empty_output_fed_back_may_grow():
    session = load("g (float[n] x) => (float[m] y) { y = Concat<axis = 0>(x, x) }")
    binding = session.io_binding()
    binding.bind_ortvalue_output("y", OrtValue.empty(np.float32))
    y = run_on(session, binding, [1, 2])
    binding.bind_ortvalue_input("x", y)
    for _ in range(3):
        session.run_with_iobinding(binding)
    assert_array_equal(y.numpy(), [1, 2] * 16)


def test_a_device_output_follows_shapes_and_never_changes_a_held_result(session):
    binding = session.io_binding()
    binding.bind_output("y")
    feeds = [rows(2), rows(2) + 7, rows(5)]
    arrays = [run_on(session, binding, x).numpy() for x in feeds]
    for x, array in zip(feeds, arrays, strict=True):
        assert_array_equal(array, 2 * x)


def test_unbound_outputs(session):
    binding = session.io_binding()
    assert_array_equal(run_on(session, binding, rows(1)).numpy(), [[2, 4]])
    assert binding.get_outputs() == []
    binding.compute_unbound_outputs = False
    binding.bind_output("y")
    run_on(session, binding, rows(1))
    with pytest.raises(InvalidArgumentError, match="'z' is not bound"):
        binding.get_output("z")


@pytest.mark.parametrize("shift", [0, 3, -5])
def test_an_output_over_its_input(shift):
    session = load("g (float[9, 9] x) => (float[9, 9] y) { y = MatMul(x, x) }")
    memory = np.random.default_rng(0).random(100, np.float32)
    x, y = memory[8:89].reshape(9, 9), memory[8 + shift : 89 + shift].reshape(9, 9)
    expected = x @ x
    binding = session.io_binding()
    binding.bind_cpu_output("y", y)
    assert_allclose(run_on(session, binding, x), expected, rtol=1e-5)


@pytest.mark.parametrize("flat", [[1, 2, 3, 4], np.array([1, 2, 3, 4], np.float32)])
def test_flat_inputs_take_the_declared_shape(session, flat):
    assert_array_equal(run_on(session, session.io_binding(), flat).numpy(), 2 * rows(2))


@pytest.mark.parametrize("wrap", [lambda array: array, OrtValue.ortvalue_from_numpy])
@pytest.mark.parametrize(
    ("onnx_type", "make", "new"),
    [
        ("float", lambda: np.zeros(6, np.float32)[::2], 5),
        ("float", lambda: np.zeros(3, ">f4"), 5),
        ("float", lambda: np.zeros(13, np.uint8)[1:].view(np.float32), 5),
        ("int4", lambda: np.zeros(3, ml_dtypes.int4), -3),
        ("string", lambda: np.array(["a", "b", "c"], object), "é"),
    ],
)
def test_what_cannot_be_used_in_place_is_read_anew_or_refused(onnx_type, make, new, wrap):
    session = identity(onnx_type)
    x = make()
    binding = session.io_binding()
    run_on(session, binding, wrap(x))
    x[1] = new
    session.run_with_iobinding(binding)
    assert binding.get_output("y").numpy().tolist() == x.tolist()
    with pytest.raises(InvalidArgumentError, match="in place"):
        binding.bind_cpu_output("y", wrap(x))
    with pytest.raises(InvalidArgumentError, match="in place"):
        OrtValue.ortvalue_from_numpy(x).data_ptr()


def test_a_list_is_read_anew_until_it_is_replaced(session):
    x = [[1, 2]]
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    x.append([3, 4])
    session.run_with_iobinding(binding)
    assert_array_equal(binding.get_output("y").numpy(), 2 * rows(2))
    assert_array_equal(run_on(session, binding, rows(1)).numpy(), [[2, 4]])


def test_strings_in_the_engines_memory():
    session = identity("string")
    x = OrtValue.ortvalue_from_shape_and_type([2], str)
    x.update_inplace(np.array(["one", "two"]))
    binding = session.io_binding()
    binding.bind_ortvalue_output("y", OrtValue.empty(TensorProto.STRING))
    assert run_on(session, binding, x).numpy().tolist() == ["one", "two"]


def test_a_binding_holds_its_arrays_just_as_long_as_it_needs_them():
    session = load("g (float[2] x) => (seq(float[2]) y) { y = SequenceConstruct(x) }")
    x = np.array([1, 2], np.float32)
    watched = weakref.ref(x)
    binding = session.io_binding()
    result = run_on(session, binding, x)
    del x
    assert watched() is not None
    del binding
    assert_array_equal(result.numpy(), [[1, 2]])
    del result
    gc.collect()
    assert watched() is None


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("bind_cpu_input", ("q", rows(1)), "found 'q'"),
        ("bind_cpu_input", (3, rows(1)), "expected a string"),
        ("bind_cpu_input", ("x", np.zeros((1, 2))), "expected float32, found float64"),
        ("bind_cpu_input", ("x", np.zeros((1, 3), np.float32)), "wrong shape"),
        ("bind_cpu_input", ("x", [1, 2, 3]), r"expected \[\?, 2\], found \[3\]"),
        ("bind_cpu_input", ("x", None), "found None"),
        ("bind_ortvalue_input", ("x", rows(1)), "expected tiercel.OrtValue"),
        ("bind_input", ("x", "cpu", 0, np.float32, [1, 2], 0), "found null"),
        ("bind_input", ("x", "cpu", 0, np.float32, [1, 2], 2), "aligned"),
        ("bind_input", ("x", "cpu", 0, np.float32, [-1, 2], 64), "sizes of 0 or more"),
        ("bind_input", ("x", "cpu", 0, np.float32, [1, 2], -8), "expected an address"),
        ("bind_input", ("x", "cpu", 0, 99, [1, 2], 64), "found 99"),
        ("bind_input", ("x", "cpu", 0, str, [1, 2], 64), "found string"),
        ("bind_output", ("q",), "'q'"),
        ("bind_cpu_output", ("y", np.zeros((1, 2))), "wrong type"),
        ("bind_cpu_output", ("y", np.zeros((1, 3), np.float32)), "wrong shape"),
        ("bind_cpu_output", ("y", read_only(rows(1))), "read-only"),
        ("bind_cpu_output", ("y", [0, 0]), "expected an array"),
        ("bind_ortvalue_output", ("y", OrtValue.empty(np.int32)), "wrong type"),
    ],
)
def test_a_refused_call_changes_nothing(session, method, arguments, message):
    y = np.zeros((1, 2), np.float32)
    binding = session.io_binding()
    binding.bind_cpu_input("x", rows(1))
    binding.bind_cpu_output("y", y)
    with pytest.raises(InvalidArgumentError, match=message):
        getattr(binding, method)(*arguments)
    session.run_with_iobinding(binding)
    assert binding.get_output_names() == ["y"]
    assert_array_equal(y, [[2, 4]])


def test_a_failed_run_leaves_the_binding_usable(session):
    binding = session.io_binding()
    binding.bind_cpu_output("y", np.zeros((1, 2), np.float32))
    with pytest.raises(InvalidArgumentError, match=r"expected \[2, 2\]"):
        run_on(session, binding, rows(2))
    with pytest.raises(UnsupportedError, match="found 'npu'"):
        binding.bind_output("y", "npu")
    assert_array_equal(run_on(session, binding, rows(1)), [[2, 4]])


def test_update_inplace_checks_its_source_and_target():
    value = OrtValue.ortvalue_from_numpy(rows(2))
    for wrong in (rows(3), np.zeros((2, 2))):
        with pytest.raises(InvalidArgumentError, match=r"float32\[2, 2\], found"):
            value.update_inplace(wrong)
    value.update_inplace(value.numpy().T)
    assert_array_equal(value.numpy(), rows(2).T)
    with pytest.raises(InvalidArgumentError, match="writable"):
        OrtValue.ortvalue_from_numpy(read_only(rows(2))).update_inplace(value)


@pytest.mark.parametrize("dtype", [np.float32, str])
@pytest.mark.parametrize("shape", [[1] * 200, [0, 2**61, 2]])
def test_a_shape_that_numpy_cannot_describe(shape, dtype):
    with pytest.raises(UnsupportedError, match="NumPy"):
        OrtValue.ortvalue_from_shape_and_type(shape, dtype).numpy()


def test_an_allocator_gets_each_buffer_back_once_nothing_uses_it(session):
    pool = Pool()
    binding = session.io_binding()
    binding.bind_output("y", allocator=pool)
    binding.bind_ortvalue_output("z", OrtValue.empty(np.float32, allocator=pool))
    for count in (1, 1, 1, 4):
        run_on(session, binding, rows(count))
    assert (pool.calls, len(pool.in_use)) == (4, 2)
    array = binding.get_output("y").numpy()
    del binding
    assert list(pool.in_use) == [array.ctypes.data]
    assert_array_equal(array, 2 * rows(4))
    del array
    assert not pool.in_use


@pytest.mark.parametrize(
    ("allocate", "error", "message"),
    [
        (lambda size: None, InvalidArgumentError, "8 bytes, found None"),
        (bytes, InvalidArgumentError, "read-only"),
        (lambda size: bytearray(size - 1), InvalidArgumentError, "one of 7"),
        (lambda size: np.empty(size + 1, np.uint8)[1:], InvalidArgumentError, "aligned"),
        (lambda size: 1 / 0, ZeroDivisionError, "division"),
    ],
)
def test_a_faulty_allocator(session, allocate, error, message):
    binding = session.io_binding()
    binding.bind_output("y", allocator=SimpleNamespace(allocate=allocate, free=id))
    with pytest.raises(error, match=message):
        run_on(session, binding, rows(1))
    binding.bind_output("y")
    assert_array_equal(run_on(session, binding, rows(1)).numpy(), [[2, 4]])


def test_intermediate_values_by_name():
    session = load("g (float[1, 2] x) => (float[1, 2] y) { a = Neg(x) y = Relu(a) }")
    assert_array_equal(session.run(["y", "a"], {"x": rows(1)}), [[[0, 0]], [[-1, -2]]])
    assert session.run_with_ort_values(["a"], {"x": rows(1)})[0].shape() == [1, 2]


def test_the_example(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["binding.py", str(EXAMPLES / "doubling.onnx")])
    runpy.run_path(str(EXAMPLES / "binding.py"))
    lines = [line.strip("[]").split() for line in capsys.readouterr().out.splitlines()]
    x = rows(3).ravel()
    assert_array_equal(np.array(lines, float), [2 * x, 2 * (x + 10), 4 * (x + 10)])
