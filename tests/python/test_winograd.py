"""Winograd's method, with each kind of cell and tile that it casts convolutions into, and
the kernels that are tried just before and after it."""

import json
from dataclasses import dataclass, field

import numpy as np
import pytest

import tiercel
from instruction_sets import INSTRUCTION_SETS, run_portable
from one_node import (
    assert_same,
    make_session,
    make_variant,
    parse_model,
    run,
    with_constants,
)

# Relative to the largest output.
TOLERANCE = 1e-5


@dataclass
class Layer:
    op: str
    image: list[int]
    outputs: int
    kernel: list[int]
    attributes: dict[str, object] = field(default_factory=dict)

    def __str__(self):
        return f"{self.op}{self.image}{self.outputs}{self.kernel}".replace(" ", "")

    def model(self, tail):
        """`tail` takes `c`, and its twin `d`, to `y`."""
        random = np.random.default_rng(0)
        channels = [self.outputs, self.image[1]][:: 1 if self.op == "Conv" else -1]
        listed = ", ".join(
            f"{name} = {json.dumps(value)}" for name, value in self.attributes.items()
        )
        call = f"{self.op}<{listed}>" if listed else self.op
        free = ", ".join("?" * len(self.image))
        model = parse_model(
            f"g (float{self.image} x) => (float[{free}] y) "
            f"{{ c = {call}(x, w, b) d = {call}(x, v) {tail} }}"
        )
        w, v = (random.normal(0, 0.1, channels + self.kernel).astype(np.float32) for _ in range(2))
        return with_constants(
            model, w=w, v=v, b=random.normal(size=self.outputs).astype(np.float32)
        )


LAYERS = [
    Layer("Conv", [1, 24, 30, 41], 40, [3, 3], {"pads": [1, 1, 1, 1]}),
    Layer("Conv", [2, 35, 13, 13], 27, [3, 3], {"pads": [0, 2, 1, 3]}),
    Layer("Conv", [1, 67, 4, 5], 69, [3, 3], {"pads": [1, 1, 1, 1]}),
    Layer("Conv", [1, 32, 3, 2], 32, [3, 3], {"pads": [9, 14, 8, 15]}),
    Layer("Conv", [1, 32, 23, 29], 33, [3, 3], {"pads": [2, 3, 2, 3], "dilations": [2, 3]}),
    Layer("Conv", [1, 19, 21, 26], 24, [5, 5], {"auto_pad": "SAME_LOWER"}),
    Layer("Conv", [1, 1, 45, 50], 32, [7, 7], {"pads": [3, 3, 3, 3]}),
    Layer("Conv", [1, 3, 37, 42], 16, [9, 9], {"pads": [4, 4, 4, 4]}),
    Layer("Conv", [2, 16, 29, 35], 3, [9, 9]),
    Layer("Conv", [1, 3, 61, 70], 32, [7, 7], {"pads": [3, 3, 3, 3], "strides": [2, 2]}),
    Layer("Conv", [1, 13, 50, 47], 32, [5, 11], {"pads": [1, 2, 0, 4], "strides": [2, 3]}),
    Layer("Conv", [1, 40, 17, 17], 48, [1, 7], {"pads": [0, 3, 0, 3]}),
    Layer("Conv", [1, 40, 17, 17], 48, [7, 1], {"pads": [3, 0, 3, 0]}),
    Layer("Conv", [2, 33, 401], 31, [7], {"pads": [6, 0]}),
    Layer("ConvTranspose", [1, 32, 15, 19], 16, [4, 4], {"pads": [1] * 4, "strides": [2, 2]}),
    Layer("ConvTranspose", [2, 21, 14, 13], 3, [5, 6], {"pads": [4, 7, 0, 1], "strides": [2, 3]}),
    Layer("ConvTranspose", [1, 32, 20, 20], 24, [3, 3], {"pads": [1, 0, 2, 1]}),
    Layer(
        "ConvTranspose", [1, 40, 21, 27], 17, [3, 3], {"output_padding": [1, 1], "strides": [2, 2]}
    ),
]

# A fused addend and activation; then an output with a pitch.
TAILS = ["e = Abs(d) s = Add(c, e) y = LeakyRelu(s)", "r = Relu(c) y = Concat<axis = 1>(d, r)"]


def kernels_of(model, feeds):
    profiler = tiercel.Profiler()
    options = tiercel.SessionOptions(profiler=profiler)
    tiercel.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    return {step["kernel"] for step in profiler.steps()}


def assert_close(actual, expected):
    assert_same(actual, expected, rtol=0, atol=TOLERANCE * np.abs(expected[0]).max())


def picture(shape):
    return {"x": np.random.default_rng(1).normal(size=shape).astype(np.float32)}


def check_layer(layer, tail, monkeypatch):
    """Returns the names of the kernels that took it."""
    model, feeds = layer.model(tail), picture(layer.image)
    expected = run_portable(model, feeds)
    kernels = set()
    for name in INSTRUCTION_SETS:
        monkeypatch.setenv("TIERCEL_ISA", name)
        results = run(model, feeds)
        assert_close(results, expected)
        assert_same(run(model, feeds, threads=3), results, rtol=0, atol=0)
        kernels |= kernels_of(model, feeds)
    return kernels


@pytest.mark.parametrize("tail", TAILS, ids=["addend", "pitch"])
@pytest.mark.parametrize("layer", LAYERS, ids=str)
def test_matches_portable_kernel(layer, tail, monkeypatch):
    kernels = check_layer(layer, tail, monkeypatch)
    assert any(name.startswith("winograd") for name in kernels), kernels


@pytest.mark.parametrize("tail", TAILS, ids=["addend", "pitch"])
@pytest.mark.parametrize(
    ("attributes", "tiles"),
    [
        ({}, True),
        ({"auto_pad": "SAME_UPPER"}, True),
        ({"strides": [3, 2]}, False),
        ({"pads": [0, 0, 0, 1]}, False),
        ({"dilations": [2, 1]}, False),
        ({"output_padding": [1, 0]}, False),
        ({"output_shape": [9, 20]}, False),
    ],
)
def test_windows_that_tile_the_output(attributes, tiles, tail, monkeypatch):
    layer = Layer("ConvTranspose", [2, 11, 5, 7], 19, [2, 3], {"strides": [2, 3]} | attributes)
    assert ("upsampling" in check_layer(layer, tail, monkeypatch)) == tiles


LARGELY_PADDING = [
    Layer("Conv", [2, 67, 7, 9], 37, [3, 3], {"pads": [6] * 4, "dilations": [6, 6]}),
    Layer("Conv", [1, 64, 5, 4], 9, [3, 3], {"pads": [12] * 4, "dilations": [12, 12]}),
    Layer("Conv", [3, 65, 1, 2], 21, [3, 3], {"auto_pad": "SAME_LOWER", "strides": [1, 2]}),
    Layer("Conv", [2, 70, 11], 19, [4], {"pads": [20, 9], "dilations": [7], "strides": [2]}),
    Layer(
        "Conv",
        [2, 64, 9, 8],
        50,
        [2, 3],
        {"pads": [13, 7, 2, 9], "dilations": [6, 5], "strides": [3, 2]},
    ),
]


@pytest.mark.parametrize("tail", TAILS, ids=["addend", "pitch"])
@pytest.mark.parametrize("layer", LARGELY_PADDING, ids=str)
def test_taps_in_the_padding_are_left_out(layer, tail, monkeypatch):
    assert "tapwise" in check_layer(layer, tail, monkeypatch)


def test_a_wide_dilation_takes_any_batch_and_picture():
    layer = LARGELY_PADDING[-1]
    model, _ = make_variant(layer.model(TAILS[0]), picture(layer.image), "free")
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = layer.image[1]
    session = make_session(model)
    assert "tapwise" in kernels_of(model, picture(layer.image))
    for shape in ([1, 64, 40, 37], [3, 64, 1, 1], [2, 64, 9, 8]):
        assert_close(session.run(None, picture(shape)), run_portable(model, picture(shape)))
    assert session.run(None, picture([0, 64, 9, 8]))[0].shape == (0, 50, 6, 7)


@pytest.mark.parametrize("layer", [LAYERS[index] for index in (0, 4, 7, 9, 14)], ids=str)
def test_sizes_change_between_runs(layer):
    model, _ = make_variant(layer.model(TAILS[0]), picture(layer.image), "free")
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_value = layer.image[1]
    session = make_session(model, threads=2)
    for batch, height, width in [(1, 9, 40), (3, 1, 1), (1, 33, 2), (2, 18, 23)]:
        feeds = picture([batch, layer.image[1], height, width])
        assert_close(session.run(None, feeds), run_portable(model, feeds))
