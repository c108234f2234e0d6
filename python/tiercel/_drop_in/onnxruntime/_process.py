"""What onnxruntime offers for a whole process. Most of it tunes parts that Tiercel lacks."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

import tiercel
from tiercel._providers import CPU_PROVIDER, CUDA_PROVIDER

# The release that this module was compared with. Packages check it against their least.
RELEASE = "1.32.0"


class OrtAllocatorType(IntEnum):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(IntEnum):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


@dataclass(frozen=True)
class OrtMemoryInfo:
    name: str
    allocator_type: OrtAllocatorType
    device_id: int
    mem_type: OrtMemType


class OrtArenaCfg:
    def __init__(self, *settings: int | Mapping[str, int]) -> None:
        """Has no effect."""


def get_version_string() -> str:
    return RELEASE


def get_build_info() -> str:
    return f"Tiercel {tiercel.__version__}"


def get_all_providers() -> list[str]:
    return [CUDA_PROVIDER, CPU_PROVIDER]


def set_seed(seed: int, /) -> None:
    warnings.warn(
        f"Tiercel ignores set_seed({seed}); give the model's random nodes a `seed` attribute",
        stacklevel=2,
    )


def _accept(*arguments: object, **options: object) -> None:
    """Has no effect in Tiercel."""


create_and_register_allocator = _accept
create_and_register_allocator_v2 = _accept
enable_telemetry_events = _accept
preload_dlls = _accept
set_default_logger_verbosity = _accept
set_global_thread_pool_sizes = _accept
