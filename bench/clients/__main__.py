"""Times each package from end to end on both engines, after comparing its answers."""

import argparse
import statistics
import sys

from bench.arguments import positive_integer
from bench.cases import BenchError
from bench.clients.inputs import FOLDER, prepare
from bench.clients.jobs import JOBS
from bench.clients.race import Result, differences, run_job
from bench.report import OURS
from bench.table import markdown_table

ENGINES = (OURS, "onnxruntime")
TITLES = ("Model", "First ms", "Peer's", "Speed-up", "Later ms", "Peer's", "Speed-up")
LEGEND = """\
First: the median time from before the import to the first answer. Later: the best time of the job
after that. Each package chooses its own options and threads."""


def time_job(job: str, rounds: int, seconds: float) -> list[str]:
    results: dict[str, list[Result]] = {engine: [] for engine in ENGINES}
    # This brings files into the page cache, and has Python compile them.
    for engine in ENGINES:
        run_job(job, engine, FOLDER)
    for index in range(rounds):
        for engine in reversed(ENGINES) if index % 2 else ENGINES:
            results[engine].append(run_job(job, engine, FOLDER, seconds))
        if found := differences(*(results[engine][-1] for engine in ENGINES)):
            raise BenchError(f"{job}: {found[0]}")
    first = [statistics.median(each.first_seconds for each in own) for own in results.values()]
    later = [min(min(each.later_seconds) for each in own) for own in results.values()]
    cells = [job]
    for ours, theirs in first, later:
        cells += [f"{ours * 1000:.1f}", f"{theirs * 1000:.1f}", f"{theirs / ours:.2f}x"]
    return cells


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.clients", description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--rounds", type=positive_integer, default=5, help="turns for each engine")
    parser.add_argument("--milliseconds", type=positive_integer, default=1000, help="of a turn")
    arguments = parser.parse_args()
    try:
        prepare(FOLDER)
        seconds = arguments.milliseconds / 1000
        rows = [time_job(job, arguments.rounds, seconds) for job in arguments.jobs]
    except (BenchError, ImportError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    print(f"{markdown_table(TITLES, rows)}\n\n{LEGEND}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
