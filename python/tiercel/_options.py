"""onnxruntime's options for sessions and runs, and their translation to the engine's."""

from dataclasses import dataclass, field
from enum import IntEnum
from numbers import Integral

from tiercel._core import LogLevel, OptimizationLevel, Options, StopFlag
from tiercel._errors import InvalidArgumentError
from tiercel._profiler import Profiler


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
@dataclass(slots=True, kw_only=True)
class SessionOptions:
    """Settings that a session reads once, when it is made."""

    intra_op_num_threads: int = 0
    """Threads for one run. 0 means as many as CPU affinity and the container's quota allow."""
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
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

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Ignores the entry, which would tune onnxruntime's internals."""


@dataclass(slots=True, kw_only=True, eq=False)
class RunOptions:
    """Settings of runs. Any number of runs may share one, and `terminate` then stops them all."""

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
        if key not in self._entries:
            raise InvalidArgumentError(f"expected a key among {list(self._entries)}, found {key!r}")
        return self._entries[key]


def to_stop_flag(options: RunOptions | None) -> StopFlag | None:
    if options is None:
        return None
    if not isinstance(options, RunOptions):
        found = f"{type(options).__module__}.{type(options).__name__}"
        raise InvalidArgumentError(f"run_options: expected tiercel.RunOptions, found {found}")
    return options._flag


_OPTIMIZATION_LEVELS = {
    GraphOptimizationLevel.ORT_DISABLE_ALL: OptimizationLevel.NONE,
    GraphOptimizationLevel.ORT_ENABLE_BASIC: OptimizationLevel.BASIC,
    GraphOptimizationLevel.ORT_ENABLE_EXTENDED: OptimizationLevel.ALL,
    GraphOptimizationLevel.ORT_ENABLE_LAYOUT: OptimizationLevel.ALL,
    GraphOptimizationLevel.ORT_ENABLE_ALL: OptimizationLevel.ALL,
}
_LARGEST_C_INT = 2**31 - 1


def to_engine_options(options: SessionOptions | None) -> Options:
    if options is None:
        options = SessionOptions()
    if not isinstance(options, SessionOptions):
        found = f"{type(options).__module__}.{type(options).__name__}"
        raise InvalidArgumentError(f"sess_options: expected tiercel.SessionOptions, found {found}")
    threads = _integer("intra_op_num_threads", options.intra_op_num_threads, 0, _LARGEST_C_INT)
    severity = _integer("log_severity_level", options.log_severity_level, -1, 4)
    level = options.graph_optimization_level
    if level not in list(GraphOptimizationLevel):
        raise InvalidArgumentError(
            f"graph_optimization_level: expected a GraphOptimizationLevel, found {level!r}"
        )
    if not isinstance(options.logid, str):
        raise InvalidArgumentError(f"logid: expected a string, found {options.logid!r}")
    log_level = LogLevel.WARNING if severity == -1 else LogLevel(severity)
    return Options(threads, _OPTIMIZATION_LEVELS[level], options.logid, log_level)


def _integer(name: str, value: object, lowest: int, highest: int) -> int:
    if not isinstance(value, Integral) or not lowest <= int(value) <= highest:
        raise InvalidArgumentError(
            f"{name}: expected an integer from {lowest} to {highest}, found {value!r}"
        )
    return int(value)
