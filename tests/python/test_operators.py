"""ONNX's own backend cases, for every one that uses only operators and types that Tiercel has."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import tiercel

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"
SUITES = ("node", "simple", "pytorch-converted", "pytorch-operator")
FOLDERS = sorted(path.parent for suite in SUITES for path in (DATA / suite).glob("*/model.onnx"))

# So that a case cannot slip from passing to unsupported unnoticed.
SUPPORTED_AT_LEAST = 937


def read_value(path, declared):
    if declared.type.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    return numpy_helper.to_array(onnx.load_tensor(str(path)))


def assert_matches(actual, expected):
    if isinstance(expected, list):
        for actual_element, expected_element in zip(actual, expected, strict=True):
            assert_matches(actual_element, expected_element)
    elif expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-7, strict=True)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def run_case(folder, level):
    options = tiercel.SessionOptions()
    options.graph_optimization_level = level
    options.intra_op_num_threads = 1
    session = tiercel.InferenceSession(folder / "model.onnx", options)
    graph = onnx.load(folder / "model.onnx").graph
    declared = {value.name: value for value in graph.input}
    for data in sorted(folder.glob("test_data_set_*")):
        feeds = {
            argument.name: read_value(data / f"input_{index}.pb", declared[argument.name])
            for index, argument in enumerate(session.get_inputs())
        }
        for index, result in enumerate(session.run(None, feeds)):
            assert_matches(result, read_value(data / f"output_{index}.pb", graph.output[index]))


@pytest.mark.parametrize("level", ["ORT_DISABLE_ALL", "ORT_ENABLE_ALL"])
def test_backend_cases(level):
    passed = 0
    failures = []
    for folder in FOLDERS:
        try:
            run_case(folder, getattr(tiercel.GraphOptimizationLevel, level))
            passed += 1
        except tiercel.UnsupportedError:
            continue
        except (tiercel.Error, AssertionError) as error:
            failures.append(f"{folder.name}: {error}")
    assert not failures, "\n".join(failures)
    assert passed >= SUPPORTED_AT_LEAST
