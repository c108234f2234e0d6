"""The table of motifs, those that hold other motifs in subgraphs, and how a graph is grown."""

import numpy as np

from . import fusions, movement, sizes
from .graph import Graph
from .oracle import require
from .sources import floats, tensor


def condition(graph):
    return graph.pick(
        lambda: graph.input([], bool),
        lambda: graph.constant(graph.chance(0.5), bool),
        lambda: graph.add(
            graph.pick("Equal", "Less"), sizes.scalar(graph, tensor(graph, 1)), graph.constant(2)
        ),
    )()


def nested(graph, is_wanted):
    """The result of some motif that fits, under a name of the subgraph's own."""
    for _ in range(4):
        result = graph.attempt(pick_motif(graph))
        if result is not None and is_wanted(result):
            return graph.add("Identity", result)
    raise ValueError("no motif fits")


def branches(graph):
    x = tensor(graph)
    graph.pool.append(x)
    bodies = []
    for _ in range(2):
        with graph.subgraph() as (body, _):
            passed = graph.add("Identity", x)
            result = nested(graph, lambda y: y.dtype == x.dtype and y.rank == x.rank)
            body.outputs = [result.name, passed.name][:: graph.pick(1, 1, -1)]
        bodies.append(body)
    results = graph.add_many(
        "If", [condition(graph)], 2, then_branch=bodies[0], else_branch=bodies[1]
    )
    graph.outputs.append(results[1])
    return results[0]


def loop(graph):
    """Carries two values, which may trade places or grow, and may stack a third."""
    first = floats(graph, 1)
    initial = [graph.constant(True, bool), first, graph.add("Tanh", first)]
    with graph.subgraph(graph.constant(0), *initial) as (body, (index, going, a, b)):
        graph.pool.append(b)
        # Later iterations see rounded numbers.
        a.precision = b.precision
        changed = graph.pick(
            lambda: graph.add(
                "Tanh", nested(graph, lambda y: (y.dtype, y.rank) == (a.dtype, a.rank))
            ),
            lambda: graph.add("Concat", a, first, axis=-1),
            lambda: graph.add("Add", a, movement.cast(graph, index, a.dtype)),
            lambda: graph.add("Identity", a),
        )()
        going = graph.pick(going, graph.add("Less", index, graph.constant(1)))
        results = [going, *graph.pick([changed, b], [b, changed])]
        results += graph.pick([], [], [index], [b], [graph.add("Shape", a)])
        body.outputs = [graph.add("Identity", result).name for result in results]
    trips = graph.pick(
        lambda: graph.constant(graph.pick(0, 1, 3)),
        lambda: graph.add("Min", sizes.scalar(graph, first), graph.constant(3)),
    )()
    results = graph.add_many("Loop", [trips, *initial], len(results) - 1, body=body)
    graph.outputs += results[1:]
    return results[0]


# Each motif, and how often it is tried.
MOTIFS = {
    fusions.attention: 1,
    fusions.batch_norm: 3,
    fusions.conv: 1,
    fusions.conv_affine: 3,
    fusions.gated_hard_swish: 1,
    fusions.gelu: 1,
    fusions.gemm: 2,
    fusions.host_activation: 3,
    fusions.layer_norm: 2,
    fusions.padded_window: 4,
    fusions.product_bias: 3,
    fusions.residual: 3,
    fusions.spatial_mean: 2,
    fusions.spelt_hard_swish: 2,
    fusions.swish: 1,
    movement.after_window: 5,
    movement.broadcast: 3,
    movement.cast_chain: 2,
    movement.concat_in_place: 3,
    movement.idle_node: 2,
    movement.movement: 3,
    movement.other_types_after_pool: 1,
    movement.overwritten_view: 2,
    movement.shuffle: 3,
    movement.transposes: 2,
    movement.unit_transpose: 1,
    sizes.computed_parameters: 4,
    sizes.computed_reshape: 3,
    sizes.size_arithmetic: 2,
    sizes.sized_by_data: 1,
    sizes.wrapping_arithmetic: 1,
    branches: 2,
    loop: 2,
}


def pick_motif(graph):
    # Subgraphs stop nesting once the graph is large.
    require(len(graph.values) < 600)
    return graph.random.choices(list(MOTIFS), list(MOTIFS.values()))[0]


def grow(seed, only=None, only_miss=None):
    """A graph of a few random motifs, or of one instance of the motif `only`."""
    graph = Graph(seed, only_miss)
    remaining = 1 if only else graph.pick(2, 3, 5, 7)
    results = []
    for _ in range(30):
        if len(results) == remaining or len(graph.values) >= 500:
            break
        result = graph.attempt(only or pick_motif(graph))
        results += [] if result is None else [result]
    used = {name for node in graph.scope.nodes for name in node.inputs}
    graph.outputs += [y for y in results if y.name not in used or graph.chance(0.1)]
    graph.outputs = list(dict.fromkeys(graph.outputs)) or [graph.input([2], np.float32)]
    return graph
