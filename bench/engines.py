"""Loads a model on each engine, with its best settings for latency at the model's precision.

Each engine is imported only when asked for: a process must hold no other engine's threads.
"""

import importlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

Feed = Mapping[str, NDArray[Any]]
Run = Callable[[], Sequence[Any]]
Loader = Callable[[Path, Feed, int], Run]

# Without VNNI, ONNX Runtime's products of bytes saturate unless it is told to take a slower way.
EXACT_PEER = "onnxruntime-exact"


def open_session(engine: str, model: Path, threads: int) -> Any:
    """For Tiercel and ONNX Runtime, which have one interface."""
    module = importlib.import_module("onnxruntime" if engine == EXACT_PEER else engine)
    options = module.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.graph_optimization_level = module.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.log_severity_level = 3
    if engine == EXACT_PEER:
        options.add_session_config_entry("session.x64quantprecision", "1")
    return module.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def open_request(network: Any, threads: int) -> Any:
    import openvino

    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "NUM_STREAMS": 1,
        "INFERENCE_NUM_THREADS": threads,
        # The default is a 16-bit type on processors that have one, and for a cache an 8-bit one.
        "INFERENCE_PRECISION_HINT": "f32",
        "KV_CACHE_PRECISION": "f32",
        # Without this it would use fewer threads than its rivals where cores have two each.
        "ENABLE_HYPER_THREADING": True,
    }
    return openvino.compile_model(network, "CPU", settings).create_infer_request()


def read_network(model: Path) -> Any:
    import openvino

    return openvino.Core().read_model(model)


def load_session(engine: str, model: Path, feed: Feed, threads: int) -> Run:
    session = open_session(engine, model, threads)
    # With None for the names, ONNX Runtime would look them up anew in every run.
    names = [output.name for output in session.get_outputs()]
    return lambda: session.run(names, feed)


def load_openvino(model: Path, feed: Feed, threads: int) -> Run:
    import openvino

    network = read_network(model)
    # OpenVINO is faster when it compiles for fixed sizes.
    if network.is_dynamic():
        network.reshape({name: list(array.shape) for name, array in feed.items()})
    request = open_request(network, threads)
    # Inputs are set once and results read in place, which is its cheapest call from Python.
    for name, array in feed.items():
        request.set_tensor(name, openvino.Tensor(array.copy()))
    return lambda: request.infer(share_outputs=True).to_tuple()


def loaders(
    for_sessions: Callable[[str, Path, Feed, int], Run], for_openvino: Loader
) -> dict[str, Loader]:
    sessions = ("tiercel", "onnxruntime", EXACT_PEER)
    return {name: partial(for_sessions, name) for name in sessions} | {"openvino": for_openvino}


ENGINES = ("tiercel", "onnxruntime", "openvino")
LOADERS = loaders(load_session, load_openvino)
