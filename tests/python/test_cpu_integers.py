"""The CPU's integer kernels are exact, whichever way of multiplying the numbers allow."""

import numpy as np
import pytest

from instruction_sets import INSTRUCTION_SETS, check_against_portable
from one_node import check, make_feeds, make_node_model

f32 = np.float32
BYTES = (np.uint8, np.int8)


@pytest.fixture(params=[*INSTRUCTION_SETS, "portable"])
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("TIERCEL_ISA", request.param)


def check_product(a, b, a_zero, b_zero):
    sums = (a.astype(np.int64) - a_zero) @ (b.astype(np.int64) - b_zero)
    check("MatMulInteger", [a, b, a_zero, b_zero], np.int32(sums), variants=("weights",))


def around(rng, dtype, center, spread, shape):
    limits = np.iinfo(dtype)
    return np.clip(rng.normal(center, spread, shape), limits.min, limits.max).astype(dtype)


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("zero_point", [0, 1, 128, 131, 255])
def test_sums_on_either_side_of_16_bits(zero_point):
    """Tiles of every byte meet panels of many weights. Equal factors make the bounds tight."""
    a = np.tile(np.arange(256, dtype=np.uint8).repeat(6)[:, None], (1, 264))
    weights = np.int8([8, 9, 16, 17, 32, 33, 64, 65, 100, 127, -8, -16, -33, -64, -65, -128])
    check_product(a, np.tile(weights.repeat(32), (264, 1)), np.uint8(zero_point), np.int8(0))


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("zero_point", [0, 128])
def test_one_large_term_is_found_wherever_it_lies(zero_point):
    """Each tile and each panel has two large factors, in one row or column, among small ones."""
    cases, depth = 45, 262
    a = np.full((cases, 6, depth), zero_point + 1, np.uint8)
    b = np.ones((depth, cases, 32), np.int8)
    for k in range(cases):
        places = [-1 - k, -1 - k - (1, 4, 8, 16)[k // 3 % 4]]
        a[k, k % 6, places] = 255
        b[places, k, k % 32] = 127
    check_product(a.reshape(-1, depth), b.reshape(depth, -1), np.uint8(zero_point), np.int8(0))


@pytest.mark.usefixtures("instruction_set")
def test_products_of_awkward_sizes_and_every_spread():
    rng = np.random.default_rng(0)
    for case in range(48):
        rows = [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 139][case % 12]
        depth, columns = rng.choice([1, 3, 16, 27, 32, 37, 224, 299]), rng.integers(1, 70)
        a_type, b_type = (BYTES[index] for index in rng.integers(0, 2, 2))
        a_zero = around(rng, a_type, np.iinfo(a_type).min + 60, 90, ())
        b_zero = around(rng, b_type, np.iinfo(b_type).min + 128, rng.choice([0, 9]), columns)
        a = around(rng, a_type, a_zero, rng.choice([5, 25, 50, 200]), (rows, depth))
        b = around(rng, b_type, b_zero, rng.choice([10, 30, 200]), (depth, columns))
        check_product(a, b, a_zero, b_zero)


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "attributes"),
    [
        ((2, 19, 9, 12), (19, 1, 3, 3), {"group": 19, "pads": [1] * 4}),
        ((1, 32, 41, 50), (32, 1, 5, 5), {"group": 32, "pads": [2, 1, 0, 2], "strides": [2, 2]}),
        ((1, 5, 4, 6), (5, 1, 2, 3), {"group": 5, "pads": [5, 0, 7, 9], "dilations": [3, 2]}),
        ((1, 8, 310), (8, 1, 300), {"group": 8}),
        ((2, 3, 21, 20), (40, 3, 3, 3), {"pads": [1] * 4, "strides": [2, 2]}),
        ((1, 16, 13, 13), (33, 16, 3, 3), {"pads": [1] * 4}),
        ((1, 8, 3, 2), (6, 8, 3, 5), {"pads": [1, 3, 1, 4]}),
        ((1, 64, 9, 9), (10, 32, 1, 1), {"group": 2}),
    ],
)
@pytest.mark.parametrize("dtype", BYTES)
def test_convolutions(x_shape, w_shape, attributes, dtype):
    rng = np.random.default_rng(0)
    zero = dtype(np.iinfo(dtype).min + 90)
    x, w = around(rng, dtype, zero, 20, x_shape), around(rng, dtype, zero, 60, w_shape)
    scales = f32(rng.uniform(0.01, 0.02, w_shape[0]))
    bias = rng.integers(-999, 999, w_shape[0], np.int32)
    for op, inputs in {
        "ConvInteger": [x, w, zero, zero],
        "QLinearConv": [x, f32(0.1), zero, w, scales, zero, f32(0.2), zero, bias],
    }.items():
        check_against_portable(make_node_model(op, inputs, **attributes), make_feeds(inputs))


@pytest.mark.parametrize("channels", [3, 19, 70])
@pytest.mark.parametrize("dtype", BYTES)
def test_max_pools(channels, dtype):
    x = around(np.random.default_rng(0), dtype, 50, 70, (2, channels, 31, 14))
    window = {"kernel_shape": [3, 2], "pads": [1, 1, 2, 0], "strides": [2, 1], "dilations": [1, 2]}
    check_against_portable(make_node_model("MaxPool", [x], **window), make_feeds([x]))


@pytest.mark.parametrize("size", [1, 13, 70001])
def test_dynamic_quantization(size):
    x = f32(np.random.default_rng(0).normal(0, 1, size))
    x[size // 2], x[-1] = np.nan, -9
    model = make_node_model("DynamicQuantizeLinear", [x], output_count=3)
    check_against_portable(model, make_feeds([x]))
