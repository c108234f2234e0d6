"""Times one bound run of a one-node model from C++, beside ONNX Runtime's C API, on one thread."""

import json
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from bench.cases import BenchError
from bench.measure import Outcome, Schedule
from bench.report import Timings
from bench.worker import WRONG

NAME = "overhead"
PEER = "onnxruntime"
PROGRAM = "tiercel_overhead"

SHAPE = (3, 2)
# Each operator's number of inputs, and what it computes.
OPERATORS: dict[str, tuple[int, Callable[..., Any]]] = {
    "Mul": (2, np.multiply),
    "Relu": (1, lambda x: np.maximum(x, 0)),
}


def find_library() -> Path:
    """The C library that lies in ONNX Runtime's wheel."""
    package = find_spec(PEER)
    folders = (package.submodule_search_locations or []) if package else []
    found = [path for folder in folders for path in Path(folder).glob("capi/libonnxruntime.so*")]
    if not found:
        raise BenchError(f"expected libonnxruntime.so in the package {PEER}; found none")
    return found[0]


def make_model(operator: str) -> onnx.ModelProto:
    *inputs, output = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, SHAPE)
        for name in [*(f"x{index}" for index in range(OPERATORS[operator][0])), "y"]
    )
    node = helper.make_node(operator, [value.name for value in inputs], [output.name])
    graph = helper.make_graph([node], operator, inputs, [output])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def judge(operator: str, result: Mapping[str, Any]) -> Outcome:
    """An engine's time counts only if its output follows from its inputs."""
    expected = OPERATORS[operator][1](*np.array(result["inputs"])).tolist()
    if result["output"] != expected:
        return f"{WRONG}: {result['output']} in place of {expected}"
    return float(result["seconds"])


def race(program: Path, operator: str, schedule: Schedule) -> dict[str, Outcome]:
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "model.onnx")
        onnx.save(make_model(operator), model)
        words = [program.resolve(), find_library(), model, schedule.rounds, schedule.seconds]
        ended = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=False)
    if ended.returncode != 0:
        raise BenchError(f"{program.name} ended with status {ended.returncode}: {ended.stderr}")
    return {engine: judge(operator, result) for engine, result in json.loads(ended.stdout).items()}


def time_overhead(program: Path, schedule: Schedule) -> list[Timings]:
    """The times are those of 1,000 runs, so a table's milliseconds read as microseconds a run."""
    timings = []
    for operator in OPERATORS:
        outcomes = {
            engine: outcome if isinstance(outcome, str) else 1000 * outcome
            for engine, outcome in race(program, operator, schedule).items()
        }
        timings.append(Timings(f"1,000 bound runs of {operator}", None, {1: outcomes}))
    return timings
