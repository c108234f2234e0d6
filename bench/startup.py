"""Compares how soon the engines give their first result, and how much memory they need for it."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median

from bench.caches import cached_turn, write_cache
from bench.cold_start import Start, start_once
from bench.engines import CACHED, module_of
from bench.measure import alternate, call_in_fresh_process
from bench.report import OURS, Entry, with_failures
from bench.table import figure, markdown_table
from bench.worker import Turn

LEGEND = """\
Medians over fresh processes, with the files in the page cache. First result: the load and the first
run, without the import. Sooner: the faster peer's first result over Tiercel's; from a compiled
folder, the fastest of the peers with and without their caches. Private: what the load adds to the
memory that processes cannot share. Peak: the resident memory of the whole process, with Python,
NumPy and the engine's libraries."""

Starts = Mapping[str, Sequence[Start] | str]  # By engine: its starts, or why it has none.


@dataclass(frozen=True, kw_only=True)
class StartupRow(Entry):
    import_milliseconds: float | None = None
    load_milliseconds: float | None = None
    first_result_milliseconds: float | None = None
    private_mebibytes: float | None = None
    peak_mebibytes: float | None = None


def _start_afresh(turn: Turn) -> Start | str:
    return call_in_fresh_process(start_once, turn)


def collect_starts(
    turns: Sequence[Turn], rounds: int, take: Callable[[Turn], Start | str] = _start_afresh
) -> Starts:
    """An extra round comes first and is not counted: it brings the files into the page cache."""
    starts = alternate(turns, rounds + 1, take)
    return {engine: own if isinstance(own, str) else own[1:] for engine, own in starts.items()}


def collect_cached_starts(turns: Sequence[Turn], rounds: int, scratch: Path) -> Starts:
    """As `collect_starts`, with a second turn for each engine, from a cache that it has written."""
    scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        write = partial(write_cache, Path(name).absolute())
        failures = {turn.engine + CACHED: call_in_fresh_process(write, turn) for turn in turns}
        cached = [cached_turn(turn, Path(name)) for turn in turns]
        starts = collect_starts([*turns, *(t for t in cached if not failures[t.engine])], rounds)
    return {**starts, **{engine: text for engine, text in failures.items() if text}}


def make_rows(model: str, threads: int, starts: Starts) -> list[StartupRow]:
    rows = [
        _medians(StartupRow(model=model, threads=threads, engine=engine), own)
        for engine, own in starts.items()
    ]
    return [replace(row, speedup=_speedup(row, rows)) for row in rows]


def _speedup(ours: StartupRow, rows: Sequence[StartupRow]) -> float | None:
    peers = [row for row in rows if module_of(row.engine) != OURS]
    rivals = [row for row in peers if CACHED in ours.engine or CACHED not in row.engine]
    times = [time for row in rivals if (time := row.first_result_milliseconds)]
    own = ours.first_result_milliseconds
    return min(times) / own if module_of(ours.engine) == OURS and own and times else None


def _medians(row: StartupRow, starts: Sequence[Start] | str) -> StartupRow:
    if isinstance(starts, str):
        return replace(row, failure=starts)
    return replace(
        row,
        import_milliseconds=1000 * median(start.import_seconds for start in starts),
        load_milliseconds=1000 * median(start.load_seconds for start in starts),
        first_result_milliseconds=1000 * median(start.first_result_seconds for start in starts),
        private_mebibytes=median(start.private_bytes for start in starts) / 2**20,
        peak_mebibytes=median(start.peak_bytes for start in starts) / 2**20,
    )


def format_table(rows: Sequence[StartupRow]) -> str:
    titles = ["Model", "Threads", "Engine", "Import ms", "Load ms", "First result ms"]
    titles += ["Sooner", "Private MiB", "Peak MiB"]
    table = markdown_table(titles, [_cells(row) for row in rows])
    return with_failures(table, rows)


def _cells(row: StartupRow) -> list[str]:
    first_result = figure("{:.1f}", row.first_result_milliseconds)
    return [
        row.model,
        str(row.threads),
        row.engine,
        figure("{:.1f}", row.import_milliseconds),
        figure("{:.1f}", row.load_milliseconds),
        row.failure.partition(":")[0] if row.failure else first_result,
        figure("{:.2f}x", row.speedup),
        figure("{:.1f}", row.private_mebibytes),
        figure("{:.0f}", row.peak_mebibytes),
    ]
