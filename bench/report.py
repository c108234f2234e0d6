"""Derives the figures that matter from the best times, and lays them out as a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bench.measure import Outcome

OURS = "tiercel"


@dataclass(frozen=True)
class Timings:
    """All that was measured on one model."""

    model: str
    flops: int | None
    outcomes: Mapping[int, Mapping[str, Outcome]]  # By thread count, then by engine.


@dataclass(frozen=True)
class Row:
    model: str
    gflop: float | None
    threads: int
    engine: str
    milliseconds: float | None = None
    speedup: float | None = None  # Over the faster peer; only in Tiercel's rows.
    peak_share: float | None = None  # Of one core's peak times the thread count.
    scaling: float | None = None  # Speed-up over the same engine on one thread.
    failure: str | None = None


def make_rows(timings: Timings, core_gflops: float) -> list[Row]:
    return [
        _make_row(timings, threads, engine, core_gflops)
        for threads, outcomes in timings.outcomes.items()
        for engine in outcomes
    ]


def _make_row(timings: Timings, threads: int, engine: str, core_gflops: float) -> Row:
    gflop = None if timings.flops is None else timings.flops / 1e9
    outcomes = timings.outcomes[threads]
    seconds = outcomes[engine]
    if isinstance(seconds, str):
        return Row(timings.model, gflop, threads, engine, failure=seconds)
    peers = [time for name, time in outcomes.items() if name != OURS and isinstance(time, float)]
    single = timings.outcomes.get(1, {}).get(engine)
    return Row(
        timings.model,
        gflop,
        threads,
        engine,
        milliseconds=1000 * seconds,
        speedup=min(peers) / seconds if engine == OURS and peers else None,
        peak_share=gflop / seconds / (core_gflops * threads) if gflop else None,
        scaling=single / seconds if threads > 1 and isinstance(single, float) else None,
    )


def format_table(rows: Sequence[Row]) -> str:
    """A Markdown table, and under it the reason for each missing time."""
    titles = ["Model", "GFLOP", "Threads", "Engine", "ms", "Speed-up", "Of peak", "Scaling"]
    body = [_cells(row) for row in rows]
    widths = [max(map(len, column)) for column in zip(titles, *body, strict=True)]
    rule = ["-" * width for width in widths]
    lines = []
    for cells in (titles, rule, *body):
        padded = [
            cell.ljust(width) if title in ("Model", "Engine") else cell.rjust(width)
            for title, cell, width in zip(titles, cells, widths, strict=True)
        ]
        lines.append(f"| {' | '.join(padded)} |")
    failures = [
        f"{row.model}, {row.engine}: {' '.join(row.failure.split())}" for row in rows if row.failure
    ]
    return "\n\n".join(["\n".join(lines), *dict.fromkeys(failures)])


def _cells(row: Row) -> list[str]:
    return [
        row.model,
        _figure("{:.2f}", row.gflop),
        str(row.threads),
        row.engine,
        row.failure.partition(":")[0] if row.failure else _figure("{:.3f}", row.milliseconds),
        _figure("{:.2f}x", row.speedup),
        _figure("{:.0%}", row.peak_share),
        _figure("{:.2f}x", row.scaling),
    ]


def _figure(pattern: str, value: float | None) -> str:
    return "" if value is None else pattern.format(value)
