"""Nodes that compute the same run once on the GPU, and near misses each run."""

import numpy as np
import pytest

from gpu import GPU, check_on_gpu, needs_gpu
from one_node import make_session, parse_model

pytestmark = needs_gpu
X = np.random.default_rng(0).standard_normal((5, 5)).astype(np.float32)


@pytest.mark.parametrize(
    ("first", "second", "count"),
    [
        ("Softmax <axis = 0> (x)", "Softmax <axis = 0> (x)", 1),
        ("Softmax <axis = 0> (x)", "Softmax <axis = 1> (x)", 2),
        ("Softmax <axis = 0> (x)", "LogSoftmax <axis = 0> (x)", 2),
        ("Add(x, two)", "Add(x, also_two)", 1),
        ("Add(x, two)", "Add(x, three)", 2),
        ("Sub(x, two)", "Sub(two, x)", 2),
    ],
)
def test_only_equal_nodes_are_merged(first, second, count):
    text = f"""g (float[5,5] x) => (float[5,5] a, float[5,5] b)
        <float two = {{2}}, float also_two = {{2}}, float three = {{3}}>
        {{ a = {first}  b = {second} }}"""
    assert len(check_on_gpu(text, {"x": X})) == count


def test_random_nodes_stay_apart():
    model = parse_model("""g (float[5,5] x) => (float[5,5] a, float[5,5] b)
        { a = RandomNormalLike(x)  b = RandomNormalLike(x) }""")
    first, second = make_session(model, providers=GPU).run(None, {"x": X})
    assert not np.array_equal(first, second)
