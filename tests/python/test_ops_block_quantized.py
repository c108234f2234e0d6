"""MatMulNBits and GatherBlockQuantized, against ONNX Runtime and against their formulas."""

import os

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

from block_weights import BlockWeights, packed
from one_node import (
    check,
    check_error,
    check_model,
    make_feeds,
    make_node_model,
    make_variant,
    run_onnxruntime,
)

f32 = np.float32
DOMAIN = "com.microsoft"


def normal(*shape, dtype=f32):
    return np.random.default_rng(1).normal(size=shape).astype(dtype)


def check_like_onnxruntime(op, inputs, **node):
    """ONNX Runtime has some of its kernels only for constant weights."""
    model, feeds = make_node_model(op, inputs, **node), make_feeds(inputs)
    model.opset_import[0].CopyFrom(helper.make_opsetid("", 21))
    check_model(model, feeds, run_onnxruntime(*make_variant(model, feeds, "weights")))


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zeros", [None, "packed"])
@pytest.mark.parametrize(("depth", "block"), [(48, 16), (75, 32), (130, 64), (40, 256)])
def test_matmul_nbits(bits, zeros, depth, block):
    weights = BlockWeights(depth, 19, bits, block, zeros)
    inputs = [normal(2, 3, depth), *weights.inputs(), None, normal(19)]
    check_like_onnxruntime("MatMulNBits", inputs, **weights.attributes())


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("dtype", [f32, np.float16, ml_dtypes.bfloat16])
def test_matmul_nbits_with_zero_points_that_are_floats(bits, dtype):
    weights = BlockWeights(70, 9, bits, 32, "float", dtype)
    x = normal(70, dtype=dtype)
    expected = (np.float64(x) @ weights.matrix()).astype(dtype)
    check("MatMulNBits", [x, *weights.inputs()], expected, **weights.attributes())


def test_matmul_nbits_takes_flat_parameters():
    weights = BlockWeights(96, 5, zeros="packed")
    numbers, scales, zeros = weights.inputs()
    inputs = [normal(2, 96), numbers, scales.ravel(), zeros.ravel()]
    check_like_onnxruntime("MatMulNBits", inputs, **weights.attributes())


@pytest.mark.skipif("TIERCEL_TEST_PROVIDER" in os.environ, reason="a GPU does not round the input")
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("block", [16, 32, 128])
def test_accuracy_level_4_rounds_the_input_as_onnxruntime_does(bits, block):
    weights = BlockWeights(256, 24, bits, block)
    x = normal(3, 256)
    blocks = x.reshape(3, -1, block)
    largest = np.abs(blocks).max(-1, keepdims=True)
    rounded = (np.rint(blocks * (127 / largest)) * (largest / 127)).reshape(x.shape)
    inputs, attributes = [x, *weights.inputs()], weights.attributes() | {"accuracy_level": 4}
    check("MatMulNBits", inputs, f32(rounded @ weights.matrix()), **attributes)
    check_like_onnxruntime("MatMulNBits", inputs, **attributes)


@pytest.mark.parametrize("order", ["plain", "shuffled", "uneven"])
@pytest.mark.parametrize("zeros", [None, "packed", "float"])
def test_matmul_nbits_with_block_indices(order, zeros):
    weights = BlockWeights(64, 11, 4, 16, zeros)
    rng = np.random.default_rng(2)
    plain = np.arange(64) // 16
    indices = {"plain": plain, "shuffled": rng.permutation(plain), "uneven": rng.integers(0, 4, 64)}
    blocks, x = np.int32(indices[order]), normal(3, 64)
    steps = weights.numbers.reshape(11, 64) - weights.zero_points[:, blocks]
    inputs = [x, *weights.inputs(), blocks]
    expected = f32(x @ (steps * weights.scales[:, blocks]).T)
    check("MatMulNBits", inputs, expected, **weights.attributes())
    # With packed zero points, indices that change nothing change ONNX Runtime's result.
    if zeros != "packed":
        check_like_onnxruntime("MatMulNBits", inputs, **weights.attributes())


def test_matmul_nbits_with_empty_operands():
    weights = BlockWeights(32, 3)
    inputs = [normal(0, 32), *weights.inputs()]
    check("MatMulNBits", inputs, np.zeros((0, 3), f32), **weights.attributes())
    inputs = [normal(2, 32), np.zeros((0, 1, 16), np.uint8), f32([]), None, None, normal(3)]
    check("MatMulNBits", inputs, np.tile(normal(3), (2, 1)), **weights.attributes())


@pytest.mark.parametrize(
    ("position", "value", "attributes", "message"),
    [
        (0, normal(2, 63), {}, r"K = 64 elements, found \[2, 63\]"),
        (1, np.zeros((3, 2, 15), np.uint8), {}, "expected 96 elements in the weights"),
        (1, np.zeros((3, 2, 16), np.int8), {}, "expected input 1 to hold uint8, found int8"),
        (2, normal(5), {}, "expected 6 elements in the scales"),
        (3, np.zeros(6, np.uint8), {}, "expected 3 elements in the zero points"),
        (4, np.zeros(63, np.int32), {}, "expected 64 elements in g_idx"),
        (4, np.full(64, 2, np.int32), {}, "expected g_idx to be from 0 to 1, found 2"),
        (5, normal(4), {}, "expected 3 elements in the bias"),
        (5, None, {"bits": 3}, "expected bits to be 2, 4 or 8, found 3"),
        (5, None, {"block_size": 0}, "expected block_size to be a multiple of 16"),
        (5, None, {"N": -1}, "expected K and N to be from 0"),
        (5, None, {"weight_prepacked": 1}, "packed for one kind of GPU"),
    ],
)
def test_matmul_nbits_errors(position, value, attributes, message):
    weights = BlockWeights(64, 3)
    inputs = [normal(2, 64), *weights.inputs(), None, None]
    inputs[position] = value
    check_error("MatMulNBits", inputs, message, **weights.attributes() | attributes)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("dtype", [f32, np.float16])
def test_gather_from_bytes(bits, has_zeros, dtype):
    rng = np.random.default_rng(0)
    data = packed(rng.integers(0, 1 << bits, (7, 2, 40)), bits)
    zeros = packed(rng.integers(0, 1 << bits, (7, 2, 3)), bits) if has_zeros else None
    inputs = [data, np.int64([[6, -7], [7, 2]]), normal(7, 2, 3, dtype=dtype), zeros]
    attributes = {"bits": bits, "block_size": 16, "quantize_axis": -1}
    check_like_onnxruntime("GatherBlockQuantized", inputs, domain=DOMAIN, **attributes)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize("gather_axis", [0, 1, -1])
@pytest.mark.parametrize("quantize_axis", [0, 2])
def test_gather_from_four_bits(dtype, gather_axis, quantize_axis):
    rng = np.random.default_rng(0)
    low = ml_dtypes.iinfo(dtype).min
    data = rng.integers(low, low + 16, (19, 3, 35))
    shape = list(data.shape)
    shape[quantize_axis] = -(-shape[quantize_axis] // 16)
    scales, zeros = normal(*shape), rng.integers(low, low + 16, shape)
    blocks = np.arange(data.shape[quantize_axis]) // 16
    reals = (data - zeros.take(blocks, quantize_axis)) * scales.take(blocks, quantize_axis)
    indices = np.int32([2, -1, 0])
    check(
        "GatherBlockQuantized",
        [data.astype(dtype), indices, scales, zeros.astype(dtype)],
        f32(reals.take(indices, gather_axis)),
        domain=DOMAIN,
        block_size=16,
        gather_axis=gather_axis,
        quantize_axis=quantize_axis,
    )


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn])
@pytest.mark.parametrize("scale_shape", [(5, 1), (1, 1)])
def test_gather_from_small_floats(dtype, scale_shape):
    data, scales = normal(5, 9, dtype=dtype), normal(*scale_shape)
    inputs = [data, np.int64(3), scales]
    check("GatherBlockQuantized", inputs, (f32(data) * scales)[3], domain=DOMAIN, block_size=0)


@pytest.mark.parametrize(
    ("scale_shape", "zero_shape", "attributes", "message"),
    [
        ((4, 3), (4, 1), {}, r"expected input 2 to have the shape \[4, 2\]"),
        ((4, 2), (4, 2), {}, r"expected input 3 to have the shape \[4, 1\]"),
        ((4, 2), (4, 1), {"gather_axis": 1}, "gathered along its first axis"),
        ((4, 2), (4, 1), {"bits": 0}, "expected bits to be 2, 4 or 8, found 0"),
        ((4, 2), (4, 1), {"block_size": 0}, "expected a block_size above 0"),
    ],
)
def test_gather_errors(scale_shape, zero_shape, attributes, message):
    data, zeros = np.zeros((4, 16), np.uint8), np.zeros(zero_shape, np.uint8)
    inputs = [data, np.int64([1]), normal(*scale_shape), zeros]
    attributes = {"domain": DOMAIN, "block_size": 16} | attributes
    check_error("GatherBlockQuantized", inputs, message, **attributes)
