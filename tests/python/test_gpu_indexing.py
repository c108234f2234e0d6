"""The GPU's gathers and scatters, with negative, repeated and bad indices."""

import numpy as np
import pytest

import tiercel
from arrays import TYPE_OF_EACH_WIDTH, whole_numbers
from gpu import GPU_ALONE, check_on_gpu, check_op_on_gpu, needs_gpu
from one_node import assert_same, make_feeds, make_node_model, make_session, run

pytestmark = needs_gpu


def indices(shape, sizes, dtype=np.int64):
    return np.random.default_rng(7).integers(-np.array(sizes), sizes, shape).astype(dtype)


def check(op, inputs, **node):
    check_op_on_gpu(op, inputs, rtol=0, atol=0, variants=("free", "weights"), **node)


@pytest.mark.parametrize("dtype", TYPE_OF_EACH_WIDTH)
@pytest.mark.parametrize(("axis", "shape"), [(0, (2, 9)), (1, ()), (-2, (7,)), (2, (3, 1, 5))])
def test_gather(axis, shape, dtype):
    x = whole_numbers(6, 5, 24, dtype=dtype)
    check("Gather", [x, indices(shape, x.shape[axis], np.int32 if axis else np.int64)], axis=axis)


@pytest.mark.parametrize("dtype", TYPE_OF_EACH_WIDTH)
@pytest.mark.parametrize(("axis", "shape"), [(0, (13, 5, 7)), (1, (3, 20, 6)), (-1, (4, 5, 30))])
def test_elements_of_which_the_last_update_stays(axis, shape, dtype):
    x = whole_numbers(4, 5, 7, dtype=dtype)
    chosen = indices(shape, x.shape[axis])
    check("GatherElements", [x, chosen], axis=axis)
    check("ScatterElements", [x, chosen, whole_numbers(*shape, dtype=dtype)], axis=axis)


@pytest.mark.parametrize("batch_dims", [0, 1, 2])
@pytest.mark.parametrize("length", [0, 1, 2])
def test_gathers_by_tuples(length, batch_dims):
    x = whole_numbers(3, 4, 5, 8, dtype=np.float16)
    chosen = indices((3, 4, 6, length), x.shape[batch_dims : batch_dims + length])
    check("GatherND", [x, chosen], batch_dims=batch_dims)


@pytest.mark.parametrize("count", [0, 1, 300])
@pytest.mark.parametrize("length", [0, 1, 2, 3])
def test_scatters_by_tuples(length, count):
    x = whole_numbers(4, 5, 6)
    updates = whole_numbers(count, *x.shape[length:]) + 1000
    check("ScatterND", [x, indices((count, length), x.shape[:length]), updates])


@pytest.mark.parametrize("steps", [0, 3, 7])
@pytest.mark.parametrize("mode", ["linear", "circular"])
def test_cache_updates_beside_the_cache_and_in_place(mode, steps):
    cache, update = whole_numbers(2, 3, 7, 12), whole_numbers(2, 3, steps, 12) + 1000
    starts = np.array([0, 7 - steps] if mode == "linear" else [-9, 2**63 - 1])
    check("TensorScatter", [cache, update, starts], mode=mode)
    check("TensorScatter", [cache, update], mode=mode)
    model = f"""g (float[2,3,7,12] c, float[2,3,{steps},12] u, int64[2] s) => (float[2,3,7,12] y) {{
        once = TensorScatter(c, u)
        y = TensorScatter<mode="{mode}">(once, u, s) }}"""
    check_on_gpu(model, {"c": cache, "u": update, "s": starts}, variants=("fixed",))


def test_scatters_in_place():
    model = """g (float[9,8] x, int64[5,1] i, float[5,9] u) => (float[8,9] y) {
        turned = Transpose(x)
        y = ScatterND(turned, i, u) }"""
    check_on_gpu(
        model, {"x": whole_numbers(9, 8), "i": indices((5, 1), 8), "u": whole_numbers(5, 9) + 1000}
    )


@pytest.mark.parametrize("bad", [9, -10, 2**32, -(2**63)])
@pytest.mark.parametrize(
    ("op", "inputs", "position"),
    [
        ("Gather", [whole_numbers(9, 8), indices((4,), 9)], 1),
        ("GatherElements", [whole_numbers(9, 8), indices((4, 8), 9)], 1),
        ("GatherND", [whole_numbers(8, 9), indices((4, 2), 8)], 1),
        ("ScatterElements", [whole_numbers(9, 8), indices((4, 8), 9), whole_numbers(4, 8)], 1),
        ("ScatterND", [whole_numbers(9, 8), indices((4, 1), 9), whole_numbers(4, 8)], 1),
        ("TensorScatter", [whole_numbers(2, 9, 8), whole_numbers(2, 1, 8), np.array([0, 8])], 2),
    ],
)
def test_a_bad_index_fails_one_replayed_run(op, inputs, position, bad):
    model, feeds = make_node_model(op, inputs), make_feeds(inputs)
    wrong = inputs[position].copy()
    wrong.flat[-1] = bad
    session = make_session(model, providers=GPU_ALONE)
    for _ in range(2):
        session.run(None, feeds)
    with pytest.raises(tiercel.Error, match=f"{op}.*index from (-9|0) to 8, found {bad}"):
        session.run(None, feeds | {f"x{position}": wrong})
    assert_same(session.run(None, feeds), run(model, feeds))


def test_nothing_can_be_gathered_from_an_empty_axis():
    inputs = [whole_numbers(0, 70), np.zeros(2, np.int64)]
    session = make_session(make_node_model("Gather", inputs), providers=GPU_ALONE)
    with pytest.raises(tiercel.Error, match="index from 0 to -1, found 0"):
        session.run(None, make_feeds(inputs))


def test_a_reduction_is_left_to_the_cpu():
    inputs = [whole_numbers(9, 8), indices((4, 1), 9), whole_numbers(4, 8)]
    with pytest.raises(tiercel.Error, match="no kernel for this ScatterND"):
        make_session(make_node_model("ScatterND", inputs, reduction="add"), providers=GPU_ALONE)
