"""Tiercel as a backend for ONNX's own test runner, and for programs written to that interface.

This is the only module that needs the `onnx` package.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from tiercel._errors import InvalidArgumentError, UnsupportedError
from tiercel._options import SessionOptions
from tiercel._providers import CPU_PROVIDER, CUDA_PROVIDER, Provider, usable_gpus
from tiercel._session import InferenceSession

__all__ = ["prepare", "run_model", "run_node", "supports_device"]


class _PreparedModel(base.BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._input_names = [value.name for value in session.get_inputs()]
        output_names = [value.name for value in session.get_outputs()]
        self._outputs_type = base.namedtupledict("Outputs", output_names)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, a list in the order of the inputs, or the array of the only input."""
        outputs: tuple[Any, ...] = self._outputs_type(
            *self._session.run(None, _by_name(self._input_names, inputs))
        )
        return outputs


def supports_device(device: str) -> bool:
    """Takes a name such as "CPU" or "CUDA:1"."""
    index = _gpu_index(device)
    return device.partition(":")[0] == "CPU" if index is None else index in usable_gpus()


def prepare(
    model: onnx.ModelProto,
    device: str = "CPU",
    *,
    sess_options: SessionOptions | None = None,
    **kwargs: Any,
) -> base.BackendRep:
    """Compiles a model. The test runner adds keywords of its own, which are ignored."""
    providers = [_provider_for(device)]
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    return _PreparedModel(InferenceSession(source, sess_options, providers))


def run_model(
    model: onnx.ModelProto, inputs: Any, device: str = "CPU", **kwargs: Any
) -> tuple[Any, ...]:
    """Compiles a model and runs it once. The outputs can be indexed by position or by name."""
    return prepare(model, device, **kwargs).run(inputs)


def run_node(
    node: onnx.NodeProto,
    inputs: Any,
    device: str = "CPU",
    outputs_info: object = None,
    *,
    opset_version: int | None = None,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Runs one node on arrays or lists of arrays, by default at its domain's newest opset.

    `outputs_info` is ignored, because the outputs' types are inferred.
    """
    feed = _by_name([name for name in node.input if name], inputs)
    graph = helper.make_graph(
        [node],
        node.op_type,
        [helper.make_value_info(name, _type_of(name, value)) for name, value in feed.items()],
        [helper.make_empty_tensor_value_info(name) for name in node.output if name],
    )
    opsets = {"": onnx.defs.onnx_opset_version(), "ai.onnx.ml": onnx.defs.onnx_ml_opset_version()}
    opsets[node.domain] = opset_version or opsets.get(node.domain, 1)
    imports = [helper.make_opsetid(domain, version) for domain, version in opsets.items()]
    return run_model(helper.make_model(graph, opset_imports=imports), feed, device, **kwargs)


def _gpu_index(device: str) -> int | None:
    match = re.fullmatch(r"CUDA(?::([0-9]{1,9}))?", device)
    return None if match is None else int(match[1] or 0)


def _provider_for(device: str) -> Provider:
    if (index := _gpu_index(device)) is not None:
        return CUDA_PROVIDER, {"device_id": index}
    if not supports_device(device):
        raise UnsupportedError(f"expected the device 'CPU', 'CUDA' or 'CUDA:N', found {device!r}")
    return CPU_PROVIDER


def _by_name(names: Sequence[str], inputs: Any) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise InvalidArgumentError(
            f"expected {len(names)} inputs, for {list(names)}, found {len(values)}"
        )
    return dict(zip(names, values, strict=True))


def _type_of(name: str, value: object, *, with_shape: bool = True) -> onnx.TypeProto:
    if isinstance(value, list) and value:
        return helper.make_sequence_type_proto(_type_of(name, value[0], with_shape=False))
    if not isinstance(value, np.ndarray | np.generic):
        raise InvalidArgumentError(
            f"input {name!r}: expected an array or a list with at least one, whose type the "
            f"node can take, found {type(value).__name__}"
        )
    dtype = np.dtype(object) if value.dtype.kind in "STU" else value.dtype
    shape = value.shape if with_shape else None
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(dtype), shape)
