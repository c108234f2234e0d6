"""Loads a model on each engine, at that engine's best settings for latency in float32.

Each engine is imported only when asked for: a process must hold no other engine's threads.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

Feed = Mapping[str, NDArray[Any]]
Run = Callable[[], Sequence[Any]]


def _load_session(module: Any, model: Path, feed: Feed, threads: int) -> Run:
    options = module.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.graph_optimization_level = module.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.log_severity_level = 3
    session = module.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    # With None for the names, ONNX Runtime would look them up anew in every run.
    names = [output.name for output in session.get_outputs()]
    return lambda: session.run(names, feed)


def load_tiercel(model: Path, feed: Feed, threads: int) -> Run:
    import tiercel

    return _load_session(tiercel, model, feed, threads)


def load_onnxruntime(model: Path, feed: Feed, threads: int) -> Run:
    import onnxruntime

    return _load_session(onnxruntime, model, feed, threads)


def load_openvino(model: Path, feed: Feed, threads: int) -> Run:
    import openvino

    core = openvino.Core()
    network = core.read_model(model)
    # OpenVINO is faster when it compiles for fixed sizes.
    if network.is_dynamic():
        network.reshape({name: list(array.shape) for name, array in feed.items()})
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "NUM_STREAMS": 1,
        "INFERENCE_NUM_THREADS": threads,
        # The default is a 16-bit type on processors that have one.
        "INFERENCE_PRECISION_HINT": "f32",
        # Without this it would use fewer threads than its rivals where cores have two each.
        "ENABLE_HYPER_THREADING": True,
    }
    compiled = core.compile_model(network, "CPU", settings)
    request = compiled.create_infer_request()
    # Inputs are set once and results read in place, which is its cheapest call from Python.
    for name, array in feed.items():
        request.set_tensor(name, openvino.Tensor(array.copy()))
    return lambda: request.infer(share_outputs=True).to_tuple()


ENGINES: dict[str, Callable[[Path, Feed, int], Run]] = {
    "tiercel": load_tiercel,
    "onnxruntime": load_onnxruntime,
    "openvino": load_openvino,
}
