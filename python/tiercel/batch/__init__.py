"""Runs a model over a folder of pictures or a Parquet table. `tiercel.batch` is the function."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Unpack

from tiercel._errors import UnsupportedError
from tiercel._picture_options import PictureOptions
from tiercel._session import InferenceSession


class BatchResult(NamedTuple):
    rows: int
    """How many were written."""
    failures: list[tuple[str | int, str]]
    """For each item that was skipped, its path or the number of its row, and why."""


def batch(
    model: InferenceSession | str | os.PathLike[str] | bytes,
    source: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    inputs: Mapping[str, str | Sequence[str]] | None = None,
    outputs: Sequence[str] | None = None,
    keep: Sequence[str] = (),
    batch_size: int = 1,
    ray_address: str | None = None,
    progress: bool = True,
    **picture_options: Unpack[PictureOptions],
) -> BatchResult:
    """Writes a row for each item of `source` to `output`, a .parquet or a .csv file.

    `inputs` names the column, or the columns, of each input that has none of its own name. `keep`
    names columns to copy. A job that was interrupted resumes when it is started again.
    """
    try:
        from tiercel.batch import _driver, _job
    except ModuleNotFoundError as error:
        raise UnsupportedError(f"{error}; `pip install 'tiercel[batch]'` adds it") from None
    session = model if isinstance(model, InferenceSession) else InferenceSession(model)
    settings = _job.Settings(inputs or {}, outputs, keep, batch_size, picture_options)
    return BatchResult(*_driver.drive(session, source, output, settings, ray_address, progress))
