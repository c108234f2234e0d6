"""Bindings on trained models, with every mix of input, output and memory."""

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from onnx import TensorProto, numpy_helper
from PIL import Image

import tiercel
from bound_models import Pool
from tiercel import OrtValue, Picture

INPUT, OUTPUT = "data_0", "softmaxout_1"


@pytest.fixture(scope="module")
def squeezenet(shared):
    """A session, the fish's RGB pixels and BGR planes, and ONNX Runtime's scores for them."""
    path = str(shared / "models/squeezenet_fp32/model.onnx")
    pixels = np.array(Image.open(shared / "media/fish.png").convert("RGB"))
    planes = np.ascontiguousarray(pixels[..., ::-1].transpose(2, 0, 1)[None], np.float32)
    [expected] = onnxruntime.InferenceSession(path).run(None, {INPUT: planes})
    return tiercel.InferenceSession(path), pixels, planes, expected


def in_memory(array, memory):
    """A copy of the array in that kind of memory."""
    if memory == "caller":
        return OrtValue.ortvalue_from_numpy(array.copy())
    allocator = Pool() if memory == "supplied" else None
    value = OrtValue.ortvalue_from_shape_and_type(array.shape, array.dtype, allocator=allocator)
    value.update_inplace(array)
    return value


@pytest.mark.parametrize("memory", ["caller", "engine", "supplied"])
@pytest.mark.parametrize("output", ["bound", "empty", "unbound", "device"])
@pytest.mark.parametrize("source", ["tensor", "vector", "picture"])
def test_squeezenet(squeezenet, source, output, memory):
    session, pixels, planes, expected = squeezenet
    binding = session.io_binding()
    if source == "tensor":
        binding.bind_ortvalue_input(INPUT, in_memory(planes, memory))
    elif source == "vector":
        binding.bind_cpu_input(INPUT, in_memory(planes.ravel(), memory).numpy())
    else:
        binding.bind_picture_input(INPUT, Picture(in_memory(pixels, memory).numpy(), "rgb"))
    pool = Pool() if memory == "supplied" else None
    target = None
    if output == "bound":
        target = in_memory(np.zeros_like(expected), memory)
    elif output == "empty":
        target = OrtValue.empty(np.float32, allocator=pool)
    elif output == "device":
        binding.bind_output(OUTPUT, "cpu", allocator=pool)
    if target is not None:
        binding.bind_ortvalue_output(OUTPUT, target)
    session.run_with_iobinding(binding)
    result = binding.get_output(OUTPUT)
    assert target is None or result is target
    assert_allclose(result.numpy(), expected, rtol=1e-3, atol=1e-6)
    if pool is not None and output in ("empty", "device"):
        assert list(pool.in_use) == [result.data_ptr()]


def to_float16(model):
    graph = model.graph
    for weights in graph.initializer:
        halves = numpy_helper.to_array(weights).astype(np.float16)
        weights.CopyFrom(numpy_helper.from_array(halves, weights.name))
    for value in (*graph.input, *graph.output, *graph.value_info):
        value.type.tensor_type.elem_type = TensorProto.FLOAT16
    return model


def stylized(model, path):
    session = tiercel.InferenceSession(model.SerializeToString())
    frame = Picture(np.zeros((720, 720, 4), np.uint8), "bgra")
    binding = session.io_binding()
    binding.bind_picture_input("inputImage", path)
    binding.bind_picture_output("outputImage", frame)
    session.run_with_iobinding(binding)
    assert binding.get_outputs()[0] is frame
    assert (frame.numpy()[..., 3] == 255).all()
    return session.get_outputs()[0].type, frame.numpy()[..., :3].astype(float)


def test_candy_in_float16_fills_a_frame_with_the_same_picture(shared):
    model = onnx.load(shared / "models/candy_720/model.onnx")
    _, exact = stylized(model, shared / "media/fish_720.png")
    output_type, halved = stylized(to_float16(model), shared / "media/fish_720.png")
    assert output_type == "tensor(float16)"
    assert exact.std() > 30
    # A good JPEG has a peak signal-to-noise ratio of about 40 dB.
    decibels = 10 * np.log10(255**2 / np.mean((halved - exact) ** 2))
    assert decibels > 45, f"the largest difference is {abs(halved - exact).max()}"
