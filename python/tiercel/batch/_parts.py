"""Keeps the chunks that are done beside the output, until all can be joined into it."""

import contextlib
import fcntl
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from tiercel._errors import Error
from tiercel.batch._job import Part


def encode(part: Part) -> bytes:
    table = part.table.replace_schema_metadata({"failures": json.dumps(part.failures)})
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    encoded: bytes = sink.getvalue().to_pybytes()
    return encoded


def decode(encoded: bytes) -> Part:
    table = pa.ipc.open_file(encoded).read_all()
    failures = [(key, why) for key, why in json.loads(table.schema.metadata[b"failures"])]
    return Part(table.replace_schema_metadata(), failures)


def commit(draft: Path, path: Path) -> None:
    """After a loss of power too, `path` is whole or as it was."""
    with draft.open("rb") as file:
        os.fsync(file.fileno())
    draft.replace(path)


class Parts:
    """Those of one job. A job with another model, source or settings does not see them."""

    def __init__(self, folder: Path, fingerprint: str) -> None:
        self.draft = folder / "draft"
        self._prefix = f"{folder / fingerprint}-"

    def has(self, index: int) -> bool:
        return self._path(index).exists()

    def save(self, index: int, part: Part) -> None:
        self.draft.write_bytes(encode(part))
        commit(self.draft, self._path(index))

    def load(self, index: int) -> Part:
        try:
            return decode(self._path(index).read_bytes())
        except pa.ArrowException as error:
            self._path(index).unlink()
            raise Error(f"'{self._path(index)}' was damaged ({error}); start again") from None

    def _path(self, index: int) -> Path:
        return Path(f"{self._prefix}{index}.arrow")


@contextlib.contextmanager
def open_parts(output: Path, fingerprint: str) -> Iterator[Parts]:
    """All, also those of other jobs, are removed if the block ends without an exception."""
    folder = output.with_name(f"{output.name}.tiercel-parts")
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Error(f"another job is writing '{output}'") from None
        yield Parts(folder, fingerprint)
        shutil.rmtree(folder)
