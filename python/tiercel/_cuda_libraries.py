"""Finds cuBLASLt and cuDNN in NVIDIA's pip packages, where the system's loader does not look.

The loader takes a library that is already in the process for any later request of its name. So
loading them here, before the engine loads its own CUDA library, decides which copies that uses.
"""

import ctypes
import importlib.util
import os
from functools import cache
from pathlib import Path

# Each library, and its folder within the package `nvidia`.
_LIBRARIES = {"libcublasLt.so.13": "cu13/lib", "libcudnn.so.9": "cudnn/lib"}


@cache
def preload() -> None:
    """Call it before a GPU is used. What it cannot find, the engine's error will name."""
    torch_folders = _folders_of("torch")
    for name, folder in _LIBRARIES.items():
        for_torch = [torch / "lib" / name for torch in torch_folders]
        for_torch += [torch.parent / "nvidia" / folder / name for torch in torch_folders]
        from_pip = [nvidia / folder / name for nvidia in _folders_of("nvidia")]
        if not any(path.is_file() for path in for_torch + from_pip):
            continue
        if _load(name, os.RTLD_NOLOAD):
            continue
        # PyTorch loads its own copies even if it is imported later, and two cuDNNs clash.
        for candidate in [*map(str, for_torch), name, *map(str, from_pip)]:
            if _load(candidate):
                break


def _folders_of(package: str) -> list[Path]:
    """Where a package is installed, without importing it."""
    try:
        spec = importlib.util.find_spec(package)
    except (ImportError, ValueError):
        return []
    return [Path(folder) for folder in (spec and spec.submodule_search_locations) or []]


def _load(file: str, flags: int = 0) -> bool:
    try:
        ctypes.CDLL(file, os.RTLD_LOCAL | flags)
    except OSError:
        return False
    return True
