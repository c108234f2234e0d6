"""ONNX Runtime's MultiHeadAttention, Attention and QAttention, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto

from arrays import normal
from microsoft_cases import (
    BATCH,
    LENGTH,
    RANKED,
    WIDTH,
    Case,
    masks,
    multi_head,
    projecting,
    several,
)
from one_node import check_model, run_onnxruntime

QUICK = ["free", "weights"]


def outputs_of(case):
    return run_onnxruntime(case.model, case.feeds)


@pytest.mark.parametrize("form", masks(LENGTH))
@pytest.mark.parametrize(("past", "unidirectional"), [(None, 0), (None, 1), (0, 0), (3, 1)])
def test_masks_and_pasts(form, past, unidirectional):
    total = LENGTH + (past or 0)
    mask = masks(total)[form]
    bias = normal(1, 3, LENGTH, total) if past == 3 else None
    case = multi_head(past=past, unidirectional=unidirectional)
    case.but({3: normal(3 * WIDTH), 4: mask, 5: bias}).check(variants=QUICK)
    # ONNX Runtime's Attention takes a past or a bias, but not both.
    bias = normal(BATCH, 1, LENGTH, total) if past is None and unidirectional else None
    projecting(past, unidirectional=unidirectional).but({3: mask, 5: bias}).check(variants=QUICK)


def test_every_way_to_give_the_inputs():
    multi_head(past=3, scale=0.2).but({4: masks(8)["keys"]}).check()
    projecting(3, scale=0.2).but({3: masks(8)["keys"]}).check()
    multi_head().giving(3).check()
    projecting().giving(2).check()


def test_a_masked_key_is_only_penalised():
    mask = np.int32([[0, 0, 0, 0, -1], [2, 0, 1, 0, 1]])
    multi_head(mask_filter_value=-2.0).but({4: mask}).check()
    multi_head(mask_filter_value=-3e38, unidirectional=1).but({4: mask + 1}).check()
    projecting(mask_filter_value=-2.0).but({3: np.int32([0, 9])}).check(variants=RANKED)


def test_cross_attention():
    case = multi_head(keys=7, value_width=12).but({3: normal(2 * WIDTH + 12)})
    case.but({4: masks(7)["keys"], 5: normal(BATCH, 1, LENGTH, 7)}).check(variants=RANKED)
    cached = multi_head().but(enumerate(several(2, BATCH, 3, 7, WIDTH // 3), 1))
    cached.check()
    cached.but({3: normal(3 * WIDTH), 4: masks(7)["lengths"]}).check(variants=RANKED)


def test_one_causal_query_sees_all_keys():
    multi_head(keys=7, unidirectional=1).but({0: normal(BATCH, 1, WIDTH)}).check()


def test_the_scores():
    case = multi_head(past=2).but({5: normal(1, 1, LENGTH, 7)}).giving(4)
    model = case.model
    model.graph.output[3].type.tensor_type.elem_type = TensorProto.FLOAT
    check_model(model, case.feeds, "onnxruntime")


def test_packed_projections():
    """ONNX Runtime takes them only on GPUs."""
    case = multi_head().but({3: normal(3 * WIDTH)})
    whole = np.stack([x.reshape(BATCH, LENGTH, 3, -1) for x in case.inputs[:3]], 3)
    case.but({0: whole, 1: None, 2: None}).check(outputs_of(case), variants=RANKED)
    case.but({1: whole[:, :, :, 1:], 2: None}).check(outputs_of(case), variants=RANKED)


def test_masks_that_only_attention_takes():
    projecting().but({3: np.int32([5, 4, 2, 0])}).check(variants=RANKED)
    projecting().but({3: np.int32([[0], [1]])}).check(variants=["fixed"])
    # ONNX Runtime takes four axes only on GPUs.
    longest = np.int32(normal(BATCH, 1, 9, 9) > -0.5)
    expected = outputs_of(projecting(3).but({3: longest[:, 0, 3:8, :8]}))
    projecting(3).but({3: longest}).check(expected, variants=RANKED)


def test_widths_of_the_projections():
    projecting(columns=60, qkv_hidden_sizes=[24, 24, 12]).check()
    case = projecting()
    case.but({2: None}).check(outputs_of(case.but({2: 0 * case.inputs[2]})))


@pytest.mark.parametrize("turned", [None, 4])
def test_rotary_attention(turned):
    """ONNX Runtime has it only on GPUs, so it is given projections that are turned already."""
    case = projecting(3, unidirectional=1)
    x, weights, bias, _, past = case.inputs
    queries, keys, values = np.split(x @ weights + bias, 3, -1)
    pairs = (turned or WIDTH // 3) // 2
    angles = np.arange(3, 3 + LENGTH)[:, None, None] / 10000 ** (np.arange(pairs) / pairs)

    def rotated(heads):
        first, second, rest = np.split(heads.reshape(BATCH, LENGTH, 3, -1), [pairs, 2 * pairs], -1)
        points = (first + 1j * second) * np.exp(1j * angles)
        return np.float32(np.concatenate([points.real, points.imag, rest], -1)).reshape(heads.shape)

    inputs = {0: rotated(queries), 1: rotated(keys), 2: values, 6: past[0], 7: past[1]}
    result, *present = outputs_of(multi_head(past=3, unidirectional=1).but(inputs))
    case = case.but(do_rotary=1, rotary_embedding_dim=turned)
    case.check([result, np.stack(present)], variants=["fixed", "weights"])


@pytest.mark.parametrize("columns", [(), (3 * WIDTH,)])
def test_quantized_attention(columns):
    rng = np.random.default_rng(0)
    # Weights of uint8 keep ONNX Runtime off the instructions that saturate.
    x, weights = (rng.integers(0, 256, shape, np.uint8) for shape in [(2, 5, 10), (10, 3 * WIDTH)])
    scales = [np.float32(0.01), np.float32(rng.uniform(0.003, 0.006, columns))]
    zeros = [np.uint8(120), np.uint8(rng.integers(120, 136, columns))]
    inputs = [x, weights, normal(3 * WIDTH), *scales, masks(LENGTH)["lengths"], *zeros]
    case = Case("QAttention", inputs, {"num_heads": 3})
    case.check(variants=RANKED)
    case.but({5: None, 8: normal(2, BATCH, 3, 2, 8)}, unidirectional=1).giving(2).check()


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (multi_head().but({4: np.ones((BATCH, 4), np.int32)}), "cannot reshape"),
        (multi_head().but({4: np.int32([3])}), "ind(ex|ices)"),
        (multi_head().but({4: normal(BATCH, LENGTH)}), "a mask of integers"),
        (multi_head().but({3: normal(WIDTH)}), "cannot split"),
        (multi_head(num_heads=5), "positive divisor of 24"),
        (multi_head(past=3).but({8: np.int32([1])}), "past_sequence_length is not supported"),
        (multi_head(past=3).but({9: np.int32([[[0]]])}), "cache_indirection is not supported"),
        (projecting(columns=73), "cannot split 73"),
        (projecting(qkv_hidden_sizes=[36, 36]), "into 3 parts"),
        (projecting(3, past_present_share_buffer=1), "past_present_share_buffer is not supported"),
    ],
)
def test_bad_nodes(case, message):
    case.check_error(message)
