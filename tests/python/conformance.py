"""The cases of ONNX's own test runner, as functions that use a given back end."""

from pathlib import Path

import numpy as np
from onnx.backend.test import BackendTest

# The runner's only other suite, "Real", would download models.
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


EXCLUSIONS = read_exclusions()
