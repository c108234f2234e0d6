"""Runs models on the GPU, which is the mock if TIERCEL_CUDA_LIBRARY names that, beside the CPU.

pytestmark = needs_gpu
check_on_gpu(make_node_model("Add", [x, y]), make_feeds([x, y]))
check_op_on_gpu("Softmax", [x], axis=1)
"""

import contextlib
import ctypes
import functools
import os
from pathlib import Path

import numpy as np
import pytest

import tiercel
from one_node import (
    assert_same,
    make_feeds,
    make_node_model,
    make_session,
    make_variant,
    parse_model,
)

GPU = ["CUDAExecutionProvider"]
GPU_ALONE = [("CUDAExecutionProvider", {"allow_cpu_fallback": False})]
CPU = ["CPUExecutionProvider"]


def _why_no_gpu():
    try:
        make_session(parse_model("g (float x) => (float y) { y = Neg(x) }"), providers=GPU)
    except tiercel.Error as error:
        return str(error)
    return ""


IS_MOCK = "mock" in Path(os.environ.get("TIERCEL_CUDA_LIBRARY", "")).name
# Where a library is named, a GPU that fails is a failure and no reason to skip.
_MISSING = "" if os.environ.get("TIERCEL_CUDA_LIBRARY") else _why_no_gpu()
needs_gpu = pytest.mark.skipif(bool(_MISSING), reason=f"needs a GPU or its mock: {_MISSING}")
needs_mock = pytest.mark.skipif(not IS_MOCK, reason="needs the mock GPU's counters or settings")


@functools.cache
def mock_library():
    library = ctypes.CDLL(os.environ["TIERCEL_CUDA_LIBRARY"])
    library.tiercel_mock_get.restype = ctypes.c_int64
    library.tiercel_mock_set.argtypes = [ctypes.c_char_p, ctypes.c_int64]
    return library


def mock_count(name):
    """One of the mock's counters or settings, such as LAUNCHES or DOWNLOADED_BYTES."""
    return mock_library().tiercel_mock_get(name.encode())


def mock_set(name, value):
    mock_library().tiercel_mock_set(name.encode(), value)


@contextlib.contextmanager
def mock_setting(name, value):
    old = mock_count(name)
    mock_set(name, value)
    try:
        yield
    finally:
        mock_set(name, old)


def gpu_kernels(session):
    """The kernels that a run queues, without views and copies between host and GPU."""
    steps = [step for step in session.get_steps() if step.op != "tiercel.Transfer"]
    return [step.kernel for step in steps if step.device != "cpu" and step.kernel != "view"]


@contextlib.contextmanager
def no_complaints():
    """The mock must refuse no call, not even one whose failure the engine would get over."""
    complaints = mock_count("COMPLAINTS") if IS_MOCK else 0
    yield
    assert not IS_MOCK or mock_count("COMPLAINTS") == complaints, "see the standard error"


def run_thrice(session, feeds):
    """The first run queues the kernels, the second records them, and the third replays them."""
    with no_complaints():
        first = session.run(None, feeds)
        for _ in range(2):
            assert_same(session.run(None, feeds), first, rtol=0, atol=0)
    return first


def check_on_gpu(model, feeds, *, rtol=None, atol=None, variants=("fixed", "free", "weights")):
    """The GPU must run the whole model, and agree with the CPU on the model as it is written.

    Gives the kernels of the last variant.
    """
    model = parse_model(model) if isinstance(model, str) else model
    feeds = {name: np.asarray(value) for name, value in feeds.items()}
    expected = make_session(model, optimize=False, providers=CPU).run(None, feeds)
    for variant in variants:
        varied, remaining = make_variant(model, feeds, variant)
        try:
            session = make_session(varied, providers=GPU_ALONE)
            assert_same(run_thrice(session, remaining), expected, rtol, atol)
        except (AssertionError, tiercel.Error) as error:
            error.add_note(f"with {variant} inputs")
            raise
    return gpu_kernels(session)


def check_op_on_gpu(op, inputs, /, *, rtol=None, atol=None, variants=("fixed", "weights"), **node):
    """The same for one node, which must not be mistaken for arithmetic on sizes."""
    model = make_node_model(op, inputs, **node)
    kernels = check_on_gpu(model, make_feeds(inputs), rtol=rtol, atol=atol, variants=variants)
    assert kernels, "nothing ran on the GPU"
    return kernels
