"""Derives the figures that matter from the best times, and lays them out as a table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import geometric_mean

from bench.measure import Outcome, Peak
from bench.table import figure, markdown_table

OURS = "tiercel"
MEAN = "Geometric mean"

LEGEND = """\
Speed-up: the faster peer's time over Tiercel's. Scaling: one thread's time over this one.
Of peak: counts the arithmetic of direct convolution, so Winograd's method can pass 100%. In
decoding, the weights and the cache that a token reads, against one core's memory bandwidth."""

# By model, then by thread count. None if Tiercel has no time there, or no peer has.
Speedups = Mapping[str, Mapping[int, float | None]]


@dataclass(frozen=True)
class Timings:
    """All that was measured on one model."""

    model: str
    flops: int | None
    outcomes: Mapping[int, Mapping[str, Outcome]]  # By thread count, then by engine.
    bytes_read: int | None = None  # In one run, if that is what bounds it.


@dataclass(frozen=True, kw_only=True)
class Entry:
    """What the rows of every table have."""

    model: str
    threads: int
    engine: str
    speedup: float | None = None  # Over the faster peer; only in Tiercel's rows.
    failure: str | None = None


@dataclass(frozen=True, kw_only=True)
class Row(Entry):
    gflop: float | None
    milliseconds: float | None = None
    peak_share: float | None = None  # Of one core's peak times the thread count.
    bandwidth_share: float | None = None  # Of one core's, and only on one thread.
    scaling: float | None = None  # Speed-up over the same engine on one thread.


def make_rows(timings: Timings, peak: Peak) -> list[Row]:
    return [
        _make_row(timings, threads, engine, peak)
        for threads, outcomes in timings.outcomes.items()
        for engine in outcomes
    ]


def _make_row(timings: Timings, threads: int, engine: str, peak: Peak) -> Row:
    gflop = None if timings.flops is None else timings.flops / 1e9
    outcomes = timings.outcomes[threads]
    seconds = outcomes[engine]
    row = Row(model=timings.model, threads=threads, engine=engine, gflop=gflop)
    if isinstance(seconds, str):
        return replace(row, failure=seconds)
    peers = [time for name, time in outcomes.items() if name != OURS and isinstance(time, float)]
    gigabytes = timings.bytes_read / 1e9 if timings.bytes_read and threads == 1 else None
    single = timings.outcomes.get(1, {}).get(engine)
    return replace(
        row,
        milliseconds=1000 * seconds,
        speedup=min(peers) / seconds if engine == OURS and peers else None,
        peak_share=gflop / seconds / (peak.gflops * threads) if gflop else None,
        bandwidth_share=gigabytes / seconds / peak.bandwidth if gigabytes else None,
        scaling=single / seconds if threads > 1 and isinstance(single, float) else None,
    )


def find_speedups(rows: Iterable[Entry]) -> Speedups:
    speedups: dict[str, dict[int, float | None]] = {}
    for row in rows:
        if row.engine == OURS:
            speedups.setdefault(row.model, {})[row.threads] = row.speedup
    return speedups


def geometric_means(speedups: Speedups) -> dict[int, float | None]:
    """By thread count, for several models. A missing speed-up voids it: that may be the worst."""
    if len(speedups) < 2:
        return {}
    means = {}
    for threads in next(iter(speedups.values())):
        known = [value for model in speedups.values() if (value := model[threads])]
        means[threads] = geometric_mean(known) if len(known) == len(speedups) else None
    return means


def format_table(rows: Sequence[Row]) -> str:
    """A Markdown table, and under it the reason for each missing time."""
    titles = ["Model", "GFLOP", "Threads", "Engine", "ms", "Speed-up", "Of peak", "Scaling"]
    table = markdown_table(titles, [_cells(row) for row in rows])
    return with_failures(table, rows)


def with_failures(table: str, rows: Iterable[Entry]) -> str:
    failures = [
        f"{row.model}, {row.engine}: {' '.join(row.failure.split())}" for row in rows if row.failure
    ]
    return "\n\n".join([table, *dict.fromkeys(failures)])


def _cells(row: Row) -> list[str]:
    return [
        row.model,
        figure("{:.2f}", row.gflop),
        str(row.threads),
        row.engine,
        row.failure.partition(":")[0] if row.failure else figure("{:.3f}", row.milliseconds),
        figure("{:.2f}x", row.speedup),
        figure("{:.0%}", row.peak_share or row.bandwidth_share),
        figure("{:.2f}x", row.scaling),
    ]
