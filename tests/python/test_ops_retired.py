"""The experimental operators that ONNX has dropped."""

import numpy as np
import pytest

from one_node import check, check_error

f32 = np.float32
PICTURE = np.random.default_rng(0).normal(size=(2, 3, 6, 7)).astype(f32)


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Affine", {}),
        ("Affine", {"alpha": 1.5, "beta": -2.0}),
        ("Scale", {"scale": 0.3}),
        ("ScaledTanh", {"alpha": 1.7, "beta": 0.6}),
        ("ParametricSoftplus", {"alpha": 0.4, "beta": 90.0}),
        ("ImageScaler", {"scale": 0.5, "bias": [1.0, 2.0, -3.0]}),
        ("Crop", {"border": [1, 2, 3, 0]}),
        ("Crop", {"border": [2, 1, 0, 0], "scale": [3, 4]}),
    ],
)
def test_agrees_with_onnxruntime(op, attributes):
    check(op, [PICTURE], "onnxruntime", opset=7, **attributes)


def test_a_factor_need_not_fit_the_element_type():
    check("Scale", [np.float16([2**-10])], np.float16([1024]), opset=7, scale=2.0**20)


def test_dynamic_slice():
    inputs = [PICTURE, np.int32([1, -3]), np.int32([99, -1]), np.int32([2, 3])]
    check("DynamicSlice", inputs, PICTURE[:, :, 1:, -3:-1], opset=9)


def test_fills():
    like = np.ones((2, 3), np.int32)
    check("ConstantFill", [], np.full((2, 1), 1.5, f32), opset=7, shape=[2, 1], value=1.5)
    check("ConstantFill", [like], np.zeros((2, 3, 4), np.int64), opset=7, extra_shape=[4], dtype=7)
    check("ConstantFill", [np.int64([3, 0])], np.zeros((3, 0), f32), opset=7, input_as_shape=1)
    check("ConstantLike", [like], like * 4, opset=9, value=4.0)
    check("ConstantLike", [], np.zeros(2), opset=9, shape=[2], dtype=11)
    values = [1.0, 2.0, 3.0, 4.0]
    check("GivenTensorFill", [], f32(values).reshape(2, 2), opset=7, values=values, shape=[2, 2])
    check("GivenTensorFill", [np.ones((4, 1))], np.c_[values], opset=7, values=values)


def test_fully_connected():
    weights, bias = PICTURE[0], f32([1, 2, 3])
    expected = PICTURE.reshape(2, 3, -1) @ weights.reshape(3, -1).T + bias
    check("FC", [PICTURE, weights, bias], expected, opset=1, axis=2)


def test_bad_attributes():
    check_error("Crop", [PICTURE], "list 4 sizes", opset=7, border=[1, 1])
    check_error("Crop", [PICTURE], "at least 8|pad", opset=7, border=[4, 0, 4, 0])
    check_error("Crop", [PICTURE], "at least 7|reshape", opset=7, border=[1] * 4, scale=[6, 1])
    check_error("ImageScaler", [PICTURE], "2 channels|broadcast", opset=7, bias=[1.0, 2.0])
    check_error("GivenTensorFill", [], "cannot reshape", opset=7, values=[1.0], shape=[2])
    check_error("ConstantFill", [], "type of numbers", opset=7, dtype=8)
