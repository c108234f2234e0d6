"""A program is tuned for the usual sizes of its inputs, and others still give right results."""

import numpy as np
import pytest

import tiercel
from layers import Net


@pytest.fixture
def count_compilations(capfd):
    """After each run, how often the model has been compiled."""

    def count(net, output, runs):
        options = tiercel.SessionOptions(log_severity_level=1)
        session = tiercel.InferenceSession(net.model(output).SerializeToString(), options)
        counts = []
        for sizes in runs:
            session.run(None, net.feeds(sizes))
            counts.append(capfd.readouterr().err.count("compiled"))
        return np.cumsum(counts).tolist()

    return count


def test_sizes_of_one_name_are_tied_until_they_differ(count_compilations):
    net = Net(x=("rows", 4), y=("rows", 3))
    z = net.dense(net.x, 4, 3) + net.y
    runs = [
        {"rows": 5},
        {"rows": 0},
        {"x": (1, 4), "y": (5, 3)},
        {"rows": 2},
        {"x": (3, 4), "rows": 1},
    ]
    assert net.check(z, *runs) == {"MatMul": 1}
    assert count_compilations(net, z, runs) == [1, 1, 2, 2, 2]


@pytest.mark.parametrize(
    "shapes", [[("?", 4), ("?", 4)], [("None", 4), ("None", 4)], [("n", "n"), ("n", 4)]]
)
def test_names_that_only_say_free_are_not_tied(shapes, count_compilations):
    net = Net(x=shapes[0], y=shapes[1])
    assert count_compilations(net, net.x + net.y, [{"x": (1, 4), "y": (3, 4)}]) == [1]


def test_sizes_that_cannot_differ_are_still_an_error(count_compilations):
    net = Net(x=("rows", 4), y=("rows", 3))
    with pytest.raises(tiercel.Error, match="do not broadcast"):
        count_compilations(net, net.dense(net.x, 4, 3) + net.y, [{"x": (2, 4), "y": (5, 3)}])


def test_a_model_that_works_only_where_they_differ():
    net = Net(x=("n",), y=("n",))
    filled = net.ConstantOfShape(net.x.size(0) - net.y.size(0))
    net.check(filled + np.arange(3.0), {"x": (5,), "y": (2,)})


def test_a_size_of_zero_in_a_target_still_copies_the_input(count_compilations):
    net = Net(x=("a", "b"), y=("c",))
    z = net.Neg(net.x.reshape(net.y.size(0), -1))
    runs = [{"a": 2, "b": 6, "c": 3}, {"a": 2, "b": 6, "c": 0}]
    net.check(z, *runs)
    assert count_compilations(net, z, runs) == [1, 2]


def test_an_empty_cache_needs_no_other_program(count_compilations):
    net = Net(past=(2, "old", 3), x=(2, "new", 3))
    joined = net.Concat(net.past, net.x, axis=1)
    z = net.Neg(joined.reshape(joined.size(1), 6))
    assert count_compilations(net, z, [{"old": 0, "new": 2}, {"old": 2, "new": 1}]) == [1, 1]


def test_a_slice_may_still_pass_the_end_of_its_table(count_compilations):
    net = Net(past=("old",), x=("new",))
    rows = net.weights(6, 2).cut(net.past.size(0), net.past.size(0) + net.x.size(0), axis=0)
    runs = [{"old": 2, "new": 4}, {"old": 3, "new": 4}, {"old": 7, "new": 1}]
    net.check(net.Neg(rows), *runs)
    assert count_compilations(net, net.Neg(rows), runs) == [1, 2, 2]
