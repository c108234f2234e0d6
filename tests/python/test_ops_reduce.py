"""Reductions, running totals, positions of extremes and losses, beyond ONNX's own cases."""

import itertools

import ml_dtypes
import numpy as np
import pytest

from one_node import check, check_error, make_feeds, make_node_model, run

REDUCTIONS = {
    "ReduceL1": lambda x, axes: abs(x).sum(axes),
    "ReduceL2": lambda x, axes: np.sqrt((x * x).sum(axes)),
    "ReduceLogSum": lambda x, axes: np.log(x.sum(axes)),
    "ReduceLogSumExp": lambda x, axes: np.log(np.exp(x).sum(axes)),
    "ReduceMax": np.max,
    "ReduceMean": np.mean,
    "ReduceMin": np.min,
    "ReduceProd": np.prod,
    "ReduceSum": np.sum,
    "ReduceSumSquare": lambda x, axes: (x * x).sum(axes),
}


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def reduced(op, x, axes):
    with np.errstate(all="ignore"):
        return np.asarray(REDUCTIONS[op](x.astype(np.float64), tuple(axes))).astype(x.dtype)


@pytest.mark.parametrize("op", REDUCTIONS)
def test_every_set_of_axes(op):
    x = np.float32(normal(3, 2, 1, 4, 19))
    for count in range(x.ndim + 1):
        for axes in itertools.combinations(range(x.ndim), count):
            inputs = [x, np.int64(axes)]
            expected = reduced(op, x, axes)
            check(op, inputs, expected, keepdims=0, noop_with_empty_axes=1, variants=["fixed"])


@pytest.mark.parametrize("op", REDUCTIONS)
def test_old_opsets_scalars_and_other_types(op):
    x = np.arange(1, 7).reshape(2, 3)
    for dtype in [np.int32, np.uint32, np.int64, np.uint64, np.float16, ml_dtypes.bfloat16]:
        expected = reduced(op, x.astype(dtype), [1])[:, None]
        check(op, [x.astype(dtype)], expected, opset=11, axes=[-1], variants=["unranked"])
    check(op, [np.float32(x)], reduced(op, np.float32(x), [0, 1]), opset=1, keepdims=0)
    check(op, [np.float64(3)], reduced(op, np.array(3.0), []))


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((100_003,), [0]), ((2, 40_001), [1]), ((30_011, 3), [0]), ((2, 300, 1031), [1])],
)
@pytest.mark.parametrize("op", ["ReduceL2", "ReduceLogSumExp", "ReduceMax", "ReduceMean"])
def test_long_axes_give_the_same_bits_on_any_number_of_threads(op, shape, axes):
    inputs = [normal(*shape), np.int64(axes)]
    model = make_node_model(op, inputs, keepdims=0)
    alone, shared = (run(model, make_feeds(inputs), threads=count)[0] for count in (1, 3))
    np.testing.assert_array_equal(alone, shared)
    np.testing.assert_allclose(alone, reduced(op, inputs[0], axes), rtol=1e-10)


@pytest.mark.parametrize(
    ("op", "dtype", "value"),
    [
        ("ReduceL2", np.int32, 0),
        ("ReduceLogSum", np.float16, -np.inf),
        ("ReduceLogSumExp", np.float64, -np.inf),
        ("ReduceMax", np.int8, -128),
        ("ReduceMax", np.uint64, 0),
        ("ReduceMax", bool, False),
        ("ReduceMin", np.uint8, 255),
        ("ReduceMin", np.int64, 2**63 - 1),
        ("ReduceMin", bool, True),
        ("ReduceProd", np.uint32, 1),
    ],
)
def test_empty_sets(op, dtype, value):
    check(op, [np.zeros((2, 0), dtype), np.int64([1])], np.full((2, 1), value, dtype))


def test_log_sum_exp_is_stable():
    inf = np.inf
    x = np.float32([[900, 900], [-900, -900], [-inf, -inf], [inf, inf], [-inf, 2], [inf, np.nan]])
    expected = np.float32([900 + np.log(2), -900 + np.log(2), -inf, inf, 2, np.nan])
    check("ReduceLogSumExp", [x, np.int64([1])], expected, keepdims=0)
    check("ReduceLogSumExp", [x.T.copy(), np.int64([0])], expected, keepdims=0)


@pytest.mark.parametrize("op", ["ReduceMax", "ReduceMin"])
@pytest.mark.parametrize("axis", [0, 1])
def test_extremes_pass_nan_on_from_any_position(op, axis):
    x = np.float32(np.where(np.eye(38), np.nan, 1))
    check(op, [x, np.int64([axis])], np.full(38, np.nan, np.float32), keepdims=0)


def test_integers_keep_all_their_bits():
    check("ReduceL1", [np.int64([-(2**62), 1])], np.int64([2**62 + 1]))
    check("ReduceMax", [np.uint64([1, 2**64 - 1])], np.uint64([2**64 - 1]))
    check("ReduceL2", [np.int64([3 << 40, 4 << 40])], np.int64([5 << 40]))
    check("CumSum", [np.int64([2**62, 1]), np.int32(0)], np.int64([2**62, 2**62 + 1]))
    check("ArgMax", [np.int64([2**62, 2**62 + 1])], np.int64([1]))


def test_an_axis_may_be_named_twice():
    check("ReduceSum", [np.float32([[1, 2]]), np.int64([1, -1])], np.float32([[3]]))


@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("last", [0, 1])
def test_positions_of_extremes_with_ties_and_nan(op, axis, last):
    x = np.float32(normal(3, 9, 70).round())
    x.flat[::23] = np.nan
    check(op, [x], "onnxruntime", opset=13, axis=axis, select_last_index=last, variants=["free"])


@pytest.mark.parametrize(("opset", "axis"), [(1, None), (11, 0), (11, -2), (13, None), (13, 1)])
def test_hardmax_flattens_in_old_opsets(opset, axis):
    check("Hardmax", [np.float32(normal(2, 3, 4).round())], "onnxruntime", opset=opset, axis=axis)


@pytest.mark.parametrize(("op", "function"), [("CumSum", np.add), ("CumProd", np.multiply)])
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize(("exclusive", "reverse"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_running_totals(op, function, axis, exclusive, reverse):
    x = normal(3, 5, 205)
    lines = np.moveaxis(np.flip(x, axis) if reverse else x, axis, 0)
    if exclusive:
        lines = np.concatenate([np.full_like(lines[:1], function.identity), lines[:-1]])
    totals = np.moveaxis(function.accumulate(lines), 0, axis)
    expected = np.flip(totals, axis) if reverse else totals
    inputs = [x, np.int64(axis)]
    check(op, inputs, expected, exclusive=exclusive, reverse=reverse, variants=["unranked"])


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_cross_entropy_with_weights_and_an_ignored_class(reduction, dtype):
    scores = (1000 + 4 * normal(2, 3, 2)).astype(dtype)
    labels = np.int32([[2, -100], [0, 1]])
    weights = np.array([1, 2, 0.5], dtype)
    logarithms = np.float64(scores) - np.logaddexp.reduce(np.float64(scores), 1, keepdims=True)
    factors = np.where(labels < 0, 0, np.float64(weights)[labels.clip(0)])
    losses = -np.take_along_axis(logarithms, labels.clip(0)[:, None], 1)[:, 0] * factors
    loss = {"none": losses, "sum": losses.sum(), "mean": losses.sum() / factors.sum()}[reduction]
    expected = [loss.astype(dtype), logarithms.astype(dtype)]
    inputs = [scores, labels, weights]
    check("SoftmaxCrossEntropyLoss", inputs, expected, reduction=reduction, ignore_index=-100)


def test_loss_of_an_empty_batch():
    inputs = [np.zeros((0, 3), np.float32), np.int64([])]
    check("NegativeLogLikelihoodLoss", inputs, np.float32(0), reduction="sum")


def test_bad_input_is_refused():
    x = np.zeros((2, 3), np.float32)
    check_error("ReduceL1", [x, np.int64([2])], "an axis from -2 to 1, found 2")
    check_error("ArgMax", [x[:0]], "is empty")
    check_error("Hardmax", [x], "an axis from -2 to 1, found 2", axis=2)
    check_error("CumSum", [x, np.int64(-3)], "an axis from -2 to 1, found -3")
    check_error("CumSum", [x, np.int64([0, 1])], "one element")
    check_error("NegativeLogLikelihoodLoss", [x, np.int64([0, 3])], "class from 0 to 2, found 3")
    check_error("NegativeLogLikelihoodLoss", [x, np.int64([0])], r"the shape \[2\], found \[1\]")


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_running_logarithm_of_sums(axis):
    x = np.random.default_rng(0).normal(0, 300, (4, 5, 6)).astype(np.float32)
    x[0, :2], x[1, 1, 1], x[2, 3, 2:4], x[3, 3, 3] = -np.inf, np.nan, np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        check("LogCumSumExp", [x], np.logaddexp.accumulate(x, axis), opset=29, axis=axis)
    check_error("LogCumSumExp", [x], "axis", opset=29, axis=3)
