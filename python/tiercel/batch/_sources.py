"""The items of a job, cut into chunks: each is done by one worker, and saved as a whole."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tiercel._errors import Error, InvalidArgumentError, NoSuchFileError

# The columns that tell which item a row is of.
PATH, ROW = "path", "row"
# A folder is a table with this one column, of its pictures' files.
PICTURE = "picture"

_PICTURE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".pnm", ".ppm")
# Pictures too, so that they are reported rather than passed over in silence.
_UNREADABLE_SUFFIXES = (".avif", ".gif", ".heic", ".tif", ".tiff", ".webp")
_PICTURES_PER_CHUNK = 32
_ROWS_PER_CHUNK = 512
_MOST_CHUNKS = 10_000


@dataclass(frozen=True)
class PictureChunk:
    folder: Path
    names: Sequence[str]

    def __len__(self) -> int:
        return len(self.names)


@dataclass(frozen=True)
class TableChunk:
    file: Path
    group: int
    rows: range  # Within the group.
    first: int  # The number of the first in the whole table.

    def __len__(self) -> int:
        return len(self.rows)


Chunk = PictureChunk | TableChunk


@dataclass(frozen=True)
class Source:
    files: Sequence[Path]
    chunks: Sequence[Chunk]
    # None for pictures.
    schema: pa.Schema | None


def _files_under(folder: Path) -> Iterator[Path]:
    """`folder` is resolved. Links to folders elsewhere are followed."""

    def refuse(error: OSError) -> None:
        raise Error(f"cannot list '{error.filename}': {error.strerror}")

    # Each is entered once, under its own name if it has one: links may double items, or circle.
    entered = set[Path]()

    def enters(path: Path) -> bool:
        target = path.resolve()
        is_own = target.is_relative_to(folder) or folder.is_relative_to(target)
        if target in entered or (is_own and target != path):
            return False
        entered.add(target)
        return True

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        shown = sorted(name for name in folders if not name.startswith("."))
        folders[:] = [name for name in shown if enters(Path(parent, name))]
        yield from (Path(parent, name) for name in names if not name.startswith("."))


def _chunk_size(usual: int, items: int, batch_size: int) -> int:
    return -(-max(usual, items // _MOST_CHUNKS) // batch_size) * batch_size


def _open_pictures(folder: Path, files: Sequence[Path], batch_size: int) -> Source:
    names = [str(file.relative_to(folder)) for file in files]
    size = _chunk_size(_PICTURES_PER_CHUNK, len(names), batch_size)
    chunks = [PictureChunk(folder, names[at : at + size]) for at in range(0, len(names), size)]
    return Source(files, chunks, None)


def _open_table(files: Sequence[Path], batch_size: int) -> Source:
    footers = []
    for file in files:
        try:
            footers.append(pq.read_metadata(file))
        except (pa.ArrowException, OSError) as error:
            raise Error(f"expected a Parquet table in '{file}': {error}") from None
    schema = footers[0].schema.to_arrow_schema()
    size = _chunk_size(_ROWS_PER_CHUNK, sum(footer.num_rows for footer in footers), batch_size)
    chunks, first = [], 0
    for file, footer in zip(files, footers, strict=True):
        if not footer.schema.to_arrow_schema().equals(schema):
            raise InvalidArgumentError(f"expected the columns of '{files[0]}' in '{file}' too")
        for group in range(footer.num_row_groups):
            rows = range(footer.row_group(group).num_rows)
            chunks += [
                TableChunk(file, group, rows[at : at + size], first + at) for at in rows[::size]
            ]
            first += len(rows)
    return Source(files, chunks, schema)


def open_source(path: Path, output: Path, batch_size: int) -> Source:
    """A folder's files are taken in the order of their paths."""
    if not path.exists():
        raise NoSuchFileError(f"expected a folder or a Parquet table, but there is no '{path}'")
    if not path.is_dir():
        return _open_table([path], batch_size)
    files = sorted(_files_under(path))
    suffixes = _PICTURE_SUFFIXES + _UNREADABLE_SUFFIXES
    if pictures := [file for file in files if file.suffix.lower() in suffixes]:
        return _open_pictures(path, pictures, batch_size)
    if tables := [file for file in files if file.suffix.lower() == ".parquet"]:
        if output.suffix.lower() == ".parquet" and output.is_relative_to(path):
            raise InvalidArgumentError(
                f"expected an output outside '{path}', whose .parquet files are all the source, "
                f"found '{output}'"
            )
        return _open_table(tables, batch_size)
    raise InvalidArgumentError(f"expected pictures or .parquet files in '{path}', found neither")


class Reader:
    """Keeps the last group of rows, since the next chunk usually lies in it too."""

    def __init__(self, columns: Sequence[str]) -> None:
        self._columns = list(columns)
        self._held: tuple[Path, int, pa.Table] | None = None

    def read(self, chunk: TableChunk) -> pa.Table:
        if self._held is None or self._held[:2] != (chunk.file, chunk.group):
            self._held = None
            with pq.ParquetFile(chunk.file) as file:
                self._held = (
                    chunk.file,
                    chunk.group,
                    file.read_row_group(chunk.group, self._columns),
                )
        return self._held[2].slice(chunk.rows.start, len(chunk))
