"""The benchmark's networks in PyTorch, with the weights of their ONNX files.

They make the calls of torchvision's ResNet and of Hugging Face's BERT, without the modules around
them, which only cost time. Pictures and filters have their channels last.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import onnx
import torch
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from torch import Tensor
from torch.nn import functional

from bench.encoder import EPSILON, HEAD_WIDTH

Twin = Callable[..., Sequence[Tensor]]


def to_tensor(array: NDArray[Any], device: str) -> Tensor:
    tensor = torch.tensor(array, device=device)
    return tensor.contiguous(memory_format=torch.channels_last) if tensor.ndim == 4 else tensor


def _layer_of(node: onnx.NodeProto) -> Callable[..., Any]:
    """Relu and Add overwrite their first input, which nothing else in a ResNet reads."""
    given = {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}
    window = {"stride": given.get("strides"), "padding": given.get("pads", [])[:2]}
    layers: dict[str, Callable[..., Any]] = {
        "Add": Tensor.add_,
        "BatchNormalization": lambda source, scale, bias, mean, variance: functional.batch_norm(
            source, mean, variance, scale, bias
        ),
        "Conv": partial(functional.conv2d, **window),
        "Flatten": partial(torch.flatten, start_dim=1),
        "Gemm": functional.linear,
        "GlobalAveragePool": partial(functional.adaptive_avg_pool2d, output_size=1),
        "MaxPool": partial(functional.max_pool2d, kernel_size=given.get("kernel_shape"), **window),
        "Relu": torch.relu_,
    }
    return layers[node.op_type]


def _resnet(graph: onnx.GraphProto, weights: Mapping[str, Tensor]) -> Twin:
    steps = [(_layer_of(node), list(node.input), node.output[0]) for node in graph.node]
    source = graph.input[0].name
    result = graph.output[0].name

    def forward(picture: Tensor) -> Sequence[Tensor]:
        values = {**weights, source: picture}
        for layer, inputs, output in steps:
            values[output] = layer(*[values[name] for name in inputs])
        return [values[result]]

    return forward


class _Bert:
    def __init__(self, weights: Mapping[str, Tensor]) -> None:
        self._tables = [weights[name] for name in ("words", "token_types", "positions")]
        self._places = torch.arange(len(weights["positions"]), device=weights["words"].device)
        self._layers = [name.partition(".")[0] for name in weights if name.endswith("query.bias")]
        self._pairs = {}
        for name in (name.removesuffix(".bias") for name in weights if name.endswith(".bias")):
            weight = weights[f"{name}.weight"]
            # MatMul's weights are the transpose of a linear layer's.
            is_matmul = weight.ndim == 2 and name != "pooler"
            weight = weight.T.contiguous() if is_matmul else weight
            self._pairs[name] = (weight, weights[f"{name}.bias"])

    def __call__(self, words: Tensor, is_token: Tensor, types: Tensor) -> Sequence[Tensor]:
        indices = (words, types, self._places[: words.shape[1]])
        first, second, third = map(functional.embedding, indices, self._tables)
        hidden = self._normalize("embeddings", first + second + third)
        # Given booleans, attention would turn them into numbers again in every layer.
        mask = torch.zeros_like(is_token, dtype=hidden.dtype).masked_fill_(
            is_token == 0, -torch.inf
        )
        mask = mask[:, None, None, :]
        for name in self._layers:
            mixed = self._dense(f"{name}.mix", self._attend(name, hidden, mask))
            hidden = self._normalize(f"{name}.attended", mixed + hidden)
            wide = functional.gelu(self._dense(f"{name}.widen", hidden))
            hidden = self._normalize(f"{name}.result", self._dense(f"{name}.narrow", wide) + hidden)
        return [hidden, self._dense("pooler", hidden[:, 0]).tanh()]

    def _attend(self, name: str, hidden: Tensor, mask: Tensor) -> Tensor:
        split = (*hidden.shape[:2], -1, HEAD_WIDTH)
        queries, keys, values = (
            self._dense(f"{name}.{role}", hidden).view(split).transpose(1, 2)
            for role in ("query", "key", "value")
        )
        result = functional.scaled_dot_product_attention(queries, keys, values, mask)
        return result.transpose(1, 2).reshape(hidden.shape)

    def _dense(self, name: str, source: Tensor) -> Tensor:
        return functional.linear(source, *self._pairs[name])

    def _normalize(self, name: str, source: Tensor) -> Tensor:
        return functional.layer_norm(source, source.shape[-1:], *self._pairs[name], eps=EPSILON)


def make_twin(model: onnx.ModelProto, device: str) -> Twin:
    """It takes the model's inputs, and gives its outputs, in their order."""
    graph = model.graph
    weights = {
        weight.name: to_tensor(numpy_helper.to_array(weight), device)
        for weight in graph.initializer
    }
    return _Bert(weights) if graph.name == "bert" else _resnet(graph, weights)
