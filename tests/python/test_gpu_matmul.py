"""MatMul and Gemm on the GPU, beside the CPU."""

import os
import subprocess
import sys

import numpy as np
import pytest
from onnx import helper

from gpu import (
    GPU_ALONE,
    check_on_gpu,
    check_op_on_gpu,
    mock_count,
    mock_setting,
    needs_gpu,
    needs_mock,
    run_thrice,
)
from one_node import (
    make_feeds,
    make_node_model,
    make_session,
    parse_model,
    type_of,
    with_constants,
)

pytestmark = needs_gpu
FLOATS = [np.float32, np.float16]


def values(shape, dtype=np.float32, seed=0):
    """Eighths, whose products and sums are exact in whatever order they are taken."""
    return (np.random.default_rng([seed, *shape]).integers(-8, 9, shape) / 8).astype(dtype)


def layer(x, weights, bias, activation="Relu", transposed=False):
    """activation(x @ weights + bias), with constant weights and bias."""
    name = "float16" if x.dtype == np.float16 else "float"
    product = "Gemm<transB = 1>" if transposed else "MatMul"
    model = parse_model(
        f"g ({name}{list(x.shape)} x) => (y) "
        f"{{ p = {product}(x, w) s = Add(p, b) y = {activation}(s) }}"
    )
    return with_constants(model, w=weights.T.copy() if transposed else weights, b=bias)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((16, 24), (24, 32)),
        ((5, 7), (7, 3)),
        ((1, 1), (1, 1)),
        ((7,), (7,)),
        ((7,), (2, 7, 3)),
        ((2, 3, 7), (7,)),
        ((2, 3, 5, 6), (6, 10)),
        ((5, 7), (2, 3, 7, 9)),
        ((2, 3, 5, 7), (2, 3, 7, 3)),
        ((2, 3, 4, 5, 7), (2, 3, 1, 7, 3)),
        ((4, 1, 3, 5), (1, 3, 5, 7)),
        ((2, 1, 3, 1, 3, 5), (1, 5, 3, 2, 5, 3)),
        ((1, 3, 1, 3, 5), (2, 1, 1, 5, 1)),
        ((3, 0), (0, 4)),
        ((2, 3, 0), (2, 0, 4)),
        ((0, 3), (3, 4)),
        ((65537, 1, 2), (65537, 2, 1)),
    ],
)
def test_broadcasts_batches_and_vectors(left, right, dtype):
    inputs = [values(left, dtype), values(right, dtype, seed=1)]
    assert check_op_on_gpu("MatMul", inputs, rtol=0, atol=0) == ["cublas_matmul"]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("activation", ["Identity", "Relu", "Tanh"])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("depth", "columns"), [(24, 16), (7, 5), (0, 3)])
def test_fuses_bias_and_activation(dtype, activation, transposed, depth, columns):
    x = values((6, depth), dtype)
    weights, bias = values((depth, columns), dtype), values((columns,), dtype)
    model = layer(x, weights, bias, activation, transposed)
    assert check_on_gpu(model, {"x": x}) == ["cublas_matmul"]


@pytest.mark.parametrize("transposed", [False, True])
def test_large_weights_with_odd_columns(transposed):
    x = values((3, 1024), np.float16)
    model = layer(x, values((1024, 1027), x.dtype), values((1027,), x.dtype), "Relu", transposed)
    check_on_gpu(model, {"x": x}, variants=["fixed"])


def check_residual(left, right, dtype):
    x, weights = values(left, dtype), values(right, dtype)
    feeds = {"x": x, "z": values((x @ weights).shape, dtype, seed=2)}
    model = layer(x, weights, values(right[-1:], dtype), "Identity")
    model.graph.node[-1].CopyFrom(helper.make_node("Add", ["s", "z"], ["y"]))
    model.graph.input.append(helper.make_value_info("z", type_of(feeds["z"])))
    assert check_on_gpu(model, feeds, variants=["fixed"]) == ["cublas_matmul"]


@pytest.mark.parametrize(
    ("left", "right"), [((4, 1, 3, 5), (3, 5, 7)), ((3, 0), (0, 8)), ((2, 1024), (1024, 1027))]
)
def test_adds_a_residual(left, right):
    check_residual(left, right, np.float16)


def test_sums_float16_in_float32():
    ones = np.ones((1, 8192), np.float16)
    check_op_on_gpu("MatMul", [ones, ones.T.copy()], rtol=0, atol=0)


def check_relu_layer(dtype):
    x = values((4, 16), dtype)
    x[1, 2] = np.nan
    check_on_gpu(layer(x, values((16, 8), dtype), values((8,), dtype)), {"x": x})


@pytest.mark.parametrize("dtype", FLOATS)
def test_fused_relu_passes_nan_on(dtype):
    check_relu_layer(dtype)


@needs_mock
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", ["CUBLAS_DECLINES", "CUBLAS_REFUSES"])
@pytest.mark.parametrize("level", [1, 2])
def test_does_without_what_the_library_declines(dtype, name, level):
    before = mock_count("CUBLAS_PRODUCTS")
    with mock_setting(name, level):
        check_relu_layer(dtype)
        check_residual((4, 16), (16, 8), dtype)
        check_op_on_gpu("MatMul", [values((4, 1, 3, 5), dtype), values((3, 5, 7), dtype)])
        check_op_on_gpu("Gemm", [values((3, 5), dtype), values((7, 5), dtype)], transB=1)
    assert (mock_count("CUBLAS_PRODUCTS") == before) == (level == 2)


@needs_mock
@pytest.mark.parametrize("keeps_nan", [0, 1])
def test_relu_is_the_librarys_if_that_keeps_nan(keeps_nan):
    before = mock_count("LAUNCHES")
    with mock_setting("CUBLAS_RELU_KEEPS_NAN", keeps_nan):
        check_relu_layer(np.float16)
    assert (mock_count("LAUNCHES") == before) == bool(keeps_nan)


@needs_mock
def test_padding_keeps_the_fast_kernels():
    before = mock_count("CUBLAS_FAST_PRODUCTS")
    inputs = [values((2, 1024), np.float16), values((1024, 1027), np.float16)]
    check_op_on_gpu("MatMul", inputs, variants=["weights"])
    assert mock_count("CUBLAS_FAST_PRODUCTS") > before


@needs_mock
def test_searches_once_for_each_size():
    model = parse_model(
        "g (float[n, 8] x, float[8, 8] w) => (y) { p = MatMul(x, w) y = MatMul(p, w) }"
    )
    session = make_session(model, providers=GPU_ALONE)
    before = mock_count("CUBLAS_SEARCHES")
    for rows in [3, 5, 3, 5]:
        x, w = values((rows, 8)), values((8, 8))
        np.testing.assert_array_equal(run_thrice(session, {"x": x, "w": w})[0], x @ w @ w)
    assert mock_count("CUBLAS_SEARCHES") == before + 2


def multiply_by_identity(options):
    inputs = [np.full((64, 64), 1 + 2.0**-20, np.float32), np.eye(64, dtype=np.float32)]
    providers = [("CUDAExecutionProvider", options)]
    session = make_session(make_node_model("MatMul", inputs), providers=providers)
    return session.run(None, make_feeds(inputs))[0]


def test_float32_keeps_all_its_bits():
    np.testing.assert_array_equal(multiply_by_identity({}), np.float32(1 + 2.0**-20))


@needs_mock
def test_tf32_when_asked_for():
    np.testing.assert_array_equal(multiply_by_identity({"use_tf32": True}), 1)


@needs_mock
def test_another_major_version_is_named():
    program = (
        "import sys, tiercel; "
        "tiercel.InferenceSession(sys.stdin.buffer.read(), providers=['CUDAExecutionProvider'])"
    )
    result = subprocess.run(
        [sys.executable, "-c", program],
        input=make_node_model("MatMul", [values((2, 2))] * 2).SerializeToString(),
        env=os.environ | {"TIERCEL_MOCK_CUBLAS_VERSION": "120804"},
        capture_output=True,
        check=False,
    )
    assert b"expected cuBLASLt 13, found 12.8.4" in result.stderr
