"""The `tiercel` command on a GPU, and without one."""

import re
from pathlib import Path

import numpy as np
import pytest

from command import UNSUPPORTED, assert_refused, report, tiercel, write_array, write_model
from gpu import needs_gpu, needs_mock
from gpu_models import DOUBLE, MIXED, X

NO_DEVICE = 8


@pytest.fixture(autouse=True)
def models(scratch_folder):
    Path("double.onnx").write_bytes(DOUBLE)
    Path("mixed.onnx").write_bytes(MIXED)


@needs_gpu
def test_devices_are_listed():
    listed = report("devices")
    cpu, gpu = listed["devices"][:2]
    assert (cpu["device"], gpu["device"], listed["why_no_gpu"]) == ("cpu", "cuda:0", None)
    assert gpu["architecture"].startswith("sm_")
    assert f"cuda:0  {gpu['name']}, {gpu['architecture']}" in tiercel("devices").stdout


@pytest.mark.parametrize(
    ("variable", "value", "cause"),
    [
        ("TIERCEL_CUDA_LIBRARY", "libabsent.so", "libabsent.so"),
        pytest.param("TIERCEL_MOCK_DRIVER", "0", "no NVIDIA driver", marks=needs_mock),
        pytest.param("TIERCEL_MOCK_DRIVER", "12040", "found one for 12.4", marks=needs_mock),
        pytest.param("TIERCEL_MOCK_ARCHITECTURE", "61", "sm_61", marks=needs_mock),
    ],
)
def test_a_gpu_that_cannot_be_used_is_explained(monkeypatch, variable, value, cause):
    monkeypatch.setenv(variable, value)
    listed = report("devices")
    assert [device["device"] for device in listed["devices"]] == ["cpu"]
    assert cause in listed["why_no_gpu"]
    assert cause in tiercel("devices").stdout
    for subcommand in ("run", "inspect", "bench", "profile", "diff", "test"):
        assert_refused(subcommand, "double.onnx", "--device=cuda", code=NO_DEVICE, words=[cause])


@needs_gpu
def test_a_model_runs():
    x = write_array("x.npy", X)
    tiercel("run", "double.onnx", x, "--device", "cuda:0", "--no-cpu-fallback", "-o", "y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), 2 * X)
    compared = report("diff", "double.onnx", x, "--device", "cuda", "--tf32")
    assert (compared["agrees"], compared["device"], compared["tolerance"]) == (True, "cuda:0", 1e-2)


@needs_gpu
@pytest.mark.parametrize("subcommand", ["run", "inspect", "bench", "profile", "diff"])
def test_a_fallback_can_be_made_an_error(subcommand):
    options = ("--device", "cuda", "--no-cpu-fallback")
    assert_refused(subcommand, "mixed.onnx", *options, code=UNSUPPORTED, words=["Det"])


@needs_gpu
@pytest.mark.parametrize("subcommand", ["inspect", "profile"])
def test_each_node_has_its_place_and_its_reason(subcommand):
    steps = {
        step["op"]: step for step in report(subcommand, "mixed.onnx", "--device=cuda")["steps"]
    }
    assert (steps["MatMul"]["device"], steps["MatMul"]["fallback"]) == ("cuda:0", None)
    assert (steps["Det"]["device"], steps["Det"]["nodes"]) == ("cpu", ["d"])
    text = tiercel(subcommand, "mixed.onnx", "--device=cuda").stdout
    assert re.search(f"Det .*{steps['Det']['fallback']}", text)


@needs_gpu
def test_inspect_still_lists_what_is_unsupported():
    model = write_model("(float[2] x) => (float[2] y) { y = acme.Warp(x) }")
    inspected = report("inspect", model, "--device", "cuda")
    assert "Warp" in inspected["unsupported"][0]
    assert "steps" not in inspected


@needs_gpu
def test_bench_names_the_gpu_and_can_keep_tensors_on_it():
    name = report("devices")["devices"][1]["name"]
    model = write_model(
        "(float[2, 2] x, string[1] s) => (float[2, 2] y, string[1] t) "
        "{ y = MatMul(x, x) t = Identity(s) }"
    )
    arguments = ("bench", model, "--device", "cuda", "--runs", "2")
    assert f"GPU {name}" in tiercel(*arguments).stdout
    measured = report(*arguments, "--keep-on-device")
    assert (measured["device_name"], measured["keep_on_device"]) == (name, True)
