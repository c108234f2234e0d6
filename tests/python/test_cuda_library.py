"""The real CUDA library, as far as it can be tested without a GPU."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tiercel
from places import DEMO, built

COMMAND = Path(os.environ["TIERCEL_COMMAND"]).resolve()
LIBRARIES = built("lib")
CUDA_LIBRARY = LIBRARIES / "libtiercel_cuda.so"

needs_library = pytest.mark.skipif(not CUDA_LIBRARY.exists(), reason="built only with nvcc")


def output_of(*command):
    return subprocess.check_output(command, encoding="utf-8")


def run_without_gpus(*command):
    """The engine must find the library by itself, and any GPUs that there are stay hidden."""
    environment = os.environ | {"TIERCEL_CUDA_LIBRARY": "", "CUDA_VISIBLE_DEVICES": "-1"}
    return subprocess.run(
        command, env=environment, capture_output=True, encoding="utf-8", timeout=300, check=False
    )


def expected_complaint():
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "no NVIDIA driver is installed"
    return "NVIDIA driver"


@needs_library
def test_the_command_names_the_missing_driver_or_gpu():
    done = run_without_gpus(
        COMMAND, "run", DEMO / "model.onnx", DEMO / "sample.png", "--device", "cuda"
    )
    assert done.returncode > 0
    assert expected_complaint() in done.stderr
    assert done.stdout == ""


@needs_library
def test_python_names_the_missing_driver_or_gpu():
    program = "import sys, tiercel; tiercel.InferenceSession(sys.argv[1], providers=sys.argv[2:])"
    done = run_without_gpus(
        sys.executable, "-c", program, DEMO / "model.onnx", "CUDAExecutionProvider"
    )
    assert done.returncode == 1
    assert expected_complaint() in done.stderr.splitlines()[-1]


@needs_library
def test_the_library_exports_its_two_functions_and_no_other():
    symbols = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", CUDA_LIBRARY)
    assert symbols.split() == ["tiercel_cuda_build", "tiercel_cuda_library"]


@pytest.mark.parametrize(
    "binary", [COMMAND, LIBRARIES / "libtiercel.so", tiercel._core.__file__], ids=os.path.basename
)
def test_the_core_links_nothing_of_cuda(binary):
    needed = [line.split()[0] for line in output_of("ldd", binary).splitlines()]
    assert "libc.so.6" in needed
    assert [name for name in needed if name.startswith(("libcu", "libnv", "libtiercel_cuda"))] == []
