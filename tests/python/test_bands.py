"""Convolutions that run depth first, in bands of lines, against the same steps run one by one."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from instruction_sets import INSTRUCTION_SETS, run_portable
from one_node import assert_same, make_session, run

# Enough pixels that a picture of 16 channels leaves any level 2 cache.
HEIGHT, WIDTH = 151, 139


def make_stack(layers, random, channels=5, tail=None):
    """A layer is (output channels or "each", kernel side, attributes). Sizes are free."""
    nodes, weights, names = [], [], ["x"]
    first_channels = channels
    for index, (outputs, side, attributes) in enumerate(layers):
        groups = channels if outputs == "each" else attributes.get("group", 1)
        outputs = channels if outputs == "each" else outputs
        shape = (outputs, channels // groups, side, side)
        filters = random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]))
        weights.append(numpy_helper.from_array(filters.astype(np.float32), f"w{index}"))
        weights.append(numpy_helper.from_array(random.random(outputs, np.float32), f"b{index}"))
        inputs = [names[-1], f"w{index}", f"b{index}"]
        nodes.append(
            helper.make_node("Conv", inputs, [f"c{index}"], **attributes | {"group": groups})
        )
        names.append(f"y{index}")
        nodes.append(helper.make_node(("Relu", "Tanh")[index % 2], [f"c{index}"], [names[-1]]))
        channels = outputs
    nodes += tail or [helper.make_node("Identity", [names[-1]], ["y"])]
    picture = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["N", first_channels, "H", "W"])
    graph = helper.make_graph(
        nodes, "g", [picture], [helper.make_empty_tensor_value_info("y")], weights
    )
    return helper.make_model(graph), names[1:]


def random_layer(random):
    side = int(random.choice([1, 1, 2, 3, 3, 5]))
    attributes = {
        "strides": random.choice([1, 1, 1, 2, 3], 2).tolist(),
        "dilations": random.choice([1, 1, 2], 2).tolist(),
        "pads": random.choice([0, 1, 2, 9], 4).tolist(),
    }
    return ["each", "each", 3, 17, 24][random.integers(5)], side, attributes


def check_stack(model, between, shapes, random):
    """A value that is asked for is written whole, so asking for all of them rules out bands."""
    one, three = make_session(model), make_session(model, threads=3)
    for shape in shapes:
        feeds = {"x": random.standard_normal(shape, np.float32)}
        expected = one.run(["y", *between], feeds)[:1]
        assert_same(one.run(None, feeds), expected, rtol=0, atol=0)
        assert_same(three.run(None, feeds), expected, rtol=0, atol=0)
    return feeds, expected


@pytest.mark.parametrize("seed", range(16))
def test_random_stacks(seed, monkeypatch):
    monkeypatch.setenv("TIERCEL_ISA", INSTRUCTION_SETS[seed % 3 % len(INSTRUCTION_SETS)])
    random = np.random.default_rng(seed)
    layers = [(40, 1, {}), *(random_layer(random) for _ in range(1 + seed % 4))]
    layers.append(("each", 3, {"pads": [1] * 4}))
    model, between = make_stack(layers, random)
    shapes = [(1, 5, HEIGHT, WIDTH), (0, 5, HEIGHT, WIDTH), (2, 5, 2 * HEIGHT, 97)]
    check_stack(model, between, shapes, random)


@pytest.mark.parametrize("join", ["Add", "Concat"])
def test_the_result_may_join_the_input_of_the_stack(join):
    random = np.random.default_rng(0)
    window = {"pads": [2] * 4}
    layers = [(16, 1, {}), (48, 1, {"group": 2}), ("each", 5, window), (16, 1, {})]
    axis = {"axis": 1} if join == "Concat" else {}
    tail = [helper.make_node(join, ["c3", "y0"], ["y"], **axis)]
    model, between = make_stack(layers, random, tail=tail)
    feeds, expected = check_stack(model, between[:-1], [(2, 5, HEIGHT, WIDTH)], random)
    assert_same(expected, run_portable(model, feeds))


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize(
    "window",
    [
        {"kernel_shape": [3, 3], "strides": [2, 2], "ceil_mode": 1},
        {"kernel_shape": [2, 3], "dilations": [3, 1], "pads": [1, 1, 1, 2]},
    ],
)
def test_pools_take_part(op, window):
    random = np.random.default_rng(0)
    tail = [
        helper.make_node(op, ["y0"], ["p"], **window),
        helper.make_node(op, ["p"], ["y"], **window),
    ]
    model, between = make_stack([(35, 1, {})], random, tail=tail)
    check_stack(model, [*between, "p"], [(2, 5, HEIGHT, WIDTH)], random)


@pytest.mark.parametrize("channels", [3, 8])
def test_the_first_transpose_and_a_channel_shuffle_take_part(channels):
    random = np.random.default_rng(0)
    order = numpy_helper.from_array(np.arange(21).reshape(3, 7).T.flatten())
    tail = [
        helper.make_node("Constant", [], ["order"], value=order),
        helper.make_node("Gather", ["y0", "order"], ["shuffled"], axis=1),
        helper.make_node("MaxPool", ["shuffled"], ["y"], kernel_shape=[2, 2]),
    ]
    model, between = make_stack([(21, 1, {})], random, channels, tail)
    feeds, expected = check_stack(model, [*between, "shuffled"], [(2, channels, 301, 67)], random)
    assert_same(expected, run_portable(model, feeds))


def test_a_picture_that_is_too_small_names_the_layer():
    model, _ = make_stack([(16, 1, {}), ("each", 5, {}), (16, 1, {})], np.random.default_rng(0))
    with pytest.raises(ValueError, match="makes 'c1'"):
        run(model, {"x": np.zeros((1, 5, 3, 9000), np.float32)})
