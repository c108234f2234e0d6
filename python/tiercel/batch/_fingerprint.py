"""Tells whether the chunks that an earlier start has saved are those of this job."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from tiercel import _core
from tiercel._options import data_folder
from tiercel._session import InferenceSession
from tiercel.batch._job import Settings
from tiercel.batch._writers import WRITERS

# A file, with its size and time.
Stamp = tuple[Path, int, int]


def stamp(files: Iterable[Path]) -> list[Stamp]:
    """One that is missing is stamped too, and fails as an item."""
    stamps = []
    for file in files:
        try:
            status = file.stat()
            stamps.append((file, status.st_size, status.st_mtime_ns))
        except OSError:
            stamps.append((file, -1, -1))
    return stamps


def _identity(model: Path | bytes) -> object:
    """External data counts if its name begins as the model's."""
    if isinstance(model, bytes):
        return hashlib.sha256(model).digest()
    folder, prefix = (model, "") if model.is_dir() else (model.parent, model.name)
    files = sorted(file for file in folder.iterdir() if file.name.startswith(prefix))
    return stamp(file for file in files if file.suffix.lower() not in WRITERS and file.is_file())


def fingerprint(session: InferenceSession, source: list[Stamp], settings: Settings) -> str:
    """Of all that decides the rows. The number of threads does not."""
    model, options, *_ = session._origin
    level = int(options.graph_optimization_level)
    engine = _core.version(), level, session.get_provider_options()
    facts = engine, _identity(model), data_folder(options), source, settings
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]
