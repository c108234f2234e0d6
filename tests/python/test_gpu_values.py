"""Tensors on a GPU from Python: OrtValue, IOBinding, streams, and what cannot take them."""

import runpy
import sys

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tiercel
from bound_models import load
from gpu import GPU, needs_gpu, needs_mock
from gpu_models import (
    MIXED,
    MIXED_FEED,
    X,
    bytes_crossed,
    doubling,
    mock_stream,
    on_gpu,
    queue_copy,
)
from one_node import make_session, parse_model
from places import EXAMPLES
from tiercel import InvalidArgumentError, OrtValue

pytestmark = needs_gpu


@pytest.mark.parametrize(
    "array",
    [
        X,
        X.T,
        X[:0],
        np.array(True),
        np.array([1, -2.5], ml_dtypes.bfloat16),
        np.array([1, -2, 3], ml_dtypes.int4),
    ],
)
def test_an_array_goes_there_and_back(array):
    value = on_gpu(array)
    assert (value.device_name(), value.shape()) == ("cuda", list(array.shape))
    assert "on cuda:0" in repr(value)
    assert_array_equal(value.numpy(), array, strict=True)
    assert_array_equal(np.asarray(value), array, strict=True)


def test_new_tensors_are_zeros_of_any_size():
    for shape in ([0, 2], [3], [(4 << 20) + 3]):
        value = OrtValue.ortvalue_from_shape_and_type(shape, np.float32, "cuda", 0)
        assert_array_equal(value.numpy(), np.zeros(shape, np.float32), strict=True)
    with pytest.raises(tiercel.OutOfMemoryError, match="out of memory"):
        OrtValue.ortvalue_from_shape_and_type([1 << 46], np.float32, "cuda")


def test_update_inplace_copies_in_every_direction():
    first, second, host = on_gpu(0 * X), on_gpu(0 * X), np.zeros_like(X)
    address = first.data_ptr()
    first.update_inplace(X.ravel())
    second.update_inplace(first)
    OrtValue.ortvalue_from_numpy(host).update_inplace(second)
    assert_array_equal(host, X)
    assert first.data_ptr() == address
    with pytest.raises(InvalidArgumentError, match=r"float32\[4, 256\], found float64"):
        first.update_inplace(X.astype(np.float64))


def test_memory_is_bound_by_its_address():
    session, x, y = doubling(), on_gpu(X), on_gpu(0 * X)
    binding = session.io_binding()
    binding.bind_input("x", "cuda", 0, np.float32, X.shape, x.data_ptr())
    binding.bind_output("y", "cuda", 0, np.float32, X.shape, y.data_ptr())
    for step in range(4):
        x.update_inplace(X + step)
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        assert_array_equal([y.numpy(), *binding.copy_outputs_to_cpu()], [2 * (X + step)] * 2)
    with pytest.raises(InvalidArgumentError, match="on no GPU"):
        binding.bind_input("x", "cuda", 0, np.float32, X.shape, X.ctypes.data)


def test_results_follow_the_shape_and_earlier_ones_stay():
    session, resizable = doubling(), OrtValue.empty(np.float32, "cuda")
    by_device, by_value = session.io_binding(), session.io_binding()
    by_device.bind_output("y", "cuda")
    by_value.bind_ortvalue_output("y", resizable)
    results = []
    for rows in (4, 4, 1):
        for binding in (by_device, by_value):
            binding.bind_cpu_input("x", X[:rows] + len(results))
            session.run_with_iobinding(binding)
        results += by_device.get_outputs()
    assert {value.device_name() for value in [resizable, *results]} == {"cuda"}
    assert_array_equal(results[0].numpy(), 2 * X)
    assert_array_equal([results[2].numpy(), resizable.numpy()], [2 * (X[:1] + 2)] * 2)


@needs_mock
def test_a_result_that_is_fed_back_never_leaves_the_gpu():
    session, state = doubling(), on_gpu(X)
    binding = session.io_binding()
    binding.bind_output("y", "cuda")
    before = bytes_crossed()
    for _ in range(6):
        binding.bind_ortvalue_input("x", state)
        session.run_with_iobinding(binding)
        [state] = binding.get_outputs()
    assert bytes_crossed() == before
    assert_array_equal(state.numpy(), 64 * X)


@needs_mock
@pytest.mark.parametrize("way", ["default", "session", "run"])
def test_a_run_follows_the_work_in_its_stream(way):
    with mock_stream() as stream:
        own = {"user_compute_stream": str(stream)} if way == "session" else {}
        session = doubling(providers=[(GPU[0], own)])
        options = tiercel.RunOptions(stream=stream if way == "run" else None)
        x, y = on_gpu(X), on_gpu(X)
        binding = session.io_binding()
        binding.bind_ortvalue_input("x", x)
        binding.bind_ortvalue_output("y", y)
        runs = [
            lambda: session.run(None, {"x": x}, options)[0],
            lambda: session.run_with_ort_values(None, {"x": x}, options)[0].numpy(),
            lambda: session.run_async(None, {"x": x}, run_options=options).result()[0],
            lambda: session.run_with_iobinding(binding, options) or y.numpy(),
            lambda: session.run_with_iobinding_async(binding, options).result() or y.numpy(),
        ]
        for step, run in enumerate(runs, 1):
            source = on_gpu(X + step)
            queue_copy(x, source, None if way == "default" else stream)
            assert_array_equal(run(), 2 * (X + step))


def test_what_cannot_lie_on_a_gpu_is_refused():
    value = on_gpu(np.zeros((1, 3, 2, 2), np.float32))
    frame = tiercel.Picture.zeros("rgb", 2, 2)
    sequence = "g (seq(float[1, 3, 2, 2]) x) => (int64 y) { y = SequenceLength(x) }"
    container = make_session(parse_model(sequence), providers=GPU)
    host = load("g (float[1, 3, 2, 2] x) => (float[1, 3, 2, 2] y) { y = Neg(x) }")
    refusals = {
        "strings can lie only": lambda: on_gpu(np.array(["a"])),
        "device_id": lambda: on_gpu(X, -1),
        "allocator": lambda: OrtValue.empty(np.float32, "cuda", allocator=object()),
        "expected a tensor on the CPU": lambda: tiercel.to_pictures(value),
        "found one on 'cuda:0'": lambda: tiercel.fill_tensor(value, frame),
        r"'x'\[0\] has the wrong device": lambda: container.run(None, {"x": [value]}),
        "'x' is on the wrong device": lambda: host.run(None, {"x": value}),
        "stream: expected": lambda: doubling().run(None, {"x": X}, tiercel.RunOptions(stream=-1)),
    }
    for words, call in refusals.items():
        with pytest.raises(InvalidArgumentError, match=words):
            call()


def test_pictures_are_bound_to_a_session_for_a_gpu():
    model = "g (float[1, 3, 6, 6] x, float[6, 6] w) => (float[1, 3, 6, 6] y) { y = MatMul(x, w) }"
    session = make_session(parse_model(model), providers=GPU)
    pixels = np.random.default_rng(0).integers(0, 256, (6, 6, 3), np.uint8)
    frame = tiercel.Picture.zeros("rgb", 6, 6)
    binding = session.io_binding()
    binding.bind_picture_input("x", tiercel.Picture(pixels, "rgb"))
    binding.bind_ortvalue_input("w", on_gpu(np.eye(6, dtype=np.float32)[::-1]))
    binding.bind_picture_output("y", frame)
    for _ in range(3):
        pixels += 1
        session.run_with_iobinding(binding)
        assert_array_equal(frame.numpy(), pixels[:, ::-1])


def test_diff_takes_inputs_on_either_device():
    session = tiercel.InferenceSession(MIXED, providers=GPU)
    report = tiercel.diff(session, MIXED_FEED)
    assert (report.verdict, report.compared, report.tolerance) == ("agree", 2, 1e-3)
    report = tiercel.diff(session, MIXED_FEED | {"x": on_gpu(X * np.nan)})
    assert report.first_nan.node.op == "MatMul"
    with_tf32 = doubling(providers=[(GPU[0], {"use_tf32": 1})])
    assert tiercel.diff(with_tf32, {"x": X}).tolerance == 1e-2


def test_the_example(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["gpu.py", str(EXAMPLES / "doubling.onnx")])
    runpy.run_path(str(EXAMPLES / "gpu.py"))
    assert capsys.readouterr().out == "cuda [ 8. 16. 24. 32. 40. 48.]\n"
