"""One engine's way from a model's file to its first result, in a process that has done no more."""

import importlib
import re
import time
from dataclasses import dataclass
from pathlib import Path

from bench.check import find_mismatch
from bench.engines import module_of
from bench.worker import WRONG, Turn


@dataclass(frozen=True)
class Start:
    import_seconds: float
    load_seconds: float
    first_result_seconds: float  # The load and the first run.
    peak_bytes: int  # Of the whole process.
    private_bytes: int = 0  # What the load added to the memory that no other process can share.


def _memory(field: str) -> int:
    [kibibytes] = re.findall(rf"^{field}:\s*(\d+) kB", Path("/proc/self/status").read_text(), re.M)
    return 1024 * int(kibibytes)


def peak_memory() -> int:
    """In bytes. The figure of getrusage will not do: it starts at that of the parent process."""
    return _memory("VmHWM")


def start_once(turn: Turn) -> Start | str:
    """What the start took, or why it failed."""
    stage = "load"
    try:
        begun = time.perf_counter()
        importlib.import_module(module_of(turn.engine))
        importing = time.perf_counter() - begun
        private = _memory("RssAnon")
        begun = time.perf_counter()
        run = turn.case.load(turn.engine, turn.threads)
        loading = time.perf_counter() - begun
        private = _memory("RssAnon") - private
        stage = "run"
        begun = time.perf_counter()
        results = run()
        running = time.perf_counter() - begun
    except Exception as error:  # The engines' exceptions have no other base in common.
        return f"cannot {stage}: {error}"
    # The check comes last, since it takes memory too.
    start = Start(importing, loading, loading + running, peak_memory(), private)
    mismatch = find_mismatch(turn.case, results)
    return f"{WRONG}: {mismatch}" if mismatch else start
