"""`tiercel.backend`, and through it the cases of ONNX's own test runner at their own tolerances."""

import numpy as np
import pytest
from onnx import helper

import tiercel
from conformance import EXCLUSIONS, cases_of_each_way, check_case, expecting
from one_node import assert_same, parse_model
from tiercel import backend

REASONS = ("training operator", "random stream", "picture codec")
CASES = cases_of_each_way()


@pytest.mark.parametrize("name", expecting(EXCLUSIONS, CASES["optimized"]))
@pytest.mark.parametrize("way", CASES)
def test_onnx_case(way, name):
    check_case(CASES[way], name)


def test_all_cases_run_and_few_are_excluded():
    assert len(CASES["optimized"]) == 1905
    assert len(EXCLUSIONS) <= 18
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


def test_an_unknown_device_is_refused():
    assert [backend.supports_device(name) for name in ("CPU", "TPU:1")] == [True, False]
    with pytest.raises(tiercel.UnsupportedError, match="TPU"):
        backend.prepare(SUBTRACT, "TPU")


def test_a_node_runs_by_itself():
    clip = helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert_same(backend.run_node(clip, [A, np.float32(6)])[0], np.float32([5, 6]))
    old_clip = helper.make_node("Clip", ["x"], ["y"], min=6.0)
    assert_same(backend.run_node(old_clip, A, opset_version=6)[0], np.float32([6, 7]))
    length = helper.make_node("SequenceLength", ["x"], ["y"])
    assert_same(backend.run_node(length, [[A, B, A]])[0], np.int64(3))
    with pytest.raises(tiercel.InvalidArgumentError, match=r"input 'x'.*found float"):
        backend.run_node(old_clip, [1.5])
