"""Each engine's own way to keep a compiled model on disk, and to start from that."""

import importlib
from dataclasses import replace
from pathlib import Path

from bench.engines import CACHED, compile_cached, read_network, session_options
from bench.worker import Turn


def cached_turn(turn: Turn, folder: Path) -> Turn:
    """The same turn, but from what `write_cache` puts in `folder`."""
    suffix = {"tiercel": "", "onnxruntime": ".onnx", "openvino": ".xml"}[turn.engine]
    case = replace(turn.case, model=folder.absolute() / f"{turn.engine}{suffix}")
    return replace(turn, engine=turn.engine + CACHED, case=case)


def write_cache(folder: Path, turn: Turn) -> str | None:
    """Says why it failed, if it did."""
    source, target = turn.case.model, cached_turn(turn, folder).case.model
    try:
        engine = importlib.import_module(turn.engine)
        if turn.engine == "tiercel":
            engine.compile(source, target)
        elif turn.engine == "onnxruntime":
            # It maps weights that lie in a file of their own, and need not pack saved ones again.
            options = session_options(turn.engine, turn.threads)
            options.optimized_model_filepath = str(target)
            for key, value in {
                "optimized_model_external_initializers_file_name": "onnxruntime.data",
                "save_external_prepacked_constant_initializers": "1",
            }.items():
                options.add_session_config_entry(f"session.{key}", value)
            engine.InferenceSession(source, options, providers=["CPUExecutionProvider"])
        else:
            engine.save_model(read_network(source, turn.case.feed), target, compress_to_fp16=False)
            compile_cached(target, turn.threads)
    except Exception as error:  # The engines' exceptions have no other base in common.
        return f"cannot write its cache: {error}"
    return None
