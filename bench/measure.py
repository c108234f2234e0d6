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

from bench.worker import Turn

ROOT = Path(__file__).resolve().parents[1]
# The time that a turn may take beyond what it was asked to, before it counts as hung.
GRACE_SECONDS = 600

Outcome = float | str  # The best time in seconds, or why there is none.


@dataclass(frozen=True)
class Peak:
    instruction_set: str
    gflops: float  # Of one core.


def measure_peak(program: Path) -> Peak:
    return Peak(**json.loads(subprocess.check_output([program.resolve()])))


def in_fresh_process(turn: Turn) -> Outcome:
    search_path = [str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
    # NumPy's own threads would spin beside those of the engine.
    settings = {"PYTHONPATH": os.pathsep.join(search_path), "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.NamedTemporaryFile() as answer:
        try:
            subprocess.run(
                [sys.executable, "-c", "import bench.worker; bench.worker.serve()", answer.name],
                input=pickle.dumps(turn),
                env=os.environ | settings,
                capture_output=True,
                timeout=turn.seconds + GRACE_SECONDS,
                check=True,
            )
        except subprocess.TimeoutExpired as error:
            return f"timed out: no answer in {error.timeout:.0f} s"
        except subprocess.CalledProcessError as error:
            return f"crashed: status {error.returncode}; {error.stderr.decode(errors='replace')}"
        outcome: Outcome = pickle.load(answer)
        return outcome


def compete(
    turns: Sequence[Turn], rounds: int, take: Callable[[Turn], Outcome] = in_fresh_process
) -> dict[str, Outcome]:
    """Each engine's best time. One failure, in any round, voids all of that engine's times."""
    best: dict[str, Outcome] = {turn.engine: float("inf") for turn in turns}
    for index in range(rounds):
        first = index % len(turns)
        for turn in (*turns[first:], *turns[:first]):
            so_far = best[turn.engine]
            if isinstance(so_far, float):
                outcome = take(turn)
                best[turn.engine] = outcome if isinstance(outcome, str) else min(so_far, outcome)
    return best
