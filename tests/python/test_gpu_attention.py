"""The GPU's kernels of Attention and RotaryEmbedding, against the CPU's."""

import numpy as np
import pytest

import tiercel
from gpu import GPU, GPU_ALONE, check_op_on_gpu, gpu_kernels, needs_gpu
from one_node import make_feeds, make_node_model, make_session

pytestmark = needs_gpu
FLOATS = [np.float16, np.float32]


def normal(*shapes, dtype=np.float16):
    rng = np.random.default_rng(1)
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def heads(queries, keys, depth, value_depth=None, *, dtype=np.float16, batch=1, counts=(2, 1)):
    return normal(
        (batch, counts[0], queries, depth),
        (batch, counts[1], keys, depth),
        (batch, counts[1], keys, depth if value_depth is None else value_depth),
        dtype=dtype,
    )


def check_attention(inputs, **node):
    assert check_op_on_gpu("Attention", inputs, variants=["free"], **node) == ["attention"]


@pytest.mark.parametrize(
    ("dtype", "depth", "value_depth"),
    [
        *[(np.float16, *depths) for depths in [(8, 64), (64, 40), (72, 128), (136, 8), (5, 67)]],
        *[(np.float32, *depths) for depths in [(12, 68), (3, 65)]],
    ],
)
def test_head_sizes(dtype, depth, value_depth):
    check_attention(heads(9, 45, depth, value_depth, dtype=dtype))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("queries", "keys", "is_causal"), [(35, 31, 1), (35, 131, 1), (3, 300, 0), (1, 1030, 0)]
)
def test_keys_are_shared_among_warps_and_blocks(dtype, queries, keys, is_causal):
    check_attention(heads(queries, keys, 8, dtype=dtype), is_causal=is_causal)


@pytest.mark.parametrize("mask_type", [bool, *FLOATS])
@pytest.mark.parametrize(
    ("shape", "opset"), [((), 24), ((2, 1, 1, 24), 24), ((2, 3, 19), 24), ((3, 1), 23), ((1,), 24)]
)
def test_masks(mask_type, shape, opset):
    mask = normal(shape)[0]
    mask = mask > -0.5 if mask_type is bool else mask.astype(mask_type)
    check_attention([*heads(3, 24, 8, batch=2), mask], opset=opset, scale=-0.3)


@pytest.mark.parametrize("keys", [40, 520])
@pytest.mark.parametrize("dtype", FLOATS)
def test_masks_of_the_lowest_numbers(dtype, keys):
    mask = np.zeros((7, keys), dtype)
    mask[0] = mask[1, :-3] = mask[2, 3:] = -np.inf
    mask[3, :-3] = mask[4, 3:] = np.finfo(dtype).min
    mask[5, 35] = np.nan
    mask[6, 2] = np.inf
    check_attention([*heads(7, keys, 8, dtype=dtype), mask])


def test_a_row_of_the_lowest_float_weighs_all_keys_alike():
    mask = np.full(40, np.finfo(np.float32).min)
    check_attention([*heads(2, 40, 8), mask])


@pytest.mark.parametrize("output_count", [1, 2, 3])
@pytest.mark.parametrize(("dtype", "depth"), [(np.float16, 8), (np.float16, 3), (np.float32, 4)])
def test_past_and_present(output_count, dtype, depth):
    recent = normal((2, 3, 4 * depth), (2, 3, 2 * depth), (2, 3, 10), dtype=dtype)
    past = normal((2, 2, 7, depth), (2, 2, 7, 5), dtype=dtype)
    counts = {"q_num_heads": 4, "kv_num_heads": 2}
    node = {"is_causal": 1, "softcap": 1.5, "output_count": output_count}
    check_attention([*recent, None, *past], **counts, **node)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("count_type", [np.int32, np.int64])
def test_padding_is_never_read(dtype, count_type):
    q, k, v = heads(2, 50, 8, dtype=dtype, batch=2)
    k[:, :, 37:] = v[:, :, 37:] = np.nan
    check_attention([q, k, v, None, None, None, count_type([37, 0])])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("queries", "keys"), [(1, 300), (37, 70)])
@pytest.mark.parametrize(
    "node",
    [{"is_causal": 1}, {"left_window_size": 20}, {"left_window_size": 2, "right_window_size": 33}],
)
def test_windows_and_queries_that_end_at_the_counts(node, queries, keys, dtype):
    inputs = heads(queries, keys, 8, dtype=dtype, batch=2)
    check_attention(inputs, **node)
    check_attention([*inputs, None, None, None, np.int64([keys - 1, queries // 2])], **node)


@pytest.mark.parametrize("empty", range(5))
def test_empty_axes(empty):
    batch, *sizes = (0 if axis == empty else 8 for axis in range(5))
    q, k, v = heads(*sizes, batch=min(batch, 1))
    check_attention([q, k, v])
    check_attention([q, k, v, None, k[:, :, :0], v[:, :, :0]], output_count=3)


def check_fault(op, inputs, message):
    session = make_session(make_node_model(op, inputs), providers=GPU_ALONE)
    with pytest.raises(tiercel.Error, match=message):
        session.run(None, make_feeds(inputs))


@pytest.mark.parametrize("count", [-1, 6, 2**32 + 1])
def test_counts_of_keys_are_checked(count):
    inputs = [*heads(2, 5, 8), None, None, None, np.int64([count])]
    check_fault("Attention", inputs, f"nonpad_kv_seqlen .* from 0 to 5, found {count}")


def test_the_scores_come_from_the_cpu():
    model = make_node_model("Attention", heads(2, 5, 8), output_count=4)
    assert not gpu_kernels(make_session(model, providers=GPU))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("shape", [(2, 3, 5, 10), (2, 5, 30)])
@pytest.mark.parametrize("positions", [None, np.int64([[0, 6, -7, 2, -1]]), np.int32([[3], [4]])])
def test_rotary_embedding(dtype, interleaved, shape, positions):
    table = (2, 5, 3) if positions is None else (7, 3)
    inputs = [*normal(shape, table, table, dtype=dtype), positions]
    node = {"interleaved": interleaved, "num_heads": 3, "rotary_embedding_dim": 6}
    check_op_on_gpu("RotaryEmbedding", inputs, **node)


@pytest.mark.parametrize("position", [-4, 3])
def test_positions_are_checked(position):
    inputs = [*normal((1, 2, 2, 4), (3, 2), (3, 2)), np.int64([[0, position]])]
    check_fault("RotaryEmbedding", inputs, f"positions from -3 to 2, found {position}")
