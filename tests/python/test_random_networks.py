"""Seeded random picture networks with free sizes, rich in near misses of the fusions.

Each runs at two sizes, with and without rewrites, against ONNX Runtime without its own.
"""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import tiercel


class Network:
    """Grows a graph by random layers, each on a random earlier tensor."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.nodes = []
        self.constants = []
        self.input_channels = self.pick(1, 3, 16)
        # Each is a name, its channels, and a tag that tensors of one height and width share.
        self.tensors = [("x", self.input_channels, "x")]
        layers = [self.conv] * 5 + [
            self.activation,
            self.activation,
            self.arithmetic,
            self.batch_norm,
            self.join,
            self.join,
            self.reshape_picture,
            self.squeeze_and_excite,
            self.take_channels,
        ]
        for _ in range(self.pick(4, 9, 14)):
            source = self.pick(*self.tensors, *[self.tensors[-1]] * len(self.tensors) * 2)
            self.tensors.append(self.pick(*layers)(*source))

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def constant(self, values, dtype=np.float32):
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def normal(self, *shape, scale=1.0):
        return self.constant(self.random.standard_normal(shape) * scale)

    def add(self, op, *inputs, **attributes):
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    def conv(self, x, channels, size):
        groups = self.pick(1, 1, channels, 2 - channels % 2)
        outputs = channels if groups == channels else groups * self.pick(3, 8, 17)
        outputs = self.pick(outputs, channels)
        kernel, stride = self.pick(1, 3, 3, 5), self.pick(1, 1, 1, 2)
        depth = channels // groups
        inputs = [x, self.normal(outputs, depth, kernel, kernel, scale=depth**-0.5 / kernel)]
        inputs += [self.normal(outputs)] * self.pick(0, 1)
        y = self.add("Conv", *inputs, group=groups, pads=[kernel // 2] * 4, strides=[stride] * 2)
        return y, outputs, size if stride == 1 else y

    def activation(self, x, channels, size):
        op = self.pick("Relu", "Sigmoid", "HardSigmoid", "HardSwish", "LeakyRelu", "Tanh", "Clip")
        bounds = [self.constant(-0.5), self.constant(1)] if op == "Clip" else []
        y = self.add(op, x, *bounds)
        return self.add("Mul", x, y) if self.pick(0, 0, 1) else y, channels, size

    def arithmetic(self, x, channels, size):
        operands = [x, self.normal(*self.pick((), (1,), (channels, 1, 1), (1, channels, 1, 1)))]
        op = self.pick("Add", "Mul", "Sub", "Max")
        return self.add(op, *operands[:: self.pick(1, -1)]), channels, size

    def batch_norm(self, x, channels, size):
        statistics = [self.normal(channels) for _ in range(3)]
        variance = self.constant(self.random.uniform(0.5, 2, channels))
        return self.add("BatchNormalization", x, *statistics, variance), channels, size

    def join(self, x, channels, size):
        other, other_channels, _ = self.pick(*[t for t in self.tensors if t[2] == size])
        if other_channels == channels and self.pick(0, 1, 1):
            return self.add("Add", *[x, other][:: self.pick(1, -1)]), channels, size
        return self.add("Concat", other, x, axis=self.pick(1, -3)), channels + other_channels, size

    def reshape_picture(self, x, channels, _size):
        window = {"kernel_shape": [3, 3], "pads": [1] * 4, "strides": [self.pick(1, 2)] * 2}
        pads = self.constant([0, 0, 1, 0, 0, 0, 2, 1], np.int64)
        backward = [self.constant([value], np.int64) for value in (-1, -(2**63), 3, -2)]
        y = self.pick(
            lambda: self.add("MaxPool", x, **window, ceil_mode=self.pick(0, 1)),
            lambda: self.add("AveragePool", x, **window, count_include_pad=self.pick(0, 1)),
            lambda: self.add("Pad", x, pads, mode=self.pick("constant", "edge")),
            lambda: self.add("Resize", x, "", self.constant([1, 1, 2, 1.5]), mode="linear"),
            lambda: self.add("Transpose", x, perm=[0, 1, 3, 2]),
            lambda: self.add("Slice", x, *backward),
            lambda: self.add("Concat", x, x, axis=self.pick(2, 3)),
            lambda: self.add("ConvTranspose", x, self.normal(channels, channels, 2, 3, scale=0.1)),
        )()
        return y, channels, y

    def squeeze_and_excite(self, x, channels, size):
        gate = self.add("ReduceMean", x, self.constant([2, 3], np.int64))
        gate = self.add("Conv", gate, self.normal(channels, channels, 1, 1, scale=channels**-0.5))
        return self.add(self.pick("Mul", "Add"), gate, x), channels, size

    def take_channels(self, x, channels, size):
        bounds = [self.constant([value], np.int64) for value in (channels // 2, channels, 1)]
        return self.add("Slice", x, *bounds), channels - channels // 2, size

    def serialize(self):
        outputs = sorted({self.tensors[-1][0], self.pick(*self.tensors[1:])[0]})
        shape = ["N", self.input_channels, "H", "W"]
        graph = helper.make_graph(
            self.nodes,
            "random",
            [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
            self.constants,
        )
        opsets = [helper.make_opsetid("", 19)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()


def open_session(engine, model, level):
    options = engine.SessionOptions()
    options.graph_optimization_level = getattr(engine.GraphOptimizationLevel, level)
    options.log_severity_level = 3
    return engine.InferenceSession(model, options)


@pytest.mark.parametrize("seed", range(300))
def test_rewrites_keep_the_answer(seed):
    network = Network(seed)
    model = network.serialize()
    peer = open_session(onnxruntime, model, "ORT_DISABLE_ALL")
    ours = [open_session(tiercel, model, level) for level in ("ORT_DISABLE_ALL", "ORT_ENABLE_ALL")]
    for batch, height, width in ((2, 13, 18), (1, 5, 3)):
        shape = (batch, network.input_channels, height, width)
        feeds = {"x": network.random.standard_normal(shape, np.float32)}
        expected = peer.run(None, feeds)
        for session in ours:
            for found, wanted in zip(session.run(None, feeds), expected, strict=True):
                tolerance = 1e-4 * np.abs(wanted).max()
                np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance, strict=True)
