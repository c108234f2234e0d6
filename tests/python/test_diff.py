"""`tiercel.diff`. The comparison itself is tested through the command, in test_cli_diff.py."""

import runpy
from typing import Any

import numpy as np
import pytest
from onnx import numpy_helper, parser

import tiercel
from places import EXAMPLES

X = np.random.default_rng(0).normal(size=(1, 8, 6, 6)).astype(np.float32)


@pytest.fixture(scope="module")
def session() -> tiercel.InferenceSession:
    model = parser.parse_model(
        """<ir_version: 8, opset_import: ["": 17]>
        g (float[n, 8, 6, 6] x, float[1] k) => (float[n, 8, 6, 6] y) <float[1] k = {1}> {
            a = Mul(x, k) b = Neg(a) c = Conv(b, w) d = Add(c, a) e = Relu(d) f = Sub(e, k)
            y = Sqrt(f) }"""
    )
    weights = np.random.default_rng(1).normal(size=(8, 8, 1, 1)).astype(np.float32)
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    return tiercel.InferenceSession(model.SerializeToString())


def test_report(session: tiercel.InferenceSession) -> None:
    report = tiercel.diff(session, {"x": X}, tolerance=1e-12)
    assert (report.verdict, report.agrees, report.compared) == ("node_diverges", False, 5)
    assert [node.op for node in report.divergence.fused] == ["Conv", "Add", "Relu"]
    assert report.first_nan.node == tiercel.NodeInfo("", "Sqrt", ("f",), ("y",))
    nans = np.argwhere(np.isnan(session.run(None, {"x": X})[0]))
    assert report.first_nan.value.count == len(nans)
    assert report.first_nan.value.position == tuple(nans[0])


def test_one_node_at_a_time_gives_the_same(session: tiercel.InferenceSession) -> None:
    whole = tiercel.diff(session, {"x": X}, tolerance=1e-12)
    assert tiercel.diff(session, {"x": X}, tolerance=1e-12, memory=0) == whole


def test_overridden_initializer(session: tiercel.InferenceSession) -> None:
    report = tiercel.diff(session, {"x": X, "k": np.array([-1], np.float32)})
    assert (report.agrees, report.first_nan, report.tolerance) == (True, None, 1e-3)


@pytest.mark.parametrize(
    ("feed", "options", "word"),
    [
        ({}, {}, "'x' is missing"),
        ({"x": X[0]}, {}, "'x'"),
        ({"x": X}, {"tolerance": np.nan}, "tolerance"),
        ({"x": X}, {"tolerance": "1"}, "tolerance"),
        ({"x": X}, {"memory": -1}, "memory"),
    ],
)
def test_refusals(session: tiercel.InferenceSession, feed: Any, options: Any, word: str) -> None:
    with pytest.raises(tiercel.InvalidArgumentError, match=word):
        tiercel.diff(session, feed, **options)


def test_example(capsys: pytest.CaptureFixture[str]) -> None:
    runpy.run_path(str(EXAMPLES / "diff.py"))
    assert capsys.readouterr().out == "agree\nfirst infinity: Add, at (2, 1)\n"
