"""Attention and the operators round it, beyond what ONNX's backend cases cover."""

import ml_dtypes
import numpy as np
import pytest
from onnx import parser

from arrays import normals
from instruction_sets import check_against_portable
from one_node import (
    check,
    check_error,
    check_model,
    check_model_error,
    make_feeds,
    make_node_model,
    run_reference,
)

QKV = [(2, 4, 3, 5), (2, 2, 6, 5), (2, 2, 6, 7)]


def attend(q, k, v, bias=0.0, softcap=0.0, scale=None):
    """The result, and the scores after each stage, in float64."""
    q = q.astype(np.float64)
    k, v = (x.astype(np.float64).repeat(q.shape[1] // x.shape[1], 1) for x in (k, v))
    product = q @ k.swapaxes(2, 3) * (q.shape[3] ** -0.5 if scale is None else scale)
    capped = np.tanh(product / softcap) * softcap if softcap else product
    powers = np.exp(capped + bias)
    weights = powers / np.maximum(powers.sum(-1, keepdims=True), 1e-300)
    return weights @ v, [product, capped, capped + bias, weights]


def hide(visible):
    return np.where(visible, 0, -np.inf)


def distances(queries, keys, first_queries):
    """How far each key lies after each query, where each item has its own first query."""
    return np.arange(keys) - np.arange(queries)[:, None] - np.reshape(first_queries, (-1, 1, 1, 1))


def merge_heads(x):
    return x.swapaxes(1, 2).reshape(x.shape[0], x.shape[2], -1)


@pytest.mark.parametrize("mode", range(4))
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, ml_dtypes.bfloat16])
def test_everything_at_once(mode, dtype):
    q, k, v = normals(*QKV, dtype=dtype)
    mask = normals((2, 1, 3, 6))[0] > -0.5
    mask[1, 0, 1] = False
    y, stages = attend(q, k, v, hide(mask & np.tri(3, 6, 2, bool)), softcap=1.5)
    recent = [merge_heads(x) for x in (q, k[:, :, 2:], v[:, :, 2:])]
    check(
        "Attention",
        [*recent, mask, k[:, :, :2], v[:, :, :2]],
        [merge_heads(y).astype(dtype), k, v, stages[mode].astype(dtype)],
        q_num_heads=4,
        kv_num_heads=2,
        is_causal=1,
        softcap=1.5,
        qk_matmul_output_mode=mode,
    )


@pytest.mark.parametrize("shape", [(), (6,), (3, 6), (4, 1, 6), (2, 1, 1, 6)])
@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_masks_broadcast(shape, dtype):
    *inputs, mask = normals(*QKV, shape)
    mask = (mask * 2).astype(dtype)
    y, _ = attend(*inputs, mask, scale=-0.5)
    check("Attention", [*inputs, mask], np.float32(y), scale=-0.5)


def test_a_short_mask_broadcasts_in_opset_23_and_is_padded_in_24():
    q, k, v, mask = normals(*QKV, (3, 1))
    check("Attention", [q, k, v, mask], np.float32(attend(q, k, v)[0]), opset=23)
    y, _ = attend(q, k[:, :, :1], v[:, :, :1])
    check("Attention", [q, k, v, mask], np.float32(y), opset=24)


@pytest.mark.parametrize("is_causal", [0, 1])
def test_padding_is_never_read(is_causal):
    q, k, v = normals(*QKV)
    y, _ = attend(q, k[:, :, :4], v[:, :, :4], hide(np.tri(3, 4, 1)) if is_causal else 0)
    y[1] = 0
    k[:, :, 4:] = v[:, :, 4:] = np.nan
    inputs = [q, k, v, None, None, None, np.int64([4, 0])]
    check("Attention", inputs, np.float32(y), is_causal=is_causal)


def test_values_have_their_own_type():
    q, k, v = normals(*QKV)
    v = v.astype(np.float16)
    check("Attention", [q, k, v], [np.float32(attend(q, k, v)[0]), k, v])


@pytest.mark.parametrize("empty", range(5))
def test_empty_axes(empty):
    batch, queries, keys, depth, value_depth = (0 if i == empty else 2 for i in range(5))
    q, k, v = normals(
        (batch, 2, queries, depth), (batch, 1, keys, depth), (batch, 1, keys, value_depth)
    )
    y, stages = attend(q, k, v, scale=1)
    expected = [np.float32(y), k, v, np.float32(stages[0])]
    check("Attention", [q, k, v, None, k[:, :, :0], v[:, :, :0]], expected, scale=1.0)


@pytest.mark.parametrize(
    ("queries", "keys", "depth"), [(1, 300, 64), (7, 129, 3), (140, 140, 17), (50, 70, 80)]
)
@pytest.mark.parametrize("node", [{}, {"is_causal": 1}, {"softcap": 2.0, "output_count": 4}])
def test_many_blocks(queries, keys, depth, node):
    q, k, v, mask = normals(
        (2, 2, queries, depth), (2, 1, keys, depth), (2, 1, keys, depth + 16), (queries, keys)
    )
    counts = np.int64([keys, keys - 11])
    visible = np.arange(keys) < counts.reshape(2, 1, 1, 1)
    if "is_causal" in node:
        visible = visible & (distances(queries, keys, counts - queries) <= 0)
    y, stages = attend(q, k, v, mask + hide(visible), node.get("softcap", 0))
    inputs = [q, k, v, mask, None, None, counts]
    model = make_node_model("Attention", inputs, **node)
    expected = [np.float32(y), k, v, np.float32(stages[0])][: node.get("output_count", 1)]
    check_model(model, make_feeds(inputs), expected, variants=["free"])
    check_against_portable(model, make_feeds(inputs))


@pytest.mark.parametrize(("queries", "keys"), [(1, 300), (5, 7), (90, 140)])
@pytest.mark.parametrize("cache", ["none", "past", "counts"])
@pytest.mark.parametrize(
    ("before", "after", "is_causal"),
    [(2, 1, 0), (0, 0, 0), (-1, 3, 0), (70, -1, 0), (3, 5, 1), (2**63 - 1, 2**63 - 1, 0)],
)
def test_windows(queries, keys, cache, before, after, is_causal):
    q, k, v = normals((3, 2, queries, 8), (3, 1, keys, 8), (3, 1, keys, 5))
    counts = np.int64([keys, queries // 2, 0])
    inputs, first, present = {
        "none": ([q, k, v], 0, keys),
        "past": ([q, k[:, :, 2:], v[:, :, 2:], None, k[:, :, :2], v[:, :, :2]], 2, keys),
        "counts": ([q, k, v, None, None, None, counts], counts - queries, counts),
    }[cache]
    distance = distances(queries, keys, first)
    visible = (np.arange(keys) < np.reshape(present, (-1, 1, 1, 1))) & (
        ((before < 0) | (-distance <= before))
        & ((after < 0) | (distance <= after))
        & (not is_causal or distance <= 0)
    )
    y, stages = attend(q, k, v, hide(visible))
    node = {"left_window_size": before, "right_window_size": after, "is_causal": is_causal}
    check("Attention", inputs, np.float32(y), variants=["free"], **node)
    expected = [np.float32(y), k, v, np.float32(stages[3])]
    check("Attention", inputs, expected, variants=["free"], qk_matmul_output_mode=3, **node)
    check_against_portable(make_node_model("Attention", inputs, **node), make_feeds(inputs))


def test_a_window_cannot_be_negative():
    check_error("Attention", normals(*QKV), "left_window_size of -1 or more", left_window_size=-2)


FLEX = """<ir_version: 10, opset_import: ["": 24, "ai.onnx.preview": 1]>
    flex (float[2,4,3,5] q, float[2,2,6,5] k, float[2,2,6,7] v, float[3,6] bias)
        => (float[2,4,3,7] y) {
        y = ai.onnx.preview.FlexAttention<
            score_mod = scores (float[B,H,L,S] s) => (float[B,H,L,S] t) { t = %s },
            prob_mod = weights (float[B,H,L,S] p) => (float[B,H,L,S] r) { r = Add(p, p) }>(q, k, v)
    }"""


def test_flex_attention_reads_the_outer_scope():
    feeds = dict(zip(["q", "k", "v", "bias"], normals(*QKV, (3, 6)), strict=True))
    y, _ = attend(*feeds.values())
    check_model(parser.parse_model(FLEX % "Add(s, bias)"), feeds, np.float32(2 * y))
    check_model_error(parser.parse_model(FLEX % "Cast<to=7>(s)"), feeds, "expected score_mod")


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("shape", [(2, 3, 5, 38), (2, 5, 114)])
@pytest.mark.parametrize("positions", [None, [[4, 0, -1, 2, 2]]])
def test_rotary_embedding_shares_positions_in_a_batch(interleaved, shape, positions):
    table = (1, 5, 17) if positions is None else (6, 17)
    inputs = normals(shape, table, table) + ([np.int64(positions)] if positions else [])
    node = {"interleaved": interleaved, "rotary_embedding_dim": 34, "num_heads": 3}
    check("RotaryEmbedding", inputs, "reference", **node)


def test_rotary_embedding_checks_positions():
    inputs = [*normals((1, 1, 1, 2), (3, 1), (3, 1)), np.int64([[3]])]
    check_error("RotaryEmbedding", inputs, "from -3 to 2, found 3")


@pytest.mark.parametrize("length", [0, 9])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    ("rule", "decay", "beta"),
    [("linear", 0, 0), ("gated", 2, 0), ("delta", 0, 1), ("gated_delta", 10, 2)],
)
def test_linear_attention_keeps_the_type_of_its_state(length, dtype, rule, decay, beta):
    widths = (20, 10, 38, 0, decay, beta)
    inputs = normals(*[(2, length, width) if width else None for width in widths])
    inputs = [x if x is None else (x / 4).astype(dtype) for x in inputs]
    inputs[3] = normals((2, 2, 5, 19))[0]
    node = {"q_num_heads": 4, "kv_num_heads": 2, "update_rule": rule, "output_count": 2}
    check("LinearAttention", inputs, "reference", **node)


def test_linear_attention_with_shared_keys_gives_every_state():
    q, k, v, decay, beta = (x / 4 for x in normals(*[(2, 3, n) for n in (10, 10, 42, 30, 6)]))
    repeated = [x.reshape(2, 3, 2, 5).repeat(3, 2).reshape(2, 3, 30) for x in (q, k)]

    def after(length):
        inputs = [x if x is None else x[:, :length] for x in [*repeated, v, None, decay, beta]]
        model = make_node_model("LinearAttention", inputs, 2, q_num_heads=6, kv_num_heads=6)
        return run_reference(model, make_feeds(inputs))

    expected = [*after(3), np.stack([after(length)[1] for length in (1, 2, 3)], 1)]
    node = {"opset": 29, "q_num_heads": 2, "kv_num_heads": 2}
    check("LinearAttention", [q, k, v, None, decay, beta], expected, v_num_heads=6, **node)
    check_error("LinearAttention", [q, k, v, None, decay, beta], "divide", v_num_heads=3, **node)


@pytest.mark.parametrize("length", [0, 1, 3, 41])
@pytest.mark.parametrize("has_past", [False, True])
@pytest.mark.parametrize("dilation", [1, 3])
def test_causal_conv(length, has_past, dilation):
    x, w, bias, past = normals((2, 3, length), (3, 1, 4), (3,), (2, 3, 3 * dilation))
    joined = np.concatenate([past * has_past, x], 2)
    y = (
        sum(w[:, :, i] * joined[..., i * dilation :][..., :length] for i in range(4))
        + bias[:, None]
    )
    expected = [y / (1 + np.exp(-y)), joined[..., length:]]
    inputs = [x, w, bias, past if has_past else None]
    check("CausalConvWithState", inputs, expected, activation="silu", dilation=dilation)


HEADS = {"q_num_heads": 2, "kv_num_heads": 2}
LINEAR = [(1, 3, 4)] * 3


@pytest.mark.parametrize(
    ("op", "shapes", "node", "message"),
    [
        ("Attention", [(2, 3, 3, 5), *QKV[1:]], {}, "divide the 3 heads"),
        ("Attention", [(2, 4, 3, 4), *QKV[1:]], {}, "head size"),
        ("Attention", [*QKV[:2], (2, 2, 5, 7)], {}, "length of the keys"),
        ("Attention", [*QKV, (3, 7)], {}, "mask that broadcasts"),
        ("Attention", [*QKV, (2, 6)], {}, "mask that broadcasts"),
        ("Attention", [*QKV, None, QKV[1]], {}, "both past_key and past_value"),
        ("Attention", [*QKV, None, QKV[1], (2, 2, 5, 7)], {}, "shape"),
        ("Attention", QKV, {"qk_matmul_output_mode": 4}, "from 0 to 3"),
        ("Attention", [(1, 2, 5)] * 3, HEADS, "divisor of 5"),
        ("Attention", [(1, 2, 4)] * 3, {}, "q_num_heads"),
        ("Attention", [(2, 4)] * 3, HEADS, "3 or 4 axes"),
        ("RotaryEmbedding", [(1, 1, 2, 3), (1, 2, 1), (1, 2, 1)], {}, "even number"),
        ("RotaryEmbedding", [(1, 1, 2, 4), (1, 2, 1), (1, 2, 1)], {}, "shape"),
        ("RotaryEmbedding", [(1, 1, 2, 4), (1, 3, 2), (1, 3, 2)], {}, "expected positions"),
        ("LinearAttention", LINEAR, HEADS, "needs the input decay"),
        ("LinearAttention", [*LINEAR, None, (1, 3, 3), (1, 3, 1)], HEADS, "size 2 or 4"),
        ("LinearAttention", [*LINEAR, (1, 2, 2, 3), (1, 3, 2), (1, 3, 1)], HEADS, "shape"),
        ("CausalConvWithState", [(1, 2, 3), (2, 1, 0)], {}, "size 1 or more"),
        ("CausalConvWithState", [(1, 2, 3), (2, 1, 3), None, (1, 2, 3)], {}, "shape"),
        ("CausalConvWithState", [(1, 2, 3), (2, 1, 3)], {"activation": "relu"}, "found 'relu'"),
    ],
)
def test_bad_input(op, shapes, node, message):
    check_error(op, normals(*shapes), message, **node)


@pytest.mark.parametrize("count", [-1, 7])
def test_attention_checks_its_counts_of_keys(count):
    inputs = [*normals(*QKV, None, None, None), np.int64([1, count])]
    check_error("Attention", inputs, f"from 0 to 6, found {count}")
