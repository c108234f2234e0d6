"""Runs ONNX models, with onnxruntime's API: `import tiercel as ort`."""

from tiercel import _core
from tiercel._description import ModelMetadata, NodeArg, TypeInfo
from tiercel._errors import (
    Error,
    InvalidArgumentError,
    InvalidModelError,
    NoSuchFileError,
    UnsupportedError,
)
from tiercel._options import ExecutionMode, GraphOptimizationLevel, SessionOptions
from tiercel._providers import get_available_providers, get_device
from tiercel._session import InferenceSession

__all__ = [
    "Error",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "InvalidArgumentError",
    "InvalidModelError",
    "ModelMetadata",
    "NoSuchFileError",
    "NodeArg",
    "SessionOptions",
    "TypeInfo",
    "UnsupportedError",
    "disable_telemetry_events",
    "get_available_providers",
    "get_device",
]

__version__: str = _core.version()


def disable_telemetry_events() -> None:
    """Does nothing, because Tiercel has no telemetry. Programs for onnxruntime call it."""
