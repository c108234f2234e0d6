"""What keeps small models quick: views of parts, regular indices, fused cells, the plain feed."""

import numpy as np
import pytest

import tiercel
from instruction_sets import check_against_portable
from one_node import (
    assert_same,
    check,
    check_error,
    check_model,
    make_feeds,
    make_node_model,
    make_session,
    make_variant,
    parse_model,
    run,
    run_onnxruntime,
)
from recurrent_nodes import make_inputs, options


def floats(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


def kernels(model, feeds=None):
    """By operator. With `feeds`, all inputs but the first are constants."""
    model = make_variant(model, feeds, "weights")[0] if feeds else model
    return {step.op: step.kernel for step in make_session(model).get_steps()}


NUMBERS = """<int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] back = {-1},
    int64[1] far = {99}, int64[1] early = {-99}, int64 second = {1}, int64[1, 1] last = {-1}>"""


@pytest.mark.parametrize(
    ("cut", "is_view"),
    [
        ("p = Slice(t, one, far, one)", True),
        ("p = Slice(t, back, far, one, one)", True),
        ("p = Slice(t, early, two, one)", True),
        ("p = Slice(t, far, far, one)", True),
        ("p = Gather<axis=1>(t, second)", True),
        ("p = Gather<axis=-2>(t, last)", True),
        ("a, p = Split<axis=1, num_outputs=2>(t)", True),
        ("a, b = Split<axis=1, num_outputs=2>(t) c = Exp(b) p = Sub(c, a)", True),
        ("a = Slice(t, one, far, one) p = Gather<axis=1>(a, second)", True),
        ("p = Slice(t, one, far, two)", False),
        ("p = Slice(t, one, far, one, two)", False),
        ("p = Slice(t, two, early, one, back)", False),
        ("p = Gather<axis=2>(t, second)", False),
    ],
)
@pytest.mark.parametrize("source", ["Identity", "Neg"])
@pytest.mark.parametrize("reader", ["Abs(p)", "Unsqueeze(p, zero)"])
def test_parts_in_one_piece_are_views(cut, is_view, source, reader):
    model = parse_model(
        f"""g (float[1, 4, N] x) => (float[] y) {NUMBERS}
        {{ t = {source}(x) {cut} y = {reader} }}"""
    )
    assert ("tiercel.Part" in kernels(model)) == is_view
    session = make_session(model)
    for columns in (40, 0, 3) if is_view else (40, 3):
        feeds = {"x": floats(1, 4, columns)}
        assert_same(session.run(None, feeds), run(model, feeds, optimize=False))


@pytest.mark.parametrize(
    ("indices", "is_regular"),
    [
        (2, True),
        ([[0]], True),
        ([5, 3, 1], True),
        ([-1, -2], True),
        ([[0, 1, 2], [1, 2, 3]], True),
        ([[4, 4], [2, 2]], True),
        ([-1, 0, 1], False),
        ([0, 1, 3], False),
        ([[0, 1], [1, 3]], False),
    ],
)
def test_a_gather_on_a_grid_is_a_strided_copy(indices, is_regular):
    inputs = [floats(6, 6, 6), np.array(indices)]
    for axis in range(3):
        check("Gather", inputs, np.take(*inputs, axis), axis=axis, variants=("weights",))
    found = kernels(make_node_model("Gather", inputs, axis=2), make_feeds(inputs))
    assert (found["Gather"] == "strided_gather") == is_regular


@pytest.mark.parametrize("indices", [[4, 5, 6], [-7, -6], [6, 3]])
def test_a_grid_beyond_the_data_is_refused(indices):
    check_error("Gather", [floats(6, 2), np.array(indices)], "index from -6 to 5")


@pytest.mark.parametrize(
    ("indices", "is_regular"),
    [
        ([[1]], True),
        ([-1, 2], True),
        (np.moveaxis(np.mgrid[0:3, 1:3, 0:5], 0, -1), True),
        (np.moveaxis(np.mgrid[0:3:2, 0:4:3], 0, -1), True),
        ([[2], [0]], False),
        ([[1], [1]], False),
        ([[0, 0], [0, 1], [0, 3]], False),
    ],
)
@pytest.mark.parametrize("rest", ["y = Abs(s)", "y = Sub(s, t)"])
def test_a_scatter_on_a_grid_is_a_strided_copy(indices, is_regular, rest):
    """It works in place unless its data is read again."""
    indices = np.array(indices)
    x = floats(3, 4, 5)
    updates = floats(*indices.shape[:-1], *x.shape[indices.shape[-1] :])
    model = parse_model(
        f"""g (float[3, 4, 5] x, int64{list(indices.shape)} i, float{list(updates.shape)} u)
        => (float[] y) {{ t = Neg(x) s = ScatterND(t, i, u) {rest} }}"""
    )
    feeds = {"x": x, "i": indices, "u": updates}
    check_model(model, feeds, "reference", variants=("weights",))
    assert (kernels(model, feeds)["ScatterND"] == "strided_scatter") == is_regular


@pytest.mark.parametrize(
    ("weights", "attributes", "is_forward"),
    [
        ((6, 5, 1, 1), {}, True),
        ((6, 1, 3, 3), {"group": 6, "dilations": [2, 1], "pads": [4, 1, 0, 2]}, True),
        ((6, 4, 2, 3), {"group": 2}, True),
        ((6, 1, 3, 3), {"group": 6, "pads": [3, 0, 0, 0]}, False),
        ((6, 1, 3, 3), {"group": 6, "strides": [1, 2]}, False),
        ((6, 1, 3, 3), {"group": 6, "auto_pad": "SAME_UPPER"}, False),
    ],
)
def test_a_transposed_conv_without_a_stride_is_a_conv(weights, attributes, is_forward):
    inputs = [floats(2, 6, 5, 4), floats(*weights), floats(weights[1] * attributes.get("group", 1))]
    check("ConvTranspose", inputs, "onnxruntime", opset=17, variants=("weights",), **attributes)
    found = kernels(make_node_model("ConvTranspose", inputs, **attributes), make_feeds(inputs))
    assert ("Conv" in found) == is_forward


def test_a_convolution_along_a_free_axis_serves_frames_and_recordings_in_turn():
    inputs = [floats(1, 64, 4), floats(48, 64, 3) / 8, floats(48)]
    model = make_node_model("Conv", inputs, opset=17, pads=[1, 1])
    model, _ = make_variant(model, make_feeds(inputs), "weights")
    model, _ = make_variant(model, {"x0": inputs[0]}, "free")
    assert kernels(model)["Conv"].startswith("winograd")
    session = make_session(model)
    for batch, length in [(1, 4), (1, 100), (2, 4), (1, 9), (1, 1)]:
        feeds = {"x0": floats(batch, 64, length)}
        assert_same(session.run(None, feeds), run_onnxruntime(model, feeds), atol=1e-4)


@pytest.mark.parametrize(
    ("bounds", "is_dropped"),
    [
        ("zero, end, one", True),
        ("early, far, zero, one", True),
        ("one, far", False),
        ("far, early, zero, back", False),
        ("zero, far, one", False),
    ],
)
def test_a_slice_of_everything_is_dropped(bounds, is_dropped):
    model = parse_model(
        f"""g (float[3, N] x) => (float[] y) {NUMBERS} {{
        end = Constant<value_ints=[{2**63 - 1}]>() y = Slice(x, {bounds}) }}"""
    )
    assert ("Slice" not in kernels(model)) == is_dropped
    check_model(model, {"x": floats(3, 120)}, "reference", variants=("fixed",))


@pytest.mark.parametrize(("slope", "is_fused"), [((1, 1, 1), True), ((2, 1, 1), False)])
def test_a_convolution_takes_in_a_prelu_of_one_slope(slope, is_fused):
    model = parse_model(
        f"""g (float[1, 3, 4, 4] x, float[2, 3, 1, 1] w, float{list(slope)} s) => (float[] y)
        {{ c = Conv(x, w) y = PRelu(c, s) }}"""
    )
    feeds = {"x": floats(1, 3, 4, 4), "w": floats(2, 3, 1, 1), "s": floats(*slope)}
    check_model(model, feeds, "reference", variants=("weights",))
    assert {"PRelu", "LeakyRelu"}.isdisjoint(kernels(model, feeds)) == is_fused


@pytest.mark.parametrize(("op", "attributes"), [("GRU", {"linear_before_reset": 1}), ("LSTM", {})])
@pytest.mark.parametrize(
    ("sizes", "direction", "lengths", "given"),
    [
        ((33, 1, 8, 4), "bidirectional", None, 7),
        ((1, 2, 3, 17), "forward", None, 3),
        ((4, 5, 2, 9), "reverse", [4, 0, 1, 3, 3], 7),
        ((9, 13, 7, 37), "bidirectional", [9, 9, 8, 7, 7, 7, 2, 9, 5, 1, 1, 4, 6], 6),
        ((2, 2, 5, 230), "forward", [1, 2], 7),
    ],
)
def test_fused_cells(op, attributes, sizes, direction, lengths, given):
    inputs = make_inputs(op, sizes, 1 + (direction == "bidirectional"), lengths)[:given]
    node = options(op, sizes[3], direction=direction, **attributes)
    model = make_node_model(op, inputs, **node)
    assert kernels(model, make_feeds(inputs))[op] == "fused_cells"
    model, feeds = make_variant(model, make_feeds(inputs), "weights")
    check_against_portable(model, feeds)
    swapped = [x if i not in (0, 5, 6) else x.swapaxes(0, 1) for i, x in enumerate(inputs)]
    y, *states = run(model, feeds)
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    check(op, swapped, expected, layout=1, variants=("weights",), **node)


def test_arrays_that_cannot_be_read_in_place_take_the_long_way():
    session = make_session(parse_model("g (float[N] x) => (float[N] y) { y = Neg(x) }"))
    x = floats(4)
    unaligned = np.frombuffer(b"?" + x.tobytes(), np.float32, offset=1)
    for given in (x, x[:0], x[::-1], x.astype(">f4"), unaligned):
        assert_same(session.run(["y"], {"x": given}), [np.float32(-given)])
    with pytest.raises(tiercel.InvalidArgumentError, match="expected float32, found int32"):
        session.run(None, {"x": x.view(np.int32)})
