"""The benchmark of a run's overhead."""

import os
from pathlib import Path

import pytest

from bench import overhead
from bench.pictures import Schedule


def test_only_a_right_output_has_a_time():
    result = {"seconds": 1e-7, "inputs": [[2, -3], [4, 5]], "output": [8, -15]}
    assert overhead.judge("Mul", result) == 1e-7
    assert overhead.judge("Mul", result | {"output": [8, 15]}).startswith("wrong output")


def test_both_engines_compute_each_model():
    program = Path(os.environ["TIERCEL_COMMAND"]).with_name(overhead.PROGRAM)
    if not program.exists():
        pytest.skip(f"needs {program}, which is built with the benchmark")
    measured = overhead.time_overhead(program, Schedule(rounds=2, seconds=0))
    assert measured
    for timings in measured:
        kinds = {engine: type(outcome) for engine, outcome in timings.outcomes[1].items()}
        assert kinds == {"tiercel": float, "onnxruntime": float}
