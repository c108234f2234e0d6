"""Graphs that tempt a rewrite or the memory plan, and that random graphs do not reach."""

import ml_dtypes
import numpy as np
import pytest

from instruction_sets import INSTRUCTION_SETS
from one_node import check_model, check_model_error

PICTURE = np.arange(24, dtype=np.float32).reshape(1, 2, 3, 4) / 4 - 2
X = np.float32([1, 2, 3])
K = np.float32([7, 8, 9])
YES = np.array(True)


def test_mean_over_one_axis_named_twice_is_no_global_pool():
    text = "g (float[1,2,3,4] x) => (y) <int64[2] a = {3, -1}> { y = ReduceMean(x, a) }"
    check_model(text, {"x": PICTURE}, PICTURE.mean(-1, keepdims=True))


def test_transposes_of_an_unknown_rank():
    text = "g (float[1,2,3,4] x) => (y) { t = Transpose(x) y = Transpose<perm = [1,0,2,3]>(t) }"
    check_model(text, {"x": PICTURE}, PICTURE.T.transpose(1, 0, 2, 3))


@pytest.mark.parametrize(
    ("to", "convert"),
    [
        (22, lambda x: x.astype(ml_dtypes.int4)),
        (23, lambda x: x.astype(ml_dtypes.float4_e2m1fn)),
        (17, lambda x: x.astype(ml_dtypes.float8_e4m3fn)),
        (8, lambda x: x.astype(int).astype(str)),
    ],
)
def test_casts_after_a_pool(to, convert):
    x = np.floor(PICTURE)
    text = f"""g (float[1,2,3,4] x) => (y) {{
        p = MaxPool<kernel_shape = [1, 2]>(x)
        y = Cast<to = {to}>(p)
    }}"""
    check_model(text, {"x": x}, convert(x[..., 1:]))


def test_batch_norm_of_another_length_than_free_weights():
    text = """g (float[1,2,3,4] x, float[1,2,1,1] w) => (y)
        <float[1] b = {1}, float[3] s = {1,2,3}> {
        c = Conv(x, w, b)
        y = BatchNormalization(c, s, s, s, s)
    }"""
    check_model_error(text, {"x": PICTURE, "w": PICTURE[..., :1, :1]}, r"shape \[1\], found \[3\]")


ACTIVATIONS = {
    "Relu(h)": lambda h: np.maximum(h, 0),
    "Clip(h, zero, one)": lambda h: np.clip(h, 0, 1),
    "Max(h, one)": lambda h: np.maximum(h, 1),
    "Min(h, one)": lambda h: np.minimum(h, 1),
    "Max(h, no_number)": lambda h: h * np.nan,
    "LeakyRelu<alpha = 2.0>(h)": lambda h: np.where(h < 0, 2 * h, h),
    "HardSigmoid(h)": lambda h: np.clip(h / 5 + 0.5, 0, 1),
    "Sigmoid(h)": lambda h: 1 / (1 + np.exp(-h)),
    "Tanh(h)": np.tanh,
    "Exp(h)": np.exp,
    "Mul(h, zero)": lambda h: h * 0,
    "Mul(h, endless)": lambda h: h * np.inf,
    "Add(h, endless)": lambda h: h + np.inf,
}


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("host", ["Conv", "MatMul"])
def test_fusions_pass_on_what_is_not_finite(monkeypatch, host, activation):
    x = np.float32([np.nan, np.inf, -np.inf, 0, -1, 200, -200]).reshape(7, 1, 1)
    text = f"""g (float[7,1,1] x) => (y)
        <float[1,1,1] w = {{1}}, float zero = {{0}}, float one = {{1}}> {{
        no_number = Div(zero, zero)
        endless = Div(one, zero)
        h = {host}(x, w)
        y = {activation}
    }}"""
    with np.errstate(all="ignore"):
        expected = ACTIVATIONS[activation](x)
    for instruction_set in INSTRUCTION_SETS:
        monkeypatch.setenv("TIERCEL_ISA", instruction_set)
        check_model(text, {"x": x}, expected, variants=["fixed"])


def test_a_random_value_is_drawn_once_for_all_its_users():
    text = """g (float[1,2,3,4] x) => (y) {
        p = MaxPool<kernel_shape = [1, 1]>(x)
        r = RandomUniformLike(p)
        t = Transpose<perm = [1, 0, 2, 3]>(r)
        u = Transpose<perm = [1, 0, 2, 3]>(t)
        y = Sub(r, u)
    }"""
    check_model(text, {"x": PICTURE}, 0 * PICTURE)


def test_branches_return_what_they_do_not_compute():
    text = """g (bool c, float[3] x) => (a, b, d, e) <float[3] k = {7, 8, 9}> {
        a, b, d, e = If(c) <
            then_branch = yes () => (x, k, own, x) <float[3] own = {0, 0, 0}> {},
            else_branch = no () => (n, n, x, k) { n = Neg(x) }>
    }"""
    check_model(text, {"c": YES, "x": X}, [X, K, 0 * X, X])
    check_model(text, {"c": ~YES, "x": X}, [-X, -X, X, K])


@pytest.mark.parametrize("trips", [1, 2, 3])
def test_loops_return_what_they_do_not_compute(trips):
    text = """g (int64 n, float[3] x) => (p, q, r, seen, outer, steps) <float[3] k = {7, 8, 9}> {
        p, q, r, seen, outer, steps = Loop(n, , x, k, x) <
            body = step (int64 i, bool go, float[3] a, float[3] b, float[3] c)
                => (go, b, a, k, a, x, i) {}>
    }"""
    turns = [X, K, X, K, X]
    expected = [*turns[trips : trips + 2], K, np.stack(turns[:trips]), np.stack([X] * trips)]
    check_model(text, {"n": np.int64(trips), "x": X}, [*expected, np.arange(trips)])


def test_carried_sequences_trade_places():
    text = """g (int64 n, seq(float[]) x, seq(float[]) y) => (p, q) {
        p, q = Loop(n, , x, y) <
            body = step (int64 i, bool go, seq(float[]) a, seq(float[]) b) => (go, b, a) {}>
    }"""
    check_model(text, {"n": np.int64(3), "x": [X], "y": [K, K]}, [[K, K], [X]])


def test_scans_return_what_they_do_not_compute():
    text = """g (float[3] x, float[2,3] rows) => (last, earlier, same) {
        last, earlier, same = Scan(x, rows) <num_scan_inputs = 1,
            body = step (float[3] state, float[3] row) => (row, state, row) {}>
    }"""
    rows = np.stack([K, -K])
    check_model(text, {"x": X, "rows": rows}, [-K, np.stack([X, K]), rows])


def test_functions_pass_inputs_on_and_keep_their_names_apart():
    text = """<ir_version: 10, opset_import: ["" : 21, "local" : 1]>
        g (float[3] x, float[3] t) => (a, b, c, d, t) {
            a, b = local.Pair(x, t)
            c, d = local.Pair(b, a)
        }
        <domain: "local", opset_import: ["" : 21]>
        Pair (t, x) => (t, a) { b = Neg(x) a = Identity(b) }"""
    check_model(text, {"x": X, "t": K}, [X, -K, -K, -X, K])


def test_inner_scopes_reach_through_two_levels():
    text = """g (bool c, float[3] x) => (y) <int64 n = {2}> {
        twice = Add(x, x)
        y = Loop(n, , x) <body = step (int64 i, bool go, float[3] a) => (go, t) {
            t = If(c) <
                then_branch = yes () => (r) { u = Neg(twice) r = Add(u, a) },
                else_branch = no () => (r) { u = Relu(twice) r = Mul(u, a) }>
        }>
    }"""
    check_model(text, {"c": YES, "x": X}, -3 * X)
    check_model(text, {"c": ~YES, "x": X}, 4 * X**3)
