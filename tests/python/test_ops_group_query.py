"""ONNX Runtime's GroupQueryAttention and RotaryEmbedding, against ONNX Runtime."""

import numpy as np
import pytest

from arrays import normal
from microsoft_cases import (
    DEPTH,
    FEATURES,
    HEADS,
    RANKED,
    STEPS,
    Case,
    angle_tables,
    group_query,
    packed,
    several,
    with_rotary,
)
from one_node import VARIANTS, run_onnxruntime


@pytest.mark.parametrize("feature", FEATURES)
@pytest.mark.parametrize("step", STEPS)
def test_steps_and_features(step, feature):
    is_thorough = feature == "packed and rotary" or step == "tokens into a fixed capacity"
    case = FEATURES[feature](group_query(*STEPS[step]))
    case.check(variants=VARIANTS if is_thorough else ["free"])


@pytest.mark.parametrize("step", [(200, 0, [200, 131]), (70, 300, [370]), (1, 400, [390, 17])])
def test_more_than_a_block(step):
    case, sinks = with_rotary(group_query(*step)), {11: normal(HEADS) + 3}
    case.but(sinks).check(variants=["free"])
    case.but(local_window_size=150).check(variants=["free"])
    # With both, ONNX Runtime counts the window of a query that is padding in another way.
    if step[1] > 0:
        case.but(sinks, local_window_size=150).check(variants=["free"])


def test_part_of_each_head_is_rotated():
    with_rotary(group_query(3, 4, [7]), DEPTH // 4).check(variants=["fixed", "weights"])


def test_a_layer_without_keys_of_its_own():
    case = with_rotary(group_query(2, 6, [6]))
    case.but({1: case.inputs[1][:, :0], 2: case.inputs[2][:, :0]}).check()


def test_lengths_as_exporters_shape_them():
    case = group_query(1, 6, [3, 7])
    expected = run_onnxruntime(case.model, case.feeds)
    case.but({5: case.inputs[5][:, None], 6: case.inputs[6][None]}).check(expected)
    case.giving(1).check(expected[:1])


def test_float16():
    packed(with_rotary(group_query(3, 4, [7]))).as_float16().check(atol=4e-3)


def test_norms_of_heads():
    """ONNX Runtime has them only on GPUs, so it is given heads that are normalised already."""

    def normalized(heads, weight, epsilon):
        apart = heads.reshape(*heads.shape[:2], -1, DEPTH)
        scaled = apart / np.sqrt(np.mean(apart**2, -1, keepdims=True) + np.float32(epsilon))
        return (scaled * weight).reshape(heads.shape)

    case = with_rotary(group_query(3, 4, [7]))
    weights = several(2, DEPTH)
    plain = case.but(enumerate(map(normalized, case.inputs, weights, [0.5, 0.25])))
    case = case.but(enumerate(weights, 14), qk_norm_epsilon=0.5, k_norm_epsilon=0.25)
    case.check(run_onnxruntime(plain.model, plain.feeds))


@pytest.mark.parametrize(
    ("inputs", "attributes", "message"),
    [
        ({5: np.int32([7])}, {}, "seqlens_k . 1 from 0 to 7, found 8"),
        ({5: np.int32([-2])}, {}, "seqlens_k . 1 from 0 to 7, found -1"),
        ({6: np.int32(2**31 - 1)}, {}, "total_sequence_length from 3 to 7, found 2147483647"),
        ({6: np.int32(2)}, {}, "total_sequence_length from 3 to 7, found 2"),
        ({6: np.int32([])}, {}, "one element"),
        ({11: normal(3)}, {}, "head_sink for each of 4 heads"),
        ({}, {"do_rotary": 1}, "input 7 is missing"),
        ({}, {"kv_num_heads": 0}, "kv_num_heads from 1"),
        ({}, {"local_window_size": 0}, "local_window_size"),
        ({1: None, 2: None}, {"num_heads": 6}, "cannot split 128"),
        ({12: normal(1), 13: normal(1)}, {}, "a quantised cache is not supported"),
        ({16: np.int32([2])}, {}, "query_seqlens is not supported"),
        ({}, {"sliding_window_cache": 1}, "sliding_window_cache is not supported"),
    ],
)
def test_bad_steps(inputs, attributes, message):
    group_query(3, 4, [7]).but(inputs, **attributes).check_error(message)


def test_the_scores_are_refused():
    group_query(3, 4, [7], qk_output=1).giving(4).check_error("output_qk is not supported")


def rotary(shape, positions, pairs, **attributes):
    return Case("RotaryEmbedding", [normal(*shape), positions, *angle_tables(9, pairs)], attributes)


@pytest.mark.parametrize("shape", [(2, 3, 32), (2, 4, 3, 8)])
@pytest.mark.parametrize("positions", [np.int64([4]), np.int64([[5, 0, 8], [1, 2, 2]])])
@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(shape, positions, interleaved):
    rotary(shape, positions, 4, interleaved=interleaved, scale=0.5).check(variants=RANKED)
    partial = rotary(shape, positions, 2, interleaved=interleaved, rotary_embedding_dim=4)
    partial.but(num_heads=4).check(variants=VARIANTS if positions.ndim == 2 else RANKED)


def test_bad_rotary_embeddings():
    case = rotary((2, 3, 32), np.int64([6]), 4)
    case.but({1: np.int64([7])}).check_error("positions from -9 to 8, found 9")
    case.but(rotary_embedding_dim=8).check_error("num_heads along with rotary_embedding_dim")
    case.check_error("unknown rank without num_heads is not supported", ["unranked"])
