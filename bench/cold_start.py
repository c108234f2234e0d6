"""One engine's way from a model's file to its first result, in a process that has done no more."""

import importlib
import re
import time
from dataclasses import dataclass
from pathlib import Path

from bench.check import find_mismatch
from bench.worker import WRONG, Turn


@dataclass(frozen=True)
class Start:
    import_seconds: float
    load_seconds: float
    first_result_seconds: float  # The load and the first run.
    peak_bytes: int  # Of the whole process.


def peak_memory() -> int:
    """In bytes. The figure of getrusage will not do: it starts at that of the parent process."""
    [kibibytes] = re.findall(r"^VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text(), re.M)
    return 1024 * int(kibibytes)


def start_once(turn: Turn) -> Start | str:
    """What the start took, or why it failed."""
    stage = "load"
    try:
        begun = time.perf_counter()
        importlib.import_module(turn.engine)
        imported = time.perf_counter()
        run = turn.case.load(turn.engine, turn.threads)
        loaded = time.perf_counter()
        stage = "run"
        results = run()
        answered = time.perf_counter()
    except Exception as error:  # The engines' exceptions have no other base in common.
        return f"cannot {stage}: {error}"
    # The check comes last, since it takes memory too.
    start = Start(imported - begun, loaded - imported, answered - imported, peak_memory())
    mismatch = find_mismatch(turn.case, results)
    return f"{WRONG}: {mismatch}" if mismatch else start
