"""Assembles picture networks layer by layer, with seeded random weights, as ONNX models."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

PICTURE_SHAPE = (3, 224, 224)
CLASSES = 1000


@dataclass(frozen=True)
class Features:
    """A value of the graph, with the channel count that the next layer's weights need."""

    name: str
    channels: int


class Builder:
    """Collects nodes and weights. Each layer keeps its activations near unit size."""

    def __init__(self, batch: int) -> None:
        self.picture = Features("picture", PICTURE_SHAPE[0])
        self._batch = batch
        self._random = np.random.default_rng(0)
        self._nodes: list[onnx.NodeProto] = []
        self._weights: list[TensorProto] = []

    def apply(self, operator: str, source: Features, *others: str, **attributes: Any) -> Features:
        """Adds a node whose result has as many channels as `source`."""
        name = f"{operator.lower()}_{len(self._nodes)}"
        inputs = [source.name, *others]
        self._nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return Features(name, source.channels)

    def convolve(
        self,
        source: Features,
        channels: int,
        kernel: int = 1,
        *,
        stride: int = 1,
        groups: int = 1,
        padded: bool = True,
        bias: bool = False,
    ) -> Features:
        shape = (channels, source.channels // groups, kernel, kernel)
        # A rectifier halves the mean square, which this variance makes up for.
        weights = [self._normal(shape, math.sqrt(2 / math.prod(shape[1:])))]
        if bias:
            weights.append(self._normal([channels], 0.05))
        result = self.apply(
            "Conv",
            source,
            *weights,
            kernel_shape=[kernel] * 2,
            strides=[stride] * 2,
            pads=[kernel // 2 if padded else 0] * 4,
            group=groups,
        )
        return Features(result.name, channels)

    def normalize(self, source: Features, gain: float = 1.0) -> Features:
        shape = [source.channels]
        scale = self._constant(gain * self._random.uniform(0.9, 1.1, shape))
        bias = self._normal(shape, 0.05)
        mean = self._normal(shape, 0.05)
        variance = self._constant(self._random.uniform(0.9, 1.1, shape))
        return self.apply("BatchNormalization", source, scale, bias, mean, variance)

    def relu(self, source: Features) -> Features:
        return self.apply("Relu", source)

    def relu6(self, source: Features) -> Features:
        low = self._constant(np.array(0.0))
        high = self._constant(np.array(6.0))
        return self.apply("Clip", source, low, high)

    def add(self, first: Features, second: Features) -> Features:
        return self.apply("Add", first, second.name)

    def concatenate(self, first: Features, second: Features) -> Features:
        result = self.apply("Concat", first, second.name, axis=1)
        return Features(result.name, first.channels + second.channels)

    def halve(self, source: Features, operator: str = "MaxPool", padding: int = 1) -> Features:
        return self.apply(operator, source, kernel_shape=[3, 3], strides=[2, 2], pads=[padding] * 4)

    def shuffle(self, source: Features, groups: int, side: int) -> Features:
        """Interleaves the groups of channels of a square picture, `side` pixels wide."""
        width = source.channels // groups
        split = self._constant(np.array([self._batch, groups, width, side, side]))
        merged = self._constant(np.array([self._batch, source.channels, side, side]))
        result = self.apply("Reshape", source, split)
        result = self.apply("Transpose", result, perm=[0, 2, 1, 3, 4])
        return self.apply("Reshape", result, merged)

    def average(self, source: Features) -> Features:
        return self.apply("Flatten", self.apply("GlobalAveragePool", source))

    def classify(self, source: Features) -> Features:
        weights = self._normal([CLASSES, source.channels], math.sqrt(1 / source.channels))
        bias = self._normal([CLASSES], 0.05)
        result = self.apply("Gemm", self.average(source), weights, bias, transB=1)
        return Features(result.name, CLASSES)

    def finish(self, name: str, logits: Features) -> onnx.ModelProto:
        # Softmax would squeeze most outputs to nearly zero, and so hide errors from the check.
        picture_shape = [self._batch, *PICTURE_SHAPE]
        logits_shape = [self._batch, logits.channels]
        graph = helper.make_graph(
            self._nodes,
            name,
            [helper.make_tensor_value_info(self.picture.name, TensorProto.FLOAT, picture_shape)],
            [helper.make_tensor_value_info(logits.name, TensorProto.FLOAT, logits_shape)],
            self._weights,
        )
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])

    def _normal(self, shape: Sequence[int], deviation: float) -> str:
        return self._constant(self._random.normal(0, deviation, shape))

    def _constant(self, values: NDArray[Any]) -> str:
        name = f"weight_{len(self._weights)}"
        dtype = np.float32 if values.dtype.kind == "f" else np.int64
        self._weights.append(numpy_helper.from_array(values.astype(dtype), name))
        return name
