"""One engine's turn at one model. It has a process to itself, since idle threads may spin."""

import math
import pickle
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.check import Case, find_mismatch

# Even a slow model needs a few runs, of which the first may still be warming up.
FEWEST_RUNS = 3
# But not once they have taken this many seconds beyond the turn.
OVERTIME = 2
WRONG = "wrong output"


@dataclass(frozen=True)
class Turn:
    engine: str
    case: Case
    threads: int
    seconds: float  # How long to keep running the model.


def take_turn(turn: Turn) -> float | str:
    """The best time of a run in seconds, or why none counts."""
    try:
        run = turn.case.load(turn.engine, turn.threads)
    except Exception as error:  # The engines' exceptions have no other base in common.
        return f"cannot load: {error}"
    try:
        mismatch = find_mismatch(turn.case, run())
        seconds = best_time(run, turn.seconds) / (turn.case.series.runs if turn.case.series else 1)
        return f"{WRONG} in {1000 * seconds:.3f}: {mismatch}" if mismatch else seconds
    except Exception as error:
        return f"cannot run: {error}"


def best_time(run: Callable[[], object], seconds: float) -> float:
    best = math.inf
    runs = 0
    deadline = time.perf_counter() + seconds
    while time.perf_counter() < deadline + (OVERTIME if runs < FEWEST_RUNS else 0):
        start = time.perf_counter()
        run()
        best = min(best, time.perf_counter() - start)
        runs += 1
    return best


def serve() -> None:
    """Reads a function and its turn from standard input. Engines may print, so a file answers."""
    function, turn = pickle.load(sys.stdin.buffer)
    Path(sys.argv[1]).write_bytes(pickle.dumps(function(turn)))
