"""One session meets size after size, and plans again only the steps that a change touches.

A new session has no plans to keep, so it is the oracle.
"""

import numpy as np
import pytest

import tiercel
from one_node import assert_same, make_session, parse_model

# Each takes x of [A, B] and y of [C], and the list k of two numbers from 0 to 3.
SIGNATURE = "g (float[A, B] x, float[C] y, int64[2] k) => (float[] p, float[] q)"
CONSTANTS = "<int64[1] zero = {0}, int64[1] one = {1}, int64[1] rest = {-1}>"
BODIES = {
    "sizes that touch different steps": "t = Transpose(x) p = Relu(t) u = Neg(y) q = Tile(u, one)",
    "a list of sizes that moves a slice of one length": """
        n = Shape(y) m = Add(n, one) flat = Reshape(x, rest) both = Concat<axis=0>(y, flat, y)
        p = Slice(both, n, m) count = Cast<to=1>(n) q = Mul(count, p)""",
    "parameters that are data": """
        first, second = Split<num_outputs=2>(k) end = Add(first, second)
        p = Slice(y, first, end) pads = Concat<axis=0>(k, k) q = Pad(x, pads)""",
    "late values that share a growing buffer": """
        positive = Relu(y) at = NonZero(positive) picked = Gather(y, at) small = Neg(picked)
        repeats = Mul(k, k) large = Tile(small, repeats) doubled = Add(large, large)
        p = Abs(doubled) q = ReduceSum(x)""",
    "a rank that follows the sizes": """
        n = Shape(y) single = Equal(n, one)
        r = If(single) <then_branch = a () => (float[] s) { s = Reshape(x, rest) },
                        else_branch = b () => (float[] s) { s = Transpose(x) }>
        t = Transpose(r) p = Add(t, t) q = Neg(y)""",
}


def outcome(session, feeds, names):
    try:
        return session.run(names, feeds)
    except tiercel.InvalidArgumentError as error:
        return str(error)


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("name", BODIES)
def test_kept_plans_give_what_new_ones_do(name, optimize):
    model = parse_model(f"{SIGNATURE} {CONSTANTS} {{ {BODIES[name]} }}")
    session = make_session(model, optimize=optimize)
    rng = np.random.default_rng(0)
    numbers = np.array([2, 3, 2, 1, 1])
    for _ in range(80):
        numbers[rng.integers(len(numbers))] = rng.integers(4)
        feeds = {
            "x": rng.standard_normal(numbers[:2], np.float32),
            "y": rng.standard_normal(numbers[2], np.float32),
            "k": numbers[3:],
        }
        names = [["p", "q"], ["p", "q"], ["p"], ["q"]][rng.integers(4)]
        expected = outcome(make_session(model, optimize=optimize), feeds, names)
        assert_same(outcome(session, feeds, names), expected, rtol=0, atol=0)


def test_sizes_that_stop_fitting_are_refused_although_the_result_keeps_its_shape():
    session = make_session(parse_model("g (float[A] x, float[B] y) => (float[] z) {z = Add(x, y)}"))
    x = np.ones(3, np.float32)
    assert_same(session.run(None, {"x": x, "y": x}), [2 * x])
    with pytest.raises(tiercel.InvalidArgumentError, match="do not broadcast"):
        session.run(None, {"x": x, "y": x[:2]})
