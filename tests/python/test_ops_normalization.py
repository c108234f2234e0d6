"""The norms, beyond what ONNX's backend cases cover."""

import ml_dtypes
import numpy as np
import pytest

from arrays import normals
from one_node import check, check_error

FLOATS = [np.float32, np.float64, np.float16, ml_dtypes.bfloat16]
EPSILON = float(np.float32(1e-5))


def wide(array):
    return array.astype(np.float64)


def standardized(x, axes):
    x = wide(x)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + EPSILON)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(3, 37), (37,), (3, 1), (), (2, 1, 37), (2, 3, 37), (2, 1, 1)])
def test_layer_and_rms_norm_broadcast_their_parameters(dtype, shape):
    x, scale, bias = normals((2, 3, 37), shape, shape[-1:], dtype=dtype)
    y = standardized(x, (1, 2)) * wide(scale) + wide(bias)
    mean = wide(x).mean((1, 2), keepdims=True)
    inverse = 1 / np.sqrt(wide(x).var((1, 2), keepdims=True) + EPSILON)
    expected = [y.astype(dtype), np.float32(mean), np.float32(inverse)]
    check("LayerNormalization", [x, scale, bias], expected, axis=1)
    y = wide(x) / np.sqrt((wide(x) ** 2).mean((1, 2), keepdims=True) + EPSILON) * wide(scale)
    check("RMSNormalization", [x, scale], y.astype(dtype), axis=-2)


@pytest.mark.parametrize(("offset", "factor"), [(0, 1), (1e6, 1), (0, 1e25), (1234.567, 0)])
@pytest.mark.parametrize("length", [1, 15, 16, 531, 20000])
def test_statistics_keep_their_digits(offset, factor, length):
    x = np.float32(normals((5, length))[0] * factor + offset)
    ones = np.ones(5, np.float32)
    y = np.float32(standardized(x, -1))
    check("LayerNormalization", [x, np.float32(1)], y, variants=["free"])
    check("InstanceNormalization", [x[None], ones, 0 * ones], y[None], variants=["free"])


def test_stash_type_is_the_type_of_the_statistics():
    x = np.float16([[1, 3], [2, 10]])
    statistics = [np.array(v, ml_dtypes.bfloat16) for v in ([[2], [6]], [[1], [0.25]])]
    expected = [np.float16([[-1, 1], [-1, 1]]), *statistics]
    check("LayerNormalization", [x, np.float16([1, 1])], expected, stash_type=16)


@pytest.mark.parametrize(("first", "second"), [(np.float16, np.float32), (np.float32, np.float16)])
def test_rms_norm_gives_the_type_of_its_scale(first, second):
    inputs = [np.array([2, -2], first), np.array([3, 5], second)]
    check("RMSNormalization", inputs, np.array([3, -5], second))


def test_empty_inputs():
    x, scale = normals((0, 4, 3), (4,))
    check("LayerNormalization", [x, scale[:3]], [x, x[..., :1]])
    check("GroupNormalization", [x, scale, scale], x, num_groups=2)
    check("MeanVarianceNormalization", [x], x)
    check("LpNormalization", [x], x)
    check("BatchNormalization", [x, *[scale] * 4], x)
    rows = np.zeros((2, 0), np.float32)
    check("LayerNormalization", [rows, scale[:0]], [rows, np.full((2, 1), np.nan, np.float32)])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(2, 6), (2, 6, 5, 7)])
@pytest.mark.parametrize(("opset", "count"), [(18, 2), (21, 6)])
def test_group_norm(dtype, shape, opset, count):
    x, scale, bias = normals(shape, count, count, dtype=dtype)
    y = standardized(x.reshape(2, 2, -1), -1).reshape(2, count, -1)
    y = (y * wide(scale)[:, None] + wide(bias)[:, None]).reshape(shape)
    check("GroupNormalization", [x, scale, bias], y.astype(dtype), num_groups=2, opset=opset)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("p", [1, 2])
def test_lp_norm_leaves_zeros(dtype, p):
    (x,) = normals((3, 4, 2), dtype=dtype)
    x[1] = 0
    norm = np.linalg.norm(wide(x), p, axis=1, keepdims=True)
    check("LpNormalization", [x], (wide(x) / np.where(norm, norm, 1)).astype(dtype), p=p, axis=-2)


@pytest.mark.parametrize("axes", [None, [1], [-1, 0], [1, 2, 3], []])
def test_mean_variance_norm(axes):
    x = normals((2, 3, 4, 5))[0] + 1000
    over = (0, 2, 3) if axes is None else tuple(axes) or None
    y = (wide(x) - wide(x).mean(over, keepdims=True)) / wide(x).std(over, keepdims=True)
    check("MeanVarianceNormalization", [x], np.float32(y), axes=axes)
    check("MeanVarianceNormalization", [np.ones_like(x)], np.zeros_like(x), axes=axes)


@pytest.mark.parametrize("across", [0, 1])
@pytest.mark.parametrize("scales", [0, 1])
def test_retired_mean_variance_norm(across, scales):
    node = {"across_channels": across, "normalize_variance": scales, "opset": 8}
    check("MeanVarianceNormalization", normals((2, 3, 4, 5)), "onnxruntime", **node)


def batch_norm_inputs(shape, features, dtype=np.float32):
    *inputs, variance = normals(shape, *[features] * 4, dtype=dtype)
    return [*inputs, abs(variance)]


@pytest.mark.parametrize(
    ("shape", "features", "node"),
    [
        ((5,), (1,), {"opset": 15}),
        ((5, 3), (3,), {"opset": 9, "momentum": 0.5}),
        ((2, 3, 4), (3, 4), {"opset": 7, "spatial": 0}),
        ((2, 3, 4), (3,), {"opset": 6, "spatial": 0, "is_test": 1}),
        ((2, 3, 4), (3,), {"opset": 1, "consumed_inputs": [0, 0, 0, 1, 1]}),
    ],
)
def test_batch_norm_forms(shape, features, node):
    x, *parameters = batch_norm_inputs(shape, features)
    aligned = features + (1,) * (len(shape) - 1 - len(features))
    scale, bias, mean, variance = (p.reshape(aligned) for p in parameters)
    y = (x - mean) / np.sqrt(variance + EPSILON) * scale + bias
    check("BatchNormalization", [x, *parameters], y, **node)


@pytest.mark.parametrize(
    ("count", "node"),
    [(1, {"training_mode": 1}), (3, {"training_mode": 1}), (5, {"opset": 9}), (5, {"opset": 6})],
)
def test_batch_norm_in_training(count, node):
    inputs = batch_norm_inputs((4, 3, 7), (3,))
    x, scale, bias, *given = inputs
    batch = [x.mean((0, 2)), x.var((0, 2))]
    running = [old * 0.75 + new * 0.25 for old, new in zip(given, batch, strict=True)]
    y = np.float32(standardized(x, (0, 2))) * scale[:, None] + bias[:, None]
    check("BatchNormalization", inputs, [y, *running, *batch][:count], momentum=0.75, **node)


def test_batch_norm_with_three_types():
    x = np.float16([[1], [3]])
    inputs = [x, np.float32([2]), np.float32([1]), np.float64([0]), np.float64([4])]
    check("BatchNormalization", inputs, x + 1)
    expected = [np.float16([[-1], [3]]), np.float64([1]), np.float64([2.5])]
    check("BatchNormalization", inputs, expected, training_mode=1, momentum=0.5)


@pytest.mark.parametrize(
    ("op", "shapes", "node", "message"),
    [
        ("LayerNormalization", [(2, 3), (2,)], {}, "to broadcast to"),
        ("LayerNormalization", [(2, 3), (3,), (1, 2, 3)], {}, "to broadcast to"),
        ("RMSNormalization", [(2, 1), (3,)], {}, "to broadcast to"),
        ("RMSNormalization", [(2, 3), (3,)], {"axis": 2}, "expected an axis"),
        ("GroupNormalization", [(1, 6), (6,), (6,)], {"num_groups": 4}, "divisor of 6"),
        ("GroupNormalization", [(1, 6), (6,), (6,)], {"num_groups": 0}, "positive divisor"),
        ("GroupNormalization", [(1, 6), (3,), (3,)], {"num_groups": 2}, "6 channels or 2 groups"),
        ("GroupNormalization", [(1, 6), (6,), (2,)], {"num_groups": 2}, "shape"),
        ("LpNormalization", [(2,)], {"p": 3}, "1 or 2"),
        ("MeanVarianceNormalization", [(2, 2)], {"axes": [2]}, "expected an axis"),
        ("BatchNormalization", [(2, 3), (3,), (3,), (3,), (2,)], {}, "shape"),
        ("BatchNormalization", [(), *[(1,)] * 4], {}, "at least 1"),
        ("BatchNormalization", [(2, 3), *[(3,)] * 4], {"output_count": 3}, "at most 1 outputs"),
    ],
)
def test_bad_input(op, shapes, node, message):
    check_error(op, normals(*shapes), message, **node)
