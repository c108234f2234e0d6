"""The benchmark's command line."""

import argparse
import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from bench import decoding, overhead, pictures, report, sentences, startup, suite
from bench.arguments import positive_integer
from bench.cases import BUILT_IN, BenchError, find_folder, read_case
from bench.chart import Heading, write_chart
from bench.check import Case
from bench.engines import ENGINES, EXACT_PEER, module_of
from bench.flops import count_flops
from bench.measure import ROOT, Peak, Schedule, compete, measure_peak
from bench.networks import NETWORKS
from bench.report import OURS, Entry, Speedups, Timings
from bench.worker import WRONG, Turn

# Times on several threads are far noisier than those on one, and so is a single start.
NOISY_ROUNDS_FACTOR = 3
# What may stand before a folder, with a colon, to time a series of runs instead of one.
SERIES = {"sentences": sentences.read_case, "decode": decoding.read_case}


@dataclass(frozen=True)
class Findings:
    """What one mode of the benchmark measured."""

    title: str
    rows: Sequence[Entry]
    speedups: Speedups  # Of the networks alone.
    table: str
    legend: str
    facts: Mapping[str, Any]  # Further entries of the JSON form.


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description="Times Tiercel beside ONNX Runtime and OpenVINO, after checking their outputs.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    counts = sorted({1, len(os.sched_getaffinity(0))})
    peak = ROOT / "build/release/bin/tiercel_peak"
    trained = ROOT.parent / "shared/models"
    add(
        "models",
        nargs="*",
        help=f"ONNX test folders or built-in names ({', '.join(BUILT_IN)}); the suites "
        f"{', '.join(suite.SUITES)}; sentences:FOLDER for an encoder with a new length in each "
        "run; decode:FOLDER for a decoder's time for each token; "
        f"'{pictures.NAME}' times a frame's conversion, and '{overhead.NAME}' "
        "a bound run from C++. "
        "With none: the built-in networks and, except with --startup, the conversion",
    )
    add("--startup", action="store_true", help="measure load, first result and peak memory")
    add("--cached", action="store_true", help="with --startup, also from each engine's own cache")
    add("--batch", type=positive_integer, default=1, help="of the built-in networks")
    add("--engines", nargs="+", choices=ENGINES, default=list(ENGINES), help="those to compare")
    add("--threads", nargs="+", type=positive_integer, default=counts, help="thread counts")
    add(
        "--rounds",
        type=positive_integer,
        default=4,
        help=f"turns for each engine; {NOISY_ROUNDS_FACTOR} times as many on several threads, "
        "or with --startup",
    )
    add("--milliseconds", type=positive_integer, default=500, help="the length of a turn")
    add("--trained", type=Path, default=trained, help="holds the suites' trained models")
    add("--exported", type=Path, default=ROOT / "build/exports", help="holds the transformers")
    add("--cache", type=Path, default=ROOT / "build/networks", help="keeps the built-in networks")
    add("--peak", type=Path, default=peak, help="the program that measures the FMA peak")
    add("--chart", type=Path, help="also draw the networks' speed-ups in this SVG file")
    add("--json", action="store_true", help="print JSON instead of a table")
    return parser


def read_cases(arguments: argparse.Namespace) -> dict[str, Case]:
    """By title. A mistake in the last name should not cost the minutes that the first ones take."""
    names = [name for name in arguments.models if name not in (pictures.NAME, overhead.NAME)]
    if arguments.startup and (others := [name for name in arguments.models if name not in names]):
        raise BenchError(f"expected only models with --startup; found '{others[0]}'")
    if arguments.cached and not arguments.startup:
        raise BenchError("expected --startup with --cached; found it alone")
    if arguments.chart and not (names and arguments.chart.parent.is_dir()):
        raise BenchError(f"expected a model, and an existing folder, for '{arguments.chart}'")
    models, missing = suite.expand(names, arguments.trained, arguments.exported)
    if missing:
        print(f"Leaving out {', '.join(missing)}; see --trained and --exported", file=sys.stderr)
    return {title: read_named_case(name, arguments) for title, name in models.items()}


def read_named_case(name: str, arguments: argparse.Namespace) -> Case:
    prefix, _, rest = name.partition(":")
    folder = find_folder(rest if prefix in SERIES else name, arguments.cache, arguments.batch)
    return read_case(folder, SERIES.get(prefix))


def contests(
    title: str, case: Case, arguments: argparse.Namespace
) -> Iterator[tuple[int, list[Turn], int]]:
    """For each thread count: that count, the engines' turns, and how many rounds they get."""
    seconds = arguments.milliseconds / 1000
    for threads in arguments.threads:
        is_noisy = threads > 1 or arguments.startup
        rounds = arguments.rounds * (NOISY_ROUNDS_FACTOR if is_noisy else 1)
        print(f"Timing {title}: threads {threads}, rounds {rounds}", file=sys.stderr)
        yield threads, [Turn(name, case, threads, seconds) for name in arguments.engines], rounds


def time_model(title: str, case: Case, arguments: argparse.Namespace) -> Timings:
    outcomes = {}
    for threads, turns, rounds in contests(title, case, arguments):
        outcomes[threads] = compete(turns, rounds)
        if str(outcomes[threads].get("onnxruntime")).startswith(WRONG):
            outcomes[threads] = compete([*turns, replace(turns[0], engine=EXACT_PEER)], rounds)
    if case.series:
        return Timings(title, None, outcomes, case.series.bytes_read)
    shapes = {key: array.shape for key, array in case.feed.items()}
    return Timings(title, count_flops(case.model, shapes), outcomes)


def measure_latency(cases: Mapping[str, Case], arguments: argparse.Namespace) -> Findings:
    peaks = [measure_peak(arguments.peak)]
    timings = []
    schedule = Schedule(arguments.rounds, arguments.milliseconds / 1000)
    if pictures.NAME in arguments.models:
        print(f"Timing {pictures.NAME}: threads 1, rounds {arguments.rounds}", file=sys.stderr)
        timings += pictures.time_pictures(schedule)
    if overhead.NAME in arguments.models:
        print(f"Timing {overhead.NAME}: threads 1, rounds {arguments.rounds}", file=sys.stderr)
        timings += overhead.time_overhead(arguments.peak.with_name(overhead.PROGRAM), schedule)
    for title, case in cases.items():
        timings.append(time_model(title, case, arguments))
        peaks.append(measure_peak(arguments.peak))
    gflops, bandwidth = max(p.gflops for p in peaks), max(p.bandwidth for p in peaks)
    peak = Peak(peaks[0].instruction_set, gflops, bandwidth)
    rows = [row for model in timings for row in report.make_rows(model, peak)]
    speedups = report.find_speedups(row for row in rows if row.model in cases)
    peak_line = f"One core: {gflops:.1f} GFLOP/s with {peak.instruction_set}, {bandwidth:.1f} GB/s"
    table = f"{peak_line}\n\n{report.format_table(rows)}"
    title = "Tiercel's speed-up over the faster peer"
    return Findings(title, rows, speedups, table, report.LEGEND, {"peak": asdict(peak)})


def measure_startup(cases: Mapping[str, Case], arguments: argparse.Namespace) -> Findings:
    rows = []
    for model, case in cases.items():
        for threads, turns, rounds in contests(model, case, arguments):
            if arguments.cached and not case.series:
                starts = startup.collect_cached_starts(turns, rounds, arguments.cache)
            else:
                starts = startup.collect_starts(turns, rounds)
            rows += startup.make_rows(model, threads, starts)
    title = "How much sooner Tiercel gives its first result than the faster peer"
    table = startup.format_table(rows)
    return Findings(title, rows, report.find_speedups(rows), table, startup.LEGEND, {})


def find_versions(names: Sequence[str]) -> dict[str, str]:
    return {name: found.version for name in names for found in distributions(name=name)}


def print_findings(findings: Findings, versions: Mapping[str, str], batch: int) -> None:
    for peer, version in versions.items():
        print(f"Peer: {peer} {version}")
    if batch > 1:
        print(f"Batch: {batch}")
    print(f"\n{findings.table}\n")
    for threads, mean in report.geometric_means(findings.speedups).items():
        result = f"{mean:.2f}x" if mean else "none, since a speed-up is missing"
        print(f"{report.MEAN} of {len(findings.speedups)} networks, threads {threads}: {result}")
    print(f"\n{findings.legend}")


def run(arguments: argparse.Namespace) -> int:
    if not arguments.models:
        arguments.models = [*NETWORKS] if arguments.startup else [*NETWORKS, pictures.NAME]
    cases = read_cases(arguments)
    findings = (measure_startup if arguments.startup else measure_latency)(cases, arguments)
    peers = find_versions([engine for engine in arguments.engines if engine != OURS and cases])
    versions = dict(peers)
    if pictures.NAME in arguments.models:
        versions |= find_versions([pictures.PEER_DISTRIBUTION])
    if overhead.NAME in arguments.models:
        versions |= find_versions([overhead.PEER])
    if arguments.json:
        document = {
            **findings.facts,
            "peers": versions,
            "batch": arguments.batch,
            "rows": [asdict(row) for row in findings.rows],
            "geometric_means": report.geometric_means(findings.speedups),
        }
        print(json.dumps(document, indent=2))
    else:
        print_findings(findings, versions, arguments.batch)
    if arguments.chart:
        named = ", ".join(f"{peer} {version}" for peer, version in peers.items())
        heading = Heading(findings.title, f"Peers: {named}. Batch {arguments.batch}.")
        write_chart(arguments.chart, findings.speedups, heading)
    return 1 if any(row.failure and module_of(row.engine) == OURS for row in findings.rows) else 0


def main(words: list[str] | None = None) -> int:
    """Returns 1 if Tiercel failed on a model, and 2 if nothing could be measured."""
    try:
        return run(make_parser().parse_args(words))
    except (BenchError, ImportError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
