"""Runs the engines in turn, round after round, so that noise falls on all of them alike."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from bench.worker import Turn, take_turn

ROOT = Path(__file__).resolve().parents[1]
# The time that a turn may take beyond what it was asked to, before it counts as hung.
GRACE_SECONDS = 600

Outcome = float | str  # The best time in seconds, or why there is none.
Result = TypeVar("Result")


@dataclass(frozen=True)
class Schedule:
    rounds: int
    seconds: float  # Of each turn.


@dataclass(frozen=True)
class Peak:
    instruction_set: str
    gflops: float  # Of one core.
    bandwidth: float  # At which one core reads memory, in GB/s.


def measure_peak(program: Path) -> Peak:
    return Peak(**json.loads(subprocess.check_output([program.resolve()])))


def call_in_fresh_process(function: Callable[[Turn], Result | str], turn: Turn) -> Result | str:
    search_path = [str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
    settings = {
        "PYTHONPATH": os.pathsep.join(search_path),
        # NumPy's own threads would spin beside those of the engine.
        "OPENBLAS_NUM_THREADS": "1",
        # Installed packages come with their bytecode, and one in a build folder must keep its own.
        "PYTHONDONTWRITEBYTECODE": "",
    }
    with tempfile.NamedTemporaryFile() as answer:
        try:
            subprocess.run(
                [sys.executable, "-c", "import bench.worker; bench.worker.serve()", answer.name],
                input=pickle.dumps((function, turn)),
                env=os.environ | settings,
                capture_output=True,
                timeout=turn.seconds + GRACE_SECONDS,
                check=True,
            )
        except subprocess.TimeoutExpired as error:
            return f"timed out: no answer in {error.timeout:.0f} s"
        except subprocess.CalledProcessError as error:
            return f"crashed: status {error.returncode}; {error.stderr.decode(errors='replace')}"
        outcome: Result | str = pickle.load(answer)
        return outcome


def in_fresh_process(turn: Turn) -> Outcome:
    return call_in_fresh_process(take_turn, turn)


def alternate(
    turns: Sequence[Turn], rounds: int, take: Callable[[Turn], Result | str]
) -> dict[str, list[Result] | str]:
    """Each engine's results. One failure, in any round, voids all of that engine's."""
    results: dict[str, list[Result] | str] = {turn.engine: [] for turn in turns}
    for index in range(rounds):
        first = index % len(turns)
        for turn in (*turns[first:], *turns[:first]):
            so_far = results[turn.engine]
            if isinstance(so_far, list):
                outcome = take(turn)
                results[turn.engine] = outcome if isinstance(outcome, str) else [*so_far, outcome]
    return results


def compete(
    turns: Sequence[Turn], rounds: int, take: Callable[[Turn], Outcome] = in_fresh_process
) -> dict[str, Outcome]:
    """Each engine's best time."""
    times: dict[str, list[float] | str] = alternate(turns, rounds, take)
    return {engine: own if isinstance(own, str) else min(own) for engine, own in times.items()}
