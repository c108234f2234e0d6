"""ONNX's operators that quantise, dequantise, and multiply or convolve 8-bit integers."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

from one_node import (
    check,
    check_error,
    check_model,
    make_feeds,
    make_node_model,
    parse_model,
    run,
    run_reference,
    with_constants,
)

f32 = np.float32
BYTES = (np.uint8, np.int8)
INTEGERS = (
    *BYTES,
    np.uint16,
    np.int16,
    ml_dtypes.uint4,
    ml_dtypes.int4,
    ml_dtypes.uint2,
    ml_dtypes.int2,
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def integers(rng, dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return np.asarray(rng.integers(limits.min, limits.max + 1, shape)).astype(dtype)


def scales(rng, *shape):
    return np.asarray(rng.uniform(0.01, 0.03, shape), f32)


@pytest.mark.parametrize("dtype", INTEGERS)
@pytest.mark.parametrize(
    ("shape", "attributes"),
    [
        ((), {}),
        ((37,), {"axis": -2}),
        ((29,), {"axis": 2}),
        ((3, 5, 29), {"axis": 1, "block_size": 8}),
        ((3, 37, 8), {"axis": -1, "block_size": 4}),
    ],
)
def test_every_granularity_over_several_chunks(rng, dtype, shape, attributes):
    x = rng.normal(0, 0.2, (3, 37, 29)).astype(f32)
    parameters = [scales(rng, *shape), integers(rng, dtype, *shape)]
    variants = ("unranked", "constant")
    check("QuantizeLinear", [x, *parameters], "reference", variants=variants, **attributes)
    quantized = integers(rng, dtype, *x.shape)
    check(
        "DequantizeLinear",
        [quantized, *parameters],
        "reference",
        rtol=0,
        atol=0,
        variants=variants,
        **attributes,
    )


def test_ties_go_to_even_before_the_zero_point_is_added():
    x = f32([0.5, 1.5, 2.5, -0.5, -1.5, 1e30, -1e30, np.inf, -np.inf])
    check("QuantizeLinear", [x, f32(1), np.uint8(3)], np.uint8([3, 5, 5, 3, 1, 255, 0, 255, 0]))


def test_quantizing_divides_rather_than_multiplying_by_a_reciprocal():
    scale = f32(0.37)
    x = (np.arange(250, dtype=f32) + f32(0.5)) * scale
    expected = np.rint(x / scale)
    assert (expected != np.rint(x * (1 / scale))).any()
    check("QuantizeLinear", [x, scale], expected.astype(np.uint8), opset=10)


def test_the_precision_of_the_division():
    x = np.float16([1000, 1001, 1003])
    inputs = [x, np.float16(0.125 + 2**-10), np.int16(0)]
    narrow = (x / inputs[1]).astype(np.int16)
    wide = np.rint(f32(x) / f32(inputs[1])).astype(np.int16)
    assert (narrow != wide).any()
    check("QuantizeLinear", inputs, narrow)
    check("QuantizeLinear", inputs, wide, precision=TensorProto.FLOAT)
    check("QuantizeLinear", inputs, wide, opset=21)
    # As float32 the first would be a tie.
    large = np.int32([2**24 * 5 + 1, -7])
    check("QuantizeLinear", [large, np.int32(2**25), np.int8(0)], np.int8([3, 0]))


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2fnuz])
@pytest.mark.parametrize("saturate", [0, 1])
def test_float8(dtype, saturate):
    inputs = [f32([0, 0.3, -7.7, 1e6, -1e6]), f32(2), np.zeros((), dtype)]
    check("QuantizeLinear", inputs, "reference", saturate=saturate)


def test_microscaling_blocks():
    powers = f32([[0.25, 8]]).astype(ml_dtypes.float8_e8m0fnu)
    x = f32([[0.125, -1.5, 0.75, 48, -4]])
    small = f32([[0.5, -6, 3, 6, -0.5]]).astype(ml_dtypes.float4_e2m1fn)
    check("QuantizeLinear", [x, powers], small, block_size=3, output_dtype=TensorProto.FLOAT4E2M1)
    half = x.astype(np.float16)
    check("DequantizeLinear", [small, powers], half, block_size=3, output_dtype=TensorProto.FLOAT16)


def test_scalars_empties_and_int32():
    check("QuantizeLinear", [f32(5), f32([2]), np.int8(-1)], np.int8(1))
    check("QuantizeLinear", [np.zeros((2, 0), f32), f32([])], np.zeros((2, 0), np.uint8))
    check("DequantizeLinear", [np.int32([-(2**30), 3]), f32([2, 4])], f32([-(2**31), 12]), axis=0)


def test_bad_quantization_parameters():
    x = np.ones((2, 6), f32)
    check_error("QuantizeLinear", [x, f32([1, 2])], r"shape \[6\], found \[2\]")
    check_error("QuantizeLinear", [x, np.ones((2, 2), f32)], r"shape \[2, 3\]", block_size=2)
    check_error("QuantizeLinear", [x, f32([1, 2]), np.uint8(0)], r"input 2 to have", axis=0)
    check_error("QuantizeLinear", [x, f32(1), np.uint8(0)], "hold int8", output_dtype=3)
    check_error(
        "QuantizeLinear", [x, f32(1)], "element type from 1 to 26, found 99", output_dtype=99
    )
    check_error("DequantizeLinear", [np.int8([1]), f32(1), np.uint8(0)], "hold int8")
    check_error("DequantizeLinear", [np.int8([1]), f32(1)], "block_size", block_size=-1)


@pytest.mark.parametrize("shift", [-9, 0, 9])
def test_dynamic_quantization(rng, shift):
    x = rng.normal(shift, 1, (7, 301)).astype(f32)
    check("DynamicQuantizeLinear", [x], "onnxruntime", output_count=3, rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(3,), (0, 2), ()])
def test_dynamic_quantization_of_nothing_but_zeros(shape):
    expected = [np.zeros(shape, np.uint8), f32(1), np.uint8(0)]
    check("DynamicQuantizeLinear", [np.zeros(shape, f32)], expected)


@pytest.mark.parametrize(
    ("a_shape", "b_shape", "a_lines", "b_lines"),
    [
        ((103, 37), (37, 150), (), ()),
        ((5, 9), (9, 5), (5,), (5,)),
        ((2, 3, 7, 9), (9, 20), (2, 3, 7, 1), (20,)),
        ((2, 1, 7, 9), (3, 9, 20), (7, 1), (3, 1, 20)),
        ((9,), (2, 9, 4), (1,), (1, 4)),
        ((4, 9), (9,), (4,), ()),
        ((3, 0), (0, 4), (), (4,)),
        ((0, 3), (3, 4), (), ()),
    ],
)
@pytest.mark.parametrize(("a_type", "b_type"), [BYTES, BYTES[::-1]])
def test_integer_matmul(rng, a_shape, b_shape, a_lines, b_lines, a_type, b_type):
    a, a_zero = integers(rng, a_type, *a_shape), integers(rng, a_type, *a_lines)
    b, b_zero = integers(rng, b_type, *b_shape), integers(rng, b_type, *b_lines)
    by_row = (-1, 1) if len(a_lines) == 1 and a.ndim > 1 else a_lines
    sums = (a.astype(np.int32) - a_zero.reshape(by_row)) @ (b.astype(np.int32) - b_zero)
    check("MatMulInteger", [a, b, a_zero, b_zero], sums)

    a_scale, b_scale, y_scale = scales(rng, *a_lines), scales(rng, *b_lines), f32(0.7)
    row_scales = a_scale if b.ndim == 1 else a_scale.reshape(by_row)
    steps = np.rint(sums.astype(f32) * (row_scales * b_scale / y_scale)).reshape(sums.shape)
    inputs = [a, a_scale, a_zero, b, b_scale, b_zero, y_scale, np.int8(-3)]
    check("QLinearMatMul", inputs, np.clip(steps - 3, -128, 127).astype(np.int8))


def test_sums_are_exact_beyond_float32_and_wrap_at_32_bits():
    a = np.full((1, 40001), 255, np.uint8)
    b = np.tile(np.uint8([255, 201]), (40001, 1))
    check("MatMulInteger", [a, b], (a.astype(np.int64) @ b).astype(np.int32))


def test_float8_matmul():
    dtype = ml_dtypes.float8_e4m3fn
    a, b = f32([[1, -2, 0.5], [3, 0, 4]]), f32([[2, 1], [0.25, -1], [4, 2]])
    zero = np.zeros((), dtype)
    inputs = [a.astype(dtype), f32([1, 2]), np.zeros(2, dtype), b.astype(dtype), f32(3), zero]
    exact = a * f32([[1], [2]]) @ b * 3
    check("QLinearMatMul", [*inputs, f32(2), zero], (exact / 2).astype(dtype))
    check("QLinearMatMul", [*inputs, f32(2), np.uint8(9)], np.uint8(np.rint(exact / 2) + 9))


CONVOLUTIONS = [
    ((2, 3, 11, 13), (20, 3, 3, 3), {"pads": [1, 2, 0, 1], "strides": [2, 1]}),
    ((1, 19, 9, 12), (135, 19, 1, 1), {}),
    ((2, 141, 6, 7), (141, 1, 3, 3), {"group": 141, "pads": [1] * 4, "strides": [1, 2]}),
    ((1, 9, 5, 5), (9, 1, 3, 2), {"group": 9}),
    ((1, 3, 9), (3, 1, 3), {"group": 3}),
    ((1, 4, 8, 9), (12, 1, 3, 2), {"group": 4, "dilations": [2, 3]}),
    ((1, 6, 30), (4, 3, 5), {"group": 2, "auto_pad": "SAME_LOWER", "strides": [4]}),
    ((2, 2, 3, 4, 3, 4), (3, 2, 2, 3, 1, 2), {"pads": [1, 1, 0, 0, 0, 1, 0, 1]}),
    ((2, 2, 4, 5, 3), (3, 2, 2, 3, 2), {"pads": [1, 0, 3, 0, 1, 4]}),
]


def convolution_case(rng, x_shape, w_shape, attributes, x_type):
    """The inputs of a QLinearConv, the sums of its ConvInteger, and its output."""
    channels = w_shape[0]
    x, x_zero = integers(rng, x_type, *x_shape), integers(rng, x_type)
    w, w_zero = integers(rng, np.int8, *w_shape), integers(rng, np.int8, channels)
    by_filter = (-1,) + (1,) * (w.ndim - 1)
    # Sums as small as these are exact in float32.
    centred = [f32(x) - x_zero, f32(w) - w_zero.reshape(by_filter)]
    (sums,) = run(
        make_node_model("Conv", centred, **attributes), make_feeds(centred), optimize=False
    )
    sums = np.rint(sums).astype(np.int32)
    bias = rng.integers(-9999, 9999, channels, np.int32)
    x_scale, w_scale, y_scale = scales(rng), scales(rng, channels), f32(0.3)
    multipliers = (x_scale * w_scale / y_scale).reshape(by_filter[:-1])
    steps = np.rint(f32(sums + bias.reshape(by_filter[:-1])) * multipliers)
    inputs = [x, x_scale, x_zero, w, w_scale, w_zero, y_scale, np.uint8(101), bias]
    return inputs, sums, np.clip(steps + 101, 0, 255).astype(np.uint8)


@pytest.mark.parametrize(("x_shape", "w_shape", "attributes"), CONVOLUTIONS)
@pytest.mark.parametrize("x_type", BYTES)
def test_integer_conv(rng, x_shape, w_shape, attributes, x_type):
    inputs, sums, expected = convolution_case(rng, x_shape, w_shape, attributes, x_type)
    check("ConvInteger", [inputs[i] for i in (0, 3, 2, 5)], sums, **attributes)
    check("QLinearConv", inputs, expected, **attributes)


@pytest.mark.parametrize("instruction_set", ["avx512", "avx2", "sse4", "neon", "portable"])
def test_each_instruction_set_gives_the_same_integers(rng, monkeypatch, instruction_set):
    monkeypatch.setenv("TIERCEL_ISA", instruction_set)
    variants = ("fixed", "weights")
    for x_shape, w_shape, attributes in CONVOLUTIONS:
        inputs, _, expected = convolution_case(rng, x_shape, w_shape, attributes, np.uint8)
        check("QLinearConv", inputs, expected, variants=variants, **attributes)
    edges = f32([np.nan, np.inf, -np.inf, 1e30, -0.0])
    x = np.append(edges, np.arange(-300, 300, dtype=f32) * f32(0.185))
    for dtype in BYTES:
        parameters, limits = [f32(0.37), dtype(7)], np.iinfo(dtype)
        steps = np.nan_to_num(np.rint(x / parameters[0]), nan=-999)
        expected = np.clip(steps + 7, limits.min, limits.max).astype(dtype)
        check("QuantizeLinear", [x, *parameters], expected, variants=variants)
        reals = (f32(expected) - 7) * parameters[0]
        check("DequantizeLinear", [expected, *parameters], reals, rtol=0, atol=0, variants=variants)
    for rows in range(1, 8):
        a, b = integers(rng, np.uint8, rows, 30 + rows), integers(rng, np.int8, 30 + rows, 9 * rows)
        check("MatMulInteger", [a, b], a.astype(np.int32) @ b, variants=variants)


def test_empty_convolutions():
    w = np.ones((2, 3, 1, 1), np.uint8)
    check("ConvInteger", [np.ones((0, 3, 2, 2), np.uint8), w], np.zeros((0, 2, 2, 2), np.int32))
    no_channels = [np.ones((1, 0, 2, 2), np.uint8), w[:, :0]]
    check("ConvInteger", no_channels, np.zeros((1, 2, 2, 2), np.int32))


def test_bad_integer_products():
    a, b = np.ones((2, 3), np.uint8), np.ones((3, 4), np.int8)
    check_error("MatMulInteger", [a, a], "cannot multiply")
    check_error("MatMulInteger", [a, np.int8(1)], "at least 1 axes")
    check_error("MatMulInteger", [f32(a), b], "int8 or uint8, found float32")
    check_error("MatMulInteger", [a, b, np.uint8([1, 2, 3])], r"shape \[2\], found \[3\]")
    check_error("MatMulInteger", [a, b, None, b[:, :1]], r"shape \[1, 4\], found \[3, 1\]")
    check_error("MatMulInteger", [a, b, np.int8(0)], "input 2 to hold uint8")
    x, w = np.ones((1, 2, 3), np.uint8), np.ones((4, 2, 1), np.uint8)
    check_error("ConvInteger", [x, w, None, np.uint8([1, 2])], r"shape \[4\], found \[2\]")
    check_error("ConvInteger", [x, w, np.uint8([1, 2])], "one element")
    check_error("ConvInteger", [x, w], "4 input channels", group=2)


def test_quantizers_next_to_a_convolution_keep_their_axes(rng):
    """Only those with one scale and elements of whole bytes may follow it into its layout."""
    model = parse_model("""g (float[1, 4, 4, 4] x) => (float[] y, float[] z, float[] v) {
        c = Conv(x, w)
        q = QuantizeLinear(c, each)       y = DequantizeLinear(q, each)
        r = QuantizeLinear(c, one)        z = DequantizeLinear(r, one)
        s = QuantizeLinear<output_dtype = 22>(c, one)  v = DequantizeLinear(s, one)
    }""")
    w = f32(integers(rng, np.int8, 4, 4, 1, 1))
    model = with_constants(model, w=w, each=f32([8, 16, 32, 64]), one=f32([64]))
    feeds = {"x": f32(rng.integers(-3, 4, (1, 4, 4, 4)))}
    check_model(model, feeds, run_reference(model, feeds))
