"""Operators that sort, pick and place elements, beyond ONNX's own cases."""

import ml_dtypes
import numpy as np
import pytest

from one_node import check, check_error, check_model

# One for each width of word, and each kind of element.
DTYPES = [np.int8, ml_dtypes.bfloat16, np.float32, np.uint64, np.complex64, np.complex128, str]
COMBINERS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def integers(high, *shape, low=0):
    return np.random.default_rng([high, *shape]).integers(low, high, shape)


def elements(dtype, *shape):
    values = integers(5, *shape)
    if dtype is str:
        return np.array(["", "b", "ab", "é", "a" * 40], object)[values]
    return (values // 2 + values % 2 * 1j if np.dtype(dtype).kind == "c" else values).astype(dtype)


@pytest.mark.parametrize("k", [0, 1, 7, 150, 301])
@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("axis", [0, -1])
def test_top_k_is_stable_and_ranks_nan_highest(k, largest, axis):
    ordered = np.float32([-np.inf, -2, -0.0, 0, 1e-42, 3, np.inf, np.nan, -np.nan])
    choices = np.moveaxis(integers(len(ordered), 6, 301), -1, axis)
    x = ordered[choices]
    ranks = np.int64([0, 1, 2, 2, 3, 4, 5, 6, 6])[choices]
    positions = np.argsort(-ranks if largest else ranks, axis, kind="stable").take(range(k), axis)
    expected = [np.take_along_axis(x, positions, axis), positions]
    check("TopK", [x, np.int64([k])], expected, axis=axis, largest=largest, variants=["free"])


@pytest.mark.parametrize("dtype", [np.int8, np.int64, np.uint64])
def test_top_k_orders_integers_by_all_bits(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = np.array([high - 1, low, 5, high, low + 1], dtype)
    check("TopK", [x, np.int64([3])], [x[[3, 0, 2]], np.int64([3, 0, 2])])
    check("TopK", [x, np.int64([2])], [x[[1, 4]], np.int64([1, 4])], largest=0)


def test_top_k_of_a_rising_line_in_the_first_opset():
    x = np.arange(500, dtype=np.float16)
    check("TopK", [x], [x[:-4:-1], np.int64([499, 498, 497])], opset=1, k=3)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("axis", [None, 0, -2, 2])
@pytest.mark.parametrize("is_sorted", [0, 1])
def test_unique(dtype, axis, is_sorted):
    x = elements(dtype, 2, 40, 1)
    ranks = np.unique(x.astype(object if dtype is str else complex), return_inverse=True)[1]
    _, first, inverse, counts = np.unique(ranks.reshape(x.shape), True, True, True, axis)
    order = np.arange(len(first)) if is_sorted else np.argsort(first)
    inverse = np.argsort(order)[inverse.ravel()]
    expected = [x.take(first[order], axis), first[order], inverse, counts[order]]
    check("Unique", [x], expected, axis=axis, sorted=is_sorted, variants=["free"])


def test_unique_with_nan_zeros_scalars_and_nothing():
    x = np.float32([np.nan, 0, -np.nan, -0.0, -1])
    check("Unique", [x], [np.float32([-1, 0, np.nan]), np.int64([4, 1, 0])])
    check("Unique", [np.bool_(True)], [np.array([True])])
    check("Unique", [x[:0]], [x[:0], np.int64([]), np.int64([]), np.int64([])])
    lists = [np.int64([0]), np.int64([0, 0, 0]), np.int64([3])]
    check("Unique", [np.zeros((3, 0))], [np.zeros((1, 0)), *lists], axis=0)
    check("Unique", [np.zeros((2**50, 0))], np.zeros((1, 0)), axis=0)


@pytest.mark.parametrize("dtype", DTYPES)
def test_masks(dtype):
    x = elements(dtype, 3, 4, 5)
    flags = np.array([True, False, True])
    indices = np.int32([[0, -1], [3, -4]])
    values = np.array(["off", "on"], object) if dtype is str else np.array([3, 7], dtype)
    hot = np.int64([[[1, 0], [0, 0], [0, 1]], [[0, 0], [0, 0], [0, 0]]])
    check("NonZero", [x], np.stack(np.nonzero(x.astype(bool))))
    check("Compress", [x, flags], x.compress(flags))
    check("Compress", [x, flags], x.compress(flags, -2), axis=-2)
    check("OneHot", [indices, np.int64(3), values], values[hot], axis=1)


def test_masks_at_their_edges():
    x = np.float32([[1, 2]])
    values = np.float32([0, 1])
    check("NonZero", [np.float32(2)], np.zeros((0, 1), np.int64))
    check("NonZero", [x[:0]], np.zeros((2, 0), np.int64))
    check("Compress", [x, np.zeros(0, bool)], x[:0], axis=0)
    check("Compress", [x, np.array([False, True, True])], x[:, 1:], axis=1)
    check("OneHot", [np.float32(1.7), np.float16([2.5]), values], values)
    check("OneHot", [np.uint64(2**64 - 1), np.uint8(2), values], values * 0)
    check("OneHot", [np.int64(-1), np.int64(2), values], values * 0, opset=9)


@pytest.mark.parametrize("dtype", DTYPES)
def test_gathers_and_scatters_move_any_type(dtype):
    x = elements(dtype, 3, 4, 5)
    indices = np.int32(integers(4, 2, 6, 3, low=-4))
    tuples = integers(4, 3, 2, 1, low=-4)
    updates = elements(dtype, 2, 6, 3)
    rows = elements(dtype, 2, 5)
    scattered, with_rows = x.copy(), x.copy()
    for (i, j, k), index in np.ndenumerate(indices):
        scattered[i, index, k] = updates[i, j, k]
    with_rows[[2, 0], [-1, 1]] = rows
    check("GatherElements", [x, indices], np.take_along_axis(x[:2, :, :3], indices, 1), axis=-2)
    check("GatherND", [x, tuples], np.take_along_axis(x, tuples, 1), batch_dims=1)
    check("ScatterElements", [x, indices, updates], scattered, axis=1)
    check("ScatterND", [x, np.int64([[2, -1], [0, 1]]), rows], with_rows)


@pytest.mark.parametrize(
    ("dtype", "reduction"),
    [(dtype, name) for dtype in (bool, np.int8, np.float16, np.uint64) for name in COMBINERS]
    + [(np.complex64, "add"), (np.complex128, "mul"), (str, "add")],
)
def test_scatters_apply_every_update_to_a_repeated_index(dtype, reduction):
    x = elements(dtype, 3, 2)
    updates = elements(dtype, 5, 2)
    indices = np.int64([[2], [0], [-1], [2], [0]])
    expected = x.copy()
    COMBINERS[reduction].at(expected, indices[:, 0], updates)
    options = {"reduction": reduction, "variants": ["free", "constant"]}
    check("ScatterND", [x, indices, updates], expected, **options)
    check("ScatterElements", [x, indices.repeat(2, 1), updates], expected, **options)


def test_gathers_and_scatters_with_empty_indices():
    x = np.float32([[1, 2]])
    check("GatherElements", [x, np.zeros((0, 2), np.int64)], x[:0])
    check("GatherND", [x, np.zeros((2, 0), np.int64)], np.stack([x, x]))
    check("Scatter", [x, np.zeros((0, 2), np.int64), x[:0]], x, opset=9)
    check("ScatterND", [x, np.zeros((0, 1), np.int64), x[:0]], x)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.float8_e5m2, ml_dtypes.int4, str])
@pytest.mark.parametrize(("mode", "starts"), [("linear", [0, 1, 2]), ("circular", [3, 9, -1])])
def test_tensor_scatter(dtype, mode, starts):
    cache = elements(dtype, 3, 5, 4, 3)
    update = elements(dtype, 3, 5, 2, 3)
    expected = cache.copy()
    for member, start in enumerate(starts):
        expected[member][:, [start % 4, (start + 1) % 4]] = update[member]
    check("TensorScatter", [cache, update, np.int64(starts)], expected, mode=mode)
    check("TensorScatter", [cache, update[:, :, :0]], cache, mode=mode, variants=["free"])


@pytest.mark.parametrize("dtype", DTYPES)
def test_reverse_sequence(dtype):
    x = elements(dtype, 3, 4, 2)
    lengths = np.int64([0, 4, 3])
    expected = np.stack([x[0], x[1, ::-1], x[2, [2, 1, 0, 3]]])
    check("ReverseSequence", [x, lengths], expected, batch_axis=0, time_axis=1)
    check("ReverseSequence", [x.swapaxes(0, 1), lengths], expected.swapaxes(0, 1))


@pytest.mark.parametrize("k", [-(2**63), -2, 0, 3, 2**63 - 1])
def test_diagonals(k):
    x = elements(str, 2, 3, 5)
    distances = np.arange(5) - np.arange(3)[:, None]
    check("Trilu", [x, np.int64(k)], np.where(distances >= k, x, ""))
    check("Trilu", [x, np.int64(k)], np.where(distances <= k, x, ""), upper=0)
    check("EyeLike", [np.float16(distances)], np.float16(distances == k), k=k)
    check("EyeLike", [distances], distances == k, k=k, dtype=9)


@pytest.mark.parametrize("order", [0, 1, 3, 40])
def test_det(order):
    x = np.random.default_rng(0).standard_normal((2, 3, order, order))
    check("Det", [x], np.linalg.det(x))


def test_det_pivots_and_does_not_overflow_on_the_way():
    check("Det", [np.float16([[0, 2], [3, 0]])], np.float16(-6))
    check("Det", [np.float32([[1, 2], [2, 4]])], np.float32(0))
    check("Det", [np.float32([[0, 2], [np.nan, 4]])], np.float32(np.nan))
    check("Det", [np.diag([1e200, 1e200, 1e-200, 1e-200])], np.float64(1))


MATRIX = np.zeros((2, 3), np.float32)
CACHE = np.zeros((1, 3, 2), np.float32)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("TopK", [MATRIX, np.int64([4])], {}, "k to be from 0 to 3, found 4"),
        ("TopK", [MATRIX, np.int64([-1])], {}, "found -1"),
        ("TopK", [MATRIX, np.int64([])], {}, "one element"),
        ("Unique", [MATRIX], {"axis": 2}, "an axis from -2 to 1"),
        ("Compress", [MATRIX, MATRIX > 0], {}, "a condition with one axis"),
        ("OneHot", [MATRIX, np.int64(-1), np.int8([0, 1])], {}, "a depth of 0 or more"),
        ("OneHot", [MATRIX, np.int64(2), np.int8([0])], {}, "two values"),
        ("GatherElements", [MATRIX, np.int64([[2]])], {}, "an index from -2 to 1, found 2"),
        ("GatherElements", [MATRIX, np.int64([[0, 0, 0, 0]])], {}, "larger than the data"),
        ("GatherElements", [MATRIX, np.int64([0])], {}, "indices with 2 axes"),
        ("GatherND", [MATRIX, np.int64([0, -4])], {}, "an index from -3 to 2, found -4"),
        ("GatherND", [MATRIX, np.int64([0, 0, 0])], {}, "at most 2 indices"),
        ("GatherND", [MATRIX, np.int64([[0]])], {"batch_dims": 1}, "batch axes"),
        ("GatherND", [MATRIX, np.int64([0])], {"batch_dims": -1}, "batch_dims from 0"),
        ("ScatterElements", [MATRIX, np.int64([[0]]), MATRIX], {}, r"the shape \[1, 1\]"),
        ("ScatterND", [MATRIX, np.int64([2]), MATRIX[0]], {}, "an index from -2 to 1, found 2"),
        ("ScatterND", [MATRIX, np.int64([0]), MATRIX], {}, r"the shape \[3\]"),
        ("ScatterND", [MATRIX * 1j, np.int64([0]), MATRIX[0] * 1j], {"reduction": "max"}, "max"),
        ("TensorScatter", [CACHE, CACHE[:, :2], np.int64([2])], {}, "index from 0 to 1, found 2"),
        ("TensorScatter", [CACHE[:, :2], CACHE], {}, "the shape"),
        ("TensorScatter", [MATRIX, MATRIX], {}, "batch axis"),
        ("ReverseSequence", [MATRIX, np.int64([0, 3, 0])], {}, "length from 0 to 2, found 3"),
        ("ReverseSequence", [MATRIX, np.int64([0, 0])], {"batch_axis": 0}, "found 0 and 0"),
        ("Trilu", [MATRIX[0]], {}, "at least 2 axes"),
        ("EyeLike", [CACHE], {}, "a matrix"),
        ("Det", [MATRIX], {}, "square"),
    ],
)
def test_bad_input_is_refused(op, inputs, attributes, message):
    check_error(op, inputs, message, **attributes)


def test_scattered_means_neither_overflow_nor_round_up():
    node = {"opset": 29, "reduction": "mean"}
    indices = np.int64([0, -1, 0, 1])
    for dtype in [np.int8, np.int64, np.uint64]:
        most = np.iinfo(dtype).max
        inputs = [dtype([most, 1, 7, 2]), indices, dtype([most, 5, most, 2])]
        check("ScatterElements", inputs, dtype([most, 1, 7, 3]), **node)
    check(
        "ScatterND",
        [np.int32([[-1, 1]]), indices[:1, None], np.int32([[0, 0]])],
        np.int32([[-1, 0]]),
        **node,
    )
    large = np.float64([1e308])
    check("ScatterElements", [large, indices[:1], large], large, **node)
    flags = np.bool_([True])
    check_error("ScatterElements", [flags, indices[:1], flags], "no meaning for bool", **node)


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_space_to_depth_is_undone_only_in_its_own_mode(mode):
    x = np.arange(2 * 3 * 4 * 6, dtype=np.float32).reshape(2, 3, 4, 6)
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    deep = x.reshape(2, 3, 2, 2, 3, 2).transpose(order).reshape(2, 12, 2, 3)
    check("SpaceToDepth", [x], deep, opset=28, blocksize=2, mode=mode)
    text = f"""g (float[2, 3, 4, 6] x) => (float[] y) {{
        deep = SpaceToDepth<blocksize = 2, mode = "{mode}">(x)
        y = DepthToSpace<blocksize = 2, mode = "CRD">(deep) }}"""
    y = deep.reshape(2, 3, 2, 2, 2, 3).transpose(0, 1, 4, 2, 5, 3).reshape(x.shape)
    check_model(text, {"x": x}, y, opset=28)
