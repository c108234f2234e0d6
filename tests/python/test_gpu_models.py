"""Whole models on the GPU: the trained ones, the pitfalls, and the benchmark's networks."""

import os
import runpy
import subprocess

import onnx
import pytest

from bench.cases import read_case
from bench.check import find_mismatch
from bench.encoder import EncoderSizes
from bench.gpu.workloads import PRECISIONS, make_bert, make_resnet50, write_case
from gpu import CPU, GPU, GPU_ALONE, IS_MOCK, gpu_kernels, needs_gpu, no_complaints, run_thrice
from one_node import assert_same, make_session
from places import SHARED, TRAINED_MODELS

pytestmark = needs_gpu

# See test_shared.py: a model with quantised activations between float convolutions gives its
# recorded outputs only in one order of summing.
MODELS = [name for name in TRAINED_MODELS if "qdq" not in name]
PITFALLS = runpy.run_path(str(SHARED / "pitfalls.py")) if SHARED.is_dir() else {"CASES": {}}

# The mock is slower than the CPU, so it gets the same structures in a smaller size.
WORKLOADS = {
    "resnet50": lambda: make_resnet50(side=32 if IS_MOCK else 224),
    "bert": lambda: make_bert(
        EncoderSizes(layers=2, heads=2, words=1000) if IS_MOCK else EncoderSizes()
    ),
}


def open_without_fallback(model):
    session = make_session(onnx.load(model), providers=GPU_ALONE)
    assert [step.op for step in session.get_steps() if step.fallback] == []
    assert gpu_kernels(session)
    return session


@pytest.mark.parametrize("name", MODELS)
def test_trained_model(name):
    command = [os.environ["TIERCEL_COMMAND"], "test", SHARED / "models" / name, "--device", "cuda"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=600, check=False)
    assert (done.returncode, done.stdout[:4]) == (0, "PASS"), done.stdout + done.stderr


@pytest.mark.parametrize("name", ["squeezenet_fp32", "squeezenet_fp16", "candy_224", "yolox_nano"])
def test_trained_model_needs_no_fallback(shared, name):
    case = read_case(shared / "models" / name)
    session = open_without_fallback(case.model)
    # On the mock, the one run of `test_trained_model` is as much as there is time for.
    if not IS_MOCK:
        assert find_mismatch(case, run_thrice(session, case.feed)) is None


def test_quantised_model_finds_the_same_classes(shared):
    case = read_case(shared / "models/squeezenet_int8_qdq")
    model = onnx.load(case.model)
    gpu, cpu = (make_session(model, providers=each).run(None, case.feed)[0] for each in (GPU, CPU))
    assert list(gpu.ravel().argsort()[-3:]) == list(cpu.ravel().argsort()[-3:])


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("name", WORKLOADS)
def test_benchmark_network_needs_no_fallback(name, precision, tmp_path):
    case = write_case(WORKLOADS[name](), precision, tmp_path)
    session = open_without_fallback(case.model)
    assert find_mismatch(case, run_thrice(session, case.feed)) is None


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("name", PITFALLS["CASES"])
def test_pitfall(name, optimize):
    model, feeds, expected = PITFALLS["CASES"][name]()
    with no_complaints():
        session = make_session(model, optimize=optimize, providers=GPU)
        for _ in range(3):
            assert_same(session.run(None, feeds), expected, PITFALLS["RTOL"], PITFALLS["ATOL"])
