"""Times the engines on one model, and judges the times against the project's targets."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from bench.check import Case, find_mismatch
from bench.gpu.engines import EAGER, GRAPHS, AbsentError, Runner
from bench.measure import Outcome
from bench.report import OURS
from bench.worker import WRONG

# Enough for every engine to have tuned itself and to be replaying its graph.
WARM_UP_RUNS = 4
ROUNDS = 5
ABSENT = "absent: "

# How many times as fast as each peer Tiercel is meant to be, in float16.
TARGETS = {EAGER: 2.0, GRAPHS: 1.0}


def _checked(runner: Runner, case: Case) -> Runner:
    if mismatch := find_mismatch(case, runner.read()):
        raise ValueError(f"{WRONG}: {mismatch}")
    return runner


def _prepare(load: Callable[[Case], Runner], case: Case) -> Runner | str:
    try:
        runner = load(case)
        for _ in range(WARM_UP_RUNS):
            runner.run()
        return _checked(runner, case)
    except AbsentError as error:
        return f"{ABSENT}{error}"
    except Exception as error:  # The engines' exceptions have no other base in common.
        return f"failed: {error}"


def _time(runner: Runner) -> float:
    start = time.perf_counter()
    runner.run()
    return time.perf_counter() - start


def race(
    engines: Mapping[str, Callable[[Case], Runner]], case: Case, runs: int
) -> dict[str, Outcome]:
    """Each engine's median time in seconds, or why there is none.

    The engines take turns of `runs` runs, so that a change of the GPU's clock falls on all alike.
    """
    prepared = {name: _prepare(load, case) for name, load in engines.items()}
    runners = {name: runner for name, runner in prepared.items() if isinstance(runner, Runner)}
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(ROUNDS):
        for name, runner in runners.items():
            times[name] += [_time(runner) for _ in range(runs)]
    return {
        name: runner if isinstance(runner, str) else statistics.median(times[name])
        for name, runner in prepared.items()
    }


@dataclass(frozen=True)
class Verdict:
    lines: list[str]
    passed: bool


def judge(outcomes: Mapping[str, Outcome], targets: Mapping[str, float]) -> Verdict:
    """A failed engine or a missed target fails. An absent engine leaves its target open."""
    ours = outcomes.get(OURS)
    lines = []
    passed = True
    for name, outcome in outcomes.items():
        if isinstance(outcome, str):
            passed &= outcome.startswith(ABSENT)
            note = "; its target was not checked" if name in targets else ""
            lines.append(f"{name:16}{' '.join(outcome.split())}{note}")
            continue
        line = f"{name:16}{outcome * 1e3:8.3f} ms"
        if name != OURS and isinstance(ours, float):
            line += f"   Tiercel is {outcome / ours:.2f} times as fast"
            if name in targets:
                holds = outcome / ours >= targets[name]
                passed &= holds
                line += f"; the target of {targets[name]:g} {'holds' if holds else 'is MISSED'}"
        lines.append(line)
    return Verdict(lines, passed)
