"""The operators of opset 21 that random graphs use, in NumPy and after the specification.

A function raises ValueError or IndexError where the node is invalid or its result unspecified.
"""

import functools
import math
from dataclasses import dataclass, field

import ml_dtypes
import numpy as np
from onnx import helper

MAX_ELEMENTS = 20_000


@dataclass
class Node:
    op: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict


@dataclass
class Subgraph:
    inputs: list[str] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)

    def evaluate(self, outer, *arguments):
        arrays = outer | dict(zip(self.inputs, arguments, strict=True))
        for node in self.nodes:
            evaluate(node, arrays)
        return [arrays[name] for name in self.outputs]


def evaluate(node, arrays):
    """Adds the node's results to `arrays`. Floats are computed in float64 and rounded once."""
    inputs = [arrays.get(name) for name in node.inputs]
    if node.op in CONTROL_FLOW:
        results = CONTROL_FLOW[node.op](arrays, *inputs, **node.attributes)
    elif node.op in ROUNDING and inputs[0].dtype.kind == "f":
        wide = [x.astype(float) if x is not None and x.dtype.kind == "f" else x for x in inputs]
        results = np.asarray(ROUNDING[node.op](*wide, **node.attributes), inputs[0].dtype)
    else:
        results = OPERATORS[node.op](*inputs, **node.attributes)
    results = results if isinstance(results, list) else [results]
    for name, result in zip(node.outputs, results, strict=True):
        arrays[name] = np.asarray(result, object if isinstance(result, str) else None)
        require_small(arrays[name].shape)


def require(condition):
    if not condition:
        raise ValueError("invalid or unspecified")


def require_small(shape):
    """Called first where data gives the sizes. Even an empty tensor may have no huge axis."""
    require(math.prod(max(int(size), 1) for size in shape) <= MAX_ELEMENTS)


def _per_channel(values, x):
    require(values.shape == (x.shape[1] if x.ndim > 1 else 1,))
    return values.reshape(-1, *[1] * (x.ndim - 2))


def _taps(x, kernel, fill, pads=None, strides=None, dilations=None, auto_pad="NOTSET"):
    """Yields each position in the kernel, and what lies under it for every output element."""
    rank = len(kernel)
    require(x.ndim == rank + 2)
    strides = np.array(strides or [1] * rank)
    dilations = np.array(dilations or [1] * rank)
    extents = (np.array(kernel) - 1) * dilations + 1
    before, after = np.reshape(pads or [0] * 2 * rank, (2, rank))
    if auto_pad.startswith("SAME"):
        sizes = np.array(x.shape[2:])
        total = np.maximum((-(-sizes // strides) - 1) * strides + extents - sizes, 0)
        before = (total + (auto_pad == "SAME_LOWER")) // 2
        after = total - before
    x = np.pad(x, [(0, 0), (0, 0), *zip(before, after, strict=True)], constant_values=fill)
    slack = x.shape[2:] - extents
    require(slack.min() >= 0)
    for tap in np.ndindex(*kernel):
        first = tap * dilations
        yield tap, x[:, :, *map(slice, first, first + slack + 1, strides)]


def conv(x, w, bias=None, group=1, **window):
    require(x.shape[1] == w.shape[1] * group)
    filters = w.reshape(group, -1, *w.shape[1:])
    y = 0
    for tap, under in _taps(x, w.shape[2:], 0, **window):
        pixels = under.reshape(len(x), group, w.shape[1], math.prod(under.shape[2:]))
        y = y + (filters[..., *tap] @ pixels).reshape(len(x), len(w), *under.shape[2:])
    return y if bias is None else y + _per_channel(bias, y)


def conv_transpose(x, w, bias=None, *, strides, pads):
    require(x.ndim == w.ndim and x.shape[1] == len(w) and min(x.shape[2:]) > 0)
    spans = (np.array(x.shape[2:]) - 1) * strides + 1
    y = np.zeros((len(x), w.shape[1], *(spans + w.shape[2:] - 1)))
    for tap in np.ndindex(*w.shape[2:]):
        y[:, :, *map(slice, tap, spans + tap, strides)] += np.einsum(
            "nc...,co->no...", x, w[..., *tap]
        )
    before, after = np.reshape(pads, (2, -1))
    require((y.shape[2:] - before - after).min() > 0)
    y = y[:, :, *map(slice, before, y.shape[2:] - after)]
    return y if bias is None else y + _per_channel(bias, y)


def max_pool(x, kernel_shape, **window):
    return np.max([under for _, under in _taps(x, kernel_shape, -np.inf, **window)], axis=0)


def average_pool(x, kernel_shape, count_include_pad=0, **window):
    def total(values, fill):
        return sum(under for _, under in _taps(values, kernel_shape, fill, **window))

    return total(x, 0) / total(np.ones_like(x), count_include_pad)


def batch_norm(x, *parameters, epsilon=1e-5):
    scale, bias, mean, variance = (_per_channel(values, x) for values in parameters)
    return (x - mean) / np.sqrt(variance + np.float32(epsilon)) * scale + bias


def resize(x, _region, scales, mode):
    """With the default mapping, `half_pixel`, and the default rounding, `round_prefer_floor`."""
    require(len(scales) == x.ndim and x.size > 0)
    for axis, scale in enumerate(scales):
        length = x.shape[axis]
        at = np.clip((np.arange(int(length * scale)) + 0.5) / scale - 0.5, 0, length - 1)
        at = np.ceil(at - 0.5) if mode == "nearest" else at
        weights = np.maximum(1 - abs(at[:, None] - np.arange(length)), 0)
        x = np.moveaxis(np.tensordot(weights, x, (1, axis)), 0, axis)
    return x


def pad(x, pads, value=None, axes=None, mode="constant"):
    widths = np.zeros((x.ndim, 2), int)
    widths[range(x.ndim) if axes is None else axes] = pads.reshape(2, -1).T
    require_small(x.shape + widths.sum(axis=1))
    crops = np.maximum(-widths, 0)
    require(x.ndim > 0 and (crops.sum(axis=1) <= x.shape).all())
    x = x[*map(slice, crops[:, 0], x.shape - crops[:, 1])]
    if mode == "constant":
        return np.pad(x, widths + crops, constant_values=0 if value is None else value)
    require(((widths + crops).max(axis=1) < x.shape).all())
    return np.pad(x, widths + crops, mode)


def slice_(x, starts, ends, axes=None, steps=None):
    require(starts.ndim == 1 and starts.shape == ends.shape)
    for i, axis in enumerate(range(len(starts)) if axes is None else axes):
        size = x.shape[axis]
        step = 1 if steps is None else int(steps[i])
        start, end = (int(bound[i]) + (size if bound[i] < 0 else 0) for bound in (starts, ends))
        lowest, highest = (0, size) if step > 0 else (-1, size - 1)
        kept = range(min(max(start, 0), highest), min(max(end, lowest), highest), step)
        x = x[(slice(None),) * (axis % x.ndim) + (list(kept),)]
    return x


def gather(x, indices, axis=0):
    require(((-x.shape[axis] <= indices) & (indices < x.shape[axis])).all())
    return np.take(x, indices, axis)


def reshape(x, shape, allowzero=0):
    require(shape.ndim == 1 and shape.min(initial=0) >= -1)
    return x.reshape([size if size or allowzero else x.shape[i] for i, size in enumerate(shape)])


def flatten(x, axis):
    require(-x.ndim <= axis <= x.ndim)
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


def split(x, axis, num_outputs):
    length = -(-x.shape[axis] // num_outputs)
    require(length * (num_outputs - 1) < x.shape[axis])
    return np.split(x, length * np.arange(1, num_outputs), axis)


def tile(x, repeats):
    require(repeats.shape == (x.ndim,))
    require_small([*x.shape, *repeats])
    return np.tile(x, repeats)


def constant_of_shape(shape, value):
    require_small(shape)
    return np.full(shape, value[0])


def range_(start, limit, delta):
    require_small([abs(limit - start)])
    return np.arange(start, limit, delta, start.dtype)


def divide(a, b):
    if a.dtype.kind == "f":
        return a / b
    require(b.all())
    return (a - np.fmod(a, b)) // b


def modulo(a, b, fmod=0):
    require(b.all())
    return np.fmod(a, b) if fmod else np.mod(a, b)


def cast(x, to):
    dtype = helper.tensor_dtype_to_np_dtype(to)
    if x.dtype.kind == "f" and dtype.kind in "iu" and x.size > 0:
        require(np.iinfo(dtype).min <= x.min().item() and x.max().item() < np.iinfo(dtype).max)
    return x.astype(dtype)


def quantize(x, scale, zero):
    limits = ml_dtypes.iinfo(zero.dtype)
    return np.clip(np.rint(x / scale) + int(zero), limits.min, limits.max).astype(zero.dtype)


def gemm(a, b, c, alpha=1.0, beta=1.0, **transposed):
    require(a.ndim == b.ndim == 2)
    product = (a.T if transposed["transA"] else a) @ (b.T if transposed["transB"] else b)
    return alpha * product + beta * np.broadcast_to(c, product.shape)


def softmax(x, axis):
    require(x.ndim > 0)
    powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return powers / powers.sum(axis, keepdims=True)


def reduction(function):
    def reduce(x, axes, keepdims=1):
        require(x.ndim > 0)
        return function(x, tuple(axes), keepdims=bool(keepdims)).astype(x.dtype)

    return reduce


def mean(x, axes, keepdims):
    count = math.prod(x.shape[axis] for axis in axes)
    require(count > 0)
    return x.sum(axes, keepdims=keepdims) / count


def hard_sigmoid(x, alpha=0.2, beta=0.5):
    return np.clip(np.float32(alpha) * x + np.float32(beta), 0, 1)


def clip(x, low=None, high=None):
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


def branch(arrays, condition, then_branch, else_branch):
    return (then_branch if condition.item() else else_branch).evaluate(arrays)


def loop(arrays, trips, condition, *carried, body):
    scanned = []
    while len(scanned) < trips and condition:
        iteration = np.array(len(scanned), np.int64)
        condition, *results = body.evaluate(arrays, iteration, condition, *carried)
        carried = results[: len(carried)]
        scanned.append(results[len(carried) :])
    # Without an iteration, nothing says what shape a scanned output has.
    require(scanned or len(body.outputs) == len(carried) + 1)
    return [*carried, *map(np.stack, zip(*scanned, strict=True))]


CONTROL_FLOW = {"If": branch, "Loop": loop}

# The operators whose float results depend on how they are rounded.
ROUNDING = {
    "Add": np.add,
    "AveragePool": average_pool,
    "BatchNormalization": batch_norm,
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "Div": divide,
    "Erf": np.vectorize(math.erf, otypes=[float]),
    "Exp": np.exp,
    "Gemm": gemm,
    "HardSigmoid": hard_sigmoid,
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "LeakyRelu": lambda x, alpha: np.where(x < 0, np.float32(alpha) * x, x),
    "MatMul": np.matmul,
    "Mul": np.multiply,
    "Pow": np.power,
    "ReduceMean": reduction(mean),
    "ReduceProd": reduction(np.prod),
    "ReduceSum": reduction(np.sum),
    "Resize": resize,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Softmax": softmax,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Tanh": np.tanh,
}

OPERATORS = ROUNDING | {
    "Abs": np.abs,
    "Cast": cast,
    "Clip": clip,
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "ConstantOfShape": constant_of_shape,
    "DequantizeLinear": lambda x, scale, zero: (x.astype(scale.dtype) - int(zero)) * scale,
    "Equal": np.equal,
    "Expand": lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(shape))),
    "Flatten": flatten,
    "Gather": gather,
    "Identity": lambda x: x,
    "Less": np.less,
    "Max": lambda *inputs: functools.reduce(np.maximum, inputs),
    "MaxPool": max_pool,
    "Min": lambda *inputs: functools.reduce(np.minimum, inputs),
    "Mod": modulo,
    "Neg": np.negative,
    "NonZero": lambda x: np.array(np.nonzero(x), np.int64),
    "Not": np.logical_not,
    "Pad": pad,
    "QuantizeLinear": quantize,
    "Range": range_,
    "ReduceMax": reduction(np.max),
    "Relu": lambda x: np.maximum(x, 0),
    "Reshape": reshape,
    "Shape": lambda x, start=0, end=None: np.array(x.shape[start:end], np.int64),
    "Size": lambda x: np.int64(x.size),
    "Slice": slice_,
    "Split": split,
    "Squeeze": lambda x, axes=None: np.squeeze(x, None if axes is None else tuple(axes)),
    "Tile": tile,
    "Transpose": lambda x, perm=None: np.transpose(x, perm),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes)),
    "Where": np.where,
}
