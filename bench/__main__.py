"""The benchmark's command line."""

import argparse
import json
import os
import sys
from dataclasses import asdict
from importlib.metadata import distributions
from pathlib import Path

from bench import pictures
from bench.arguments import positive_integer
from bench.cases import BenchError, find_folder, read_case
from bench.check import Case
from bench.engines import ENGINES
from bench.flops import count_flops
from bench.measure import ROOT, compete, measure_peak
from bench.networks import NETWORKS
from bench.report import OURS, Timings, format_table, make_rows
from bench.worker import Turn

# Times on several threads are far noisier than those on one.
THREADED_ROUNDS_FACTOR = 3

LEGEND = """\
Speed-up: the faster peer's time over Tiercel's. Scaling: one thread's time over this one.
Of peak: counts the arithmetic of direct convolution, so Winograd's method can pass 100%."""


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description="Times Tiercel beside ONNX Runtime and OpenVINO, after checking their outputs.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    counts = sorted({1, len(os.sched_getaffinity(0))})
    peak = ROOT / "build/release/bin/tiercel_peak"
    add(
        "models",
        nargs="*",
        default=[*NETWORKS, pictures.NAME],
        help=f"ONNX test folders or built-in names; '{pictures.NAME}' times a frame's conversion",
    )
    add("--engines", nargs="+", choices=ENGINES, default=list(ENGINES), help="those to compare")
    add("--threads", nargs="+", type=positive_integer, default=counts, help="thread counts")
    add(
        "--rounds",
        type=positive_integer,
        default=4,
        help=f"turns for each engine; {THREADED_ROUNDS_FACTOR} times as many on several threads",
    )
    add("--milliseconds", type=positive_integer, default=500, help="the length of a turn")
    add("--cache", type=Path, default=ROOT / "build/networks", help="keeps the built-in networks")
    add("--peak", type=Path, default=peak, help="the program that measures the FMA peak")
    add("--json", action="store_true", help="print JSON instead of a table")
    return parser


def time_model(name: str, case: Case, arguments: argparse.Namespace) -> Timings:
    outcomes = {}
    seconds = arguments.milliseconds / 1000
    for threads in arguments.threads:
        rounds = arguments.rounds * (1 if threads == 1 else THREADED_ROUNDS_FACTOR)
        print(f"Timing {name}: threads {threads}, rounds {rounds}", file=sys.stderr)
        turns = [Turn(engine, case, threads, seconds) for engine in arguments.engines]
        outcomes[threads] = compete(turns, rounds)
    shapes = {key: array.shape for key, array in case.feed.items()}
    return Timings(name, count_flops(case.model, shapes), outcomes)


def run(arguments: argparse.Namespace) -> int:
    # A mistake in the last name should not cost the minutes that the first ones take.
    models = [name for name in arguments.models if name != pictures.NAME]
    cases = [(name, read_case(find_folder(name, arguments.cache))) for name in models]
    peaks = [measure_peak(arguments.peak)]
    peers = [engine for engine in arguments.engines if engine != OURS and cases]
    timings = []
    if pictures.NAME in arguments.models:
        print(f"Timing {pictures.NAME}: threads 1, rounds {arguments.rounds}", file=sys.stderr)
        schedule = pictures.Schedule(arguments.rounds, arguments.milliseconds / 1000)
        timings += pictures.time_pictures(schedule)
        peers.append(pictures.PEER_DISTRIBUTION)
    for name, case in cases:
        timings.append(time_model(name, case, arguments))
        peaks.append(measure_peak(arguments.peak))
    peak = max(peaks, key=lambda measured: measured.gflops)
    rows = [row for model in timings for row in make_rows(model, peak.gflops)]
    versions = {peer: found.version for peer in peers for found in distributions(name=peer)}
    if arguments.json:
        report = {"peak": asdict(peak), "peers": versions, "rows": [asdict(row) for row in rows]}
        print(json.dumps(report, indent=2))
    else:
        print(f"FMA peak of one core: {peak.gflops:.1f} GFLOP/s with {peak.instruction_set}")
        for peer, version in versions.items():
            print(f"Peer: {peer} {version}")
        print(f"\n{format_table(rows)}\n\n{LEGEND}")
    return 1 if any(row.failure and row.engine == OURS for row in rows) else 0


def main(words: list[str] | None = None) -> int:
    """Returns 1 if Tiercel failed on a model, and 2 if nothing could be measured."""
    try:
        return run(make_parser().parse_args(words))
    except (BenchError, ImportError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
