"""The command line of `tiercel.batch`."""

import argparse
import re
import sys

import tiercel
from tiercel._providers import CPU_PROVIDER, CUDA_PROVIDER, Provider

# As those of the `tiercel` command. Any other error is about a file.
_EXIT_CODES = {
    tiercel.InvalidArgumentError: 2,
    tiercel.UnsupportedError: 4,
    tiercel.OutOfMemoryError: 5,
    tiercel.DeviceError: 8,
}


def _provider(text: str) -> Provider:
    if text.lower() == "cpu":
        return CPU_PROVIDER
    if match := re.fullmatch(r"cuda(?::([0-9]+))?", text.lower()):
        return CUDA_PROVIDER, {"device_id": int(match[1] or 0)}
    raise argparse.ArgumentTypeError(f"expected cpu, cuda or cuda:N, found '{text}'")


def _numbers(text: str) -> list[float]:
    return [float(number) for number in text.split(",")]


def _input(text: str) -> tuple[str, list[str]]:
    name, equals, columns = text.rpartition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected INPUT=COLUMN, found '{text}'")
    return name, columns.split(",")


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m tiercel.batch",
        description="Runs a model over many items. A job that was interrupted resumes.",
    )
    add = parser.add_argument
    add("model", help="an ONNX file or a compiled folder")
    add("source", help="a folder of pictures, or a Parquet file or a folder of those")
    add("output", help="the .parquet or .csv file to write")
    add(
        "--input",
        type=_input,
        metavar="INPUT=COLUMN[,COLUMN...]",
        help="feeds an input",
        action="append",
        default=[],
    )
    add(
        "--fetch",
        metavar="OUTPUT",
        help="an output to write; by default all",
        action="append",
        default=[],
    )
    add("--keep", metavar="COLUMN", help="a column to copy", action="append", default=[])
    add("--batch-size", type=int, default=1, help="items for each run (1)")
    add("--threads", type=int, default=0, help="for each run; by default all, or on Ray 1")
    add("--device", type=_provider, metavar="cpu|cuda[:N]", default="cpu")
    add("--ray", metavar="ADDRESS", help="runs on that cluster; 'local' starts one")
    add("--quiet", action="store_true", help="shows no progress bar")
    add = parser.add_argument_group("pictures, as for `tiercel run`").add_argument
    add("--channel-order", dest="order", choices=("bgr", "rgb", "gray"))
    add("--layout", choices=("nchw", "nhwc"))
    add("--pixel-range", dest="range", help="0..255, 0..1, 16..235, or --pixel-range=-1..1")
    add("--mean", type=_numbers, help="one number, or red,green,blue")
    add("--deviation", type=_numbers)
    add("--fit", choices=("crop", "stretch", "letterbox"))
    given = parser.parse_args()
    if len(dict(given.input)) < len(given.input):
        parser.error("expected one --input for each input, with commas between its columns")
    return given


def _main() -> int:
    given = _parse()
    names = "order", "layout", "range", "mean", "deviation", "fit"
    try:
        session = tiercel.InferenceSession(
            given.model,
            tiercel.SessionOptions(intra_op_num_threads=given.threads),
            [given.device],
        )
        result = tiercel.batch(
            session,
            given.source,
            given.output,
            inputs=dict(given.input),
            outputs=given.fetch,
            keep=given.keep,
            batch_size=given.batch_size,
            ray_address=given.ray,
            progress=not given.quiet,
            **{name: getattr(given, name) for name in names},
        )
    except tiercel.Error as error:
        print(f"error: {error}", file=sys.stderr)
        return _EXIT_CODES.get(type(error), 3)
    except KeyboardInterrupt:
        print("Interrupted. The same command resumes the job.", file=sys.stderr)
        return 130
    print(f"Wrote {result.rows} rows to {given.output}, and skipped {len(result.failures)} items")
    return 0


if __name__ == "__main__":
    sys.exit(_main())
