"""Casts between all element types, and the operators that move elements of any type."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper

from one_node import check, check_error, make_node_model, run

FLOAT8 = [
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e4m3fnuz,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e5m2fnuz,
]
PACKED = [ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int2, ml_dtypes.uint2, ml_dtypes.float4_e2m1fn]
EVERY_HALF = np.arange(2**16, dtype=np.uint16).view(np.float16)


def cast(x, dtype, **attributes):
    to = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return run(make_node_model("Cast", [x], to=to, **attributes), {"x0": x}, threads=2)[0]


def assert_same_numbers(actual, expected):
    """The types may differ, but not the signs of zeros."""
    wide, wanted = actual.astype(np.float64), expected.astype(np.float64)
    np.testing.assert_array_equal(wide, wanted)
    np.testing.assert_array_equal(np.signbit(wide[wide == 0]), np.signbit(wanted[wide == 0]))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", FLOAT8)
def test_float8_rounds_every_half_as_ml_dtypes_does(dtype):
    x = EVERY_HALF.astype(np.float32)
    largest = float(ml_dtypes.finfo(dtype).max)
    assert_same_numbers(cast(x, dtype, saturate=0), x.astype(dtype))
    assert_same_numbers(cast(x, dtype), x.clip(-largest, largest).astype(dtype))


def test_float4_rounds_every_half_as_ml_dtypes_does():
    x = EVERY_HALF[~np.isnan(EVERY_HALF)][:-1].astype(np.float32)
    assert_same_numbers(
        cast(x, ml_dtypes.float4_e2m1fn), x.clip(-6, 6).astype(ml_dtypes.float4_e2m1fn)
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", [*FLOAT8, ml_dtypes.float8_e8m0fnu])
def test_every_float8_widens_exactly(dtype):
    x = np.arange(256, dtype=np.uint8).view(dtype)
    assert_same_numbers(cast(x, np.float64), x.astype(np.float32))


def test_a_double_is_rounded_once():
    just_above_a_tie = np.array([1.0625 + 2.0**-40])
    assert cast(just_above_a_tie, ml_dtypes.float8_e4m3fn).astype(float) == [1.125]


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("up", [1, 2, 2, 0.25]), ("down", [1, 1, 1, 0.125]), ("nearest", [1, 1, 2, 0.25])],
)
def test_powers_of_two_follow_round_mode(mode, expected):
    x = np.float32([1, 1.25, 1.5, 0.2])
    assert cast(x, ml_dtypes.float8_e8m0fnu, round_mode=mode).astype(float).tolist() == expected


def test_powers_of_two_saturate_or_become_nan():
    x = np.float32([0, np.inf])
    assert cast(x, ml_dtypes.float8_e8m0fnu).astype(float).tolist() == [2.0**-127, 2.0**127]
    assert np.isnan(cast(x, ml_dtypes.float8_e8m0fnu, saturate=0).astype(float)).all()


def test_narrow_integers_round_to_even_and_wrap():
    assert cast(np.float32([0.5, 1.5, -2.6, 9]), ml_dtypes.int4).tolist() == [0, 2, -3, -7]
    assert cast(np.int64([2**60 + 3, -1]), ml_dtypes.uint2).tolist() == [3, 3]


def test_strings_and_numbers():
    texts = np.array(["1e-5", "+INF", "-inf", "NaN", "100.5", " 3 "], object)
    check("Cast", [texts], np.float32([1e-5, np.inf, -np.inf, np.nan, 100.5, 3]), to=1)
    big = np.uint64([2**64 - 1, 0])
    check("Cast", [big], np.array(["18446744073709551615", "0"]), to=TensorProto.STRING)
    check("Cast", [np.array(["18446744073709551615", "0"])], big, to=TensorProto.UINT64)
    check_error("Cast", [np.array(["twelve"])], "expected a number.*'twelve'", to=1)


def test_old_cast_names_its_type():
    check("Cast", [np.float32([1.5])], np.int32([1]), to="INT32", opset=1)


def sample(dtype):
    numbers = np.arange(15).reshape(3, 5)
    if dtype is object:
        return np.array([["", "x" * 30, "é", "d", str(row)] for row in range(3)], object)
    return numbers * (1 + 2j) if dtype is complex else (numbers % 2).astype(dtype)


@pytest.mark.parametrize("dtype", [object, complex, np.complex64, FLOAT8[0], *PACKED])
def test_any_type_is_reshaped_transposed_and_padded(dtype):
    x = sample(dtype)
    check("Transpose", [x], x.T)
    check("Reshape", [x, np.int64([5, 3])], x.reshape(5, 3))
    check("Pad", [x, np.int64([0, 1, 1, 0])], np.pad(x, [(0, 1), (1, 0)], "edge"), mode="edge")
    check("Shape", [x], np.int64([3, 5]))


@pytest.mark.parametrize("dtype", [object, complex])
def test_strings_and_complex_numbers_are_selected_and_joined(dtype):
    x = sample(dtype)
    flags = np.array([[True], [False], [True]])
    check("Where", [flags, x, x[0, ::-1]], np.where(flags, x, x[0, ::-1]))
    check("Concat", [x, x[:1]], np.concatenate([x, x[:1]]), axis=0)
    check("Gather", [x, np.int64([-1, 1])], x[:, [-1, 1]], axis=1)
    check("Tile", [x, np.int64([2, 1])], np.tile(x, (2, 1)))
    check("Split", [x, np.int64([1, 2])], [x[:1], x[1:]])
    check_error("Add", [x, x], "to hold real numbers")


def test_strings_are_compared_by_content_and_padded_with_nothing():
    x = sample(object)
    check("Equal", [x, x[1]], x == x[1])
    check("Pad", [x[0, 1:2], np.int64([1, 0])], np.array(["", "x" * 30]))


@pytest.mark.parametrize("dtype", PACKED)
def test_constant_of_shape_fills_packed_types(dtype):
    check("ConstantOfShape", [np.int64([3, 3])], np.ones((3, 3), dtype), value=np.ones(1, dtype))


def test_bit_cast_keeps_the_bits():
    x = np.float16([1, -2, np.nan])
    check("BitCast", [x], x.view(np.int16), to=TensorProto.INT16)
    check_error("BitCast", [x], "one width", to=TensorProto.INT32)
