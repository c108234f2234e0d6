"""Where the time goes: Tiercel's profiler, and onnxruntime's trace file on top of it."""

import json
import os
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from tiercel import _core
from tiercel._errors import InvalidArgumentError
from tiercel._faults import brief, checked_path, choose

if TYPE_CHECKING:
    from tiercel._options import SessionOptions

Group = Literal["cpu", "gpu"]
Format = Literal["table", "json", "trace", "html"]


class Profiler:
    """Records the phases and steps of the sessions that get it in `SessionOptions.profiler`.

    Any number of threads and sessions may share one. The counter group "cpu" has wall time, CPU
    use, resident memory, the steps and the trace; "gpu" has GPU time, use and memory. Both start
    on.
    """

    def __init__(self) -> None:
        self._profiler = _core.Profiler()

    def enable(self, group: Group) -> None:
        self._profiler.enable(choose(_core.CounterGroup, "group", group))

    def disable(self, group: Group) -> None:
        self._profiler.disable(choose(_core.CounterGroup, "group", group))

    def reset(self, group: Group | None = None) -> None:
        """Forgets what one group has recorded, or everything."""
        for name in ("cpu", "gpu") if group is None else (group,):
            self._profiler.reset(choose(_core.CounterGroup, "group", name))

    @contextmanager
    def interval(self, name: str) -> Iterator[None]:
        """Measures a `with` block, or each call of a decorated function, even one that raises."""
        if not isinstance(name, str):
            raise InvalidArgumentError(f"name: expected a string, found {name!r}")
        interval = self._profiler.interval(name)
        try:
            yield
        finally:
            interval.stop()

    def intervals(self) -> list[dict[str, Any]]:
        """The phases and then the caller's own intervals, as the JSON report has them."""
        return list(json.loads(self.report("json"))["intervals"])

    def steps(self) -> list[dict[str, Any]]:
        """The steps that ran, in order, as the JSON report has them."""
        return list(json.loads(self.report("json"))["steps"])

    def report(self, format: Format = "table") -> str:
        """A table, JSON, a Chrome trace, or a page, for which it briefly measures the machine."""
        return self._profiler.report(choose(_core.ReportFormat, "format", format))

    def save(self, path: str | os.PathLike[str], format: Format) -> None:
        """Writes the report whole or not at all."""
        file = os.fsencode(checked_path(path, "path"))
        self._profiler.save(file, choose(_core.ReportFormat, "format", format))


class SessionProfiling:
    """Gives a session its profiler, and keeps the trace file of `enable_profiling`."""

    def __init__(self, options: "SessionOptions", engine_options: _core.Options) -> None:
        if not isinstance(options.profiler, Profiler | None):
            found = brief(options.profiler)
            raise InvalidArgumentError(f"profiler: expected a tiercel.Profiler, found {found}")
        self.start_time_ns = 0
        self._name = ""
        self._profiler = options.profiler
        self._owns_profiler = options.profiler is None
        self._pending: weakref.finalize[..., SessionProfiling] | None = None
        self._lock = threading.Lock()
        if options.enable_profiling:
            prefix = checked_path(options.profile_file_prefix, "profile_file_prefix")
            # Microseconds keep apart the files of sessions that start together.
            self._name = f"{prefix}_{datetime.now():%Y-%m-%d_%H-%M-%S_%f}.json"
            self._path = Path(self._name).absolute()
            self._profiler = options.profiler or Profiler()
            self.start_time_ns = time.time_ns()
        if self._profiler is not None:
            self._profiler._profiler.attach(engine_options)

    def begin(self) -> None:
        """From now on the file is written, at the latest when the session is collected."""
        if self._name and self._profiler is not None:
            self._pending = weakref.finalize(self, self._profiler.save, self._path, "trace")

    def end(self) -> str:
        with self._lock:
            if self._pending is None or self._profiler is None:
                return ""
            self._profiler.save(self._path, "trace")
            self._pending.detach()
            self._pending = None
        if self._owns_profiler:
            self._profiler.disable("cpu")
            self._profiler.disable("gpu")
            self._profiler.reset()
        return self._name
