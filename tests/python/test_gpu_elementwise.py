"""Single elementwise operators on the GPU, beside their portable kernels."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

import tiercel
from gpu import GPU, GPU_ALONE, check_op_on_gpu, gpu_kernels, needs_gpu
from one_node import make_feeds, make_node_model, make_session

pytestmark = needs_gpu

FLOATS = [np.float32, np.float16]
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
CASTABLE = [*FLOATS, ml_dtypes.bfloat16, np.float64, *INTEGERS, np.bool_]
EXACT = {"rtol": 0, "atol": 0}


def check(op, inputs, variants=("fixed",), **options):
    assert check_op_on_gpu(op, inputs, variants=variants, **options) == ["elementwise"]


def awkward(dtype):
    """Values at which rounding, wrapping or a special case could go wrong."""
    if dtype is np.bool_:
        return np.array([False, True, True])
    if dtype in INTEGERS:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = [low, low + 1, high, high - 1, high // 2 + 1, 0, 1, 2, 3, 7, 8, 31, 33, 64, 100]
        # The last lies just above a tie of bfloat16, and on it once it is a float32.
        values += [-1, -2, -7, 2049, 2**24 + 1, 2**30 + 2**22 + 1]
        return np.array([value for value in values if low <= value <= high], dtype)
    values = [0, 1e-7, 0.3, 0.5, 1, 1.5, 2, 2.5, 3, 7.25, 21, 90, 300.7, 65520, 3e9, 2.0**63, 1e19]
    values += [1e30, 1 + 2**-11 + 2**-30, 1 + 2**-8 + 2**-30, np.inf]
    with np.errstate(over="ignore"):
        return np.array([*values, *np.negative(values, dtype=float), np.nan]).astype(dtype)


def pairs(dtype):
    return [awkward(dtype)[:, None], awkward(dtype)]


def random(shape, dtype=np.float32, seed=0):
    return np.asarray(np.random.default_rng(seed).uniform(0, 100, shape)).astype(dtype)


FUNCTIONS = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Expm1 Floor Gelu
HardSigmoid HardSwish IsInf IsNaN LeakyRelu Log Log1p Mish Neg Reciprocal Relu Round Selu Shrink
Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu"""
ARITHMETIC = "Add Sub Mul Max Min PRelu Equal Less LessOrEqual Greater GreaterOrEqual"


@pytest.mark.parametrize("op", FUNCTIONS.split())
def test_functions(op):
    for dtype in FLOATS:
        check(op, [np.concatenate([awkward(dtype), np.linspace(-9, 9, 301).astype(dtype)])])


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Celu", {"alpha": 2.0}),
        ("Elu", {"alpha": -0.5}),
        ("Gelu", {"approximate": "tanh"}),
        ("HardSigmoid", {"alpha": 0.3, "beta": 0.1}),
        ("IsInf", {"detect_negative": 0}),
        ("IsInf", {"detect_positive": 0}),
        ("IsInf", {"detect_negative": 0, "detect_positive": 0}),
        ("LeakyRelu", {"alpha": 3.0}),
        ("Selu", {"alpha": 2.0, "gamma": 3.0}),
        ("Shrink", {"bias": 1.5, "lambd": 2.0}),
        ("Swish", {"alpha": 1.702}),
        ("ThresholdedRelu", {"alpha": 2.5}),
    ],
)
def test_attributes(op, attributes):
    check(op, [awkward(np.float32)], **attributes)


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_arithmetic_is_exact(dtype):
    x, y = pairs(dtype)
    for op in ARITHMETIC.split():
        check(op, [x, y], **EXACT)
    divisors = y if dtype in FLOATS else y[y != 0]
    check("Div", [x, divisors], **EXACT)
    for fmod in (0, 1):
        check("Mod", [x, divisors], fmod=fmod, **EXACT)
    for op in ("Abs", "Neg", "Sign", "Relu"):
        check(op, [y], **EXACT)
    check("Where", [random(y.shape) > 50, x, y], **EXACT)
    check("Clip", [y, dtype(2), dtype(7)], variants=("fixed", "weights"), **EXACT)
    check("Clip", [y, None, dtype(7)], **EXACT)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_bits(dtype):
    for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor", "Pow"):
        check(op, pairs(dtype))
    for direction in ("LEFT", "RIGHT"):
        check("BitShift", pairs(dtype), direction=direction)
    check("BitwiseNot", [awkward(dtype)])


def test_every_byte_but_zero_is_true():
    flags = np.array([0, 1, 2, 128, 255], np.uint8).view(np.bool_)
    for op in ("And", "Or", "Xor", "Equal"):
        check(op, [flags[:, None], flags])
    check("Not", [flags])


@pytest.mark.parametrize("exponent", [2, 3, 0.5, -1, 1.7, 0, np.int64(2), np.int32(0), np.int8(-3)])
def test_powers_of_floats(exponent):
    exponent = exponent if isinstance(exponent, np.integer) else np.float32(exponent)
    for dtype in FLOATS:
        check("Pow", [awkward(dtype), exponent], variants=("fixed", "weights"))


def test_whole_powers_are_exact():
    check("Pow", [np.arange(1, 12)[:, None], np.arange(10, dtype=np.float32)])
    check("Pow", [np.arange(30, dtype=np.int32) ** 2, np.float32(0.5)], variants=("weights",))


@pytest.mark.parametrize("source", CASTABLE)
def test_casts_are_exact(source):
    for target in CASTABLE:
        if target is not source:
            to = helper.np_dtype_to_tensor_dtype(np.dtype(target))
            check("Cast", [awkward(source)], to=to, **EXACT)


def test_bit_cast():
    check_op_on_gpu("BitCast", [awkward(np.float32)], to=6, variants=("fixed",))


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.uint8, np.int64])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((), ()),
        ((1031,), ()),
        ((1031,), (1031,)),
        ((5, 12), (12,)),
        ((5, 7), (7,)),
        ((2, 3, 4, 4), (3, 1, 1)),
        ((2, 3, 7, 7), (3, 1, 1)),
        ((2, 1, 3, 1, 4), (5, 1, 2, 1)),
        ((3, 2, 2), (1, 2, 2)),
        ((2, 1) * 6, (1, 2) * 6),
        ((0, 3), (3,)),
    ],
)
def test_broadcasting(left, right, dtype):
    check("Sub", [random(left, dtype), random(right, dtype, seed=1)], **EXACT)


def test_every_pattern_of_broadcasting():
    shapes = list(itertools.product((1, 3), (1, 2), (1, 2)))
    for flags, left in itertools.product(shapes, shapes):
        check("Where", [random(flags) > 50, random(left), random((2, 1), seed=1)], **EXACT)


@pytest.mark.parametrize("variant", ["free", "unranked", "weights"])
def test_sizes_that_the_compiler_lacks(variant):
    check("Mul", [random((2, 1, 12)), random((3, 1))], variants=(variant,), **EXACT)


@pytest.mark.parametrize(
    ("left", "right", "dtype"),
    [
        ((300_007,), (300_007,), np.float16),
        ((2_500, 120), (120,), np.float16),
        ((2_500, 120), (2_500, 1), np.int8),
    ],
)
def test_large_arrays_of_narrow_elements(left, right, dtype):
    check("Add", [random(left, dtype), random(right, dtype, seed=1)], **EXACT)


@pytest.mark.parametrize("stored", [np.uint8, np.int8, np.int16])
@pytest.mark.parametrize("real", [*FLOATS, ml_dtypes.bfloat16])
@pytest.mark.parametrize("axis", [None, 0, -1])
def test_quantization_is_exact(stored, real, axis):
    x = np.concatenate([awkward(real), np.arange(-700, 701).astype(real) / real(4)]).reshape(4, -1)
    shape = () if axis is None else x.shape[axis]
    scale = real(0.5) if axis is None else (random(shape) / 100 + 0.1).astype(real)
    options = {"variants": ("fixed", "weights"), "axis": axis, **EXACT}
    for zero in (random(shape, stored), None):
        check("QuantizeLinear", [x, scale, zero], **options)
        check("DequantizeLinear", [random(x.shape, stored), scale, zero], **options)


@pytest.mark.parametrize("op", ["Div", "Mod"])
@pytest.mark.parametrize("dividend", [np.int8(-5), np.uint64(2**64 - 1)])
def test_division_by_zero_is_an_error(op, dividend):
    inputs = [np.full(9, dividend), np.arange(9).astype(dividend.dtype)]
    session = make_session(make_node_model(op, inputs), providers=GPU_ALONE)
    for _ in range(3):
        with pytest.raises(tiercel.Error, match=f"{op}.*divide the integer {dividend} by zero"):
            session.run(None, make_feeds(inputs))
    session.run(None, make_feeds([inputs[0], inputs[0]]))


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("Add", [random(5, np.float64)] * 2, {}),
        ("Erf", [random(5, np.int32)], {}),
        ("Cast", [random(5)], {"to": 17}),
        ("QuantizeLinear", [random((2, 4)), random((2, 2))], {"block_size": 2}),
    ],
)
def test_what_is_left_to_the_cpu(op, inputs, attributes):
    assert not gpu_kernels(make_session(make_node_model(op, inputs, **attributes), providers=GPU))
