"""Runs the model on one chunk. The same code serves in this process and in Ray's workers."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from tiercel._description import NodeArg
from tiercel._errors import DeviceError, Error, InvalidArgumentError
from tiercel._picture_options import PictureOptions, to_engine_options
from tiercel._providers import CUDA_PROVIDER
from tiercel._session import InferenceSession, Origin
from tiercel.batch._columns import check_writable, is_maps, to_column
from tiercel.batch._sources import PATH, PICTURE, ROW, Chunk, PictureChunk, Reader

Failure = tuple[str | int, str]
# By column.
Item = Mapping[str, Any]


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


def _is_picture(cell: object) -> bool:
    """Hugging Face's tables hold a file as a struct."""
    return isinstance(cell, os.PathLike | bytes) or (isinstance(cell, dict) and "bytes" in cell)


def _depth(cell: object) -> int:
    return 1 + _depth(cell[0] if cell else None) if isinstance(cell, list) else 0


def _shaped(declared: NodeArg, cells: list[Any]) -> Any:
    """The cells as one input. They get the batch axis, unless one has it already."""
    rank, depth = len(declared.shape), _depth(cells[0])
    if declared.type_info.shape is None or depth + 1 == rank:
        return cells
    if len(cells) == 1 and (depth == rank or rank == 0):
        return cells[0]
    sizes = [size if isinstance(size, int) else -1 for size in declared.shape[1:]]
    if sizes.count(-1) > 1 or depth > 1:
        return cells
    try:
        return np.array(cells, object).reshape(len(cells), *sizes).tolist()
    except ValueError:
        return cells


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
        _require_among(schema.names if schema else [], self._keep, "a column to keep")
        self._columns = self._choose_columns(schema)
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

    def run(self, chunk: Chunk, advance: Callable[[int], object] = int) -> Part:
        """`advance` is told how many more items are done."""
        if isinstance(chunk, PictureChunk):
            names = [os.fsencode(name).decode(errors="backslashreplace") for name in chunk.names]
            table = pa.table({PATH: names})
            items = [{PICTURE: chunk.folder / name} for name in chunk.names]
        else:
            numbers = range(chunk.first, chunk.first + len(chunk))
            try:
                rows = self._reader.read(chunk)
            except (pa.ArrowException, OSError) as error:
                advance(len(chunk))
                why = f"cannot read '{chunk.file}': {error}"
                return Part(pa.table({}), [(number, why) for number in numbers])
            table = rows.select(self._keep).add_column(0, ROW, pa.array(numbers, pa.int64()))
            items = rows.select(self._read).to_pylist()
        outcomes: list[list[Any] | str] = []
        for start in range(0, len(items), self._settings.batch_size):
            outcomes += self._attempt(items[start : start + self._settings.batch_size])
            advance(len(outcomes) - start)
        return self._collect(table, outcomes)

    def _choose_columns(self, schema: pa.Schema | None) -> dict[str, list[str]]:
        given = self._settings.inputs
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
            _require_among(schema.names, own, f"a column for the input {name!r}")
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
        firsts = [value.shape[0] for value in self._inputs.values() if value.shape]
        free = [size for size in firsts if not isinstance(size, int)]
        return bool(output.shape) and output.shape[0] in (1, *free)

    def _attempt(self, items: Sequence[Item]) -> list[list[Any] | str]:
        """For each item, its cells or why it failed."""
        try:
            return [*self._compute(items)]
        except DeviceError:
            raise
        except Error as error:
            if len(items) == 1:
                return [str(error)]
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
        columns = self._columns[declared.name]
        for column in columns:
            if any(item[column] is None for item in items):
                raise InvalidArgumentError(f"column {column!r}: expected a value, found null")
        if len(columns) > 1:
            return _shaped(declared, [[item[column] for column in columns] for item in items])
        cells = [item[columns[0]] for item in items]
        if declared.type_info.dtype == "string" or not _is_picture(cells[0]):
            return _shaped(declared, cells)
        files = [cell["bytes"] if isinstance(cell, dict) else cell for cell in cells]
        options = self._settings.picture_options
        return self._session.picture_to_tensor(declared.name, files, **options)

    def _collect(self, table: pa.Table, outcomes: Sequence[list[Any] | str]) -> Part:
        pairs = zip(table.column(0).to_pylist(), outcomes, strict=True)
        failures = [(key, why) for key, why in pairs if isinstance(why, str)]
        rows = [cells for cells in outcomes if not isinstance(cells, str)]
        if not rows:
            return Part(pa.table({}), failures)
        table = table.filter([not isinstance(outcome, str) for outcome in outcomes])
        for output, cells in zip(self._outputs, zip(*rows, strict=True), strict=True):
            table = table.append_column(output.name, to_column(output, cells))
        return Part(table.replace_schema_metadata(), failures)
