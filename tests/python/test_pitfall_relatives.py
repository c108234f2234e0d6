"""Kinds of fault that runtimes are known for, each tried on the operators that could have it."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

from arrays import floats, ints
from one_node import check, check_error
from random_graphs import oracle

LOWEST = -(2**63)
HIGHEST = 2**63 - 1
BIG = 2**53 + 1

# Neighbours that are one number as float64, and others that are one number as int32.
WIDE = np.array([[BIG, BIG - 1, -BIG], [2**32, HIGHEST - 1, HIGHEST]])


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def cases(*rows):
    """Each row is an operator, its inputs, its results and perhaps attributes."""
    rows = [pytest.param(*[*row, {}][:4], id=row[0]) for row in rows]
    return pytest.mark.parametrize(("op", "inputs", "expected", "attributes"), rows)


@cases(
    ("Abs", [WIDE], abs(WIDE)),
    ("Neg", [WIDE], -WIDE),
    ("Relu", [WIDE], np.maximum(WIDE, 0)),
    ("Sub", [WIDE, ints(1)], WIDE - 1),
    ("Mul", [ints(2**31 + 1), ints(2**31 - 1)], ints(2**62 - 1)),
    ("Div", [ints(3 * BIG, -3 * BIG - 2), ints(3)], ints(BIG, -BIG)),
    ("Mod", [WIDE, ints(10)], WIDE % 10),
    ("Mod", [WIDE, ints(10)], np.fmod(WIDE, 10), {"fmod": 1}),
    ("Pow", [ints(3, -7), ints(39, 21)], ints(3**39, -(7**21))),
    ("PRelu", [WIDE, ints(3)], np.where(WIDE < 0, 3 * WIDE, WIDE)),
    ("Shrink", [ints(BIG, -BIG, 1)], ints(BIG - 2, 2 - BIG, 0), {"bias": 2.0, "lambd": 1.5}),
    ("Min", [WIDE, ints(BIG), ints(HIGHEST - 1)], np.minimum(WIDE, BIG)),
    ("Clip", [WIDE, np.int64(BIG), np.int64(HIGHEST - 1)], WIDE.clip(BIG, HIGHEST - 1)),
    ("Equal", [WIDE, ints(BIG)], WIDE == BIG),
    ("Less", [WIDE, ints(BIG)], WIDE < BIG),
    ("GreaterOrEqual", [WIDE, ints(HIGHEST)], WIDE == HIGHEST),
    ("Greater", [WIDE.view(np.uint64), np.uint64(HIGHEST)], WIDE < 0),
    ("Cast", [WIDE], WIDE.view(np.uint64), {"to": 13}),
    ("Cast", [ints(2**32, 0)], np.array([True, False]), {"to": 9}),
    ("Cast", [ints(2**60 + 2**36 + 1)], floats(2**60 + 2**37), {"to": 1}),
    ("Cast", [WIDE], WIDE.astype(str), {"to": 8}),
    ("Cast", [WIDE.astype(str)], WIDE, {"to": 7}),
    ("NonZero", [ints(2**32, 0, LOWEST)], ints([0, 2])),
    ("ArgMax", [WIDE], ints([0], [2]), {"axis": 1}),
    ("ArgMin", [abs(WIDE)], ints([1], [0]), {"axis": 1}),
    ("TopK", [WIDE, ints(1)], [ints([BIG], [HIGHEST]), ints([0], [2])]),
    ("Unique", [WIDE], np.unique(WIDE)),
    ("ReduceMax", [WIDE, ints(1)], ints([BIG], [HIGHEST])),
    ("ReduceMin", [WIDE, ints(1)], ints([-BIG], [2**32])),
    ("ReduceSum", [ints(BIG, 2)], ints(BIG + 2)),
    ("ReduceL1", [ints(-BIG, 2)], ints(BIG + 2)),
    ("ReduceMean", [ints(BIG - 1, BIG + 1)], ints(BIG)),
    ("ReduceProd", [ints(BIG, 3)], ints(3 * BIG)),
    ("ReduceSumSquare", [ints(2**30 + 1)], ints((2**30 + 1) ** 2)),
    ("CumSum", [ints(BIG, 2), np.int64(0)], ints(BIG, BIG + 2)),
    ("CumProd", [ints(BIG, 3), np.int64(0)], ints(BIG, 3 * BIG)),
    ("MatMul", [ints([BIG, 1]), ints([3], [2])], ints([3 * BIG + 2])),
    ("Gemm", [ints([BIG]), ints([1]), ints(BIG)], ints([3 * BIG]), {"alpha": 2.0}),
    ("Einsum", [ints(BIG, 1), ints(3, 2)], np.int64(3 * BIG + 2), {"equation": "i,i"}),
    ("Range", [np.int64(BIG), np.int64(BIG + 3), np.int64(2)], ints(BIG, BIG + 2)),
    ("Pad", [ints(1), ints(1, 0), np.int64(BIG)], ints(BIG, 1)),
    ("ConstantOfShape", [ints(2)], ints(BIG, BIG), {"value": ints(BIG)}),
    ("OneHot", [ints(1, 2**32), np.int64(2), ints(BIG, -BIG)], ints([BIG, -BIG], [BIG, BIG])),
    ("Resize", [WIDE, None, floats(1, 2)], WIDE.repeat(2, axis=1)),
    ("ScatterElements", [ints(BIG), ints(0, 0), ints(1, 1)], ints(BIG + 2), {"reduction": "add"}),
    ("ScatterND", [ints(BIG - 1), ints([0], [0]), ints(BIG, 1)], ints(BIG), {"reduction": "max"}),
)
def test_int64_keeps_all_its_bits(op, inputs, expected, attributes):
    check(op, inputs, expected, **attributes)


MATRIX = normal(3, 4)


@cases(
    ("Slice", [MATRIX, ints(LOWEST), ints(HIGHEST)], MATRIX),
    ("Slice", [MATRIX, ints(HIGHEST), ints(LOWEST), ints(1), ints(-1)], MATRIX[:, ::-1]),
    ("Slice", [MATRIX, ints(HIGHEST), ints(LOWEST), ints(0), ints(LOWEST)], MATRIX[2:]),
    ("Slice", [MATRIX, ints(1), ints(HIGHEST), ints(0), ints(HIGHEST)], MATRIX[1:2]),
    ("Slice", [MATRIX, ints(-1), ints(HIGHEST), ints(0), ints(-1)], MATRIX[:0]),
    ("Slice", [MATRIX, ints(LOWEST), ints(LOWEST), ints(0), ints(-1)], MATRIX[:1]),
    ("Slice", [MATRIX, *np.int32([[-1], [-(2**31)], [0], [-1]])], MATRIX[::-1]),
    ("Shape", [MATRIX], ints(3, 4), {"start": LOWEST, "end": HIGHEST}),
    ("Shape", [MATRIX], ints(), {"start": HIGHEST, "end": LOWEST}),
    ("Range", list(ints(LOWEST, HIGHEST, 2**62)), ints(LOWEST, -(2**62), 0, 2**62)),
    ("Range", list(ints(HIGHEST, LOWEST, LOWEST)), ints(HIGHEST, -1)),
    ("Range", list(ints(HIGHEST, LOWEST, 1)), ints()),
    (
        "Range",
        list(np.int32([-(2**31), 2**31 - 1, 2**31 - 1])),
        np.int32([-(2**31), -1, 2**31 - 2]),
    ),
    ("Trilu", [MATRIX, np.int64(LOWEST)], MATRIX),
    ("Trilu", [MATRIX, np.int64(HIGHEST)], 0 * MATRIX),
    ("Trilu", [MATRIX, np.int64(HIGHEST)], MATRIX, {"upper": 0}),
    ("EyeLike", [MATRIX], 0 * MATRIX, {"k": LOWEST}),
    ("EyeLike", [MATRIX], 0 * MATRIX, {"k": HIGHEST}),
    ("OneHot", [ints(LOWEST, HIGHEST), np.int64(2), floats(0, 1)], zeros(2, 2)),
    ("Div", [ints(LOWEST), ints(-1, LOWEST)], ints(LOWEST, 1)),
    ("Mod", [ints(LOWEST), ints(-1, HIGHEST)], ints(0, HIGHEST - 1)),
    (
        "BitShift",
        [np.uint64([1]), np.uint64([63, 64])],
        np.uint64([2**63, 0]),
        {"direction": "LEFT"},
    ),
)
def test_extreme_bounds(op, inputs, expected, attributes):
    check(op, inputs, expected, **attributes)


@pytest.mark.parametrize("index", [LOWEST, HIGHEST, 2**32, -(2**32)])
def test_extreme_indices_are_refused(index):
    for op, inputs in [
        ("Gather", [MATRIX, ints(index)]),
        ("GatherElements", [MATRIX, ints([index])]),
        ("GatherND", [MATRIX, ints([0, index])]),
        ("ScatterElements", [MATRIX, ints([index]), floats([1])]),
        ("ScatterND", [MATRIX, ints([0, index]), floats(1)]),
        ("TopK", [MATRIX, ints(index)]),
        ("CumSum", [MATRIX, np.int64(index)]),
        ("ReduceSum", [MATRIX, ints(index)]),
        ("Unsqueeze", [MATRIX, ints(index)]),
    ]:
        check_error(op, inputs, str(index), output_count=1 + (op == "TopK"))


NONE = zeros(2, 0)
NO_BATCH = zeros(0, 2, 3, 3)
NO_CHANNELS = zeros(1, 0, 3, 3)
TWO = floats(1, 2)


@cases(
    ("ReduceSum", [NONE, ints(1)], zeros(2, 1)),
    ("ReduceProd", [NONE, ints(1)], zeros(2, 1) + 1),
    ("ReduceMax", [NONE, ints(1)], zeros(2, 1) - np.inf),
    ("ReduceMin", [NONE.astype(np.int64), ints(1)], ints([HIGHEST], [HIGHEST])),
    ("ReduceLogSumExp", [NONE, ints(1)], zeros(2, 1) - np.inf),
    ("ReduceL2", [NONE, ints(0)], zeros(1, 0)),
    ("ArgMax", [NONE], zeros(1, 0, dtype=np.int64)),
    ("Gemm", [NONE, NONE.T, TWO], floats([2, 4], [2, 4]), {"beta": 2.0}),
    ("Einsum", [NONE, NONE], zeros(2, 2), {"equation": "ik,jk"}),
    ("MatMulInteger", [np.uint8(NONE), np.int8(NONE.T), np.uint8(3)], np.int32(zeros(2, 2))),
    ("Det", [zeros(2, 0, 0)], floats(1, 1)),
    ("Conv", [NO_BATCH, zeros(4, 2, 2, 2)], zeros(0, 4, 2, 2)),
    ("Conv", [NO_CHANNELS, zeros(2, 0, 3, 3), TWO], TWO.reshape(1, 2, 1, 1)),
    ("Conv", [zeros(1, 1, 0), zeros(2, 1, 2) + 1, TWO], TWO.reshape(1, 2, 1), {"pads": [1, 1]}),
    ("ConvTranspose", [zeros(1, 0, 1), zeros(0, 2, 1), TWO], TWO.reshape(1, 2, 1)),
    ("ConvInteger", [np.uint8(NO_CHANNELS), np.uint8(NO_CHANNELS)], np.int32(zeros(1, 1, 1, 1))),
    ("MaxPool", [NO_CHANNELS], zeros(1, 0, 2, 2), {"kernel_shape": [2, 2]}),
    ("GlobalAveragePool", [NO_BATCH], zeros(0, 2, 1, 1)),
    ("Resize", [NO_BATCH, None, floats(1, 1, 2, 2)], zeros(0, 2, 6, 6), {"mode": "linear"}),
    ("Resize", [NO_BATCH, None, None, ints(0, 2, 5, 5)], zeros(0, 2, 5, 5)),
    ("BatchNormalization", [NO_BATCH, TWO, TWO, TWO, TWO], NO_BATCH),
    ("InstanceNormalization", [NO_BATCH, TWO, TWO], NO_BATCH),
    ("LayerNormalization", [NONE.T, TWO], NONE.T),
    ("Softmax", [NONE], NONE),
    ("Softmax", [NO_BATCH], NO_BATCH, {"opset": 11}),
    ("Hardmax", [NO_CHANNELS], NO_CHANNELS, {"opset": 11}),
    ("CumSum", [NONE, np.int64(1)], NONE),
    ("TopK", [NONE, ints(0)], [NONE, np.int64(NONE)]),
    ("Unique", [NONE], [zeros(0), ints(), ints(), ints()]),
    ("NonZero", [NONE], np.int64(NONE)),
    ("Compress", [NONE, np.array([False, True])], zeros(1, 0), {"axis": 0}),
    ("Gather", [NONE, ints(1, 1, 0)], zeros(3, 0)),
    ("GatherND", [MATRIX, zeros(0, 1, dtype=np.int64)], zeros(0, 4)),
    ("ScatterND", [MATRIX, zeros(0, 1, dtype=np.int64), zeros(0, 4)], MATRIX),
    ("ScatterElements", [MATRIX, zeros(0, 4, dtype=np.int64), zeros(0, 4)], MATRIX),
    ("Pad", [NONE, ints(0, 1, 0, 0), np.float32(7)], floats([7], [7])),
    ("Concat", [NONE, TWO[:, None], NONE], TWO[:, None], {"axis": 1}),
    ("Split", [TWO, ints(0, 2, 0)], [TWO[:0], TWO, TWO[:0]]),
    ("Tile", [MATRIX, ints(0, 2)], zeros(0, 8)),
    ("Expand", [TWO, ints(0, 1)], zeros(0, 2)),
    ("OneHot", [ints(), np.int64(3), TWO], zeros(0, 3)),
    ("Flatten", [NO_CHANNELS], zeros(0, 9), {"axis": 2}),
)
def test_empty_axes(op, inputs, expected, attributes):
    check(op, inputs, expected, **attributes)


HALF = Fraction(1, 2)
MAPPINGS = {
    "half_pixel": lambda i, old, new: (i + HALF) * old / new - HALF,
    "half_pixel_symmetric": lambda i, old, new: (i + HALF) * old / new - HALF,
    "pytorch_half_pixel": lambda i, old, new: (i + HALF) * old / new - HALF,
    "align_corners": lambda i, old, new: Fraction(i * (old - 1), new - 1),
    "tf_crop_and_resize": lambda i, old, new: Fraction(i * (old - 1), new - 1),
    "asymmetric": lambda i, old, new: Fraction(i * old, new),
    "tf_half_pixel_for_nn": lambda i, old, new: (i + HALF) * old / new,
}
ROUNDINGS = {
    "round_prefer_floor": lambda x: math.ceil(x - HALF),
    "round_prefer_ceil": lambda x: math.floor(x + HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}


@pytest.mark.parametrize("mapping", MAPPINGS)
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_nearest_pixels_on_ties(mapping, rounding):
    """The sizes have ratios that floats do not hold, and put coordinates on wholes and halves."""
    for old, new in [(40, 12), (14, 49), (50, 99), (26, 23), (3, 147), (78, 45)]:
        positions = [ROUNDINGS[rounding](MAPPINGS[mapping](i, old, new)) for i in range(new)]
        check(
            "Resize",
            [np.arange(old), floats(0, 1), floats(), ints(new)],
            np.clip(positions, 0, old - 1),
            coordinate_transformation_mode=mapping,
            nearest_mode=rounding,
            opset=11 if mapping == "tf_half_pixel_for_nn" else 19,
            variants=["weights"],
        )


TIES = floats(-2.5, -1.5, -0.5, 0.5, 1.5, 2.5)
LEVEL = floats(1, 3, 3, 1)


@cases(
    ("Round", [TIES], floats(-2, -2, 0, 0, 2, 2)),
    ("QuantizeLinear", [3 * TIES, np.float32(3), np.int8(1)], np.int8([-1, -1, 1, 1, 3, 3])),
    ("Cast", [floats(2049, 2051)], np.float16([2048, 2052]), {"to": 10}),
    ("Cast", [np.float64([2049 + 1e-9])], np.float16([2050]), {"to": 10}),
    ("ArgMax", [LEVEL], ints(1)),
    ("ArgMin", [LEVEL], ints(3), {"select_last_index": 1}),
    ("Hardmax", [LEVEL], floats(0, 1, 0, 0)),
    ("TopK", [LEVEL, ints(3)], [floats(1, 1, 3), ints(0, 3, 1)], {"largest": 0}),
    ("MaxPool", [LEVEL[None, None]], [floats([[3]]), ints([[1]])], {"kernel_shape": [4]}),
)
def test_other_ties(op, inputs, expected, attributes):
    check(op, inputs, expected, **attributes)


PADDINGS = [{"pads": [2, 0, 1, 1]}, {"auto_pad": "SAME_UPPER"}, {"auto_pad": "SAME_LOWER"}]
SPACINGS = [
    {},
    {"strides": [2, 3]},
    {"dilations": [3, 1]},
    {"dilations": [1, 3], "strides": [2, 1]},
]


@pytest.mark.parametrize(("padding", "spacing"), list(itertools.product(PADDINGS, SPACINGS)))
def test_uneven_pads_in_every_window(padding, spacing):
    window = padding | spacing
    x = np.rint(4 * normal(1, 2, 8, 7))
    w = np.rint(4 * normal(3, 2, 4, 2))
    kernel = {"kernel_shape": [4, 2]}
    sums = oracle.conv(x, w, **window)
    check("Conv", [x, w], sums, **window)
    # Padding stands for the zero point, not for 0.
    shifted = [np.uint8(x + 100), np.int8(w - 5), np.uint8(100), np.int8(-5)]
    check("ConvInteger", shifted, np.int32(sums), **window)
    one = np.float32(1)
    quantized = [shifted[0], one, shifted[2], shifted[1], one, shifted[3], one, np.uint8(128)]
    check("QLinearConv", quantized, np.uint8(np.clip(sums + 128, 0, 255)), **window)
    check("MaxPool", [x - 50], oracle.max_pool(x - 50, **kernel, **window), **kernel, **window)
    for counted in (0, 1):
        options = kernel | window | {"count_include_pad": counted}
        check("AveragePool", [x], oracle.average_pool(x, **options), **options)
    squares = 8 * oracle.average_pool(x * x, count_include_pad=1, **kernel, **window)
    check("LpPool", [x], np.sqrt(squares), **kernel, **window)
    if "pads" in window:
        offsets = zeros(1, 16, *sums.shape[2:])
        check("DeformConv", [x, w, offsets], sums, **window)


FAR = 65536
SPREAD = floats([[-3, 1, 2, 0], [-1, 4, -2, -1]])
STANDARD = (SPREAD - SPREAD.mean(-1, keepdims=True)) / SPREAD.std(-1, keepdims=True)
UNIT = [floats(1, 1), floats(0, 0)]


@cases(
    ("InstanceNormalization", [SPREAD + FAR, *UNIT], STANDARD),
    ("GroupNormalization", [SPREAD + FAR, *UNIT], STANDARD, {"num_groups": 2}),
    ("MeanVarianceNormalization", [SPREAD + FAR], STANDARD, {"axes": [2]}),
    ("BatchNormalization", [SPREAD + FAR, *UNIT, floats(FAR, FAR), floats(9, 9)], SPREAD / 3),
    ("BatchNormalization", [SPREAD + FAR, *UNIT, *UNIT], STANDARD, {"training_mode": 1}),
    ("Softmax", [SPREAD - FAR], oracle.softmax(SPREAD, -1)),
    ("LogSoftmax", [floats(FAR, FAR - 200)], floats(0, -200)),
    ("ReduceLogSumExp", [floats(-FAR, -2 * FAR)], floats(-FAR)),
    ("Softplus", [floats(FAR, -FAR)], floats(FAR, 0)),
    ("Mish", [floats(FAR, -FAR)], floats(FAR, 0)),
    ("Sigmoid", [floats(FAR, -FAR)], floats(1, 0)),
    ("Tanh", [floats(FAR, -FAR)], floats(1, -1)),
    ("Gelu", [floats(1e20, -1e20)], floats(1e20, 0), {"approximate": "tanh"}),
    ("ReduceMean", [np.full(5000, 60000, np.float16)], np.float16([60000])),
    ("Mean", [np.float16([60000])] * 3, np.float16([60000])),
    ("RMSNormalization", [np.float16([3000, -3000]), np.float16([1, 1])], np.float16([1, -1])),
    (
        "ReduceSum",
        [np.concatenate([floats(2**24), np.ones(9000, np.float32)])],
        floats(2**24 + 9000),
    ),
)
def test_numbers_far_from_zero(op, inputs, expected, attributes):
    check(op, inputs, expected, **attributes)


CUBE = normal(2, 2, 2)
ROWS = oracle.softmax(CUBE.reshape(2, 4), -1).reshape(CUBE.shape)
LARGEST = np.finfo(np.float32).max
BY_AXIS = {"opset": 6, "broadcast": 1, "axis": 0}
LINE = floats([[[0, 2]]])


@cases(
    ("LogSoftmax", [CUBE], np.log(ROWS), {"opset": 11}),
    ("Hardmax", [CUBE], np.float32(ROWS.max((1, 2), keepdims=True) == ROWS), {"opset": 1}),
    ("Softmax", [CUBE], ROWS, {"opset": 11, "axis": -2}),
    ("Softmax", [CUBE], oracle.softmax(CUBE, 1), {"opset": 13, "axis": 1}),
    ("Clip", [floats(-np.inf, 3)], floats(-LARGEST, 1), {"opset": 6, "max": 1.0}),
    ("Clip", [floats(-np.inf, 3)], floats(-np.inf, 1), {"opset": 1, "max": 1.0}),
    ("Selu", [np.float64([1])], np.float64(floats(1.0507)), {"opset": 1}),
    ("Selu", [np.float64([1])], np.float64(floats(1.05070102)), {"opset": 6}),
    ("Concat", [CUBE, CUBE], np.concatenate([CUBE, CUBE], 1), {"opset": 1}),
    ("Pad", [TWO], floats(5, 1, 2), {"opset": 1, "paddings": [1, 0], "value": 5.0}),
    ("Split", [TWO, floats(1, 1)], [TWO[:1], TWO[1:]], {"opset": 1, "axis": 0}),
    ("Tile", [CUBE, np.float32(2), np.float32(1)], np.tile(CUBE, (1, 2, 1)), {"opset": 1}),
    ("TopK", [TWO], [floats(2), ints(1)], {"opset": 1, "k": 1}),
    ("Dropout", [TWO], [TWO, floats(1, 1)], {"opset": 7}),
    ("Dropout", [TWO], [TWO, TWO > 0], {"opset": 10}),
    ("ReduceSum", [TWO], floats(3), {"opset": 11, "axes": []}),
    ("Resize", [TWO, floats(2)], floats(1, 1.5, 2, 2), {"opset": 10, "mode": "linear"}),
    (
        "Resize",
        [TWO, floats(), floats(2)],
        floats(1, 1.25, 1.75, 2),
        {"opset": 11, "mode": "linear"},
    ),
    ("GridSample", [LINE, zeros(1, 1, 1, 2)], floats([[[1]]]), {"opset": 16, "mode": "bilinear"}),
    (
        "DFT",
        [CUBE[..., None]],
        np.stack([CUBE[:, :1] + [[1], [-1]] * CUBE[:, 1:], 0 * CUBE], -1, dtype=np.float32),
        {"opset": 17},
    ),
    (
        "GroupNormalization",
        [SPREAD, floats(2), floats(0)],
        2 * SPREAD / SPREAD.std(),
        {"opset": 18, "num_groups": 1},
    ),
)
def test_old_opsets_keep_their_meaning(op, inputs, expected, attributes):
    check(op, inputs, expected, **attributes)


@pytest.mark.parametrize(
    ("op", "function"),
    [("Sub", np.subtract), ("Div", np.divide), ("Less", np.less), ("Pow", np.power)],
)
def test_old_broadcasts_line_up_at_their_axis(op, function):
    expected = function(abs(CUBE), TWO[:, None, None])
    check(op, [abs(CUBE), TWO], expected, **BY_AXIS)
