"""Runs ONNX models, with onnxruntime's API: `import tiercel as ort`."""

from tiercel import _core
from tiercel._binding import IOBinding
from tiercel._compile import compile
from tiercel._description import ModelMetadata, NodeArg, Step, TypeInfo
from tiercel._diff import DiffReport, NodeFinding, NodeInfo, ValueFinding, diff
from tiercel._drop_in import replace_onnxruntime
from tiercel._errors import (
    CancelledError,
    DeviceError,
    Error,
    InvalidArgumentError,
    InvalidModelError,
    NoSuchFileError,
    OutOfMemoryError,
    UnsupportedError,
)
from tiercel._memory import Allocator
from tiercel._options import ExecutionMode, GraphOptimizationLevel, RunOptions, SessionOptions
from tiercel._ortvalue import OrtValue
from tiercel._picture import Picture
from tiercel._picture_options import PictureOptions
from tiercel._picture_tensors import PicturePlacement, fill_tensor, to_pictures
from tiercel._profiler import Profiler
from tiercel._providers import get_available_providers, get_device
from tiercel._session import InferenceSession
from tiercel.batch import BatchResult, batch

__all__ = [
    "Allocator",
    "BatchResult",
    "CancelledError",
    "DeviceError",
    "DiffReport",
    "Error",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InvalidArgumentError",
    "InvalidModelError",
    "ModelMetadata",
    "NoSuchFileError",
    "NodeArg",
    "NodeFinding",
    "NodeInfo",
    "OrtValue",
    "OutOfMemoryError",
    "Picture",
    "PictureOptions",
    "PicturePlacement",
    "Profiler",
    "RunOptions",
    "SessionOptions",
    "Step",
    "TypeInfo",
    "UnsupportedError",
    "ValueFinding",
    "batch",
    "compile",
    "diff",
    "disable_telemetry_events",
    "fill_tensor",
    "get_available_providers",
    "get_device",
    "replace_onnxruntime",
    "to_pictures",
]

__version__: str = _core.version()


def disable_telemetry_events() -> None:
    """Does nothing, because Tiercel has no telemetry. Programs for onnxruntime call it."""
