"""Random operators: their distributions, and how their streams repeat and advance."""

from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

from one_node import check, check_error, make_feeds, make_node_model, make_session, parse_model, run

HALVES = np.full((8, 32), 0.5, np.float32)
NODES = {
    "RandomNormal": ([], {"shape": [255]}),
    "RandomUniform": ([], {"shape": [255]}),
    "RandomNormalLike": ([HALVES], {}),
    "RandomUniformLike": ([HALVES], {}),
    "Bernoulli": ([HALVES], {}),
    "Multinomial": ([HALVES], {"sample_size": 9}),
    "Dropout": ([HALVES, None, np.bool_(True)], {}),
}


def draw(op, inputs, **node):
    return run(make_node_model(op, inputs, **node), make_feeds(inputs))


def two_runs(op, seed, threads=1):
    inputs, attributes = NODES[op]
    seed = seed if seed is None or op == "Dropout" else float(seed)
    session = make_session(make_node_model(op, inputs, seed=seed, **attributes), threads=threads)
    return [session.run(None, make_feeds(inputs))[0].tobytes() for _ in range(2)]


@pytest.mark.parametrize("op", NODES)
def test_only_a_seed_makes_sessions_repeat_and_runs_never_do(op):
    assert two_runs(op, 3) == two_runs(op, 3, threads=2)
    assert len({*two_runs(op, 3), *two_runs(op, 4), *two_runs(op, None), *two_runs(op, None)}) == 8


def test_fractional_seeds_differ():
    assert two_runs("RandomUniform", 0.25) != two_runs("RandomUniform", 0.5)


def test_twin_nodes_and_iterations_draw_afresh():
    model = parse_model("""g (int64 trips) => (double[N, 2] y, double[2] a, double[2] b) {
        a = RandomUniform<shape=[2], dtype=11>()
        b = RandomUniform<shape=[2], dtype=11>()
        y = Loop(trips, ) <body = body (int64 i, bool go) => (bool on, double[2] drawn) {
            on = Identity(go)
            drawn = RandomUniform<shape=[2], dtype=11, seed=1.0>() }> }""")
    looped, first, second = run(model, {"trips": np.array(5)})
    np.testing.assert_array_equal(looped, np.random.RandomState(1).rand(5, 2))
    assert not np.array_equal(first, second)


def test_concurrent_runs_share_one_stream():
    session = make_session(make_node_model("RandomUniform", [], shape=[5000], dtype=11, seed=2.0))
    with ThreadPoolExecutor(4) as pool:
        drawn = list(pool.map(lambda _: session.run(None, {})[0].tobytes(), range(16)))
    assert set(drawn) == {row.tobytes() for row in np.random.RandomState(2).rand(16, 5000)}


def test_normal_has_its_mean_and_scale():
    (y,) = draw("RandomNormal", [], shape=[3, 5], dtype=11, mean=2.0, scale=0.5, seed=7.0)
    np.testing.assert_allclose(y, np.random.RandomState(7).normal(2, 0.5, (3, 5)))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_uniform_never_rounds_up_to_its_bound(dtype):
    (y,) = draw("RandomUniformLike", [np.zeros(50_000, dtype)], low=-1.0, high=3.0, seed=0.0)
    assert y.dtype == dtype
    assert -1 <= float(y.min()) < -0.99
    assert 2.98 < float(y.max()) < 3
    assert y.astype(float).mean() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_a_like_operator_takes_only_the_shape(shape):
    inputs = [np.full(shape, "text", object)]
    check("RandomNormalLike", inputs, np.full(shape, 4, np.float16), dtype=10, mean=4.0, scale=0.0)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float16])
def test_bernoulli_gives_one_with_the_given_chance(dtype):
    chances = np.float32([0, 0.2, 1]) * np.ones((10_000, 1), np.float32)
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    (y,) = draw("Bernoulli", [chances], dtype=code, seed=0.0)
    assert y.dtype == dtype
    np.testing.assert_allclose(y.mean(0, float), [0, 0.2, 1], rtol=0.06)


def test_multinomial_follows_unnormalised_logarithms():
    chances = np.array([[0, 0.25, 0, 0.75, 0], [0.5, 0, 0, 0, 0.5]])
    with np.errstate(divide="ignore"):
        scores = np.float32(np.log(chances) + np.array([[500], [-500]]))
    (y,) = draw("Multinomial", [scores], sample_size=20_000, seed=0.0)
    assert y.dtype == np.int32
    shares = [np.bincount(row, minlength=5) / 20_000 for row in y]
    np.testing.assert_allclose(shares, chances, rtol=0.04)


@pytest.mark.parametrize("dtype", [np.float16, np.float64, ml_dtypes.float8_e4m3fn])
def test_dropout_in_and_out_of_training(dtype):
    x = np.full(10_000, 3, dtype)
    ratio = np.float32(0.25)
    y, mask = draw("Dropout", [x, ratio, np.bool_(True)], output_count=2, seed=0)
    np.testing.assert_array_equal(y.astype(float), 4 * mask)
    assert mask.mean() == pytest.approx(0.75, abs=0.02)
    check("Dropout", [x[:3], np.float32(7), np.bool_(False)], [x[:3], np.ones(3, bool)])


def test_old_dropout_trains_only_if_told_to():
    y, mask = draw("Dropout", [HALVES], output_count=2, opset=6, is_test=0)
    np.testing.assert_array_equal(y, mask, strict=True)
    assert set(mask.flat) == {0, 1}
    check("Dropout", [HALVES], [HALVES, HALVES * 2], opset=6, is_test=1)
    check("Dropout", [HALVES], HALVES, opset=6)


def test_bad_input_is_refused():
    check_error("RandomNormal", [], "'shape' is missing")
    check_error("RandomNormal", [], "negative size", shape=[-1])
    check_error("RandomUniformLike", [np.int32([1])], "a dtype of floats, found int32")
    check_error("Multinomial", [HALVES[:, :0]], "at least one class")
    check_error("Multinomial", [HALVES * np.nan], "found NaN")
    check_error("Multinomial", [HALVES * -np.inf], "a class that is possible")
    check_error("Dropout", [HALVES, np.float32(1), np.bool_(True)], "a ratio from 0 to below 1")
