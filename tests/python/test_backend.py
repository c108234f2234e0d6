"""`tiercel.backend`, and through it the cases of ONNX's own test runner at their own tolerances."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from onnx import helper
from onnx.backend.test import BackendTest

import tiercel
from one_node import assert_same, parse_model
from tiercel import backend

# The runner's only other suite, "Real", would download models.
SUITES = ("Node", "Simple", "PyTorchConverted", "PyTorchOperator")
REASONS = ("training operator", "random stream", "picture codec")


class StrictBackendTest(BackendTest):
    """ONNX's runner would pass a sequence that is too short, and any type in place of strings."""

    @classmethod
    def assert_similar_outputs(cls, ref_outputs, outputs, rtol, atol, model_dir=None):
        assert len(outputs) == len(ref_outputs)
        for expected, actual in zip(ref_outputs, outputs, strict=True):
            assert type(actual) is type(expected)
            if isinstance(expected, list):
                cls.assert_similar_outputs(expected, actual, rtol, atol, model_dir)
            elif expected is not None:
                assert actual.dtype == expected.dtype
                super().assert_similar_outputs([expected], [actual], rtol, atol, model_dir)


def collect_cases(implementation):
    """A function for each case, by name, that raises if the case fails."""
    classes = StrictBackendTest(implementation, __name__).test_cases
    suites = [classes[f"OnnxBackend{suite}ModelTest"] for suite in SUITES]
    return {
        name.removesuffix("_cpu"): suite(name).debug
        for suite in suites
        for name in vars(suite)
        if name.endswith("_cpu")
    }


def read_exclusions():
    lines = Path(__file__).with_name("backend_exclusions.txt").read_text().splitlines()
    return dict(line.split(maxsplit=1) for line in lines if line and not line.startswith("#"))


AS_WRITTEN = tiercel.SessionOptions(
    intra_op_num_threads=1, graph_optimization_level=tiercel.GraphOptimizationLevel.ORT_DISABLE_ALL
)
CASES = {
    "optimized": collect_cases(backend),
    "as_written": collect_cases(
        SimpleNamespace(
            prepare=partial(backend.prepare, sess_options=AS_WRITTEN),
            supports_device=backend.supports_device,
        )
    ),
}
EXCLUSIONS = read_exclusions()


def expecting_exclusions(name):
    if name not in EXCLUSIONS:
        return name
    failure = pytest.mark.xfail(
        reason=EXCLUSIONS[name], raises=(tiercel.UnsupportedError, AssertionError), strict=True
    )
    return pytest.param(name, marks=failure)


@pytest.mark.parametrize("name", [expecting_exclusions(name) for name in CASES["optimized"]])
@pytest.mark.parametrize("way", CASES)
def test_onnx_case(way, name):
    # A case that draws ten random bits is right once in some 160 runs, but not ten times in a row.
    for _ in range(10 if EXCLUSIONS.get(name, "").startswith("random stream") else 1):
        CASES[way][name]()


def test_all_cases_run_and_few_are_excluded():
    assert len(CASES["optimized"]) == 1905
    assert len(EXCLUSIONS) <= 28
    assert EXCLUSIONS.keys() <= CASES["optimized"].keys()
    assert [name for name, reason in EXCLUSIONS.items() if not reason.startswith(REASONS)] == []


A = np.float32([5, 7])
B = np.float32([1, 2])
SUBTRACT = parse_model("g (float[2] a, float[2] b) => (float[2] a_less_b) { a_less_b = Sub(a, b) }")


@pytest.mark.parametrize("inputs", [[A, B], (A, B), {"b": B, "a": A}])
def test_inputs_and_outputs_go_by_position_or_by_name(inputs):
    outputs = backend.run_model(SUBTRACT, inputs)
    assert_same(list(outputs), [A - B])
    assert outputs["a_less_b"] is outputs[0]


def test_inputs_are_counted():
    with pytest.raises(tiercel.InvalidArgumentError, match=r"expected 2 inputs.*found 1"):
        backend.prepare(SUBTRACT).run(A)


def test_only_the_cpu_is_supported():
    assert [backend.supports_device(name) for name in ("CPU", "CUDA:1")] == [True, False]
    with pytest.raises(tiercel.UnsupportedError, match="CUDA"):
        backend.prepare(SUBTRACT, "CUDA")


def test_a_node_runs_by_itself():
    clip = helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert_same(backend.run_node(clip, [A, np.float32(6)])[0], np.float32([5, 6]))
    old_clip = helper.make_node("Clip", ["x"], ["y"], min=6.0)
    assert_same(backend.run_node(old_clip, A, opset_version=6)[0], np.float32([6, 7]))
    length = helper.make_node("SequenceLength", ["x"], ["y"])
    assert_same(backend.run_node(length, [[A, B, A]])[0], np.int64(3))
    with pytest.raises(tiercel.InvalidArgumentError, match=r"input 'x'.*found float"):
        backend.run_node(old_clip, [1.5])


def test_importing_tiercel_imports_neither_onnx_nor_ml_dtypes():
    program = "import sys, tiercel; sys.exit(bool({'onnx', 'ml_dtypes'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
