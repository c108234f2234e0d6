"""ONNX's backend interface."""

from tiercel.backend import prepare, run_model, supports_device

__all__ = ["prepare", "run", "supports_device"]

run = run_model
