"""MatMulNBits and GatherBlockQuantized on the GPU, against the CPU."""

import ml_dtypes
import numpy as np
import pytest

from arrays import normal
from block_weights import BlockWeights, packed
from gpu import GPU, GPU_ALONE, check_op_on_gpu, mock_count, needs_gpu, needs_mock, run_thrice
from one_node import assert_same, make_feeds, make_node_model, make_session, make_variant

pytestmark = needs_gpu


def check_product(weights, rows, *, has_bias=True):
    bias = normal(weights.columns).astype(weights.dtype) if has_bias else None
    inputs = [normal(rows, weights.depth).astype(weights.dtype), *weights.inputs(), None, bias]
    kernels = check_op_on_gpu("MatMulNBits", inputs, variants=["weights"], **weights.attributes())
    assert kernels == ["block_matmul"]


def open_product(weights, x, *more, providers=GPU_ALONE, **attributes):
    inputs = [x, *weights.inputs(), *more]
    model = make_node_model("MatMulNBits", inputs, **weights.attributes(), **attributes)
    model, feeds = make_variant(model, make_feeds(inputs), "weights")
    return make_session(model, providers=providers), feeds


@pytest.mark.parametrize("rows", [3, 9])
@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize(
    ("depth", "block", "zeros", "dtype"),
    [(48, 16, "packed", np.float32), (75, 32, "float", np.float16), (560, 48, None, np.float16)],
)
def test_products(rows, bits, depth, block, zeros, dtype):
    check_product(BlockWeights(depth, 7, bits, block, zeros, dtype), rows, has_bias=bits != 8)


@pytest.mark.parametrize("rows", [1, 8])
def test_the_fewest_and_most_rows_of_one_pass(rows):
    check_product(BlockWeights(21, 5), rows)


def test_more_columns_than_a_slab():
    check_product(BlockWeights(16, 2**14 + 3, block=16), 9)


@pytest.mark.parametrize("rows", [2, 9])
def test_empty_weights_stand_for_zeros(rows):
    inputs = [normal(rows, 32), np.zeros((0, 1, 16), np.uint8), normal(0), None, None, normal(3)]
    check_op_on_gpu("MatMulNBits", inputs, **BlockWeights(32, 3).attributes())


def test_the_input_is_never_rounded_to_8_bits():
    weights, x = BlockWeights(64, 5), normal(2, 64)
    session, feeds = open_product(weights, x, accuracy_level=4)
    assert_same(run_thrice(session, feeds), [np.float32(x @ weights.matrix())])


def test_blocks_of_uneven_sizes_are_for_the_cpu():
    indices = np.int32(np.arange(64) % 3 == 0)
    session, _ = open_product(BlockWeights(64, 5), normal(2, 64), indices, providers=GPU)
    assert any(step.fallback for step in session.get_steps())


@needs_mock
def test_weights_stay_narrow():
    weights = BlockWeights(512, 64)
    before = mock_count("UPLOADED_BYTES")
    open_product(weights, normal(1, 512))
    narrow = sum(part.nbytes for part in weights.inputs()[:2])
    assert narrow <= mock_count("UPLOADED_BYTES") - before < 1.1 * narrow


def check_lookup(inputs, **attributes):
    node = {"domain": "com.microsoft", "block_size": 16, "quantize_axis": -1, **attributes}
    assert check_op_on_gpu("GatherBlockQuantized", inputs, **node) == ["block_gather"]


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(("bits", "dtype"), [(2, np.float32), (4, np.float16), (8, np.float32)])
def test_lookups_in_bytes(has_zeros, bits, dtype):
    rng = np.random.default_rng(0)
    data, zeros = (packed(rng.integers(0, 1 << bits, (7, 2, last)), bits) for last in (40, 3))
    indices = np.int64([[6, -7, -8], [7, 2, 2**32]])
    scales = normal(7, 2, 3).astype(dtype)
    check_lookup([data, indices, scales, zeros if has_zeros else None], bits=bits)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
def test_lookups_in_four_bits(has_zeros, dtype):
    rng = np.random.default_rng(0)
    low = ml_dtypes.iinfo(dtype).min
    data, zeros = (rng.integers(low, low + 16, (5, last)).astype(dtype) for last in (35, 3))
    check_lookup([data, np.int32([3, -1, 0]), normal(5, 3), zeros if has_zeros else None])
