"""The cases of ONNX's own test runner, as functions that use a given back end."""

from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from onnx.backend.test import BackendTest

import tiercel
from tiercel import backend

# The runner's only other suite, "Real", would download models. Newer versions lack the last two.
SUITES = ("Node", "Simple", "PyTorchConverted", "PyTorchOperator")


class StrictBackendTest(BackendTest):
    """ONNX's runner would pass a sequence that is too short, and any type in place of strings."""

    @classmethod
    def assert_similar_outputs(cls, ref_outputs, outputs, rtol, atol, model_dir=None):
        assert len(outputs) == len(ref_outputs)
        for expected, actual in zip(ref_outputs, outputs, strict=True):
            # ONNX 1.23 makes its cases in memory, where a tensor of rank 0 may be a scalar.
            expected = np.asarray(expected) if isinstance(expected, np.generic) else expected
            assert type(actual) is type(expected)
            if isinstance(expected, list):
                cls.assert_similar_outputs(expected, actual, rtol, atol, model_dir)
            elif expected is not None:
                assert actual.dtype == expected.dtype
                super().assert_similar_outputs([expected], [actual], rtol, atol, model_dir)


def collect_cases(implementation):
    """A function for each case, by name, that raises if the case fails."""
    classes = StrictBackendTest(implementation, __name__).test_cases
    titles = [f"OnnxBackend{suite}ModelTest" for suite in SUITES]
    suites = [classes[title] for title in titles if title in classes]
    return {
        name.removesuffix("_cpu"): suite(name).debug
        for suite in suites
        for name in vars(suite)
        if name.endswith("_cpu")
    }


def cases_of_each_way():
    """With all rewrites, and with none."""
    options = tiercel.SessionOptions(
        intra_op_num_threads=1,
        graph_optimization_level=tiercel.GraphOptimizationLevel.ORT_DISABLE_ALL,
    )
    as_written = SimpleNamespace(
        prepare=partial(backend.prepare, sess_options=options),
        supports_device=backend.supports_device,
    )
    return {"optimized": collect_cases(backend), "as_written": collect_cases(as_written)}


def expecting(exclusions, names):
    """The names as parameters of a test, which must fail for those that are excluded."""
    failure = partial(
        pytest.mark.xfail, raises=(tiercel.UnsupportedError, AssertionError), strict=True
    )
    return [
        pytest.param(name, marks=failure(reason=exclusions[name])) if name in exclusions else name
        for name in names
    ]


def check_case(cases, name):
    # A case that draws ten random bits is right once in some 160 runs, but not ten times in a row.
    for _ in range(10 if EXCLUSIONS.get(name, "").startswith("random stream") else 1):
        cases[name]()


def read_exclusions(path):
    lines = path.read_text().splitlines()
    return dict(line.split(maxsplit=1) for line in lines if line and not line.startswith("#"))


EXCLUSIONS = read_exclusions(Path(__file__).with_name("backend_exclusions.txt"))
