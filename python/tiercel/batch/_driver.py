"""Takes a job from its source to its output, past the chunks that an earlier start has done."""

import itertools
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
from tqdm import tqdm

from tiercel._errors import Error, InvalidArgumentError, UnsupportedError
from tiercel._faults import LARGEST_C_INT, checked_integer, checked_path
from tiercel._session import InferenceSession
from tiercel.batch._fingerprint import fingerprint, stamp
from tiercel.batch._job import Failure, Job, Part, Settings
from tiercel.batch._parts import Parts, commit, open_parts
from tiercel.batch._sources import Source, open_source
from tiercel.batch._writers import WRITERS


def _save(finished: Iterable[tuple[int, Part]], parts: Parts) -> None:
    """Names each failure, since a command's user has no other list of them."""
    for index, part in finished:
        parts.save(index, part)
        for why, failures in itertools.groupby(part.failures, lambda failure: failure[1]):
            items = ", ".join(repr(item) for item, _ in failures)
            tqdm.write(f"skipped {items}: {why}", file=sys.stderr)


def _finish_chunks(job: Job, source: Source, parts: Parts, address: str | None, bar: tqdm) -> None:
    todo = {index: chunk for index, chunk in enumerate(source.chunks) if not parts.has(index)}
    bar.initial = bar.n = bar.total - sum(map(len, todo.values()))
    finished: Iterator[tuple[int, Part]]
    if address is None or not todo:
        finished = ((index, job.run(chunk, bar.update)) for index, chunk in todo.items())
    else:
        try:
            from tiercel.batch._ray import run_on_ray
        except ModuleNotFoundError as error:
            raise UnsupportedError(f"{error}; `pip install 'tiercel[ray]'` adds it") from None
        finished = run_on_ray(address, job, todo, bar.update)
    _save(finished, parts)


def _join(parts: Parts, count: int, output: Path) -> tuple[int, list[Failure]]:
    rows, failures = 0, list[Failure]()

    def tables() -> Iterator[pa.Table]:
        nonlocal rows
        for part in map(parts.load, range(count)):
            failures.extend(part.failures)
            rows += part.table.num_rows
            if part.table.num_rows > 0:
                yield part.table

    def checked(first: pa.Table, others: Iterable[pa.Table]) -> Iterator[pa.Table]:
        yield first
        for table in others:
            if table.schema != first.schema:
                raise UnsupportedError(f"expected the columns {first.schema}, found {table.schema}")
            yield table

    series = tables()
    if (first := next(series, None)) is not None:
        try:
            WRITERS[output.suffix.lower()](parts.draft, first.schema, checked(first, series))
        except Error:
            raise
        except (pa.ArrowException, ValueError, TypeError, OverflowError) as error:
            raise UnsupportedError(f"'{output}' cannot hold one of the cells: {error}") from None
        commit(parts.draft, output)
    return rows, failures


def drive(
    session: InferenceSession,
    source_path: str | os.PathLike[str],
    output_path: str | os.PathLike[str],
    settings: Settings,
    ray_address: str | None,
    progress: bool,
) -> tuple[int, list[Failure]]:
    checked_integer("batch_size", settings.batch_size, 1, LARGEST_C_INT)
    path, output = (Path(checked_path(each)).resolve() for each in (source_path, output_path))
    if output.suffix.lower() not in WRITERS or output == path or output.is_dir():
        raise InvalidArgumentError(
            f"expected a .parquet or .csv file other than the source as output, found '{output}'"
        )
    source = open_source(path, output, settings.batch_size)
    job = Job(session, settings, source.schema)
    total = sum(map(len, source.chunks))
    stamps = stamp(source.files)
    try:
        with open_parts(output, fingerprint(session, stamps, settings)) as parts:
            with tqdm(total=total, unit=" items", disable=not progress) as bar:
                _finish_chunks(job, source, parts, ray_address, bar)
            # The rows would be of two tables, whereas each picture stands alone.
            if source.schema is not None and stamp(source.files) != stamps:
                raise Error(f"'{path}' changed while the job ran; start it again")
            rows, failures = _join(parts, len(source.chunks), output)
    except OSError as error:
        if isinstance(error, Error):
            raise
        raise Error(f"cannot write '{output}': {error}") from None
    if rows == 0:
        first = f"; the first, {failures[0][0]!r}, failed: {failures[0][1]}" if failures else ""
        raise InvalidArgumentError(f"none of the {total} items of '{path}' gave a row{first}")
    return rows, failures
