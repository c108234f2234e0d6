"""The CPU's chains, activations, softmax and layer norm, against the portable kernels."""

import numpy as np
import pytest

from arrays import seeded_normal
from instruction_sets import (
    INSTRUCTION_SETS,
    check_against_portable,
    run_portable,
)
from one_node import (
    assert_same,
    make_feeds,
    make_node_model,
    make_session,
    parse_model,
    run,
    with_used_constants,
)

NUMBERS = {
    "zero": 0,
    "half": 0.5,
    "one": 1,
    "two": 2,
    "three": 3,
    "minus": -1,
    "root": np.sqrt(2),
    "inverse_root": np.sqrt(0.5),
    "cubic": 0.044715,
    "slope": np.sqrt(2 / np.pi),
}
SPECIAL = np.float32([0, -0.0, np.nan, np.inf, -np.inf, 3e38, -3e38, 1e-42, 88.8, -88.8, -104, 1])


def make_model(body, feeds, outputs="y", **constants):
    inputs = ", ".join(
        f"float{list(x.shape) if x.shape else ''} {name}" for name, x in feeds.items()
    )
    model = parse_model(f"g ({inputs}) => ({outputs}) {{ {body} }}")
    numbers = {name: np.float32(value) for name, value in NUMBERS.items()}
    return with_used_constants(model, **constants | numbers)


def steps_of(body, feeds, outputs="y", **constants):
    """Checks the results against the model as it is written."""
    model = make_model(body, feeds, outputs, **constants)
    assert_same(run(model, feeds), run(model, feeds, optimize=False))
    check_against_portable(model, feeds)
    return [step for step in make_session(model).get_steps() if step.kernel != "view"]


def kernels_of(*arguments, **constants):
    return [step.kernel for step in steps_of(*arguments, **constants)]


@pytest.mark.parametrize(
    "shapes",
    [
        [(5, 7, 3), (3,), (5, 7, 1)],
        [(2, 1999, 3), (2, 1, 3), (1999, 1)],
        [(3, 37, 67), (3, 1, 1), (67,)],
        [(2, 5003), (2, 1), ()],
        [(40001,), (40001,), (1,)],
        [(9, 1, 33), (1, 4, 1), (9, 4, 33)],
        [(), (), ()],
        [(0, 3), (3,), (1,)],
    ],
)
@pytest.mark.parametrize(
    "body",
    [
        "p = Mul(a, b) s = Add(c, p) y = Relu(s)",
        "p = Mul(a, b) s = Add(p, c) q = Sub(s, p) t = Tanh(q) y = Max(t, s)",
        "p = Mul(a, b) s = Add(p, p) r = Clip(s, minus, two) y = Min(r, c)",
        "s = Sub(a, b) p = Pow(s, three) n = Neg(s) e = Erf(n) q = PRelu(p, e) y = Mul(q, c)",
        "s = Abs(a) r = Sqrt(s) d = Add(r, one) q = Reciprocal(d) p = Mul(q, b) y = Sub(c, p)",
    ],
)
def test_chains_broadcast(body, shapes):
    feeds = {name: seeded_normal(shapes[index], seed=index) for index, name in enumerate("abc")}
    assert set(kernels_of(body, feeds)) <= {"chain", "binary"}


def test_a_chain_is_one_step():
    feeds = {"a": seeded_normal((4, 9)), "b": seeded_normal((9,))}
    assert kernels_of("p = Mul(a, b) s = Add(p, half) y = Sigmoid(s)", feeds) == ["chain"]


def test_what_is_broadcast_is_computed_once():
    feeds = {"a": seeded_normal((4, 9)), "b": seeded_normal((9,))}
    assert kernels_of("s = Relu(b) y = Mul(a, s)", feeds) == ["activation", "binary"]


def test_a_chain_ends_at_a_portable_kernel():
    body = "p = Mul(a, a) s = Add(p, one) c = Cos(s) y = Neg(c)"
    assert kernels_of(body, {"a": seeded_normal((4, 9))}) == ["chain", "portable", "activation"]


def test_a_chain_clips_to_bounds_of_the_run():
    feeds = {"a": seeded_normal((4, 9)), "low": np.float32(-0.5), "high": np.float32(0.25)}
    assert kernels_of("n = Neg(a) y = Clip(n, low, high)", feeds) == ["chain"]


@pytest.mark.parametrize("widths", [(1, 1), (3, 5), (8, 24), (70, 33), (1500, 1)])
def test_parts_of_a_concat_are_read_and_written_where_they_lie(widths):
    feeds = {"a": seeded_normal((3, 67, widths[0])), "b": seeded_normal((3, 67, widths[1]))}
    body = """
        p = Mul(a, a) u = Sub(p, one) v = Sigmoid(b) j = Concat<axis=-1>(u, v) y = Neg(j)
        t = Tanh(u) z = Add(t, u)"""
    assert kernels_of(body, feeds, "y, z").count("chain") == 2


def test_sizes_may_change_between_runs():
    model = parse_model(
        "g (float[N, C] a, float[M] b) => (y) { p = Mul(a, b) s = Add(p, a) y = Relu(s) }"
    )
    session = make_session(model)
    for rows, columns, length in [(700, 3, 3), (2, 900, 1), (0, 4, 4), (5, 1, 40), (9, 5, 5)]:
        a, b = seeded_normal((rows, columns)), seeded_normal((length,))
        assert_same(session.run(None, {"a": a, "b": b}), [np.maximum(a * b + a, 0)], 0, 0)


@pytest.mark.parametrize("instruction_set", INSTRUCTION_SETS)
@pytest.mark.parametrize(
    ("call", "floor"),
    [
        ("Abs(x)", 0),
        ("Elu<alpha=0.7>(x)", 1e-37),
        ("Erf(x)", 1e-37),
        ("Gelu(x)", 2e-7),
        ('Gelu<approximate="tanh">(x)', 1e-7),
        ("Log(x)", 0),
        ("Max(x, one)", 0),
        ("Min(one, x)", 0),
        ("Mish(x)", 1e-35),
        ("Pow(x, half)", 0),
        ("Pow(x, minus)", 1e-37),
        ("Selu(x)", 1e-37),
        ("Softplus(x)", 1e-37),
        ("Sqrt(x)", 0),
        ("Swish(x)", 1e-35),
        ("Tanh(x)", 1e-37),
    ],
)
def test_functions_are_accurate_over_the_whole_range(call, floor, instruction_set, monkeypatch):
    magnitudes = np.concatenate([np.geomspace(1e-37, 1e37, 2001), np.linspace(0, 20, 20001)])
    feeds = {"x": np.concatenate([SPECIAL, magnitudes, -magnitudes], dtype=np.float32)}
    model = make_model(f"y = {call}", feeds)
    expected = run_portable(model, feeds)
    monkeypatch.setenv("TIERCEL_ISA", instruction_set)
    assert make_session(model).get_steps()[0].kernel != "portable"
    assert_same(run(model, feeds), expected, rtol=6e-7, atol=floor)


ERF = "d = Div(x, root) e = Erf(d) g = Add(e, one) "
TANH = "k = Mul(c, cubic) s = Add(x, k) d = Mul(slope, s) e = Tanh(d) g = Add(e, one) "
GELU = ERF + "p = Mul(x, g) y = Mul(p, half)"


def ops_after_product(body, outputs="y"):
    feeds = {"a": seeded_normal((13, 5))}
    steps = steps_of("x = MatMul(a, w) " + body, feeds, outputs, w=seeded_normal((5, 19)))
    return [step.op for step in steps]


@pytest.mark.parametrize(
    "body",
    [
        GELU,
        GELU.replace("Div(x, root)", "Mul(inverse_root, x)"),
        ERF + "p = Mul(x, half) y = Mul(p, g)",
        ERF + "p = Mul(half, g) y = Mul(x, p)",
        ERF + "p = Mul(x, g) y = Div(p, two)",
        "c = Pow(x, three) " + TANH + "p = Mul(x, half) y = Mul(p, g)",
        "q = Mul(x, x) c = Mul(x, q) " + TANH + "p = Mul(half, g) y = Mul(x, p)",
        "s = Softplus(x) t = Tanh(s) y = Mul(x, t)",
        "s = Mul(x, root) t = Sigmoid(s) y = Mul(x, t)",
        "y = PRelu(x, half)",
        "y = Elu(x)",
    ],
)
def test_a_product_takes_in_a_formula(body):
    assert ops_after_product(body) == ["MatMul"]


@pytest.mark.parametrize(
    ("body", "outputs"),
    [
        (GELU.replace("root", "two"), "y"),
        (GELU.replace("Div", "Mul"), "y"),
        (GELU.replace("half", "three"), "y"),
        (GELU, "y, e"),
        ("c = Pow(x, two) " + TANH + "p = Mul(x, half) y = Mul(p, g)", "y"),
        (
            "c = Pow(x, three) " + TANH.replace("cubic", "half") + "p = Mul(x, half) y = Mul(p, g)",
            "y",
        ),
        ("y = Gelu(x)", "y, x"),
    ],
)
def test_near_misses_are_left_alone(body, outputs):
    assert len(ops_after_product(body, outputs)) > 1


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((301, length), -1) for length in (1, 2, 3, 15, 16, 41, 1031)]
    + [((2, 21, 13, 11), 1), ((150, 3), 0), ((4, 7, 1), 1), ((2, 0, 3), 1)],
)
def test_softmax(shape, axis):
    x = seeded_normal(shape) * 30
    x.flat[5 : 5 + 97 * 4 : 97] = [-np.inf, np.nan, np.inf, -3e38][: x.size]
    model = make_node_model("Softmax", [x], axis=axis)
    check_against_portable(model, make_feeds([x]))
    assert [step.kernel for step in make_session(model).get_steps()] == ["softmax"]


@pytest.mark.parametrize("row", [(1,), (7,), (96,), (1101,), (3, 5)])
@pytest.mark.parametrize(
    "call",
    ["LayerNormalization{}(x, w, b)", "LayerNormalization{}(x, w)", "RMSNormalization{}(x, w)"],
)
def test_norms(call, row):
    x = seeded_normal((2, 35, *row))
    x[0, 1] += 1e5
    x[0, 2] *= 1e25
    x[0, 3].flat[0] = np.nan
    body = "y = " + call.format(f"<axis={-len(row)}>")
    assert kernels_of(body, {"x": x}, w=seeded_normal(row), b=seeded_normal(row, seed=1)) == [
        "layer_norm"
    ]


def test_a_norm_with_a_scale_for_each_row_is_left_to_the_portable_kernel():
    body = "y = LayerNormalization(x, w)"
    assert kernels_of(body, {"x": seeded_normal((6, 6))}, w=seeded_normal((6, 1))) == ["portable"]


def test_a_norm_is_found_in_its_formula():
    body = """
        m = ReduceMean(x, last) d = Sub(x, m) p = Pow(d, two) v = ReduceMean(p, last)
        e = Add(v, half) r = Sqrt(e) n = Div(d, r) s = Mul(n, w) y = Add(s, b)"""
    constants = {"last": [-1], "w": seeded_normal((11,)), "b": seeded_normal((11,), seed=1)}
    assert kernels_of(body, {"x": seeded_normal((5, 11))}, **constants) == ["layer_norm"]
