"""The benchmark's logic. Nothing here depends on how fast anything runs."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from PIL import Image

from bench import decoding, pictures, sentences, startup, suite
from bench.__main__ import main
from bench.cases import BenchError, find_folder, read_case
from bench.chart import Heading, write_chart
from bench.check import Case, find_mismatch
from bench.cold_start import Start, start_once
from bench.flops import count_flops
from bench.measure import Peak, call_in_fresh_process, compete, in_fresh_process
from bench.networks import NETWORKS, build_network
from bench.report import Timings, format_table, geometric_means, make_rows
from bench.worker import Turn
from decoders import WIDTH, WORDS, make_decoder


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
    rows = make_rows(Timings("net", 10**9, outcomes), Peak("none", 100, 10))
    figures = [(row.milliseconds, row.speedup, row.peak_share, row.scaling) for row in rows]
    assert figures[0] == pytest.approx((20, 1.5, 0.5, None))
    assert figures[3] == pytest.approx((12.5, 2, 0.4, 1.6))
    assert figures[5] == (None, None, None, None)
    assert "net, openvino: cannot load: no reason" in format_table(rows)


def test_the_time_of_a_wrong_answer_is_only_shown(relu):
    case = read_case(relu)
    wrong = Case(case.model, case.feed, {"y": case.expected["y"] + 1}, case.tolerance)
    turn = Turn("onnxruntime", wrong, 1, 0)
    assert in_fresh_process(turn).startswith("wrong output in 0.")
    assert start_once(turn).startswith("wrong output")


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
    peak.write_text(
        """#!/bin/sh\necho '{"instruction_set": "none", "gflops": 1, "bandwidth": 1}'\n"""
    )
    peak.chmod(0o755)
    options = "--json --engines tiercel onnxruntime --threads 1 --rounds 1 --milliseconds 1"
    assert main([str(relu), "--peak", str(peak), *options.split()]) == 0
    ours, theirs = json.loads(capsys.readouterr().out)["rows"]
    assert (ours["engine"], ours["failure"], theirs["failure"]) == ("tiercel", None, None)
    assert ours["speedup"] == pytest.approx(theirs["milliseconds"] / ours["milliseconds"])


def test_a_batch_has_its_own_folder_and_keeps_its_pictures_apart(tmp_path):
    one, three = (read_case(find_folder("shufflenet", tmp_path, batch)) for batch in (1, 3))
    [alone], [together] = one.expected.values(), three.expected.values()
    assert together.shape == (3, 1000)
    np.testing.assert_allclose(together[:1], alone, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--batch 8", "only built-in networks with a batch of 8"),
        ("pictures --startup", "only models with --startup"),
        ("--chart absent/chart.svg", "an existing folder"),
    ],
)
def test_options_that_cannot_work_are_refused_at_once(relu, capsys, options, complaint):
    assert main([str(relu), *options.split()]) == 2
    assert complaint in capsys.readouterr().err


def test_the_suite_is_the_built_in_networks_and_the_trained_ones_that_are_there(tmp_path):
    (tmp_path / "yunet").mkdir()
    (tmp_path / "yunet/model.onnx").touch()
    models, missing = suite.expand(["vision", "resnet50", "other"], tmp_path, Path())
    assert list(models.values()) == [*NETWORKS, str(tmp_path / "yunet"), "other"]
    assert len(missing) == 6


def test_a_suite_keeps_the_kind_of_series_before_its_folder(tmp_path):
    (tmp_path / "minilm").mkdir()
    (tmp_path / "minilm/model.onnx").touch()
    models, _ = suite.expand(["encoders"], Path(), tmp_path)
    assert list(models.values()) == [f"{tmp_path}/minilm", f"sentences:{tmp_path}/minilm"]


def test_sentences_have_each_length_once_and_all_are_checked(tmp_path):
    (tmp_path / "test_data_set_0").mkdir()
    tokens = onnx.numpy_helper.from_array(np.ones((1, 70), np.float32))
    onnx.save_tensor(tokens, tmp_path / "test_data_set_0/input_0.pb")
    write_model(tmp_path, "(float[1, n] x) => (float[1, n] y)", "y = Relu(x)")
    case = read_case(tmp_path, sentences.read_case)
    results = case.load("tiercel", 1)()
    assert sorted(result.shape[1] for result in results) == list(range(8, 65))
    assert find_mismatch(case, results) is None
    assert "sentence 56" in find_mismatch(case, [*results[:-1], results[-1] + 1])


@pytest.mark.parametrize("form", ["formula", "group_query"])
def test_decoding_starts_afresh_in_each_run_and_gives_the_peers_tokens(tmp_path, form):
    onnx.save(make_decoder(form), tmp_path / "model.onnx")
    case = read_case(tmp_path, decoding.read_case)
    assert case.series.bytes_read > 4 * WIDTH * WORDS
    for engine in ("tiercel", "onnxruntime"):
        run = case.load(engine, 1)
        assert [find_mismatch(case, run()) for _ in range(2)] == [None, None]
    logits, tokens = run()
    tokens[100] += 1
    assert "output 'tokens'" in find_mismatch(case, [logits, tokens])


def test_the_mean_is_geometric_and_a_missing_speedup_voids_it():
    speedups = {"a": {1: 1.0, 2: 3.0}, "b": {1: 4.0, 2: None}}
    assert geometric_means(speedups) == {1: pytest.approx(2), 2: None}


def test_startup_figures_are_medians_without_the_first_round():
    script = {"tiercel": iter([90, 1, 8, 2]), "onnxruntime": iter([90, 6, 6, 7])}

    def take(turn):
        if turn.engine not in script:
            return "cannot load: no reason"
        size = next(script[turn.engine])
        return Start(size / 1000, 2 * size / 1000, 3 * size / 1000, size << 20)

    turns = [Turn(engine, None, 1, 0) for engine in (*script, "openvino")]
    rows = startup.make_rows("net", 1, startup.collect_starts(turns, 3, take))
    ours = rows[0]
    times = (ours.import_milliseconds, ours.load_milliseconds, ours.first_result_milliseconds)
    assert (*times, ours.peak_mebibytes) == pytest.approx((2, 4, 6, 2))
    assert [row.speedup for row in rows] == [pytest.approx(3), None, None]
    assert "net, openvino: cannot load: no reason" in startup.format_table(rows)


def test_peak_memory_is_that_of_the_fresh_process_alone(relu):
    case = read_case(relu)
    ballast = np.ones(1 << 30, np.uint8)
    start = call_in_fresh_process(start_once, Turn("onnxruntime", case, 1, 0))
    assert 1 << 20 < start.peak_bytes < ballast.nbytes


def test_startup_is_measured_and_drawn_from_end_to_end(relu, capsys):
    options = "--startup --json --engines tiercel onnxruntime --threads 1 --rounds 1"
    assert main([str(relu), "--chart", str(relu / "chart.svg"), *options.split()]) == 0
    ours, theirs = json.loads(capsys.readouterr().out)["rows"]
    ratio = theirs["first_result_milliseconds"] / ours["first_result_milliseconds"]
    assert ours["speedup"] == pytest.approx(ratio)
    assert f">{ratio:.2f}" in (relu / "chart.svg").read_text(encoding="utf-8")


def test_a_start_from_a_folder_is_set_against_the_peers_with_and_without_their_caches(relu, capsys):
    options = "--startup --cached --json --engines tiercel onnxruntime --threads 1 --rounds 1"
    assert main([str(relu), "--cache", str(relu / "scratch"), *options.split()]) == 0
    rows = {row["engine"]: row for row in json.loads(capsys.readouterr().out)["rows"]}
    times = {engine: row["first_result_milliseconds"] for engine, row in rows.items()}
    best = min(times["onnxruntime"], times["onnxruntime-cached"])
    assert rows["tiercel-cached"]["speedup"] == pytest.approx(best / times["tiercel-cached"])
    assert rows["tiercel"]["speedup"] == pytest.approx(times["onnxruntime"] / times["tiercel"])
    assert not list((relu / "scratch").iterdir())


def test_a_chart_has_bars_to_scale_and_names_as_plain_text(tmp_path):
    path = tmp_path / "chart.svg"
    speedups = {"<b>&amp;\0": {1: 0.5, 2: None}, "net": {1: 2.0, 2: 1.0}}
    write_chart(path, speedups, Heading("a < b", ""))
    root = ElementTree.parse(path).getroot()
    texts = {element.text for element in root.findall("{*}text")}
    assert {"<b>&amp;?", "a < b", "Geometric mean", "no result"} <= texts
    _, _, *bars = (float(bar.get("width")) for bar in root.findall("{*}rect[@fill]"))
    assert [length / bars[-1] for length in bars] == pytest.approx([0.5, 2, 1, 1])
    assert list(tmp_path.iterdir()) == [path]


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
