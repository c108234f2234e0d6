# The types of the native extension, which python/module.cc defines.

from enum import Enum
from typing import Any, Self

def version() -> str: ...

class Tensor: ...

def encode_strings(items: list[object], shape: tuple[int, ...], /) -> Tensor | int: ...

class ValueKind(Enum):
    NONE = 0
    TENSOR = 1
    SEQUENCE = 2
    MAP = 3
    OPTIONAL = 4
    SPARSE_TENSOR = 5

class Dimension:
    @property
    def size(self) -> int: ...
    @property
    def name(self) -> str: ...

class TypeInfo:
    @property
    def kind(self) -> ValueKind: ...
    @property
    def dtype(self) -> str: ...
    @property
    def shape(self) -> list[Dimension] | None: ...
    @property
    def element(self) -> TypeInfo | None: ...

class ValueInfo:
    @property
    def name(self) -> str: ...
    @property
    def type(self) -> TypeInfo: ...

class OptimizationLevel(Enum):
    NONE = 0
    BASIC = 1
    ALL = 2

class LogLevel(Enum):
    VERBOSE = 0
    INFO = 1
    WARNING = 2
    ERROR = 3
    OFF = 4

class Options:
    def __init__(
        self, threads: int, optimization: OptimizationLevel, log_id: str, log_level: LogLevel, /
    ) -> None: ...

class Session:
    @classmethod
    def from_path(cls, path: bytes, options: Options, /) -> Self: ...
    @classmethod
    def from_bytes(cls, model: bytes, options: Options, /) -> Self: ...
    def inputs(self) -> list[ValueInfo]: ...
    def outputs(self) -> list[ValueInfo]: ...
    def overridable_inputs(self) -> list[ValueInfo]: ...
    def metadata(self) -> dict[str, Any]: ...
    def run(
        self, feed: list[tuple[ValueInfo, object]], output_names: list[str], /
    ) -> list[Any]: ...
