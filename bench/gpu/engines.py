"""Loads a model on each engine, with its inputs and outputs on the GPU and without TF32."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import onnx

import tiercel
from bench.check import Case
from bench.report import OURS

EAGER = "pytorch"
GRAPHS = "pytorch-graphs"
PROVIDER = "CUDAExecutionProvider"
# PyTorch chooses its algorithms in the first run, which a capture must not include.
RUNS_BEFORE_CAPTURE = 3


class AbsentError(Exception):
    """The engine is not installed, or not in a build for CUDA."""


@dataclass(frozen=True)
class Runner:
    run: Callable[[], object]  # Returns when the GPU has finished.
    read: Callable[[], Sequence[Any]]  # Copies the last run's outputs to the CPU.


def _load_session(module: Any, case: Case, options: dict[str, Any]) -> Runner:
    session = module.InferenceSession(case.model, providers=[(PROVIDER, options)])
    if PROVIDER not in session.get_providers():
        raise RuntimeError(f"expected {PROVIDER}, found {session.get_providers()}")
    upload = module.OrtValue.ortvalue_from_numpy
    inputs = {name: upload(array, "cuda", 0) for name, array in case.feed.items()}
    outputs = {
        name: upload(np.zeros_like(array), "cuda", 0) for name, array in case.expected.items()
    }
    binding = session.io_binding()
    for name, value in inputs.items():
        binding.bind_ortvalue_input(name, value)
    for name, value in outputs.items():
        binding.bind_ortvalue_output(name, value)
    return Runner(
        partial(session.run_with_iobinding, binding),
        lambda: [value.numpy() for value in outputs.values()],
    )


def _load_tiercel(case: Case) -> Runner:
    return _load_session(tiercel, case, {"allow_cpu_fallback": False})


def _load_onnxruntime(case: Case) -> Runner:
    try:
        import onnxruntime
    except ImportError as error:
        raise AbsentError(str(error)) from error
    if PROVIDER not in onnxruntime.get_available_providers():
        raise AbsentError(f"this build has no {PROVIDER}")
    return _load_session(onnxruntime, case, {"use_tf32": 0, "prefer_nhwc": 1})


def _load_pytorch(case: Case, *, as_graph: bool) -> Runner:
    try:
        import torch
    except ImportError as error:
        raise AbsentError(str(error)) from error
    if not torch.cuda.is_available():
        raise AbsentError("PyTorch finds no GPU")
    from bench.gpu.twins import make_twin, to_tensor

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    twin = make_twin(onnx.load(case.model), "cuda")
    inputs = [to_tensor(array, "cuda") for array in case.feed.values()]
    outputs: list[Any] = []

    def forward() -> None:
        with torch.inference_mode():
            outputs[:] = twin(*inputs)

    queue = _capture(forward) if as_graph else forward
    stream = torch.cuda.current_stream()

    def run() -> None:
        queue()
        stream.synchronize()

    return Runner(run, lambda: [output.cpu().numpy() for output in outputs])


def _capture(forward: Callable[[], None]) -> Callable[[], None]:
    import torch

    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(RUNS_BEFORE_CAPTURE):
            forward()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        forward()

    def replay(_owner_of_the_operands: object = forward) -> None:
        graph.replay()

    return replay


ENGINES: dict[str, Callable[[Case], Runner]] = {
    OURS: _load_tiercel,
    EAGER: partial(_load_pytorch, as_graph=False),
    GRAPHS: partial(_load_pytorch, as_graph=True),
    "onnxruntime": _load_onnxruntime,
}
