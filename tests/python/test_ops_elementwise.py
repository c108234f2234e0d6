"""Elementwise operators on the types, opsets and edge values that ONNX's own cases leave out."""

import math

import ml_dtypes
import numpy as np
import pytest

from one_node import check, check_error, check_model

FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
SIGNED = [np.int8, np.int16, np.int32, np.int64]
UNSIGNED = [np.uint8, np.uint16, np.uint32, np.uint64]
FLOAT8S = [
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e4m3fnuz,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e5m2fnuz,
]
FUNCTIONS = {
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Celu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "Cosh": np.cosh,
    "Expm1": np.expm1,
    "Log1p": np.log1p,
    "Mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "Shrink": lambda x: np.where(abs(x) > 0.5, x, 0),
    "Sinh": np.sinh,
    "Softsign": lambda x: x / (1 + abs(x)),
    "Tan": np.tan,
    "ThresholdedRelu": lambda x: np.where(x > 1, x, 0),
}


def extremes(dtype):
    limits = np.iinfo(dtype)
    return np.array([limits.min, limits.min + 1, 0, 1, 7, limits.max - 1, limits.max], dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", FUNCTIONS)
def test_functions_hold_over_the_whole_range(op, dtype):
    x = np.array(
        [-np.inf, -800, -30, -1, -0.3, 0, 1e-4, 0.5, 1, 1.5, 19, 800, np.inf, np.nan], dtype
    )
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[op](x.astype(np.float64)).astype(dtype)
    check(op, [x], expected, variants=["unranked"])


@pytest.mark.parametrize(
    ("opset", "alpha", "gamma"), [(1, 1.6732, 1.0507), (6, 1.67326319, 1.05070102)]
)
def test_selu_has_the_defaults_of_its_opset(opset, alpha, gamma):
    x = np.array([-2.0, 3.0])
    check("Selu", [x], gamma * np.array([alpha * np.expm1(-2), 3]), opset=opset, rtol=2e-7)


def test_thresholded_relu_is_known_before_it_became_standard():
    check("ThresholdedRelu", [np.float32([1, 2, 3])], np.float32([0, 0, 3]), opset=7, alpha=2.0)


def test_integer_shrink_is_exact_and_cuts_toward_zero():
    x = np.int64([-(2**60) - 3, -5, -1, 0, 1, 5, 2**60 + 3])
    expected = np.int64([-(2**60) - 1, -3, 0, 0, 0, 3, 2**60 + 1])
    check("Shrink", [x], expected, bias=1.5)
    check("Shrink", [np.uint8([0, 2, 3, 255])], np.uint8([0, 0, 2, 254]), bias=1.0, lambd=2.0)


def test_erf_takes_integers():
    x = np.int32([-9, -1, 0, 2, 9])
    check("Erf", [x], np.int32([math.erf(value) for value in x]), opset=9)


@pytest.mark.parametrize("dtype", FLOATS + FLOAT8S)
def test_nan_and_infinity_are_found_in_every_float(dtype):
    x = np.float32([0, -1, np.nan, np.inf, -np.inf]).astype(dtype)
    wide = x.astype(np.float32)
    check("IsNaN", [x], np.isnan(wide))
    check("IsInf", [x], np.isinf(wide))
    check("IsInf", [x], np.isposinf(wide), detect_negative=0)
    check("IsInf", [x], np.isneginf(wide), detect_positive=0)


def test_is_inf_sees_float16_overflow():
    model = "g (float16[2] x) => (bool[2] y) { square = Mul(x, x)  y = IsInf(square) }"
    check_model(model, {"x": np.float16([3, 300])}, np.array([False, True]))


@pytest.mark.parametrize("dtype", SIGNED + UNSIGNED)
@pytest.mark.parametrize("fmod", [0, 1])
def test_integer_mod(dtype, fmod):
    a = extremes(dtype)[:, None]
    b = np.concatenate([np.int64([-1, -3, 3]).astype(dtype), a[a != 0]])
    check("Mod", [a, b], (np.fmod if fmod else np.mod)(a, b), fmod=fmod, variants=["free"])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("fmod", [0, 1])
def test_float_mod(dtype, fmod):
    a = np.array([[-5.5], [6], [np.inf], [np.nan]], dtype)
    b = np.array([-3, 3, 0, np.inf], dtype)
    with np.errstate(all="ignore"):
        expected = (np.fmod if fmod else np.mod)(a.astype(float), b.astype(float))
    check("Mod", [a, b], expected.astype(dtype), fmod=fmod, variants=["free"])


@pytest.mark.parametrize(("fmod", "rest"), [(0, 2), (1, -5)])
def test_mod_of_a_size(fmod, rest):
    model = f"""g (float[N] x) => (int64[1] y) {{
        zero = Constant<value_int=0>()  window = Constant<value_int=7>()
        size = Shape(x)  negative = Sub(zero, size)  y = Mod<fmod={fmod}>(negative, window) }}"""
    check_model(model, {"x": np.zeros(12, np.float32)}, np.int64([rest]))


@pytest.mark.parametrize("dtype", SIGNED + UNSIGNED)
def test_bitwise_operators_use_every_bit(dtype):
    a = extremes(dtype)
    b = a[:, None]
    by = np.array([[0], [1], [7], [8], [31], [32], [63], [64], [100]], dtype)
    check("BitwiseAnd", [a, b], a & b, variants=["free"])
    check("BitwiseOr", [a, b], a | b, variants=["free"])
    check("BitwiseXor", [a, b], a ^ b, variants=["free"])
    check("BitwiseNot", [a], ~a, variants=["unranked"])
    check("BitShift", [a, by], a << by, direction="LEFT", variants=["free"])
    check("BitShift", [a, by], a >> by, direction="RIGHT", variants=["free"])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("exponent", [np.int64(2), np.float64([[3]]), np.float32([2, 3, -1])])
def test_squares_and_cubes(dtype, exponent):
    x = np.array([-1.5, 0.25, -np.inf], dtype)
    check("Pow", [x, exponent], (x.astype(float) ** exponent).astype(dtype))


def test_any_byte_but_zero_is_true():
    a = np.uint8([0, 1, 2, 255]).view(bool)
    b = np.uint8([[0], [4]]).view(bool)
    truth = np.array([False, True, True, True])
    check("And", [a, b], truth & [[False], [True]], variants=["free"])
    check("Or", [a, b], truth | [[False], [True]], variants=["free"])
    check("Xor", [a, b], truth ^ [[False], [True]], variants=["free"])
    check("Not", [a], ~truth, variants=["free"])


def test_bad_input_is_refused():
    one = np.uint8([1])
    check_error("Mod", [np.int64([4]), np.int64([0])], "by zero")
    check_error("BitShift", [one, one], "'direction' is missing")
    check_error("BitShift", [one, one], "UP", direction="UP")
    check_error("BitwiseNot", [np.float32([1])], "to hold integers")
    check_error("IsNaN", [one], "to hold floats")
