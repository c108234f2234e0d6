"""Motifs that compute with shapes, which the compiler follows as expressions."""

import numpy as np

from .movement import cast
from .sources import axis_of, exact, tensor


def size_of(graph, x):
    """One of the tensor's sizes, or their product, as a list of one int64."""
    axis = axis_of(graph, x) % x.rank
    return graph.pick(
        lambda: graph.add("Gather", graph.add("Shape", x), [axis - graph.pick(0, x.rank)]),
        lambda: graph.add("Slice", graph.add("Shape", x), [axis], [axis + 1]),
        lambda: graph.add("Slice", graph.add("Shape", x), [axis], [-9], [0], [-9]),
        lambda: graph.add("Shape", x, start=axis, end=axis + 1),
        lambda: graph.add("Reshape", graph.add("Size", x), [1]),
    )()


def formula(graph, x, depth=2):
    """A list of one integer that follows from shapes, and may be negative."""
    if depth == 0 or graph.chance(0.25):
        return size_of(graph, x)
    a = formula(graph, x, depth - 1)
    b = graph.constant([graph.pick(1, 2, 2, 3, 5, 0, -1, -2)])
    b = graph.pick(lambda: b, lambda: b, lambda: formula(graph, tensor(graph, 1), depth - 1))()
    narrow = graph.chance(0.15)
    a, b = (cast(graph, value, np.int32) if narrow else value for value in (a, b))
    result = graph.pick(
        *[lambda op=op: graph.either_order(op, a, b) for op in ("Add", "Sub", "Mul", "Max", "Min")],
        lambda: graph.add("Div", graph.add("Sub", b, a), graph.constant([2], a.dtype)),
        lambda: graph.add("Div", a, b),
        lambda: graph.add("Mod", graph.add("Sub", b, a), b, fmod=graph.pick(0, 1)),
        lambda: graph.add("Where", graph.add(graph.pick("Equal", "Less"), a, b), b, a),
        lambda: graph.add("Where", graph.add("Not", cast(graph, a, bool)), b, a),
    )()
    return cast(graph, result, np.int64) if narrow else result


def scalar(graph, x):
    return graph.add("Squeeze", formula(graph, x), [0])


def size_arithmetic(graph):
    x = tensor(graph, 1)
    parts = [formula(graph, x, 3) for _ in range(graph.pick(1, 2))]
    return graph.add("Concat", *parts, graph.add("Shape", x), axis=0)


def wrapping_arithmetic(graph):
    """Products of sizes that leave their type wrap, as any other products do."""
    dtype = graph.pick(np.int32, np.int64)
    result = cast(graph, size_of(graph, tensor(graph, 1)), dtype)
    for _ in range(graph.pick(1, 2, 3)):
        result = graph.add("Mul", result, graph.constant([graph.pick(40503, 1103515245)], dtype))
    return graph.add("Mod", cast(graph, result, np.int64), [1000])


def computed_reshape(graph):
    x = tensor(graph, 1)
    sizes = [graph.add("Shape", x, start=axis, end=axis + 1) for axis in range(x.rank)]
    if graph.chance(0.5):
        graph.random.shuffle(sizes)
    if len(sizes) > 1 and graph.chance(0.5):
        sizes[-2:] = [graph.add("Mul", *sizes[-2:])]
    position = graph.random.randrange(len(sizes))
    sizes[position] = graph.pick(sizes[position], [-1], [0], formula(graph, x, 1))
    sizes.insert(graph.pick(0, len(sizes)), graph.pick([1], [], []))
    return graph.add(
        "Reshape", x, graph.add("Concat", *sizes, axis=0), allowzero=graph.pick(0, 0, 1)
    )


def computed_parameters(graph):
    x = tensor(graph, 1)
    axis = [axis_of(graph, x)]

    def pair():
        return graph.add("Concat", formula(graph, x, 1), graph.pick([1], size_of(graph, x)), axis=0)

    def cut():
        bounds = [graph.pick(formula(graph, x), [graph.pick(0, 1, -1, 99)]) for _ in range(2)]
        return graph.add("Slice", x, *bounds, axis, [graph.pick(1, 1, 2, -1)])

    def count():
        step = graph.constant(graph.pick(1, 1, 2, -1, -3))
        start = graph.pick(scalar(graph, x), graph.constant(0))
        return graph.add("Range", start, scalar(graph, x), step)

    return graph.pick(
        cut,
        cut,
        count,
        lambda: graph.add("Expand", graph.add("Unsqueeze", x, [-1]), formula(graph, x)),
        lambda: graph.add("Expand", x, pair()),
        lambda: graph.add("Tile", graph.add("Flatten", x, axis=1), pair()),
        lambda: graph.add("Pad", x, pair(), None, axis, mode="edge"),
        lambda: graph.add("ConstantOfShape", pair(), value=np.array([graph.pick(2, 1.5)])),
    )()


def sized_by_data(graph):
    """Positions of nonzero elements, or a picture that is cut to a size which the data gives."""
    x = exact(graph)
    x = graph.add("Reshape", cast(graph, x, bool), [-1])
    positions = graph.add("NonZero", x)
    if graph.chance(0.4):
        return positions
    end = graph.add("Add", graph.add("Mod", graph.add("Shape", positions, start=1), [5]), [1])
    return graph.add("Slice", graph.input(["N", 3, "H", "W"]), [0], end, [graph.pick(0, 2, 3)])
