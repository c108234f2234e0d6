"""On the CPU a transformer's layer comes down to its products, its attention and its norms."""

import numpy as np
import pytest

from decoder_layers import (
    ANGLES,
    DECODER_RUNS,
    GATES,
    ROTATIONS,
    RUNS,
    TOKENS,
    interleave,
    join,
    make_decoder,
    repeat,
    swap_halves,
    turn_pairs,
)
from instruction_sets import check_against_portable
from layers import Net


def normalize(net, x):
    return net.LayerNormalization(x, net.weights(24), net.weights(24))


def test_an_encoder_layer():
    net = Net(x=TOKENS, padding=("batch", "length"))
    bias = (net.Cast(net.padding, to=1).unsqueeze(1, 2) - 1.0) * 1e4
    queries = net.heads(net.dense(net.x, 24, 24) * 0.5, 8)
    keys, values = (net.heads(net.dense(net.x, 24, 24, bias=b), 8) for b in (False, True))
    result = join(net, net.attend(queries, keys, values, lambda scores: scores + bias))
    hidden = normalize(net, net.dense(result, 24, 24) + net.x)
    y = normalize(net, hidden + net.dense(net.Gelu(net.dense(hidden, 24, 40)), 40, 24))
    steps = net.check(y, *RUNS, {"batch": 2, "length": 5, "padding": (1, 5)})
    assert (steps["MatMul"], steps["Attention"], steps["LayerNormalization"]) == (4, 1, 2)
    assert not steps.keys() & {"Add", "Transpose", "Reshape", "Split", "Sizes", "Gelu"}


def test_cross_attention_has_one_product_for_keys_and_values():
    net = Net(x=TOKENS, memory=("batch", "frames", 10))
    keys, values = (net.heads(net.dense(net.memory, 10, 24), 8) for _ in range(2))
    y = join(net, net.attend(net.heads(net.dense(net.x, 24, 24), 8), keys, values))
    assert net.check(y, RUNS[0] | {"frames": 7}) == {"MatMul": 2, "Attention": 1}


@pytest.mark.parametrize("transposed", [0, 1])
def test_rows_that_are_flattened_for_a_gemm(transposed):
    net = Net(x=TOKENS)

    def dense(x, depth, width):
        weights = net.weights(*(depth, width)[:: -1 if transposed else 1])
        flat = net.Gemm(x.reshape(-1, depth), weights, net.weights(width), transB=transposed)
        return flat.reshape(x.size(0), x.size(1), width)

    result = join(net, net.attend(*(net.heads(dense(net.x, 24, 24), 8) for _ in range(3))))
    y = dense(net.Relu(dense(result, 24, 30)), 30, 24) + net.x
    assert net.check(y, *RUNS) == {"MatMul": 3, "Attention": 1}


@pytest.mark.parametrize("unbind", ["Gather", "Split"])
@pytest.mark.parametrize("is_side_by_side", [True, False])
def test_one_product_with_an_axis_for_the_three(unbind, is_side_by_side):
    net = Net(x=TOKENS)
    wide = net.dense(net.x, 24, 48)
    if is_side_by_side:
        stack = wide.reshape(net.x.size(0), net.x.size(1), 3, 2, 8).permute(2, 0, 3, 1, 4)
    else:
        stack = wide.reshape(net.x.size(0), net.x.size(1), 2, 3, 8).permute(3, 0, 2, 1, 4)
    if unbind == "Gather":
        factors = [net.Gather(stack, index) for index in (2, 0, 1)]
    else:
        factors = [net.Squeeze(x, [0]) for x in net.Split(stack, num_outputs=3, outputs=3)]
    steps = net.check(join(net, net.attend(*factors)), *RUNS)
    assert (steps == {"MatMul": 1, "Attention": 1}) == is_side_by_side


@pytest.mark.parametrize("has_three_axes", [False, True])
def test_multihead_attention_with_the_positions_first(has_three_axes):
    net = Net(x=TOKENS)
    batch, length = net.x.size(0), net.x.size(1)
    wide = net.dense(net.x.permute(1, 0, 2), 24, 72).reshape(length, batch, 3, 24)
    stack = net.Squeeze(wide.unsqueeze(0).permute(3, 1, 2, 0, 4), [3])
    queries, keys, values = (
        net.Gather(stack, index).reshape(length, batch * 3, 8).permute(1, 0, 2)
        for index in range(3)
    )
    if has_three_axes:
        result = (net.Softmax(queries * 0.3 @ keys.permute(0, 2, 1)) @ values).permute(1, 0, 2)
    else:
        factors = (x.reshape(batch, 3, length, 8) for x in (queries, keys, values))
        result = net.attend(*factors).permute(2, 0, 1, 3)
    mixed = net.Gemm(result.reshape(-1, 24), net.weights(24, 24), net.weights(24), transB=1)
    y = net.x + mixed.reshape(length, batch, 24).permute(1, 0, 2)
    assert net.check(y, *RUNS) == {"MatMul": 2, "Attention": 1}


@pytest.mark.parametrize("mask_count", [0, 1, 2])
def test_heads_in_the_batch_with_masks_for_four_axes(mask_count):
    net = Net(x=TOKENS, first=("batch", 1, 1, "length"), second=(3, "length", 1))
    batch, length = net.x.size(0), net.x.size(1)
    queries, keys, values = (
        net.heads(net.dense(net.x, 24, 24), 8).reshape(batch * 3, -1, 8) for _ in range(3)
    )
    scores = queries @ keys.permute(0, 2, 1)
    for mask in [net.first, net.second][:mask_count]:
        scores = (scores.reshape(batch, 3, length, length) + mask).reshape(-1, length, length)
    y = join(net, (net.Softmax(scores) @ values).reshape(batch, 3, length, 8))
    steps = net.check(y, *RUNS)
    assert (steps["MatMul"], steps["Attention"], steps.total()) == (1, 1, 2 + mask_count // 2)


def test_the_einsums_of_keras():
    net = Net(x=TOKENS)
    queries, keys, values = (
        net.Einsum(net.x, net.weights(24, 3, 8), equation="abc,cde->abde") + net.weights(3, 8)
        for _ in range(3)
    )
    shares = net.Softmax(net.Einsum(keys, queries * 0.3, equation="aecd,abcd->acbe"))
    result = net.Einsum(shares, values, equation="acbe,aecd->abcd")
    y = net.Einsum(result, net.weights(3, 8, 24), equation="abcd,cde->abe") + net.weights(24)
    steps = net.check(y + net.x, *RUNS)
    assert (steps["MatMul"], steps["Attention"]) == (2, 1)
    assert not steps.keys() & {"Add", "Mul", "Chain", "Transpose", "Expand"}


@pytest.mark.parametrize(("variance_axis", "is_norm"), [(-1, True), (1, False)])
def test_the_layer_norm_of_tensorflow(variance_axis, is_norm):
    net = Net(x=TOKENS)
    mean = net.ReduceMean(net.x, [2])
    deviation = net.x - mean
    variance = net.ReduceMean(deviation * deviation, [variance_axis])
    factor = net.Reciprocal(net.Sqrt(variance + 1e-3)) * net.weights(24)
    y = net.x * factor + (net.weights(24) - mean * factor)
    assert (net.check(y, RUNS[0]) == {"LayerNormalization": 1}) == is_norm


@pytest.mark.parametrize(
    "gate",
    [
        lambda net, x, error: net.Sub(1.0, net.Erf(net.Neg(x) * (0.5**0.5 + error))),
        lambda net, x, error: net.Tanh((x + x * (x * (x * (0.044715 + error)))) * 0.79788456) + 1.0,
        lambda net, x, error: net.Tanh(x * (0.79788456 + error) * (x * 0.044715 * x + 1.0)) + 1.0,
    ],
)
@pytest.mark.parametrize("error", [0, 1e-3])
def test_more_spellings_of_gelu(gate, error):
    net = Net(x=TOKENS)
    hidden = net.dense(net.x, 24, 9)
    steps = net.check(hidden * 0.5 * gate(net, hidden, error), RUNS[0])
    assert (steps == {"MatMul": 1}) == (error == 0)


@pytest.mark.parametrize("rotation", ROTATIONS)
def test_a_decoder_layer(rotation):
    net, outputs = make_decoder(ROTATIONS[rotation])
    steps = net.check(outputs, *DECODER_RUNS)
    assert (steps["MatMul"], steps["SplitHeads"], steps["Attention"]) == (1, 1, 1)
    assert not steps.keys() & {"Transpose", "Split", "Expand", "Chain", "Neg", "Reshape"}


def test_heads_that_are_normalized_still_come_from_one_product():
    net, outputs = make_decoder(
        ROTATIONS["halves"], prepare=lambda net, x: net.RMSNormalization(x, net.weights(8))
    )
    steps = net.check(outputs, *DECODER_RUNS)
    assert (steps["MatMul"], steps["Neg"], steps["Expand"]) == (1, 0, 0)


def test_heads_that_are_repeated_in_another_order_stay_repeated():
    net, outputs = make_decoder(ROTATIONS["halves"], lambda net, x: repeat(net, x, axis=1))
    assert net.check(outputs, *DECODER_RUNS)["Expand"] == 2


@pytest.mark.parametrize(
    "rotate",
    [
        lambda net, x, cos, sin: x * cos + swap_halves(net, x, 3) * sin,
        lambda net, x, cos, sin: x * cos + swap_halves(net, net.Relu(x), 4) * sin,
        lambda net, x, cos, sin: x * cos + net.Concat(net.Neg(x.cut(0, 4)), x.cut(4), axis=3) * sin,
        lambda net, x, cos, sin: x * cos + swap_halves(net, x, 4) * sin.cut(0, 1),
        lambda net, x, cos, sin: x * cos + interleave(net, net.Neg(x.cut(4)), x.cut(0, 4)) * sin,
        lambda net, x, cos, sin: net.Concat(*turn_pairs(x.cut(4), x.cut(0, 4), cos, sin), axis=3),
    ],
)
def test_near_misses_of_a_rotation(rotate):
    net = Net(x=("batch", 3, "length", 8), cos=ANGLES, sin=ANGLES)
    assert "SplitHeads" not in net.check(rotate(net, net.x, net.cos, net.sin), RUNS[0])


def test_angles_that_broadcast_either_way():
    net = Net(x=("batch", 3, "length", 8), cos=ANGLES, sin=("length", 8))
    y = ROTATIONS["halves"](net, net.x, net.cos, net.sin)
    others = [{"cos": (1, 1, 5, 8)}, {"x": (1, 3, 1, 8)}, {"batch": 0}]
    assert net.check(y, *(RUNS[0] | other for other in [{}, *others])) == {"SplitHeads": 1}


@pytest.mark.parametrize(
    ("gate", "width"), [("swish", 1031), ("gelu", 16), ("tanh_gelu", 7), ("relu", 1)]
)
def test_a_gated_block(gate, width):
    net = Net(x=TOKENS)
    y = net.dense(net.x, 24, width, bias=False) * GATES[gate](net, net.dense(net.x, 24, width))
    assert net.check(y, *RUNS, {"batch": 0, "length": 2}) == {"MatMul": 1, "Gate": 1}
    check_against_portable(net.model(y), net.feeds(RUNS[2]))


def test_near_misses_of_a_gate():
    net = Net(x=TOKENS)
    gate = net.Relu(net.dense(net.x, 24, 8))
    outputs = [
        net.Relu(net.dense(net.x, 24, 8)) * net.dense(net.Neg(net.x), 24, 8),
        net.Relu(net.dense(net.x, 24, 1)) * net.dense(net.x, 24, 8),
        net.Relu(net.dense(net.x, 24, 8)) * net.Tanh(net.dense(net.x, 24, 8)),
        gate * net.dense(net.x, 24, 8),
        gate,
    ]
    assert "Gate" not in net.check(outputs, RUNS[0])


@pytest.mark.parametrize("has_zero_points", [False, True])
def test_products_with_four_bit_weights_merge(has_zero_points):
    net = Net(x=("batch", "length", 48))
    random = np.random.default_rng(0)

    def dense(x, width):
        inputs = [random.integers(0, 256, (width, 3, 8), np.uint8), random.random((width, 3)) / 30]
        inputs += [random.integers(0, 256, (width, 2), np.uint8)] * has_zero_points
        sizes = {"K": 48, "N": width, "bits": 4, "block_size": 16}
        return net.MatMulNBits(x, *inputs, domain="com.microsoft", **sizes)

    factors = (net.heads(dense(net.x, width), width // 2) for width in (10, 10, 48))
    hidden = join(net, net.attend(*factors))
    y = GATES["swish"](net, dense(hidden, 21)) * dense(hidden, 21)
    assert net.check(y, *RUNS) == {"BlockMatMul": 2, "Attention": 1, "Gate": 1}


@pytest.mark.parametrize("length", [1, 37, 1000, 3100])
@pytest.mark.parametrize("op", ["LayerNormalization", "RMSNormalization"])
def test_a_norm_takes_in_a_sum(op, length):
    net = Net(x=("rows", length), y=("rows", length))
    z = getattr(net, op)(net.x + net.y, net.weights(length))
    assert net.check(z, {"rows": 9}, {"rows": 9, "y": (1, length)}) == {op: 1}
    check_against_portable(net.model(z), net.feeds({"rows": 9}))
