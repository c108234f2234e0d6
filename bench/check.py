"""Decides whether an engine's outputs are right, since a wrong answer's time is worth nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.engines import LOADERS, Feed, Loader, Run

DEFAULT_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Series:
    """Many runs of one model that are timed as a whole."""

    loaders: Mapping[str, Loader]
    runs: int
    bytes_read: int | None = None  # In one run, if that is what bounds it.


@dataclass(frozen=True)
class Case:
    model: Path
    feed: Feed
    expected: Feed  # In the order of the model's outputs.
    tolerance: float  # The error allowed, as a share of an output's largest magnitude.
    series: Series | None = None

    def load(self, engine: str, threads: int) -> Run:
        loaders = self.series.loaders if self.series else LOADERS
        return loaders[engine](self.model, self.feed, threads)


def find_mismatch(case: Case, results: Sequence[Any]) -> str | None:
    if len(results) != len(case.expected):
        return f"expected {len(case.expected)} outputs, found {len(results)}"
    for (name, expected), actual in zip(case.expected.items(), results, strict=True):
        if difference := _compare(expected, np.asarray(actual), case.tolerance):
            return f"output '{name}': {difference}"
    return None


def _compare(expected: NDArray[Any], actual: NDArray[Any], tolerance: float) -> str | None:
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return (
            f"expected {expected.dtype}{list(expected.shape)}, "
            f"found {actual.dtype}{list(actual.shape)}"
        )
    if expected.dtype.kind != "f":
        wrong = np.count_nonzero(actual != expected)
        return f"expected equal elements, found {wrong} that differ" if wrong else None
    wanted = expected.astype(np.float64)
    found = actual.astype(np.float64)
    allowed = tolerance * np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    close = np.isclose(found, wanted, rtol=0, atol=allowed, equal_nan=True)
    if close.all():
        return None
    error = np.abs(found[~close] - wanted[~close]).max()
    return f"expected an error of at most {allowed:.3g}, found {error:.3g}"
