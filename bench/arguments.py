"""What the benchmarks' command lines share."""

import argparse


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive integer, found '{text}'")
    return int(text)
