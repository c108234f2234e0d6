"""Softmax and the norms on the GPU, beside the CPU."""

import numpy as np
import pytest

from arrays import seeded_normal
from gpu import check_op_on_gpu, needs_gpu

pytestmark = needs_gpu
FLOATS = [np.float32, np.float16]

# Teams of every size with and without packs, and rows that are too long for them.
ROWS = [(3, 1), (70, 5), (9, 24), (3, 100), (3, 768), (2, 4095), (1, 8192), (1, 4097), (2, 20000)]


def check(op, inputs, **node):
    check_op_on_gpu(op, inputs, variants=["fixed"], **node)


def special_rows(length):
    x = seeded_normal((6, length))
    x[0, 1] = np.nan
    x[1, 2] = np.inf
    x[2, 2] = -np.inf
    x[3] = -np.inf
    x[4] = 0
    x[5] *= 1e30
    return x


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", ROWS)
def test_softmax_of_rows(op, dtype, shape):
    check(op, [seeded_normal(shape, dtype) * 4], atol=1e-7 if op == "Softmax" else None)


@pytest.mark.parametrize(
    ("op", "attributes"),
    [("Softmax", {}), ("LogSoftmax", {}), ("LpNormalization", {"p": 1}), ("LpNormalization", {})],
)
def test_any_axis_and_special_values(op, attributes):
    for dtype in FLOATS:
        check(op, [seeded_normal((2, 7, 3, 4), dtype)], axis=1, **attributes)
        check(op, [seeded_normal((601, 3), dtype)], axis=0, **attributes)
    check(op, [special_rows(8)], axis=1, **attributes)
    check(op, [special_rows(8).T.copy()], axis=0, **attributes)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", ROWS)
def test_layer_and_rms_norm_of_rows(dtype, shape):
    x, scale, bias = (
        seeded_normal(shape, dtype),
        seeded_normal(shape[1:], dtype),
        seeded_normal(shape[1:], dtype, 1),
    )
    check("LayerNormalization", [x + 3, scale, bias], output_count=3)
    check("RMSNormalization", [x, scale], epsilon=0.25)


def test_many_rows_take_a_warp_each():
    check(
        "RMSNormalization",
        [seeded_normal((1057, 33), np.float16), seeded_normal((33,), np.float16)],
    )


@pytest.mark.parametrize("scale", [(), (4,), (3, 1), (3, 4), (2, 1, 1, 4), (2, 5, 3, 4)])
def test_layer_norm_broadcasts_its_parameters(scale):
    inputs = [seeded_normal((2, 5, 3, 4)), seeded_normal(scale), seeded_normal((5, 1, 4))]
    check_op_on_gpu("LayerNormalization", inputs, variants=["free", "weights"], axis=2)
    check("LayerNormalization", inputs[:2], axis=-2)


def test_rms_norm_gives_the_type_of_its_scale():
    check("RMSNormalization", [seeded_normal((3, 16), np.float16), seeded_normal((16,))])
    check("RMSNormalization", [seeded_normal((3, 16)), seeded_normal((16,), np.float16)])


@pytest.mark.parametrize("length", [8, 100, 9000])
def test_variance_is_stable(length):
    ones = np.ones(length, np.float32)
    check("LayerNormalization", [seeded_normal((2, length)) + np.float32(1e6), ones])
    check("LayerNormalization", [special_rows(length)[:5], ones], output_count=3)
    check("LayerNormalization", [special_rows(length), ones])
    check("RMSNormalization", [special_rows(length), ones])


def test_statistics_of_empty_rows():
    check("LayerNormalization", [seeded_normal((2, 0)), seeded_normal((0,))], output_count=3)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("shape", [(2, 6), (2, 6, 5), (2, 6, 3, 4), (1, 6, 80, 90)])
def test_norms_of_channels(dtype, shape):
    x = seeded_normal(shape, dtype) + 5
    scale, bias, mean, variance = (seeded_normal((6,), dtype, seed) for seed in range(4))
    check("InstanceNormalization", [x, scale, bias])
    check("GroupNormalization", [x, scale, bias], num_groups=2)
    check("GroupNormalization", [x, scale[:3], bias[:3]], num_groups=3, opset=18)
    check("BatchNormalization", [x, scale, bias, mean, np.abs(variance)], epsilon=0.01)
