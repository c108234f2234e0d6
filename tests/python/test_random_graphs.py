"""A rewrite never changes the answer: random graphs against NumPy and ONNX Runtime.

Each session meets several sets of sizes in turn. To try more seeds than these, or to repeat one:

    TIERCEL_SEEDS=1000:50000 pytest tests/python/test_random_graphs.py -k answer
"""

import re

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime.capi import onnxruntime_pybind11_state as ort_errors

import tiercel
from instruction_sets import using_instruction_set
from one_node import make_session, plain_onnxruntime_options
from random_graphs import MOTIFS, fusions, grow, movement, sizes
from random_graphs.trials import SEEDS, SEEDS_PER_TEST, check_run, explained, graphs_of

# The last run returns to the first sizes, and finds what the others left behind.
RUNS = (0, 1, 2, 0)


def open_sessions(model, seed):
    """Yields a label and a session for each way of compiling the model."""
    fast = ("avx512", "avx2", "sse4", "generic")[seed % 4]
    ways = [("portable", False), (fast, True)]
    ways += {0: [(fast, False)], 1: [("portable", True)]}.get(seed % 5, [])
    for instruction_set, optimize in ways:
        with using_instruction_set(instruction_set):
            session = make_session(model, optimize=optimize, threads=1 + (seed % 16 == 0))
        yield f"{instruction_set}, optimize={optimize}", session


def check_tiercel(graph, model, seed):
    for label, session in open_sessions(model, seed):
        with explained(f"with {label}"):
            results = {}
            for run in RUNS:
                results[run] = session.run(None, graph.feeds(run))
                check_run(graph, run, results[run])
            # Asking for one output skips the steps that only the others need.
            alone = session.run([graph.outputs[-1].name], graph.feeds(1))[0]
            np.testing.assert_array_equal(alone, results[1][-1])


def check_onnxruntime(graph, model):
    """Returns whether ONNX Runtime could run the model: it refuses many valid ones."""
    if any(value.dtype.kind == "O" for value in graph.values.values()):
        return False  # It loses strings when it repeats them.
    options = plain_onnxruntime_options()
    # It would take sizes of one name to be equal.
    options.enable_mem_reuse = False
    runs = [run for run in set(RUNS) if all(x.size > 0 for x in graph.feeds(run).values())]
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        results = {run: session.run(None, graph.feeds(run)) for run in runs}
    except (ort_errors.Fail, ort_errors.InvalidArgument, ort_errors.NotImplemented):
        return False
    with explained("with ONNX Runtime"):
        for run, found in results.items():
            check_run(graph, run, found)
    return len(runs) > 0


def check_graph(graph, seed):
    """Returns whether ONNX Runtime was among the witnesses."""
    model = graph.to_model()
    with explained(
        lambda: f"seed {seed}, near misses {graph.misses}:\n{onnx.printer.to_text(model)}"
    ):
        check_tiercel(graph, model, seed)
        return check_onnxruntime(graph, model)


@pytest.mark.parametrize("first", SEEDS[::SEEDS_PER_TEST])
def test_rewrites_keep_the_answer(first):
    seeds = range(first, min(first + SEEDS_PER_TEST, SEEDS.stop))
    witnessed = sum(check_graph(grow(seed), seed) for seed in seeds)
    assert witnessed >= len(seeds) // 2


@pytest.mark.parametrize("motif", MOTIFS, ids=lambda motif: motif.__name__)
def test_each_motif_with_each_near_miss(motif):
    for seed, graph in graphs_of(motif):
        check_graph(graph, seed)


# A motif, and an operator in it that a rewrite takes away.
REWRITES = [
    (fusions.batch_norm, "BatchNormalization"),
    (fusions.conv_affine, "Add"),
    (fusions.conv_affine, "Mul"),
    (fusions.gated_hard_swish, "HardSigmoid"),
    (fusions.host_activation, "Max|Min|Relu|Clip"),
    (fusions.padded_window, "Pad"),
    (fusions.product_bias, "Add"),
    (fusions.residual, "Add"),
    (fusions.spatial_mean, "ReduceMean"),
    (fusions.spelt_hard_swish, "Clip"),
    (fusions.swish, "Sigmoid"),
    (movement.idle_node, "Expand|Tile"),
    (movement.shuffle, "Reshape"),
    (movement.transposes, "Transpose"),
    (movement.unit_transpose, "Transpose"),
    (sizes.size_arithmetic, "Div|Mod|Where"),
]


@pytest.mark.parametrize(("motif", "op"), REWRITES, ids=lambda x: getattr(x, "__name__", x))
def test_rewrites_both_fire_and_decline(motif, op, capfd, monkeypatch):
    monkeypatch.setenv("TIERCEL_ISA", "portable")
    options = tiercel.SessionOptions(intra_op_num_threads=1)
    options.log_severity_level = 0
    remains = set()
    for _, graph in graphs_of(motif):
        if any(re.fullmatch(op, node.op) for node in graph.scope.nodes):
            tiercel.InferenceSession(graph.to_model().SerializeToString(), options)
            log = capfd.readouterr().err
            assert "graph:" in log
            remains.add(re.search(rf" = ({op})\(", log) is not None)
    assert remains == {True, False}
