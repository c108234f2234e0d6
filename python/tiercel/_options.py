"""onnxruntime's options for sessions and runs, and their translation to the engine's."""

import copy
import os
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

from tiercel._core import LogLevel, OptimizationLevel, Options, StopFlag
from tiercel._errors import InvalidArgumentError
from tiercel._faults import (
    LARGEST_ADDRESS,
    LARGEST_C_INT,
    LARGEST_INT64,
    checked_instance,
    checked_integer,
    checked_path,
)
from tiercel._profiler import Profiler

_DISABLE_FALLBACK = "session.disable_cpu_ep_fallback"
_DATA_FOLDER = "session.model_external_initializers_file_folder_path"


class GraphOptimizationLevel(IntEnum):
    """BASIC folds constants and shapes. Each level above it also fuses nodes."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    """Has no effect: Tiercel runs one node at a time, on all of a session's threads."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


# With slots, a misspelt option is an error instead of a new attribute that nothing reads.
@dataclass(slots=True, weakref_slot=True, kw_only=True, eq=False)
class SessionOptions:
    """Settings that a session reads once, when it is made."""

    intra_op_num_threads: int = 0
    """Threads for one run. 0 means as many as CPU affinity and the container's quota allow."""
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    memory_limit: int = 0
    """The most bytes for packed weights, working memory and results still alive. 0 is no limit."""
    log_severity_level: int = -1
    """0 verbose, 1 information, 2 warnings, 3 errors, 4 nothing. -1 is the default: warnings."""
    logid: str = ""
    profiler: Profiler | None = None
    """Records the session's phases and steps."""
    enable_profiling: bool = False
    """Records a Chrome trace, which `InferenceSession.end_profiling` writes."""
    profile_file_prefix: str = "onnxruntime_profile_"

    # These tune parts of onnxruntime that Tiercel does not have, and are ignored.
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    log_verbosity_level: int = 0
    use_deterministic_compute: bool = False

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        """With "session.disable_cpu_ep_fallback" at "1", any fallback to the CPU is an error.

        "session.model_external_initializers_file_folder_path" names the folder with the external
        data of a model that is given as bytes. Other entries would tune onnxruntime's internals,
        and are only recorded.
        """
        if key == _DISABLE_FALLBACK and value not in ("0", "1"):
            raise InvalidArgumentError(f"{key}: expected '0' or '1', found {value!r}")
        if key == _DATA_FOLDER:
            checked_path(value, key)
        # Not in place, since a copy of the options shares the dict.
        self._entries = {**self._entries, key: value}

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)


@dataclass(slots=True, kw_only=True, eq=False)
class RunOptions:
    """Settings of runs. Any number of runs may share one, and `terminate` then stops them all."""

    stream: int | None = None
    """A cudaStream_t for the GPU's work, in place of the session's. 0 is the default stream."""

    # These are accepted and ignored: a run logs nothing of its own.
    logid: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    only_execute_path_to_fetches: bool = False

    _flag: StopFlag = field(default_factory=StopFlag, init=False, repr=False)
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    @property
    def terminate(self) -> bool:
        """While it is true, runs raise CancelledError at their next step. Any thread may set it."""
        return self._flag.is_set

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._flag.is_set = bool(value)

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Only records the entry, which would tune onnxruntime's internals."""
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)


def _entry(entries: dict[str, str], key: str) -> str:
    if key not in entries:
        raise InvalidArgumentError(f"expected a key among {list(entries)}, found {key!r}")
    return entries[key]


def allows_fallback(options: SessionOptions) -> bool:
    return options._entries.get(_DISABLE_FALLBACK) != "1"


def data_folder(options: SessionOptions) -> bytes:
    return os.fsencode(options._entries.get(_DATA_FOLDER, ""))


def portable(options: SessionOptions) -> SessionOptions:
    """A copy for another process: without profiling, and valid in any working folder."""
    options = copy.copy(options)
    options.profiler = None
    options.enable_profiling = False
    if folder := options._entries.get(_DATA_FOLDER):
        options.add_session_config_entry(_DATA_FOLDER, str(Path(folder).absolute()))
    return options


def to_flag_and_stream(
    options: RunOptions | None, session_stream: int
) -> tuple[StopFlag | None, int]:
    if options is None:
        return None, session_stream
    checked_instance("run_options", options, RunOptions)
    if options.stream is None:
        return options._flag, session_stream
    return options._flag, checked_integer("stream", options.stream, 0, LARGEST_ADDRESS)


_OPTIMIZATION_LEVELS = {
    GraphOptimizationLevel.ORT_DISABLE_ALL: OptimizationLevel.NONE,
    GraphOptimizationLevel.ORT_ENABLE_BASIC: OptimizationLevel.BASIC,
    GraphOptimizationLevel.ORT_ENABLE_EXTENDED: OptimizationLevel.ALL,
    GraphOptimizationLevel.ORT_ENABLE_LAYOUT: OptimizationLevel.ALL,
    GraphOptimizationLevel.ORT_ENABLE_ALL: OptimizationLevel.ALL,
}


def to_engine_options(options: SessionOptions) -> Options:
    threads = checked_integer(
        "intra_op_num_threads", options.intra_op_num_threads, 0, LARGEST_C_INT
    )
    memory_limit = checked_integer("memory_limit", options.memory_limit, 0, LARGEST_INT64)
    severity = checked_integer("log_severity_level", options.log_severity_level, -1, 4)
    level = options.graph_optimization_level
    if level not in list(GraphOptimizationLevel):
        raise InvalidArgumentError(
            f"graph_optimization_level: expected a GraphOptimizationLevel, found {level!r}"
        )
    if not isinstance(options.logid, str):
        raise InvalidArgumentError(f"logid: expected a string, found {options.logid!r}")
    log_level = LogLevel.WARNING if severity == -1 else LogLevel(severity)
    return Options(threads, _OPTIMIZATION_LEVELS[level], memory_limit, options.logid, log_level)
