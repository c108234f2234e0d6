"""Placement, copies and the GPU's fusions never change the answer: random graphs against NumPy.

TIERCEL_SEEDS=1000:5000 tries other seeds.
"""

import onnx
import pytest

from gpu import GPU, needs_gpu, no_complaints
from one_node import make_session
from random_graphs import MOTIFS, grow
from random_graphs.trials import SEEDS, SEEDS_PER_TEST, check_run, explained, graphs_of

pytestmark = needs_gpu

# The first sizes are queued, recorded and replayed. They return after others have moved memory.
RUNS = (0, 0, 0, 1, 2, 0, 0)


def check_graph(graph, seed):
    model = graph.to_model()
    with explained(lambda: f"seed {seed}:\n{onnx.printer.to_text(model)}"), no_complaints():
        session = make_session(model, optimize=seed % 5 != 0, providers=GPU)
        for run in RUNS:
            check_run(graph, run, session.run(None, graph.feeds(run)))


@pytest.mark.parametrize("first", SEEDS[::SEEDS_PER_TEST])
def test_the_gpu_keeps_the_answer(first):
    for seed in range(first, min(first + SEEDS_PER_TEST, SEEDS.stop)):
        check_graph(grow(seed), seed)


@pytest.mark.parametrize("motif", MOTIFS, ids=lambda motif: motif.__name__)
def test_each_motif_with_each_near_miss(motif):
    for seed, graph in graphs_of(motif):
        check_graph(graph, seed)
