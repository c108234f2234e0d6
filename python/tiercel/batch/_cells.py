"""From the cells of a table, or the files of a folder, to the value of an input."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tiercel._description import NodeArg
from tiercel._errors import InvalidArgumentError

# Its cells by column, or why they cannot be read.
Item = Mapping[str, Any] | str


def to_items(rows: pa.Table) -> list[Item]:
    """A cell may have no form in Python, such as a text that is not UTF-8."""
    try:
        return list(rows.to_pylist())
    except (ValueError, OverflowError) as error:
        if len(rows) == 1:
            return [f"cannot read its cells: {error}"]
    return [item for index in range(len(rows)) for item in to_items(rows.slice(index, 1))]


def cell_of(item: Item, columns: Sequence[str]) -> Any:
    """Several columns make one list."""
    if isinstance(item, str):
        raise InvalidArgumentError(item)
    for column in columns:
        if item[column] is None:
            raise InvalidArgumentError(f"column {column!r}: expected a value, found null")
    return item[columns[0]] if len(columns) == 1 else [item[column] for column in columns]


def cell_rank(schema: pa.Schema, columns: Sequence[str]) -> int:
    """How many lists deep the results of `cell_of` are."""
    rank, kind = int(len(columns) > 1), schema.field(columns[0]).type
    kind = getattr(kind, "storage_type", kind)
    while pa.types.is_nested(kind) and hasattr(kind, "value_type"):
        rank, kind = rank + 1, kind.value_type
    return rank


def is_picture(cell: object) -> bool:
    """Hugging Face's tables hold a file as a struct."""
    return isinstance(cell, os.PathLike | bytes) or (isinstance(cell, dict) and "bytes" in cell)


def from_lists(declared: NodeArg, cells: list[Any], depth: int) -> Any:
    """The cells get the batch axis, unless one has it already."""
    rank = len(declared.shape)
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


def to_files(cells: Sequence[Any]) -> list[Any]:
    return [cell["bytes"] if isinstance(cell, dict) else cell for cell in cells]
