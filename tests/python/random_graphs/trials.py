"""Which graphs the tests try, and how a run's results are judged, on any device."""

import contextlib
import functools
import itertools
import os

import numpy as np

import tiercel

from .motifs import branches, grow, loop

SEEDS = range(*map(int, os.environ.get("TIERCEL_SEEDS", "0:300").split(":")))
SEEDS_PER_TEST = 50
GRAPHS_PER_MOTIF = 12
GRAPHS_PER_MISS = 6


@contextlib.contextmanager
def explained(note):
    """Adds a text, or the one that a function makes, to any failure."""
    try:
        yield
    except (AssertionError, tiercel.Error) as error:
        error.add_note(note() if callable(note) else note)
        raise


def check_run(graph, run, found):
    for value, actual in zip(graph.outputs, found, strict=True):
        expected = value.arrays[run]
        message = f"output {value.name} in run {run}, with the sizes {graph.sizes[run]}"
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), message
        if value.precision > 0:
            tolerance = value.precision * max(value.peak, 1)
            if not (abs(actual - expected) <= tolerance).all():
                np.testing.assert_allclose(actual, expected, 0, tolerance, err_msg=message)
        elif not np.array_equal(actual, expected):
            np.testing.assert_array_equal(actual, expected, message)


def find_graphs(motif, count, miss=None):
    """Graphs of just this motif, with just this near miss if one is named, and their seeds."""
    grown = ((seed, grow(seed, motif, miss)) for seed in range(100 * count))
    fitting = ((seed, g) for seed, g in grown if g.scope.nodes and (not miss or g.misses))
    found = list(itertools.islice(fitting, count))
    assert len(found) == count, f"too few valid graphs have the near miss {miss}"
    return found


@functools.cache
def graphs_of(motif):
    graphs = find_graphs(motif, GRAPHS_PER_MOTIF)
    # The motifs that hold others would offer every near miss again.
    if motif not in (branches, loop):
        for miss in sorted({miss for _, graph in graphs for miss in graph.offered_misses}):
            graphs += find_graphs(motif, GRAPHS_PER_MISS, miss)
    return graphs
