"""Choosing a GPU from Python, and being told when that fails."""

import os
import shutil
import warnings
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal

import tiercel
from gpu import mock_setting, needs_gpu, needs_mock
from gpu_models import DOUBLE, MIXED, MIXED_FEED, X, doubling, run_script
from tiercel import (
    DeviceError,
    InferenceSession,
    InvalidArgumentError,
    OutOfMemoryError,
    UnsupportedError,
    backend,
)

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
ABSENT = (CUDA, {"device_id": 99})


def devices_of(session):
    return {step.device for step in session.get_steps()}


def without_fallback():
    options = tiercel.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    return options


@needs_gpu
@pytest.mark.parametrize(
    ("providers", "device", "in_use"),
    [
        (None, "cpu", [CPU]),
        ([CPU, CUDA], "cpu", [CPU]),
        ([CUDA], "cuda:0", [CUDA, CPU]),
        ([CUDA, CPU], "cuda:0", [CUDA, CPU]),
        ([(CUDA, {"allow_cpu_fallback": "0"}), ABSENT], "cuda:0", [CUDA]),
    ],
)
def test_the_first_provider_is_used_quietly(providers, device, in_use):
    with warnings.catch_warnings(action="error"):
        session = doubling(providers=providers)
    assert (devices_of(session), session.get_providers()) == ({device}, in_use)
    assert_array_equal(session.run(None, {"x": X})[0], 2 * X)


@needs_gpu
def test_a_provider_that_tiercel_lacks_is_passed_over_with_a_warning():
    with pytest.warns(UserWarning, match=f"no TensorrtExecutionProvider; using {CUDA}"):
        assert devices_of(doubling(providers=["TensorrtExecutionProvider", CUDA])) == {"cuda:0"}
    with pytest.raises(UnsupportedError, match="switched off"):
        doubling(without_fallback(), ["TensorrtExecutionProvider", CPU])


@needs_gpu
def test_the_module_knows_of_the_gpu():
    assert (tiercel.get_available_providers(), tiercel.get_device()) == ([CUDA, CPU], "GPU")


@needs_mock
@pytest.mark.parametrize(("index", "tf32"), [(1, True), ("1", "1"), (np.int64(1), "True")])
def test_options_are_strings_or_native(index, tf32):
    given = {"device_id": index, "use_tf32": tf32, "cudnn_conv_algo_search": "HEURISTIC"}
    found = {
        "device_id": "1",
        "use_tf32": "1",
        "user_compute_stream": "0",
        "allow_cpu_fallback": "1",
    }
    for arguments in ([[(CUDA, given)]], [[CUDA], [given]], [[CUDA], [found]]):
        session = InferenceSession(DOUBLE, None, *arguments)
        assert devices_of(session) == {"cuda:1"}
        assert session.get_provider_options() == {CUDA: found, CPU: {}}
    assert doubling().get_provider_options()[CUDA]["use_tf32"] == "0"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("device", 0),
        ("device_id", -1),
        ("device_id", "one"),
        ("device_id", 2**31),
        ("use_tf32", "maybe"),
        ("user_compute_stream", 1.5),
    ],
)
def test_a_bad_option_is_named_and_is_no_reason_to_fall_back(name, value):
    with pytest.raises(InvalidArgumentError, match=name):
        doubling(providers=[(CUDA, {name: value}), CPU])


@needs_gpu
def test_a_node_falls_back_unless_that_is_switched_off():
    session = InferenceSession(MIXED, providers=[CUDA])
    [fallback] = [step for step in session.get_steps() if step.fallback]
    assert (fallback.op, fallback.nodes, fallback.device) == ("Det", ["d"], "cpu")
    assert session.run(["d"], MIXED_FEED)[0] == 6
    with pytest.raises(UnsupportedError, match="Det"):
        InferenceSession(MIXED, without_fallback(), [CUDA, CPU])
    with pytest.raises(UnsupportedError, match="Det"):
        InferenceSession(MIXED, providers=[(CUDA, {"allow_cpu_fallback": False})])


def test_a_missing_gpu_is_an_error_unless_the_cpu_may_stand_in():
    with pytest.raises(DeviceError, match="cuda:99"):
        doubling(providers=[ABSENT])
    with pytest.raises(DeviceError, match="cuda:99"):
        doubling(without_fallback(), [ABSENT, CPU])
    with pytest.warns(UserWarning, match=f"cuda:99.*using {CPU}") as caught:
        session = InferenceSession(DOUBLE, providers=[ABSENT, CPU])
    assert caught[0].filename == __file__
    assert session.get_provider_options() == {CPU: {}}
    assert_array_equal(session.run(None, {"x": X})[0], 2 * X)


@needs_mock
def test_memory_that_runs_out_while_loading():
    doubling()
    with mock_setting("MEMORY", 0):
        with pytest.raises(OutOfMemoryError, match="out of memory"):
            doubling(providers=[CUDA])
        with pytest.warns(UserWarning, match="out of memory"):
            assert devices_of(doubling(providers=[CUDA, CPU])) == {"cpu"}


@pytest.mark.parametrize(
    ("environment", "cause"),
    [
        ({"TIERCEL_CUDA_LIBRARY": "libabsent.so"}, "libabsent.so"),
        pytest.param({"TIERCEL_MOCK_DRIVER": "0"}, "no NVIDIA driver", marks=needs_mock),
    ],
)
def test_a_machine_without_a_gpu(environment, cause):
    script = """
import numpy, tiercel
print(tiercel.get_available_providers(), tiercel.get_device())
try:
    tiercel.OrtValue.ortvalue_from_numpy(numpy.zeros(1), "cuda")
except tiercel.DeviceError as error:
    print(error)
"""
    summary, message = run_script(script, **environment).splitlines()
    assert summary == f"{[CPU]} CPU"
    assert cause in message


@needs_gpu
def test_the_onnx_backend():
    model = onnx.load_from_string(DOUBLE)
    names = ("CUDA", "CUDA:0", "CUDA:99", "CUDA:x")
    assert [backend.supports_device(name) for name in names] == [True, True, False, False]
    assert_array_equal(backend.run_model(model, X, "CUDA")[0], 2 * X)
    with pytest.raises(DeviceError, match="cuda:99"):
        backend.prepare(model, "CUDA:99")


@pytest.mark.parametrize(
    ("has_torch", "first", "expected"),
    [(False, "", "pip"), (False, "path", "path"), (True, "path", "pip"), (True, "loaded", "path")],
)
def test_which_copy_of_a_library_is_loaded(tmp_path, has_torch, first, expected):
    """Any library stands in for cuDNN, under a name that the machine cannot have."""
    name = "libstandin.so.9"
    stand_in = next(Path(ml_dtypes.__file__).parent.glob("*.so"))
    copies = {"pip": tmp_path / "nvidia/cudnn/lib" / name, "path": tmp_path / "system" / name}
    for path in copies.values():
        path.parent.mkdir(parents=True)
        shutil.copy(stand_in, path)
    # A regular package hides any that is installed.
    (tmp_path / "nvidia/__init__.py").touch()
    if has_torch:
        (tmp_path / "torch").mkdir()
        (tmp_path / "torch/__init__.py").touch()
    script = f"""
import ctypes, sys, tiercel
sys.path.insert(0, {str(tmp_path)!r})
tiercel._cuda_libraries._LIBRARIES = {{{name!r}: "cudnn/lib"}}
if {first == "loaded"}:
    ctypes.CDLL({name!r})
tiercel.get_device()
print(*{{line.split()[-1] for line in open("/proc/self/maps") if {name!r} in line}})
"""
    folders = [str(copies["path"].parent) if first else "", os.environ.get("LD_LIBRARY_PATH")]
    output = run_script(script, LD_LIBRARY_PATH=":".join(filter(None, folders)))
    assert output.split() == [str(copies[expected])]
