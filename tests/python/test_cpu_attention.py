"""The CPU's kernel for attention with narrow heads, beside the portable one."""

import numpy as np
import pytest

from instruction_sets import check_against_portable
from one_node import parse_model


def check_formula(queries, keys, values):
    model = parse_model(
        f"""g (float{list(queries.shape)} q, float{list(keys.shape)} k, float{list(values.shape)} v)
            => (float[] y) <float half = {{0.5}}> {{
            s = MatMul(q, k)  h = Mul(s, half)  w = Softmax(h)  y = MatMul(w, v) }}"""
    )
    check_against_portable(model, {"q": queries, "k": keys, "v": values})


@pytest.mark.parametrize(
    ("depth", "value_depth", "length"), [(1, 16, 1), (4, 4, 130), (7, 3, 259), (16, 9, 128)]
)
def test_ragged_sizes_and_broadcast_heads(depth, value_depth, length):
    random = np.random.default_rng(depth)
    shapes = (2, 3, 37, depth), (1, 3, depth, length), (2, 1, length, value_depth)
    check_formula(*(random.standard_normal(shape, np.float32) for shape in shapes))


def test_scores_that_are_far_apart_or_not_finite():
    random = np.random.default_rng(0)
    queries = random.uniform(1, 2, (1, 5, 20, 2)).astype(np.float32)
    keys = random.standard_normal((1, 5, 2, 300), np.float32)
    keys[0, 0, 0, :200] = -np.inf
    keys[0, 1, 0] = -np.inf
    keys[0, 2, 0, 5] = np.inf
    keys[0, 3, 0, 140] = np.nan
    keys[0, 4, 0, 290] = 500
    check_formula(queries, keys, random.standard_normal((1, 5, 300, 3), np.float32))
