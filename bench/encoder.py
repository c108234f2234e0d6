"""A BERT encoder with seeded random weights, in the nodes that PyTorch's ONNX exporter writes.

The form is that of opset 18, for a model that calls `scaled_dot_product_attention`, with a free
batch and length. It keeps the exporter's detours, since an engine meets them in real files.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

INPUTS = ("input_ids", "attention_mask", "token_type_ids")
HEAD_WIDTH = 64
POSITIONS = 512
EPSILON = 1e-12
SMALLEST_INDEX = -(2**63)
LARGEST_INDEX = 2**63 - 1


@dataclass(frozen=True)
class EncoderSizes:
    """By default, those of BERT-base."""

    layers: int = 12
    heads: int = 12
    words: int = 30522

    @property
    def width(self) -> int:
        return self.heads * HEAD_WIDTH


class _Encoder:
    """Collects nodes and weights. The trained weights have names, by which a twin finds them."""

    def __init__(self, sizes: EncoderSizes) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self._sizes = sizes
        self._random = np.random.default_rng(0)
        self._batch = self._node("Shape", "token_type_ids", start=0, end=1)
        self._length = self._node("Shape", "token_type_ids", start=1, end=2)

    def encode(self) -> None:
        hidden = self._embed()
        mask = self._mask()
        for index in range(self._sizes.layers):
            hidden = self._layer(f"layer{index}", hidden, mask)
        self.nodes[-1].output[0] = "last_hidden_state"
        width = self._sizes.width
        first = self._node("Gather", "last_hidden_state", 0, axis=1)
        weight = self._weight("pooler.weight", (width, width), math.sqrt(1 / width))
        self._node("Tanh", self._node("Gemm", first, weight, self._bias("pooler", width), transB=1))
        self.nodes[-1].output[0] = "pooler_output"

    def _embed(self) -> str:
        def look_up(name: str, rows: int, indices: str) -> str:
            table = self._weight(name, (rows, self._sizes.width), 1)
            return self._node("Gather", table, indices, axis=0)

        places = self._node("Slice", np.arange(POSITIONS)[None], [0], self._length, [1], [1])
        words = look_up("words", self._sizes.words, "input_ids")
        total = self._node("Add", words, look_up("token_types", 2, "token_type_ids"))
        total = self._node("Add", total, look_up("positions", POSITIONS, places))
        return self._normalize("embeddings", total)

    def _mask(self) -> str:
        """Whether a query sees a key, as [batch, 1, length, length]."""
        node = self._node
        entries = node("Range", 0, node("Squeeze", self._batch), 1)
        entries = node("Unsqueeze", node("Unsqueeze", entries, [1, 2]), [3])
        tokens = node("Unsqueeze", node("Range", 0, node("Squeeze", self._length), 1), [0, 1])
        queries = node("And", True, node("GreaterOrEqual", node("Unsqueeze", tokens, [3]), 0))
        keys = node("Unsqueeze", tokens, [2])
        shape = node("Shape", node("Max", entries, keys), start=0)
        indices = [node("Unsqueeze", node("Expand", axis, shape), [-1]) for axis in (entries, keys)]
        is_token = node("Cast", "attention_mask", to=TensorProto.BOOL)
        return node("And", queries, node("GatherND", is_token, node("Concat", *indices, axis=-1)))

    def _layer(self, name: str, hidden: str, mask: str) -> str:
        node = self._node
        width = self._sizes.width
        mixed = self._dense(f"{name}.mix", self._attend(name, hidden, mask), (width, width))
        hidden = self._normalize(f"{name}.attended", node("Add", mixed, hidden))
        wide = self._dense(f"{name}.widen", hidden, (width, 4 * width))
        gate = node("Add", node("Erf", node("Div", wide, math.sqrt(2))), 1.0)
        wide = node("Mul", wide, node("Mul", 0.5, gate))
        narrow = self._dense(f"{name}.narrow", wide, (4 * width, width))
        return self._normalize(f"{name}.result", node("Add", narrow, hidden))

    def _attend(self, name: str, hidden: str, mask: str) -> str:
        node = self._node
        width = self._sizes.width
        split = node("Concat", self._batch, self._length, [-1], [HEAD_WIDTH], axis=0)

        def heads(role: str) -> str:
            projected = self._dense(f"{name}.{role}", hidden, (width, width))
            apart = node("Reshape", projected, split, allowzero=1)
            return node("Transpose", apart, perm=[0, 2, 1, 3])

        queries = heads("query")
        keys = self._swap_last_axes(heads("key"))
        values = heads("value")
        scale = HEAD_WIDTH**-0.25
        scores = node("MatMul", node("Mul", queries, scale), node("Mul", keys, scale))
        scores = node("Add", scores, node("Where", mask, 0.0, np.finfo(np.float32).min))
        shares = node("Softmax", scores, axis=-1)
        shares = node("Where", node("IsNaN", shares), 0.0, shares)
        result = node("Transpose", node("MatMul", shares, values), perm=[0, 2, 1, 3])
        merged = node("Concat", self._batch, self._length, [-1], axis=0)
        return node("Reshape", result, merged, allowzero=1)

    def _swap_last_axes(self, source: str) -> str:
        node = self._node
        shape = node("Shape", source, start=0)
        columns = node("Slice", shape, [-1], [LARGEST_INDEX])
        rows = node("Slice", shape, [-2], [-1])
        leading = node("Slice", shape, [SMALLEST_INDEX], [-2])
        stacked = node("Reshape", source, node("Concat", [-1], rows, columns, axis=0))
        swapped = node("Transpose", stacked, perm=[0, 2, 1])
        return node("Reshape", swapped, node("Concat", leading, columns, rows, axis=0))

    def _dense(self, name: str, source: str, shape: tuple[int, int]) -> str:
        weight = self._weight(f"{name}.weight", shape, math.sqrt(0.5 / shape[0]))
        return self._node("Add", self._node("MatMul", source, weight), self._bias(name, shape[1]))

    def _normalize(self, name: str, source: str) -> str:
        width = self._sizes.width
        scale = self._constant(self._random.uniform(0.9, 1.1, width), f"{name}.weight")
        bias = self._bias(name, width)
        return self._node("LayerNormalization", source, scale, bias, axis=-1, epsilon=EPSILON)

    def _node(self, operator: str, *inputs: ArrayLike, **attributes: Any) -> str:
        """An input that is not a name becomes a constant."""
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        name = f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [name], name, **attributes))
        return name

    def _bias(self, name: str, width: int) -> str:
        return self._weight(f"{name}.bias", (width,), 0.05)

    def _weight(self, name: str, shape: tuple[int, ...], deviation: float) -> str:
        return self._constant(deviation * self._random.standard_normal(shape, np.float32), name)

    def _constant(self, values: ArrayLike, name: str = "") -> str:
        array = np.asarray(values)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        name = name or f"constant_{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(array, name))
        return name


def build_encoder(sizes: EncoderSizes) -> onnx.ModelProto:
    encoder = _Encoder(sizes)
    encoder.encode()
    declare = helper.make_tensor_value_info
    inputs = [declare(name, TensorProto.INT64, ["batch", "length"]) for name in INPUTS]
    outputs = [
        declare("last_hidden_state", TensorProto.FLOAT, ["batch", "length", sizes.width]),
        declare("pooler_output", TensorProto.FLOAT, ["batch", sizes.width]),
    ]
    graph = helper.make_graph(encoder.nodes, "bert", inputs, outputs, encoder.weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 18)])
