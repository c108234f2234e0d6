"""The GPU's strided copies, and the operators that it works out from positions alone."""

import itertools

import numpy as np
import pytest

from arrays import TYPE_OF_EACH_WIDTH, ints, whole_numbers
from gpu import GPU_ALONE, check_on_gpu, check_op_on_gpu, mock_count, needs_gpu, needs_mock
from one_node import make_feeds, make_node_model, make_session

pytestmark = needs_gpu


def check(op, inputs, **node):
    return check_op_on_gpu(op, inputs, rtol=0, atol=0, **node)


@pytest.mark.parametrize("dtype", TYPE_OF_EACH_WIDTH)
@pytest.mark.parametrize(
    ("shape", "perm"),
    [
        ((2, 3, 19, 23), (0, 2, 3, 1)),
        ((2, 19, 23, 3), (0, 3, 1, 2)),
        ((67, 45), (1, 0)),
        ((2, 600), (1, 0)),
        ((600, 2), (1, 0)),
        ((33, 31), (1, 0)),
        ((17, 3, 2, 21), (3, 2, 1, 0)),
        ((19, 23, 2), (1, 0, 2)),
        ((2, 7, 3, 16), (0, 2, 1, 3)),
    ],
)
def test_transposes_in_tiles_and_in_wide_words(shape, perm, dtype):
    check("Transpose", [whole_numbers(*shape, dtype=dtype)], perm=perm)


def test_every_order_of_small_axes():
    for perm in list(itertools.permutations(range(4)))[1:]:
        check("Transpose", [whole_numbers(2, 3, 4, 5)], perm=perm)


@pytest.mark.parametrize("shape", [(2,) * 12, (16, 2, 2, 2, 2, 2, 2, 2, 16)])
def test_many_axes_that_do_not_merge(shape):
    check("Transpose", [whole_numbers(*shape)], variants=("fixed", "unranked"))


@pytest.mark.parametrize("dtype", TYPE_OF_EACH_WIDTH)
@pytest.mark.parametrize(
    ("starts", "ends", "steps"),
    [
        ((0, 0, 16), (5, 9, 32), (1, 1, 1)),
        ((1, 0, 1), (4, 9, 17), (1, 2, 1)),
        ((-1, -1, 0), (-9, -99, 48), (-1, -2, 1)),
        ((0, 3, -1), (5, 4, -99), (1, 1, -3)),
        ((4, 8, 47), (5, 9, 48), (1, 1, 1)),
        ((0, 2, 0), (5, 3, 48), (1, 2**62, 1)),
    ],
)
def test_slices(starts, ends, steps, dtype):
    check(
        "Slice",
        [whole_numbers(5, 9, 48, dtype=dtype), ints(*starts), ints(*ends), None, ints(*steps)],
    )


@pytest.mark.parametrize("dtype", TYPE_OF_EACH_WIDTH)
@pytest.mark.parametrize("lengths", [(16, 32), (16, 0, 3, 200, 1), tuple(range(70))])
@pytest.mark.parametrize("axis", [0, 1])
def test_joins_and_splits_parts_of_any_alignment(axis, lengths, dtype):
    parts = [
        np.moveaxis(whole_numbers(length, 3, dtype=dtype), 0, axis).copy() for length in lengths
    ]
    check("Concat", parts, axis=axis)
    check(
        "Split", [np.concatenate(parts, axis), ints(*lengths)], output_count=len(parts), axis=axis
    )


@needs_mock
def test_many_parts_share_a_launch():
    parts = [whole_numbers(9, length) for length in range(1, 21)]
    session = make_session(make_node_model("Concat", parts, axis=1), providers=GPU_ALONE)
    before = mock_count("LAUNCHES")
    session.run(None, make_feeds(parts))
    assert mock_count("LAUNCHES") == before + 1


@pytest.mark.parametrize("dtype", TYPE_OF_EACH_WIDTH)
def test_repeats(dtype):
    check("Expand", [whole_numbers(40, 1, dtype=dtype), ints(2, 40, 33)])
    check("Expand", [whole_numbers(3, 1, 16, dtype=dtype), ints(5, 1)])
    check("Tile", [whole_numbers(3, 2, 5, dtype=dtype), ints(2, 1, 3)])


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_moves_between_depth_and_space(mode):
    check("DepthToSpace", [whole_numbers(2, 18, 11, 13)], blocksize=3, mode=mode)
    check("SpaceToDepth", [whole_numbers(2, 3, 22, 26)], blocksize=2)


@pytest.mark.parametrize("dtype", TYPE_OF_EACH_WIDTH[:4])
def test_fills_a_length_that_is_not_whole_words(dtype):
    check("ConstantOfShape", [ints(7, 41)], value=np.array([-3]).astype(dtype))


def test_fills_with_zero_by_default():
    check("ConstantOfShape", [ints(300)])


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.int64, np.float32, np.float64])
def test_ranges(dtype):
    check("Range", [dtype(-7.5), dtype(900), dtype(3.25)])
    check("Range", [dtype(500), dtype(-9), dtype(-2)])


@pytest.mark.parametrize("upper", [0, 1])
@pytest.mark.parametrize("diagonal", [0, 2, -3, 2**63 - 1, -(2**63)])
def test_triangles(diagonal, upper):
    check("Trilu", [whole_numbers(3, 7, 19, dtype=np.float16), np.int64(diagonal)], upper=upper)


@pytest.mark.parametrize("opset", [9, 11])
@pytest.mark.parametrize(("axis", "index_type"), [(0, np.int32), (1, np.int64), (-1, np.int64)])
def test_one_hot_passes_over_indices_out_of_range(axis, index_type, opset):
    indices = np.arange(-9, 9, dtype=index_type).reshape(3, 6)
    check("OneHot", [indices, np.int64(7), np.float32([-1, 5])], axis=axis, opset=opset)


def test_a_view_of_float16_is_not_widened():
    model = """g (float16[8,12] x) => (float16[16,6] y) {
        shape = Constant<value_ints=[6, 16]>()
        raised = Relu(x)
        flat = Reshape(raised, shape)
        y = Transpose(flat) }"""
    assert (
        len(check_on_gpu(model, {"x": whole_numbers(8, 12, dtype=np.float16)}, variants=("fixed",)))
        == 2
    )
