"""The GPU's Pad, Resize and GridSample."""

import numpy as np
import pytest

import tiercel
from arrays import ints
from gpu import CPU, GPU_ALONE, check_op_on_gpu, needs_gpu, run_thrice
from one_node import assert_same, make_feeds, make_node_model, make_session, make_variant

pytestmark = needs_gpu

FLOATS = [np.float32, np.float16]
MAPPINGS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
]


def data(*shape, dtype=np.float32):
    values = np.random.default_rng(sum(shape)).normal(0, 1, shape)
    return (values if np.issubdtype(dtype, np.inexact) else abs(values) * 40).astype(dtype)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.int64, np.complex128])
@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pads(mode, dtype):
    x, fill = data(2, 5, 4, 16, dtype=dtype), np.array(7, dtype)
    for pads, axes in [
        (ints(0, 1, 2, 0, 0, 3, 1, 0), None),
        (ints(-2, 11, 40, -1), ints(-1, 1)),
        (ints(1, 1, 1, 1, 0, 0, -3, 2), None),
        (ints(0, 0), ints(2)),
    ]:
        check_op_on_gpu("Pad", [x, pads, fill, axes], mode=mode, rtol=0, atol=0)


def test_pads_an_empty_input_by_a_constant_alone():
    inputs = [data(0, 40), ints(1, 0, 2, 1)]
    check_op_on_gpu("Pad", inputs)
    session = make_session(make_node_model("Pad", inputs, mode="edge"), providers=GPU_ALONE)
    with pytest.raises(tiercel.Error, match="only by a constant"):
        session.run(None, make_feeds(inputs))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("mapping", MAPPINGS)
def test_resizes_in_both_layouts(mapping, mode, dtype):
    region = np.float32([-0.2, 0.1, 0.9, 1.3])
    node = {"mode": mode, "coordinate_transformation_mode": mapping, "extrapolation_value": 9.0}
    check_op_on_gpu(
        "Resize",
        [data(2, 3, 6, 10, dtype=dtype), region, np.float32([2.5, 0.7])],
        axes=[2, 3],
        **node,
    )
    check_op_on_gpu(
        "Resize", [data(2, 6, 5, 16, dtype=dtype), region, None, ints(10, 4)], axes=[2, 1], **node
    )


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
def test_nearest_breaks_ties_as_the_cpu_does(rounding):
    inputs = [data(3, 12, 20, dtype=np.uint8), None, None, ints(3, 6, 30)]
    check_op_on_gpu("Resize", inputs, nearest_mode=rounding)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("antialias", [0, 1])
@pytest.mark.parametrize(
    "sizes", [(3, 5, 9, 8), (3, 5, 2, 8), (5, 5, 3, 8), (4, 2, 13, 3), (2, 7, 4, 8)]
)
def test_resizes_any_axes(sizes, antialias, dtype):
    inputs = [data(3, 5, 9, 8, dtype=dtype), None, None, ints(*sizes)]
    check_op_on_gpu("Resize", inputs, mode="cubic", antialias=antialias, exclude_outside=1)


def test_a_pixel_without_weight_does_not_spread():
    x = data(9, 9)
    x[2, 2], x[6, 5] = np.nan, np.inf
    inputs = [x, None, np.float32([2, 2])]
    check_op_on_gpu("Resize", inputs, mode="linear", coordinate_transformation_mode="asymmetric")


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_tables_follow_the_sizes(mode):
    inputs = [data(9, 8), None, np.float32([2, 3])]
    model, _ = make_variant(
        make_node_model("Resize", inputs, mode=mode), make_feeds(inputs), "weights"
    )
    model, _ = make_variant(model, {"x0": inputs[0]}, "free")
    on_gpu, on_cpu = make_session(model, providers=GPU_ALONE), make_session(model, providers=CPU)
    for shape in [(9, 8), (40, 31), (9, 8), (8, 9)]:
        feeds = {"x0": data(*shape)}
        assert_same(run_thrice(on_gpu, feeds), on_cpu.run(None, feeds))


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_samples_a_grid_that_leaves_the_picture(mode, padding_mode, align_corners):
    grid = data(2, 7, 9, 2) * 1.5
    grid[0, 0, :6, 0] = [np.nan, np.inf, -np.inf, 1e30, 1, -1]
    grid[1, 0] = np.linspace(-1, 1, 9)[:, None]
    node = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    check_op_on_gpu("GridSample", [data(2, 5, 6, 8), grid], **node)
    check_op_on_gpu("GridSample", [data(2, 4, 1, 2, dtype=np.float16), grid], **node)
    check_op_on_gpu("GridSample", [data(2, 1, 0, 2), data(2, 7, 9, 2, dtype=np.float16)], **node)
