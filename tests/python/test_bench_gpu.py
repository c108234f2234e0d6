"""The logic of the GPU's benchmark. Nothing here depends on how fast anything runs."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from bench.check import Case, find_mismatch
from bench.encoder import EncoderSizes
from bench.gpu.engines import EAGER, ENGINES, GRAPHS, OURS, AbsentError, Runner
from bench.gpu.race import TARGETS, judge, race
from bench.gpu.workloads import PRECISIONS, make_bert, make_resnet50, write_case
from gpu import needs_gpu
from one_node import run_onnxruntime

SMALL = {
    "resnet50": lambda: make_resnet50(side=32),
    "bert": lambda: make_bert(EncoderSizes(layers=2, heads=2, words=100)),
}


def test_the_encoder_is_valid_and_ignores_its_padding(tmp_path):
    case = write_case(SMALL["bert"](), "float32", tmp_path)
    model = onnx.load(case.model)
    onnx.checker.check_model(model, full_check=True)
    assert find_mismatch(case, run_onnxruntime(model, case.feed)) is None
    length = case.feed["attention_mask"].sum()
    hidden, _ = run_onnxruntime(model, {name: ids[:, :length] for name, ids in case.feed.items()})
    np.testing.assert_allclose(hidden, case.expected["last_hidden_state"][:, :length], atol=1e-4)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", SMALL)
def test_pytorch_twins_compute_the_same(name, precision, tmp_path):
    pytest.importorskip("torch")
    from bench.gpu.twins import make_twin, to_tensor

    case = write_case(SMALL[name](), precision, tmp_path)
    twin = make_twin(onnx.load(case.model), "cpu")
    assert find_mismatch(case, twin(*[to_tensor(x, "cpu") for x in case.feed.values()])) is None


@needs_gpu
def test_tiercel_is_checked_and_timed_on_the_gpu(tmp_path):
    case = write_case(make_bert(EncoderSizes(layers=1, heads=1, words=9)), "float16", tmp_path)
    outcome = race({OURS: ENGINES[OURS]}, case, 1)[OURS]
    assert isinstance(outcome, float), outcome


def test_only_right_answers_get_a_time():
    def answering(value):
        return lambda _: Runner(lambda: None, lambda: [np.float32([value])])

    def absent(_):
        raise AbsentError("no such module")

    case = Case(Path(), {}, {"y": np.float32([1])}, 1e-3)
    outcomes = race({"right": answering(1), "wrong": answering(2), "absent": absent}, case, 1)
    assert isinstance(outcomes["right"], float)
    assert outcomes["wrong"].startswith("failed: wrong output")
    assert outcomes["absent"] == "absent: no such module"


@pytest.mark.parametrize(
    ("outcomes", "passed", "text"),
    [
        ({OURS: 1.0, EAGER: 2.5, GRAPHS: 1.1}, True, "2.50 times as fast; the target of 2 holds"),
        ({OURS: 1.0, EAGER: 1.9, GRAPHS: 1.1}, False, "target of 2 is MISSED"),
        ({OURS: 1.0, EAGER: 2.5, GRAPHS: 0.9}, False, "target of 1 is MISSED"),
        ({OURS: 1.0, EAGER: "absent: no module"}, True, "its target was not checked"),
        ({OURS: "failed: no\ndriver", EAGER: 2.5}, False, "failed: no driver"),
    ],
)
def test_times_are_judged_against_the_targets(outcomes, passed, text):
    verdict = judge(outcomes, TARGETS)
    assert verdict.passed == passed
    assert text in "\n".join(verdict.lines)
