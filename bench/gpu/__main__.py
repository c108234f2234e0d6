"""The command line of the GPU's benchmark."""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bench.arguments import positive_integer
from bench.gpu.engines import ENGINES
from bench.gpu.race import ROUNDS, TARGETS, judge, race
from bench.gpu.workloads import PRECISIONS, WORKLOADS, write_case


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m bench.gpu",
        description="Checks each engine's outputs, and prints the median time of a run at batch 1, "
        "with inputs and outputs on the GPU. A failed engine or a missed target exits with 1.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    for name, choices in (("models", WORKLOADS), ("precisions", PRECISIONS), ("engines", ENGINES)):
        parser.add_argument(
            f"--{name}", nargs="+", choices=choices, default=list(choices), help="those to time"
        )
    parser.add_argument(
        "--runs", type=positive_integer, default=100, help=f"in each of {ROUNDS} turns"
    )
    return parser


def main(command_line: Sequence[str] | None = None) -> int:
    arguments = make_parser().parse_args(command_line)
    engines = {name: ENGINES[name] for name in arguments.engines}
    passed = True
    for name in arguments.models:
        workload = WORKLOADS[name]()
        for precision in arguments.precisions:
            with tempfile.TemporaryDirectory() as folder:
                case = write_case(workload, precision, Path(folder))
                outcomes = race(engines, case, arguments.runs)
            verdict = judge(outcomes, TARGETS if precision == "float16" else {})
            print(f"{name}, {precision}", *verdict.lines, sep="\n  ", flush=True)
            passed &= verdict.passed
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
