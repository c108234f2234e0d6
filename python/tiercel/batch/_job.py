"""Runs the model on one chunk. The same code serves in this process and in Ray's workers."""

import copy
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from tiercel._description import NodeArg
from tiercel._errors import DeviceError, Error, InvalidArgumentError, OutOfMemoryError
from tiercel._picture_options import PictureOptions, to_engine_options
from tiercel._providers import CUDA_PROVIDER
from tiercel._session import InferenceSession, Origin
from tiercel.batch import _cells
from tiercel.batch._cells import Item
from tiercel.batch._columns import as_utf8, check_writable, is_maps, to_column
from tiercel.batch._sources import PATH, PICTURE, ROW, Chunk, PictureChunk, Reader

Failure = tuple[str | int, str]
# An item's cell for each output, or why it failed.
Outcome = list[Any] | str


@dataclass(frozen=True)
class Settings:
    inputs: Mapping[str, str | Sequence[str]]
    outputs: Sequence[str] | None
    keep: Sequence[str]
    batch_size: int
    picture_options: PictureOptions


@dataclass(frozen=True)
class Part:
    """What became of a chunk. Without a good item, its table has no columns."""

    table: pa.Table
    failures: list[Failure]


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _require_among(known: Sequence[str], names: Sequence[str], what: str) -> None:
    for name in names:
        if name not in known:
            raise InvalidArgumentError(f"expected {what} among {list(known)}, found {name!r}")


def _require_columns(known: Sequence[str], names: Sequence[str], what: str) -> None:
    _require_among(known, names, what)
    for name in names:
        if known.count(name) > 1:
            raise InvalidArgumentError(f"expected one column named {name!r}, found several")


def _printable(why: str) -> str:
    """It may quote the name of a file, and goes to a terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in why)


def _without_failed(table: pa.Table, outcomes: Sequence[Outcome]) -> pa.Table:
    """By slices, since Arrow cannot filter columns of every type."""
    pieces, start = [], 0
    for failed, run in itertools.groupby(isinstance(outcome, str) for outcome in outcomes):
        length = len(list(run))
        if not failed:
            pieces.append(table.slice(start, length))
        start += length
    return pa.concat_tables(pieces).combine_chunks()


class Job:
    def __init__(
        self, session: InferenceSession, settings: Settings, schema: pa.Schema | None
    ) -> None:
        """Checks the settings against the model and the table, or the pictures without one."""
        self._session = session
        self._settings = settings
        self._schema = schema
        to_engine_options(settings.picture_options)
        self._inputs = {value.name: value for value in session.get_inputs()}
        self._keep = _listed(settings.keep)
        _require_columns(schema.names if schema else [], self._keep, "a column to keep")
        self._columns = self._choose_columns(schema)
        self._cell_ranks = {
            name: 0 if schema is None else _cells.cell_rank(schema, columns)
            for name, columns in self._columns.items()
        }
        self._outputs = self._choose_outputs(PATH if schema is None else ROW)
        self._batch_axes = [self._has_batch_axis(output) for output in self._outputs]
        read = [column for columns in self._columns.values() for column in columns]
        self._read = list(dict.fromkeys(read))
        self._reader = Reader(list(dict.fromkeys(read + self._keep)))

    def for_workers(self) -> tuple[Origin, Settings, pa.Schema | None]:
        """What makes the same job elsewhere. Workers share a machine, so 0 threads becomes 1."""
        origin = self._session._origin
        options = copy.copy(origin.options)
        options.intra_op_num_threads = options.intra_op_num_threads or 1
        return origin._replace(options=options), self._settings, self._schema

    def uses_gpu(self) -> bool:
        return CUDA_PROVIDER in self._session.get_providers()

    def run(self, chunk: Chunk, advance: Callable[[int], object] = lambda _: None) -> Part:
        """`advance` is told how many more items are done."""
        if isinstance(chunk, PictureChunk):
            table = pa.table({PATH: [as_utf8(name) for name in chunk.names]})
            items: list[Item] = [{PICTURE: chunk.folder / name} for name in chunk.names]
        else:
            numbers = range(chunk.first, chunk.first + len(chunk))
            try:
                rows = self._reader.read(chunk)
            except (pa.ArrowException, OSError) as error:
                advance(len(chunk))
                why = _printable(f"cannot read '{chunk.file}': {error}")
                return Part(pa.table({}), [(number, why) for number in numbers])
            table = rows.select(self._keep).add_column(0, ROW, pa.array(numbers, pa.int64()))
            items = _cells.to_items(rows.select(self._read))
        outcomes: list[Outcome] = []
        for start in range(0, len(items), self._settings.batch_size):
            outcomes += self._attempt(items[start : start + self._settings.batch_size])
            advance(len(outcomes) - start)
        return self._collect(table, outcomes)

    def _choose_columns(self, schema: pa.Schema | None) -> dict[str, list[str]]:
        given = self._settings.inputs
        if not isinstance(given, Mapping):
            raise InvalidArgumentError(f"inputs: expected columns by input, found {given!r}")
        if schema is None:
            if len(self._inputs) != 1 or given:
                raise InvalidArgumentError(
                    "a folder of pictures takes no `inputs`, and needs a model with one input; "
                    f"found {list(self._inputs)}"
                )
            return {name: [PICTURE] for name in self._inputs}
        _require_among(list(self._inputs), list(given), "an input")
        columns = {name: _listed(given.get(name, name)) for name in self._inputs}
        for name, own in columns.items():
            if not own:
                raise InvalidArgumentError(f"expected a column for the input {name!r}, found none")
            _require_columns(schema.names, own, f"a column for the input {name!r}")
        return columns

    def _choose_outputs(self, key: str) -> list[NodeArg]:
        declared = {value.name: value for value in self._session.get_outputs()}
        names = _listed(self._settings.outputs or list(declared))
        _require_among(list(declared), names, "an output")
        titles = [key, *self._keep, *names]
        if len(set(titles)) < len(titles):
            raise InvalidArgumentError(f"expected distinct columns in the result, found {titles}")
        for name in names:
            check_writable(declared[name])
        return [declared[name] for name in names]

    def _has_batch_axis(self, output: NodeArg) -> bool:
        """A detector's boxes have none, even when there is just one of them."""
        if self._settings.batch_size > 1 or is_maps(output.type_info):
            return True
        # Where a cell fills its input by itself, the first axis is the item's own, of any size.
        free = [
            value.shape[0]
            for name, value in self._inputs.items()
            if len(value.shape) > self._cell_ranks[name] and not isinstance(value.shape[0], int)
        ]
        return bool(output.shape) and output.shape[0] in (1, *free)

    def _attempt(self, items: Sequence[Item]) -> list[Outcome]:
        """A batch that fails is tried again item by item."""
        try:
            return [*self._compute(items)]
        except DeviceError:
            raise
        except Error as error:
            # Only under a limit is a lack of memory the item's own fault.
            is_passing = (
                isinstance(error, OutOfMemoryError)
                and not self._session._origin.options.memory_limit
            )
            if len(items) == 1 and is_passing:
                raise
            if len(items) == 1:
                return [_printable(str(error))]
        return [outcome for item in items for outcome in self._attempt([item])]

    def _compute(self, items: Sequence[Item]) -> list[list[Any]]:
        feed = {name: self._input(declared, items) for name, declared in self._inputs.items()}
        results = self._session.run([output.name for output in self._outputs], feed)
        columns = []
        for output, has_axis, result in zip(self._outputs, self._batch_axes, results, strict=True):
            count = len(result) if isinstance(result, list) or result.ndim > 0 else None
            if has_axis and count != len(items):
                raise InvalidArgumentError(
                    f"output {output.name!r}: expected a first axis of {len(items)}, found {count}"
                )
            if has_axis and not isinstance(result, list):
                result = [result[index, ...] for index in range(len(items))]
            columns.append(result if has_axis else [result])
        return [list(cells) for cells in zip(*columns, strict=True)]

    def _input(self, declared: NodeArg, items: Sequence[Item]) -> Any:
        cells = [_cells.cell_of(item, self._columns[declared.name]) for item in items]
        if declared.type_info.dtype == "string" or not _cells.is_picture(cells[0]):
            return _cells.from_lists(declared, cells, self._cell_ranks[declared.name])
        options = self._settings.picture_options
        return self._session.picture_to_tensor(declared.name, _cells.to_files(cells), **options)

    def _collect(self, table: pa.Table, outcomes: Sequence[Outcome]) -> Part:
        pairs = zip(table.column(0).to_pylist(), outcomes, strict=True)
        failures = [(key, why) for key, why in pairs if isinstance(why, str)]
        rows = [cells for cells in outcomes if not isinstance(cells, str)]
        if not rows:
            return Part(pa.table({}), failures)
        table = _without_failed(table, outcomes)
        for output, cells in zip(self._outputs, zip(*rows, strict=True), strict=True):
            table = table.append_column(output.name, to_column(output, cells))
        return Part(table.replace_schema_metadata(), failures)
