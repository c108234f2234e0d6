"""Tiny transformer layers in the nodes that exporters write, and a check of their rewrites.

    net = Net(x=("batch", "length", 8))
    y = net.Relu(net.dense(net.x, 8, 4) * 0.5)
    steps = net.check(y, {"batch": 2, "length": 3})

An operand that is not a Term becomes a constant.
"""

from collections import Counter
from dataclasses import dataclass
from functools import partial

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from one_node import assert_same, make_session

LOWEST = float(np.finfo(np.float32).min)
END = 2**63 - 1


@dataclass(frozen=True)
class Term:
    net: "Net"
    name: str

    def __add__(self, other):
        return self.net.Add(self, other)

    def __sub__(self, other):
        return self.net.Sub(self, other)

    def __mul__(self, other):
        return self.net.Mul(self, other)

    def __matmul__(self, other):
        return self.net.MatMul(self, other)

    def size(self, axis):
        return self.net.Shape(self, start=axis, end=axis + 1)

    def reshape(self, *sizes):
        return self.net.Reshape(self, self.net.sizes(*sizes))

    def permute(self, *order):
        return self.net.Transpose(self, perm=order)

    def unsqueeze(self, *axes):
        return self.net.Unsqueeze(self, axes)

    def cut(self, start, end=END, step=1, axis=-1):
        return self.net.Slice(self, self.net.sizes(start), self.net.sizes(end), [axis], [step])


class Net:
    """Inputs hold floats, but for "ids" and "padding", which hold integers."""

    def __init__(self, **inputs):
        self._inputs = inputs
        self._nodes = []
        self._constants = []
        self._random = np.random.default_rng(0)

    def __getattr__(self, name):
        return Term(self, name) if name in self._inputs else partial(self._add, name)

    def constant(self, value):
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self._constants.append(numpy_helper.from_array(array, f"c{len(self._constants)}"))
        return Term(self, self._constants[-1].name)

    def weights(self, *shape):
        return self.constant(self._random.standard_normal(shape) / np.sqrt(shape[0]))

    def sizes(self, *sizes):
        return self.Concat(*(size if isinstance(size, Term) else [size] for size in sizes), axis=0)

    def count(self, start, end):
        return self.Range(*(self.Squeeze(self.sizes(bound)) for bound in (start, end)), 1)

    def dense(self, x, depth, width, *, bias=True):
        product = x @ self.weights(depth, width)
        return product + self.weights(width) if bias else product

    def heads(self, x, depth):
        return x.reshape(x.size(0), x.size(1), -1, depth).permute(0, 2, 1, 3)

    def attend(self, queries, keys, values, mask=lambda scores: scores):
        return self.Softmax(mask(queries @ keys.permute(0, 1, 3, 2) * 0.4)) @ values

    def model(self, *outputs, opset=23):
        inputs = [
            helper.make_tensor_value_info(name, _element_type(name), shape)
            for name, shape in self._inputs.items()
        ]
        results = [helper.make_empty_tensor_value_info(output.name) for output in outputs]
        graph = helper.make_graph(self._nodes, "layers", inputs, results, self._constants)
        imports = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=imports, ir_version=10)

    def feeds(self, sizes):
        """`sizes` has a number for each name of a size, and may have an input's shape or value."""
        feeds = {}
        for name, declared in self._inputs.items():
            given = sizes.get(name) if name in sizes else tuple(sizes.get(n, n) for n in declared)
            if isinstance(given, np.ndarray):
                feeds[name] = given
            elif _element_type(name) == TensorProto.INT64:
                feeds[name] = self._random.integers(0, 2, given)
            else:
                feeds[name] = self._random.standard_normal(given, np.float32)
        return feeds

    def check(self, outputs, *runs):
        """Compares each run with the graph as it is written. Counts the steps by operator."""
        model = self.model(*(outputs if isinstance(outputs, list) else [outputs]))
        plain, rewritten = make_session(model, optimize=False), make_session(model, threads=2)
        for sizes in runs:
            feeds = self.feeds(sizes)
            assert_same(rewritten.run(None, feeds), plain.run(None, feeds))
        return Counter(step.op.removeprefix("tiercel.") for step in rewritten.get_steps())

    def _add(self, op, *operands, outputs=1, **attributes):
        inputs = [(x if isinstance(x, Term) else self.constant(x)).name for x in operands]
        names = [f"v{len(self._nodes)}_{index}" for index in range(outputs)]
        self._nodes.append(helper.make_node(op, inputs, names, **attributes))
        return Term(self, names[0]) if outputs == 1 else [Term(self, name) for name in names]


def _element_type(name):
    return TensorProto.INT64 if name in ("ids", "padding") else TensorProto.FLOAT
