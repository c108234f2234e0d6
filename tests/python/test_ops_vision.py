"""Sampling, regions and rearranging of pictures, beyond what ONNX's own cases cover."""

import numpy as np
import pytest

from arrays import normal
from one_node import check, check_error, make_feeds, make_node_model, run, run_reference

f32, i64 = np.float32, np.int64
PADDINGS = ["zeros", "border", "reflection"]
TWO_WAYS = ("unranked", "weights")


def result(op, inputs, runner=run, **attributes):
    return runner(make_node_model(op, inputs, **attributes), make_feeds(inputs))[0]


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding_mode", PADDINGS)
@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
def test_grid_sample(mode, padding_mode, align_corners):
    attributes = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    inputs = [normal(2, 12, 5, 7), normal(2, 23, 29, 2)]
    check("GridSample", inputs, "onnxruntime", opset=20, variants=TWO_WAYS, **attributes)
    for sizes in [(5,), (2, 3, 2, 3)]:
        inputs = [normal(1, 1, *sizes), normal(1, 6, *[1] * (len(sizes) - 1), len(sizes))]
        if (mode, padding_mode) == ("cubic", "border"):
            # Outside the picture, the reference moves the position to the border and not each tap.
            inputs[1] = np.tanh(inputs[1])
        check("GridSample", inputs, "reference", variants=TWO_WAYS, **attributes)


def test_grid_sample_takes_the_old_mode_names():
    inputs = [normal(1, 2, 4, 5), normal(1, 3, 3, 2)]
    check("GridSample", inputs, "onnxruntime", opset=16, mode="bicubic")


@pytest.mark.parametrize("dtype", [bool, np.int8, i64, np.float16, np.complex128, str])
def test_nearest_pixels_keep_any_type(dtype):
    x = i64([[[2**62 + 1 if dtype is i64 else 1, 0, 3]]]).astype(dtype)
    expected = np.concatenate([x[..., ::-1], np.zeros_like(x[..., :1])], -1)
    check("GridSample", [x, f32([[[0.7], [0], [-0.7], [2]]])], expected, mode="nearest")
    check("Resize", [x, None, f32([1, 1, 2])], x.repeat(2, -1))
    check("CenterCropPad", [x[..., ::-1].copy(), np.int32([4])], expected, axes=[-1])


def test_interpolation_of_complex_numbers_and_integers():
    real, imaginary, grid = normal(2, 3, 4, 5), normal(2, 3, 4, 5)[::-1].copy(), normal(2, 3, 2, 2)
    for op, rest in [("GridSample", [grid]), ("Resize", [None, f32([1, 1, 1.5, 0.6])])]:
        parts = [result(op, [part, *rest], mode="cubic") for part in (real, imaginary)]
        check(op, [real + 1j * imaginary, *rest], parts[0] + 1j * parts[1], mode="cubic")
    check("GridSample", [np.int16([[[-7, 0]]]), f32([[[0]]])], np.int16([[[-3]]]))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.int32, np.uint32])
@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_resized_integers_round_and_saturate(mode, dtype):
    limits = np.iinfo(dtype)
    x = np.array([[limits.min, limits.max, limits.max, 3], [7, limits.min, 2, 5]], dtype)
    check("Resize", [x, None, f32([2, 2])], "reference", mode=mode)


@pytest.mark.parametrize("padding_mode", PADDINGS)
@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
def test_grid_sample_survives_wild_coordinates(mode, padding_mode):
    grid = f32([np.nan, np.inf, -np.inf, 1e38, -1e19, 3e9]).reshape(1, 6, 1)
    for width, align_corners in [(4, 0), (1, 1), (0, 0)]:
        # Along an axis of one pixel with aligned corners, every finite coordinate is that pixel.
        inside = (padding_mode != "zeros" or (np.isfinite(grid.mT) & (width == 1))) & (width > 0)
        expected = np.broadcast_to(f32(inside), (1, 1, 6))
        attributes = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
        inputs = [np.ones((1, 1, width), f32), grid]
        check("GridSample", inputs, expected, variants=TWO_WAYS, **attributes)


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("sizes", [(2, 1, 5, 3), (3, 2, 2, 4, 5), (1, 1, 1, 4)])
def test_affine_grid(sizes, align_corners):
    inputs = [normal(sizes[0], len(sizes) - 2, len(sizes) - 1), i64(sizes)]
    axes = [np.linspace(-1, 1, n) * (1 if align_corners else 1 - 1 / n) for n in sizes[2:]]
    points = np.stack([*np.meshgrid(*axes, indexing="ij")[::-1], np.ones(sizes[2:])], -1)
    expected = f32(np.einsum("nij,...j->n...i", inputs[0], points))
    check("AffineGrid", inputs, expected, align_corners=align_corners)


@pytest.mark.parametrize("sampling_ratio", [0, 3])
@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("opset", [10, 16])
def test_roi_align(opset, mode, sampling_ratio):
    corners = np.sort(normal(20, 2, 2) * 12 + 10, axis=1).reshape(20, 4)
    regions = np.concatenate([corners, [[-300, -200, 410, 90]]])
    inputs = [normal(2, 12, 9, 11), f32(regions), np.arange(21) % 2]
    attributes = {"output_height": 3, "output_width": 4, "spatial_scale": 0.5, "mode": mode}
    check(
        "RoiAlign", inputs, "onnxruntime", opset=opset, sampling_ratio=sampling_ratio, **attributes
    )


def test_wild_and_absent_regions():
    x = normal(1, 2, 4, 4)
    regions = f32([[np.nan, 0, 2, 2], [-1e30, -1e30, 1e30, 1e30], [np.inf, 0, np.inf, 3]])
    check("RoiAlign", [x, regions, i64([0, 0, 0])], np.zeros((3, 2, 1, 1), f32))
    check("RoiAlign", [x, f32([[3, 0, 0, 1]]), i64([0])], np.zeros((1, 2, 1, 1), f32))
    check("RoiAlign", [x, normal(0, 4), i64([])], normal(0, 2, 1, 1))
    expected = np.zeros((3, 2, 1, 1), f32)
    expected[1] = x.max((0, 2, 3))[:, None, None]
    regions[1, :2] = 0
    check("MaxRoiPool", [x, np.insert(regions, 0, 0, 1)], expected, pooled_shape=[1, 1])


def test_max_roi_pool():
    regions = np.insert(normal(30, 4) * 9 + f32([3, 3, 15, 15]), 0, np.arange(30) % 2, 1)
    attributes = {"pooled_shape": [3, 2], "spatial_scale": 0.7, "opset": 21}
    check("MaxRoiPool", [normal(2, 3, 9, 11), regions], "onnxruntime", **attributes)


@pytest.mark.parametrize("center_point_box", [0, 1])
@pytest.mark.parametrize(
    "parameters",
    [
        [],
        [i64(5)],
        [i64([2**63 - 1]), f32([0.3])],
        [i64(40), f32(0.1), f32(0.5)],
        [i64(-1), f32(0.5)],
    ],
)
def test_non_max_suppression(parameters, center_point_box):
    # Rounding makes many scores equal, and some boxes empty.
    inputs = [normal(2, 300, 4).round(1), normal(2, 3, 300).round(1), *parameters]
    check("NonMaxSuppression", inputs, "onnxruntime", opset=11, center_point_box=center_point_box)


def test_non_max_suppression_of_nothing_and_of_nan():
    check("NonMaxSuppression", [normal(1, 0, 4), normal(1, 2, 0), i64(3)], np.zeros((0, 3), i64))
    inputs = [f32([[[0, 0, 1, 1], [2, 2, 3, 3], [np.nan] * 4]]), f32([[[np.nan, 1, 2]]]), i64(3)]
    check("NonMaxSuppression", inputs, i64([[0, 0, 2], [0, 0, 1], [0, 0, 0]]))


@pytest.mark.parametrize("dtype", [f32, np.int16, np.complex64])
def test_col2im(dtype):
    attributes = {"strides": [2, 1, 3], "dilations": [1, 2, 2], "pads": [1, 0, 2, 0, 1, 1]}
    columns, sizes = (normal(2, 24, 36) * 9).round(), [i64([5, 5, 9]), i64([2, 2, 3])]
    expected = result("Col2Im", [columns, *sizes], run_reference, opset=18, **attributes)
    factor = dtype(1 + 2j if dtype is np.complex64 else 1)
    inputs = [columns.astype(dtype) * factor, *sizes]
    check("Col2Im", inputs, expected.astype(dtype) * factor, **attributes)


def test_center_crop_pad_of_empty_tensors():
    check("CenterCropPad", [normal(0, 3), i64([2, 2])], np.zeros((2, 2), f32))
    check("CenterCropPad", [normal(2, 3), i64([0, 5])], normal(0, 5))


@pytest.mark.parametrize("shape", [(2, 3, 9), (2, 3, 5, 7), (1, 2, 4, 4), (1, 2, 3, 2, 5, 3)])
def test_max_unpool_undoes_max_pool(shape):
    x, rank = normal(*shape), len(shape) - 2
    window = {"kernel_shape": [2] * rank, "strides": [2] * rank}
    values, indices = run(make_node_model("MaxPool", [x], 2, **window), {"x0": x})
    expected = np.where(np.isin(x, values), x, 0)
    check("MaxUnpool", [values, indices, i64(shape)], expected, **window)


def test_max_unpool_with_pads():
    inputs = [normal(1, 2, 3), i64([[[0, 2, 4], [6, 7, 9]]])]
    check("MaxUnpool", inputs, "reference", kernel_shape=[3], strides=[2], pads=[1, 1])


X = normal(1, 2, 4, 4)
BOXES = [normal(1, 3, 4), normal(1, 1, 3)]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("GridSample", [X, normal(1, 2, 2, 3)], {}, "expected a grid"),
        ("GridSample", [X, normal(2, 2, 2, 2)], {}, "expected a grid"),
        ("GridSample", [X.astype(str), normal(1, 2, 2, 2)], {}, "'nearest' for strings"),
        ("Resize", [X.astype(str), None, f32([1, 1, 2, 2])], {"mode": "linear"}, "for strings"),
        ("AffineGrid", [normal(1, 2, 3), i64([1, 1, 2, 2, 2])], {}, r"3, 4\]"),
        ("AffineGrid", [normal(1, 2, 3), i64([1, 1, -2, 2])], {}, "0 or more"),
        ("RoiAlign", [X, normal(1, 4), i64([1])], {}, "batch index from 0 to 0, found 1"),
        ("RoiAlign", [X, normal(2, 4), i64([0])], {}, r"found \[1\]"),
        ("RoiAlign", [X, normal(1, 4), i64([0])], {"output_width": 0}, "positive height"),
        ("MaxRoiPool", [X, f32([[np.nan] * 5])], {"pooled_shape": [1, 1]}, "batch index"),
        ("NonMaxSuppression", [BOXES[0], normal(1, 1, 4)], {}, "expected scores"),
        ("NonMaxSuppression", [*BOXES, i64(1), f32(2)], {}, "iou_threshold from 0 to 1"),
        ("NonMaxSuppression", [*BOXES, i64([1, 2])], {}, "one element"),
        ("Col2Im", [normal(1, 4, 8), i64([4, 4]), i64([2, 2])], {}, "expected 9 blocks"),
        ("Col2Im", [normal(1, 4, 9), i64([4, 4]), i64([2, 0])], {}, "kernel sizes"),
        ("CenterCropPad", [X, i64([2, 2])], {}, r"shape \[4\]"),
        ("CenterCropPad", [X, i64([-1])], {"axes": [0]}, "0 or more"),
        ("MaxUnpool", [normal(1, 1, 2), i64([[[0, 3]]])], {"kernel_shape": [2]}, "from 0 to 2"),
    ],
)
def test_bad_input(op, inputs, attributes, message):
    check_error(op, inputs, message, **attributes)
