"""Writes a series of tables with the same columns as one file."""

import csv
import json
import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

_GROUP_BYTES = 64 << 20
# A spreadsheet would run a text that begins with one of these, and may trim blanks before it.
_FORMULA_MARKS = ("=", "+", "-", "@")


def _write_parquet(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    with pq.ParquetWriter(path, schema) as writer:
        group, size = [], 0
        for table in tables:
            group.append(table)
            size += table.nbytes
            if size >= _GROUP_BYTES:
                writer.write_table(pa.concat_tables(group))
                group, size = [], 0
        if group:
            writer.write_table(pa.concat_tables(group))


def _as_text(text: str) -> str:
    is_risky = text.startswith(("\t", "\r")) or text.lstrip().startswith(_FORMULA_MARKS)
    return f"'{text}" if is_risky else text


def _spelt_out(cell: Any) -> Any:
    """JSON has no NaN or infinity, so they become the strings that `tiercel run --json` gives."""
    if isinstance(cell, list):
        return [_spelt_out(element) for element in cell]
    if isinstance(cell, dict):
        return {key: _spelt_out(value) for key, value in cell.items()}
    return json.dumps(cell) if isinstance(cell, float) and not math.isfinite(cell) else cell


def _as_json(cell: Any) -> str:
    try:
        return json.dumps(cell, ensure_ascii=False, allow_nan=False, default=str)
    except ValueError:
        return json.dumps(_spelt_out(cell), ensure_ascii=False, default=str)


def _csv_cells(column: pa.ChunkedArray) -> Sequence[Any]:
    """Lists and maps become JSON."""
    cells = column.to_pylist(maps_as_pydicts="lossy")
    if pa.types.is_nested(column.type):
        return [_as_json(cell) for cell in cells]
    return [_as_text(cell) if isinstance(cell, str) else cell for cell in cells]


def _write_csv(path: Path, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_as_text, schema.names))
        for table in tables:
            writer.writerows(zip(*map(_csv_cells, table.columns), strict=True))


WRITERS: dict[str, Callable[[Path, pa.Schema, Iterable[pa.Table]], None]] = {
    ".parquet": _write_parquet,
    ".csv": _write_csv,
}
