"""What a motif starts from: an earlier result of the right kind, or else a new input."""

import numpy as np

OTHER_TYPES = ("int32", "int64", "uint8", "bool", "object")


def new_sizes(graph, rank):
    return [graph.pick(1, 2, 3, 4, 5, "N", "L", "L", "W") for _ in range(rank)]


def tensor(graph, min_rank=0):
    """Of any element type."""
    dtype = graph.pick(None, None, graph.pick(*OTHER_TYPES))
    return graph.reuse(lambda x: x.rank >= min_rank) or graph.input(
        new_sizes(graph, graph.random.randint(min_rank, 4)), dtype
    )


def floats(graph, min_rank=0):
    return graph.reuse(lambda x: x.dtype.kind == "f" and x.rank >= min_rank) or graph.input(
        new_sizes(graph, graph.random.randint(min_rank, 4))
    )


def exact(graph):
    """Numbers that no rounding has touched."""
    dtype = graph.pick(None, None, np.int32, np.int64)
    return graph.reuse(lambda x: x.precision == 0 and x.dtype.kind in "fiub") or graph.input(
        new_sizes(graph, graph.pick(1, 2, 3)), dtype
    )


def rows(graph):
    """Floats whose last axis has one size in all runs."""

    def fits(x):
        return x.dtype.kind == "f" and x.rank > 0 and x.is_fixed(-1)

    width = graph.pick(0, 1, 4, 4, 6, 6, 19)
    front = graph.pick([], ["L"], [width], ["N", "L"], ["N", width], ["N", 2, "L"])
    return graph.reuse(fits) or graph.input([*front, width])


def picture(graph, ranks=(4, 4, 4, 4, 4, 4, 3, 5)):
    """Floats with a batch, fixed channels and spatial axes."""

    def fits(x):
        return x.dtype.kind == "f" and x.rank in ranks and x.is_fixed(1) and 0 < x.shape[1] < 70

    channels = graph.pick(1, 3, 4, 6, 16)
    spatial = graph.pick(["H", "W"], ["H", "W"], ["H", "W"], [channels, channels], [1, 1])
    return graph.reuse(fits) or graph.input(
        ["N", channels, *[2, *spatial][5 - graph.pick(*ranks) :]]
    )


def axis_of(graph, x):
    return graph.random.randrange(-x.rank, x.rank)
