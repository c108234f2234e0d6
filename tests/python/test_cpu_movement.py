"""The CPU's kernels that move or resample data, and its channel norms, beside the portable ones."""

import itertools

import numpy as np
import pytest

from arrays import ints
from instruction_sets import check_against_portable
from one_node import assert_same, check, make_feeds, make_node_model, parse_model, run


def floats(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def check_node(op, inputs, **attributes):
    check_against_portable(make_node_model(op, inputs, **attributes), make_feeds(inputs))


def between_pools(body, x, **others):
    """`body` takes p to q. The pools give it channels last, and the Concats give it pitches."""
    feeds = {"x": x} | others
    inputs = ", ".join(
        f"{'float' if value.dtype.kind == 'f' else 'int64'}{list(value.shape)} {name}"
        for name, value in feeds.items()
    )
    pool = "MaxPool<kernel_shape=[1, 1]>"
    text = f"""g ({inputs}) => (float[] y, float[] z) {{
        p = {pool}(x)  {body}  r = {pool}(q)
        y = Concat<axis=1>(r, q)  z = Concat<axis=1>(x, p) }}"""
    return parse_model(text), feeds


@pytest.mark.parametrize("rows", [1, 2, 3, 4, 5, 65, 130])
def test_transposes_of_every_narrow_and_ragged_size(rows):
    for columns in (2, 3, 4, 7, 66, 1025, 2049):
        for x in (floats(2, rows, columns), floats(2, columns, rows)):
            check("Transpose", [x], x.transpose(0, 2, 1), perm=[0, 2, 1], variants=("fixed",))


def test_transposes_in_every_order():
    x = floats(3, 2, 9, 5)
    for order in itertools.permutations(range(4)):
        check("Transpose", [x], x.transpose(order), perm=list(order), variants=("free",))


@pytest.mark.parametrize("width", [1, 2, 3, 4, 7, 8, 17, 96, 4097])
def test_runs_of_every_length(width):
    parts = [floats(5, width), floats(5, 3)]
    check("Concat", parts, np.concatenate(parts, 1), axis=1)
    x = floats(7, width + 2)
    bounds = [ints(6, 1), ints(0, -1), ints(0, 1), ints(-2, 1)]
    check("Slice", [x, *bounds], x[6:0:-2, 1:-1])


@pytest.mark.parametrize(("groups", "members"), [(2, 2), (2, 29), (3, 3), (3, 20), (8, 3), (4, 34)])
def test_channel_shuffles(groups, members):
    order = np.arange(groups * members).reshape(groups, members).T.ravel()
    x = floats(2, order.size, 3, 5)
    check_node("Gather", [x, order], axis=1)
    check_against_portable(*between_pools("q = Gather<axis=1>(p, order)", x, order=order))
    order[-2:] = order[-2:][::-1]
    check("Gather", [x, order], x[:, order], axis=1)


@pytest.mark.parametrize("channels", [1, 3, 5, 19])
@pytest.mark.parametrize(
    "mode",
    [
        'mode="nearest"',
        'mode="linear", coordinate_transformation_mode="align_corners"',
        'mode="linear", antialias=1',
        'mode="cubic", exclude_outside=1',
    ],
)
def test_resizing(channels, mode):
    x = floats(2, channels, 9, 14)
    for scales in ([1, 1, 2, 3], [1, 1, 0.4, 1], [1, 2, 1.5, 0.6]):
        body = f"q = Resize<{mode}>(p, , scales)"
        check_against_portable(*between_pools(body, x, scales=np.float32(scales)))


def test_resizing_in_onnx_layout_and_on_threads():
    for mode in ("nearest", "linear"):
        check_node("Resize", [floats(2, 3, 40, 50), None, np.float32([1, 1, 4, 2.5])], mode=mode)


def test_a_tap_without_weight_leaves_an_infinity_alone():
    x = floats(1, 1, 4, 4)
    x[0, 0, 1, 2] = np.inf
    inputs = [x, None, np.float32([1, 1, 2, 2])]
    check_node("Resize", inputs, mode="linear", coordinate_transformation_mode="asymmetric")


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_padding(mode):
    for channels, pads in (
        (3, ints(0, 0, 2, 9, 0, 0, 1, 3)),
        (17, ints(0, 0, -1, 1, 0, 0, 2, -2)),
        (6, ints(0, 1, 0, 0, 0, 4, 0, 0)),
        (4, ints(1, 1, 1, 0, 0, 0, 0, 1)),
    ):
        x = floats(2, channels, 5, 6)
        check_node("Pad", [x, pads, np.float32(7)], mode=mode)
        check_against_portable(*between_pools(f'q = Pad<mode="{mode}">(p, pads)', x, pads=pads))


@pytest.mark.parametrize(("channels", "groups"), [(3, 3), (18, 2), (72, 4), (120, 1)])
@pytest.mark.parametrize("activation", ["Identity", "Relu", "Tanh"])
def test_channel_norms(channels, groups, activation):
    x = floats(2, channels, 23, 19)
    x[1] += np.arange(23, dtype=np.float32)[:, None]
    scale = floats(channels)
    for norm in ("InstanceNormalization", f"GroupNormalization<num_groups={groups}>"):
        body = f"n = {norm}(p, scale, bias)  q = {activation}(n)"
        check_against_portable(*between_pools(body, x, scale=scale, bias=scale[::-1].copy()))


def test_channel_norms_of_awkward_values():
    x = floats(1, 5, 20, 21)
    x[0, 0] = x[0, 0] * 0.01 + 1000
    x[0, 1] *= 1e30
    x[0, 2] = 12345.678
    x[0, 3, 0, 0] = 1e6
    x[0, 4, 19, 3] = np.inf
    body = "q = InstanceNormalization(p, scale, bias)"
    model, feeds = between_pools(body, x, scale=floats(5), bias=floats(5))
    check_against_portable(model, feeds)
    wide = x[:, :4].astype(np.float64)
    deviations = wide - wide.mean((2, 3), keepdims=True)
    expected = deviations / np.sqrt(wide.var((2, 3), keepdims=True) + 1e-5)
    expected = (expected + 1) * floats(5)[:4, None, None]
    assert_same(run(model, feeds)[0][:, :4], expected.astype(np.float32))
