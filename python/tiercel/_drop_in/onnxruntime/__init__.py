"""Tiercel, under onnxruntime's name: see `tiercel.replace_onnxruntime`."""

import pkgutil

import tiercel
from tiercel import (
    ExecutionMode,
    GraphOptimizationLevel,
    ModelMetadata,
    NodeArg,
    OrtValue,
    RunOptions,
    disable_telemetry_events,
    get_available_providers,
    get_device,
)

from ._binding import IOBinding
from ._options import (
    ExecutionOrder,
    OrtExecutionProviderDevicePolicy,
    SessionOptions,
    set_default_logger_severity,
)
from ._process import (
    RELEASE,
    OrtAllocatorType,
    OrtArenaCfg,
    OrtMemoryInfo,
    OrtMemType,
    create_and_register_allocator,
    create_and_register_allocator_v2,
    enable_telemetry_events,
    get_all_providers,
    get_build_info,
    get_version_string,
    preload_dlls,
    set_default_logger_verbosity,
    set_global_thread_pool_sizes,
    set_seed,
)
from ._session import InferenceSession

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtExecutionProviderDevicePolicy",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "create_and_register_allocator",
    "create_and_register_allocator_v2",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
]

__version__ = RELEASE
__tiercel_version__ = tiercel.__version__

# Programs reach these as attributes, without importing them.
from .capi import _pybind_state, onnxruntime_inference_collection  # noqa: F401

# Where Microsoft's package is installed, its tools in plain Python, such as `quantization` and
# `transformers`, stay importable and run their models on Tiercel.
__path__ = pkgutil.extend_path(__path__, __name__)
