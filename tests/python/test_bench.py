"""The benchmark's logic. Nothing here depends on how fast anything runs."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from bench import pictures
from bench.__main__ import main
from bench.cases import BenchError, find_folder, read_case
from bench.check import Case, find_mismatch
from bench.flops import count_flops
from bench.measure import compete, in_fresh_process
from bench.networks import build_network
from bench.report import Timings, format_table, make_rows
from bench.worker import Turn


def write_model(folder, signature, body):
    text = f'<ir_version: 8, opset_import: ["" : 17]> example {signature} {{ {body} }}'
    onnx.save(onnx.parser.parse_model(text), folder / "model.onnx")
    return folder


@pytest.fixture
def relu(tmp_path):
    return write_model(tmp_path, "(float[batch, 4] x) => (float[batch, 4] y)", "y = Relu(x)")


@pytest.mark.parametrize(
    ("name", "gflop"),
    [("squeezenet", 0.70), ("resnet50", 8.18), ("mobilenetv2", 0.60), ("shufflenet", 0.25)],
)
def test_built_in_networks_have_their_known_cost_and_stay_in_range(tmp_path, name, gflop):
    case = read_case(find_folder(name, tmp_path))
    [logits] = case.expected.values()
    assert round(count_flops(case.model, {}) / 1e9, 2) == gflop
    assert logits.shape == (1, 1000)
    assert 0.1 < logits.std() < 10


def test_a_network_is_the_same_every_time():
    assert build_network("shufflenet") == build_network("shufflenet")


def test_flops_follow_the_sizes_fed(tmp_path):
    signature = "(float[n, 4] x, float[4, 5] w) => (float[n, 5] y)"
    model = write_model(tmp_path, signature, "y = MatMul(x, w)") / "model.onnx"
    assert count_flops(model, {"x": (3, 4)}) == 2 * 3 * 4 * 5
    assert count_flops(model, {}) is None


@pytest.mark.parametrize(
    ("results", "complaint"),
    [
        ([np.float32([100.09, 0.09])], None),
        ([np.float32([100, 0.2])], "at most 0.1, found 0.2"),
        ([np.float32([100, np.nan])], "found nan"),
        ([np.float64([100, 0])], "found float64[2]"),
        ([np.float32([[100, 0]])], "found float32[1, 2]"),
        ([], "expected 1 outputs, found 0"),
    ],
)
def test_outputs_are_judged_against_the_largest_magnitude(results, complaint):
    mismatch = find_mismatch(Case(Path(), {}, {"y": np.float32([100, 0])}, 1e-3), results)
    assert mismatch is None if complaint is None else complaint in mismatch


def test_engines_alternate_and_a_failure_voids_earlier_times():
    script = {"a": iter([3.0, 1.0, 2.0]), "b": iter([0.5, "wrong output: once"])}
    order = []

    def take(turn):
        order.append(turn.engine)
        return next(script[turn.engine])

    best = compete([Turn(engine, None, 1, 0) for engine in script], 3, take)
    assert best == {"a": 1.0, "b": "wrong output: once"}
    assert order == ["a", "b", "b", "a", "a"]


def test_figures_are_derived_from_the_best_times():
    outcomes = {
        1: {"tiercel": 0.02, "onnxruntime": 0.04, "openvino": 0.03},
        2: {"tiercel": 0.0125, "onnxruntime": 0.025, "openvino": "cannot load: no\nreason"},
    }
    rows = make_rows(Timings("net", 10**9, outcomes), core_gflops=100)
    figures = [(row.milliseconds, row.speedup, row.peak_share, row.scaling) for row in rows]
    assert figures[0] == pytest.approx((20, 1.5, 0.5, None))
    assert figures[3] == pytest.approx((12.5, 2, 0.4, 1.6))
    assert figures[5] == (None, None, None, None)
    assert "net, openvino: cannot load: no reason" in format_table(rows)


def test_a_wrong_answer_gets_no_time(relu):
    case = read_case(relu)
    wrong = Case(case.model, case.feed, {"y": case.expected["y"] + 1}, case.tolerance)
    assert in_fresh_process(Turn("onnxruntime", wrong, 1, 0)).startswith("wrong output")


def test_an_engine_that_cannot_load_says_so(tmp_path):
    case = Case(tmp_path / "absent.onnx", {}, {}, 0)
    assert in_fresh_process(Turn("tiercel", case, 1, 0)).startswith("cannot load")


def test_free_picture_sizes_are_not_guessed(tmp_path):
    write_model(tmp_path, "(float[1, width] x) => (float[1, width] y)", "y = Relu(x)")
    with pytest.raises(BenchError, match="width"):
        read_case(tmp_path)


def test_an_unknown_model_lists_the_built_in_ones(capsys):
    assert main(["no_such_network"]) == 2
    assert "resnet50" in capsys.readouterr().err


def test_a_folder_is_measured_from_end_to_end(relu, capsys):
    peak = relu / "peak"
    peak.write_text("""#!/bin/sh\necho '{"instruction_set": "none", "gflops": 1.0}'\n""")
    peak.chmod(0o755)
    options = "--json --engines tiercel onnxruntime --threads 1 --rounds 1 --milliseconds 1"
    assert main([str(relu), "--peak", str(peak), *options.split()]) == 0
    ours, theirs = json.loads(capsys.readouterr().out)["rows"]
    assert (ours["engine"], ours["failure"], theirs["failure"]) == ("tiercel", None, None)
    assert ours["speedup"] == pytest.approx(theirs["milliseconds"] / ours["milliseconds"])


@pytest.mark.parametrize(
    ("fit", "peer_fit"), [("crop",) * 2, ("stretch",) * 2, ("crop", "stretch")]
)
def test_a_picture_counts_only_if_it_matches_a_box_filter_over_the_same_region(fit, peer_fit):
    frame = pictures.make_frame()
    region = Image.fromarray(frame[:, pictures.FITS[peer_fit], :3])
    boxed = np.array(region.resize((224, 224), Image.Resampling.BOX), np.float32)
    converters = {
        "tiercel": pictures.with_tiercel(frame, fit),
        "opencv": lambda: boxed.transpose(2, 0, 1)[None],
    }
    outcomes = pictures.race(converters, pictures.Schedule(rounds=1, seconds=0))
    assert isinstance(outcomes["tiercel"], float) == (fit == peer_fit)
