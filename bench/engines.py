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
# Follows the name of an engine that starts from a cache of its own.
CACHED = "-cached"


def module_of(engine: str) -> str:
    return engine.partition("-")[0]


def session_options(engine: str, threads: int) -> Any:
    """For Tiercel and ONNX Runtime, which have one interface."""
    module = importlib.import_module(module_of(engine))
    options = module.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    levels = module.GraphOptimizationLevel
    is_optimized = engine == f"onnxruntime{CACHED}"
    options.graph_optimization_level = (
        levels.ORT_DISABLE_ALL if is_optimized else levels.ORT_ENABLE_ALL
    )
    options.log_severity_level = 3
    if engine == EXACT_PEER:
        options.add_session_config_entry("session.x64quantprecision", "1")
    return options


def open_session(engine: str, model: Path, threads: int) -> Any:
    module = importlib.import_module(module_of(engine))
    options = session_options(engine, threads)
    return module.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def open_request(network: Any, threads: int, **more_settings: str) -> Any:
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
    return openvino.compile_model(network, "CPU", settings | more_settings).create_infer_request()


def compile_cached(model: Path, threads: int) -> Any:
    """Given a path, OpenVINO finds its cache without reading the model."""
    return open_request(model, threads, CACHE_DIR=str(model.with_suffix(".cache")))


def read_network(model: Path, fixed: Feed | None = None) -> Any:
    """OpenVINO is faster when it compiles for fixed sizes."""
    import openvino

    network = openvino.Core().read_model(model)
    if fixed and network.is_dynamic():
        network.reshape({name: list(array.shape) for name, array in fixed.items()})
    return network


def load_session(engine: str, model: Path, feed: Feed, threads: int) -> Run:
    session = open_session(engine, model, threads)
    # With None for the names, ONNX Runtime would look them up anew in every run.
    names = [output.name for output in session.get_outputs()]
    return lambda: session.run(names, feed)


def load_openvino(model: Path, feed: Feed, threads: int) -> Run:
    return _feed_request(open_request(read_network(model, feed), threads), feed)


def load_cached_openvino(model: Path, feed: Feed, threads: int) -> Run:
    return _feed_request(compile_cached(model, threads), feed)


def _feed_request(request: Any, feed: Feed) -> Run:
    import openvino

    # Inputs are set once and results read in place, which is its cheapest call from Python.
    for name, array in feed.items():
        request.set_tensor(name, openvino.Tensor(array.copy()))
    return lambda: request.infer(share_outputs=True).to_tuple()


def loaders(
    for_sessions: Callable[[str, Path, Feed, int], Run], for_openvino: Loader
) -> dict[str, Loader]:
    sessions = ("tiercel", "onnxruntime", EXACT_PEER, f"tiercel{CACHED}", f"onnxruntime{CACHED}")
    return {name: partial(for_sessions, name) for name in sessions} | {"openvino": for_openvino}


ENGINES = ("tiercel", "onnxruntime", "openvino")
LOADERS = loaders(load_session, load_openvino) | {f"openvino{CACHED}": load_cached_openvino}
