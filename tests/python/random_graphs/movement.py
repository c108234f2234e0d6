"""Motifs that move data and change its type: what simplification, layout and planning act on."""

import ml_dtypes
import numpy as np
from onnx import helper

from .fusions import activate, conv, convolve, pool
from .oracle import require
from .sources import axis_of, exact, floats, picture, tensor

LOWEST = -(2**63)
HIGHEST = 2**63 - 1


def cast(graph, x, dtype):
    return graph.add("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def transpose(graph, x):
    perm = graph.random.sample(range(x.rank), x.rank)
    return graph.add("Transpose", x, **graph.vary({"perm": perm}, default_perm={})), perm


def transposes(graph):
    x, perm = transpose(graph, tensor(graph, 1))
    second = graph.vary(np.argsort(perm).tolist(), repeats=perm, identity_perm=sorted(perm))
    return graph.add("Transpose", graph.inner(x), perm=second)


def unit_transpose(graph):
    x = tensor(graph, 1)
    x = graph.add("Unsqueeze", x, [axis_of(graph, x)])
    return transpose(graph, x)[0]


def shuffle(graph):
    x = picture(graph, ranks=[4])
    groups = graph.pick(1, 2, 2, 3)
    members = x.shape[1] // groups
    size = graph.vary([2, 3], spatial_axes_swapped=[3, 2])
    size = graph.add("Gather", graph.add("Shape", x), size)
    y = graph.add("Reshape", x, graph.add("Concat", [0, groups, members], size, axis=0))
    perm = graph.vary([0, 2, 1, 3, 4], other_perm=[0, 2, 1, 4, 3], identity_perm=[0, 1, 2, 3, 4])
    y = graph.inner(graph.add("Transpose", y, perm=perm))
    target = graph.vary(graph.add("Shape", x), other_shape=[0, groups * members, -1, 1])
    return graph.add("Reshape", y, target)


def idle_node(graph):
    """A node that changes nothing, unless it misses."""
    x = tensor(graph, 1)
    ones = [1] * x.rank
    sizes = graph.vary(ones, adds_axes=[1, *ones], doubles=[2, *ones[1:]], empties=[0, *ones[1:]])
    return graph.pick(
        lambda: graph.add("Expand", x, sizes),
        lambda: graph.add("Tile", x, sizes),
        lambda: graph.add("Reshape", x, graph.vary([0] * x.rank, first_shape=list(x.shape))),
        lambda: graph.add("Concat", *[x] * graph.vary(1, two_parts=2), axis=axis_of(graph, x)),
        lambda: graph.add("Identity", cast(graph, x, x.dtype)),
    )()


def cast_chain(graph):
    x = exact(graph)
    if x.dtype.kind in "iu":
        x = graph.add("Mul", x, graph.constant(graph.pick(1, 7, 101), x.dtype))
    types = ("float32", "float16", "float64", "int64", "int32", "int8", "uint8", "bool", x.dtype)
    for _ in range(graph.pick(2, 3, 4)):
        x = graph.inner(cast(graph, x, graph.pick(*types)))
    return x


def cut(graph, x):
    bounds = (0, 0, 1, 2, -1, -2, 7, -7, LOWEST, 2**31)
    step = graph.pick(1, 1, 1, 2, -1, -2, HIGHEST, LOWEST)
    ends = (*bounds, *[HIGHEST if step > 0 else LOWEST] * 8)
    start = graph.pick(*bounds, *[0 if step > 0 else -1] * 4)
    rest = graph.pick([], *[[[axis_of(graph, x)], [step]]] * 4)
    return graph.add("Slice", x, [start], [graph.pick(*ends)], *rest)


def rearrange(graph, x):
    """One of the operators that a channels-last layout is carried through, or stops at."""
    axis = axis_of(graph, x)
    pads = [graph.pick(0, 1, 2, -1), graph.pick(0, 1)]
    modes = ("edge", "wrap", "constant" if x.dtype.kind != "O" else "edge")
    return graph.pick(
        lambda: cut(graph, x),
        lambda: cut(graph, x),
        lambda: graph.add("Concat", x, graph.pick(x, cut(graph, x)), axis=axis),
        lambda: graph.add(
            "Gather", x, graph.constant(graph.pick([0, -1], [], -1, [[0]])), axis=axis
        ),
        lambda: graph.add("Pad", x, pads, None, [axis], mode=graph.pick(*modes)),
        lambda: graph.pick(*graph.add_many("Split", [x], 2, axis=axis, num_outputs=2)),
        lambda: transpose(graph, x)[0],
        lambda: view(graph, x),
    )()


def view(graph, x):
    return graph.pick(
        lambda: graph.add("Flatten", x, axis=graph.random.randint(-x.rank, x.rank)),
        lambda: graph.add("Reshape", x, graph.pick([-1], [0, -1], [-1, 1], [0, 1, -1], [-1, 2])),
        lambda: graph.add("Unsqueeze", x, [graph.pick(0, -1)]),
        lambda: graph.add("Squeeze", x, *graph.pick([], [[0]], [[-1]])),
    )()


def movement(graph):
    return rearrange(graph, tensor(graph, 1))


def after_window(graph):
    x = conv(graph) if graph.chance(0.6) else pool(graph, picture(graph))
    scales = [1, graph.pick(1, 1, 2)] + [graph.pick(1, 2, 0.5, 1.5) for _ in x.shape[2:]]
    mode = graph.pick("nearest", "linear")
    return graph.pick(
        *[lambda: rearrange(graph, x)] * 4,
        lambda: graph.add("Resize", x, None, graph.constant(scales, np.float32), mode=mode),
        lambda: graph.add("Softmax", x, axis=axis_of(graph, x)),
        lambda: combine(graph, x),
        lambda: cast(graph, x, graph.pick("float16", "float32", "float64")),
    )()


def other_types_after_pool(graph):
    """A maximum is exact, so its channels-last result can go on as integers and booleans."""
    x = graph.input(["N", graph.pick(1, 3, 4), "H", "W"], np.float32)
    x = graph.add("MaxPool", x, kernel_shape=[2, 2], pads=[1, 0, 0, 1])
    zero = graph.constant(1, graph.pick(np.uint8, np.int8, ml_dtypes.int4, ml_dtypes.uint4))
    scale = graph.constant(0.5, np.float32)
    return graph.pick(
        lambda: graph.add(
            "DequantizeLinear", graph.add("QuantizeLinear", x, scale, zero), scale, zero
        ),
        lambda: graph.add("Where", graph.add("Less", x, 0.5), x, graph.input(["W"], x.dtype)),
        lambda: rearrange(graph, cast(graph, x, graph.pick("int32", "int8", "bool"))),
    )()


def concat_in_place(graph):
    """Windows write their results straight into a Concat of channels."""
    x = picture(graph, ranks=[4])
    parts = [x] if graph.vary(False, part_from_elsewhere=True) else []
    for _ in range(graph.pick(2, 3)):
        source = graph.pick(x, *parts)
        if graph.chance(0.25):
            part = graph.add("MaxPool", source, kernel_shape=[3, 3], pads=[1] * 4)
        else:
            part = convolve(graph, source, graph.pick(3, 8, source.shape[1]), keeps_size=True)
        if part.shape == source.shape and graph.chance(0.4):
            part = graph.add("Add", part, source)
        parts.append(graph.inner(part))
    parts += graph.vary([], part_twice=parts[:1])
    whole = graph.add("Concat", *parts, axis=graph.vary(graph.pick(1, -3), other_axis=3))
    return activate(graph, whole) if graph.chance(0.5) else whole


def combine(graph, x):
    sizes = [graph.pick(size, size, 1, "L" if size == 1 else size) for size in x.shape]
    other = graph.reuse(lambda y: y.dtype == x.dtype and y.shape[-1:] == x.shape[-1:])
    if other is None or graph.chance(0.3):
        sizes = [size if x.is_fixed(i) else 1 for i, size in enumerate(sizes)]
        other = graph.input(sizes[graph.pick(0, 1, 2) :], x.dtype)
    return graph.either_order(graph.pick("Add", "Sub", "Mul", "Max", "Min"), x, other)


def broadcast(graph):
    x = graph.pick(floats, floats, exact)(graph)
    require(x.dtype.kind != "b")
    return combine(graph, x)


def overwritten_view(graph):
    """An elementwise node may work in place only if no view of its input is still needed."""
    x = graph.add("Neg", floats(graph, 1))
    alias = graph.inner(graph.add("Unsqueeze", x, [0]))
    changed = activate(graph, graph.pick(x, alias))
    if graph.vary(False, broadcasts_against_itself=True):
        return graph.add("Add", x, graph.add("Reshape", x, graph.pick([-1, 1], [1, -1])))
    return graph.either_order("Sub", changed, graph.pick(x, alias, changed))
