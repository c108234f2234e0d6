"""Reductions, ArgMax and ArgMin, and running totals on the GPU, beside the CPU."""

import numpy as np
import pytest

from gpu import GPU_ALONE, check_op_on_gpu, needs_gpu, run_thrice
from one_node import assert_same, make_feeds, make_node_model, make_session

pytestmark = needs_gpu

INTEGER_OPS = ["ReduceL1", "ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum"]
OPS = [*INTEGER_OPS, "ReduceSumSquare", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp"]

# Along and across lines, with and without packs, in one piece and in several.
LINES = [
    ((5, 1), 1),
    ((70, 3), 1),
    ((3, 100), 1),
    ((2, 1001), 1),
    ((1, 20000), 1),
    ((9001,), 0),
    ((2, 9, 3), 1),
    ((2, 5, 140), 1),
    ((300, 37), 0),
    ((2, 1100, 8), 1),
]


def normal(shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def reduce(op, x, axes, **node):
    check_op_on_gpu(op, [x, np.array(axes, np.int64)], variants=["weights"], **node)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int32])
@pytest.mark.parametrize(("shape", "axis"), LINES)
def test_sums_lines_of_every_tiling(shape, axis, dtype):
    reduce("ReduceSum", (normal(shape) * 3).astype(dtype), [axis])


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("axes", [[], [-1], [1], [0, 2, 4], [1, 3, 3]])
def test_every_operator_over_any_axes(op, axes):
    x = 1 + normal((2, 3, 5, 2, 4)) / 8
    reduce(op, x if op == "ReduceLogSum" else x * np.sign(normal(x.shape)), axes, keepdims=0)


@pytest.mark.parametrize("op", OPS)
def test_special_values_and_nothing(op):
    inf, nan = np.inf, np.nan
    x = np.array([[1, nan, 2], [inf, 1, 2], [-inf, -inf, -inf], [inf, -inf, 0], [1e30, 1e30, 0]])
    reduce(op, x.astype(np.float32), [1])
    reduce(op, np.zeros((2, 0, 4), np.float16), [1])
    reduce(op, normal((2, 3)), [], noop_with_empty_axes=1)


@pytest.mark.parametrize("op", INTEGER_OPS)
@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_integers_wrap_as_on_the_cpu(op, dtype):
    limits = np.iinfo(dtype)
    reduce(op, np.random.default_rng(0).integers(limits.min, limits.max, (3, 4, 9), dtype), [0, 2])
    reduce(op, np.zeros((2, 0), dtype), [1])


@pytest.mark.parametrize("op", ["ReduceMax", "ReduceMin"])
@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.uint8])
def test_extremes_of_bytes(op, dtype):
    reduce(op, np.array([[0, 0, 0], [0, -3, 5], [7, 100, -128]]).astype(dtype), [1])
    reduce(op, np.zeros((2, 0), dtype), [1])


def test_axes_may_change_between_runs():
    inputs = [normal((6, 20, 3), np.float64), np.array([1])]
    check_op_on_gpu("ReduceMean", inputs, variants=["fixed", "free"])
    session = make_session(make_node_model("ReduceMean", inputs), providers=GPU_ALONE)
    for axis in (1, 0, 2, 1):
        results = run_thrice(session, make_feeds([inputs[0], np.array([axis])]))
        assert_same(results, [inputs[0].mean(axis, keepdims=True)])


@pytest.mark.parametrize(
    ("op", "last", "dtype"), [("ArgMax", 0, np.float16), ("ArgMin", 1, np.int64)]
)
@pytest.mark.parametrize(("shape", "axis"), LINES)
def test_extremes_with_ties(op, last, dtype, shape, axis):
    x = np.round(normal(shape)).astype(dtype)
    check_op_on_gpu(op, [x], variants=["fixed"], axis=axis, select_last_index=last)


@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
@pytest.mark.parametrize("last", [0, 1])
def test_extremes_of_special_values(op, last):
    inf, nan = np.inf, np.nan
    reals = [[nan, 1, nan], [1, nan, 2], [-inf, nan, -inf], [inf, inf, nan], [0.0, -0.0, 0.0]]
    limits = np.iinfo(np.int64)
    for x in [np.array(reals, np.float32), np.array([[limits.min] * 3, [limits.max] * 3])]:
        check_op_on_gpu(op, [x], axis=1, select_last_index=last)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int64])
@pytest.mark.parametrize(("exclusive", "reverse"), [(0, 0), (1, 0), (0, 1), (1, 1)])
@pytest.mark.parametrize(("shape", "axis"), [((3, 32), 1), ((2, 33, 5), -2), ((2, 2100), 1)])
def test_running_sums(dtype, exclusive, reverse, shape, axis):
    inputs = [(normal(shape) * 3).astype(dtype), np.array(axis)]
    check_op_on_gpu("CumSum", inputs, variants=["weights"], exclusive=exclusive, reverse=reverse)


def test_running_products():
    check_op_on_gpu("CumProd", [1 + normal((2, 70)) / 8, np.array(1)], exclusive=1)
