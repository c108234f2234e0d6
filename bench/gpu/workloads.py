"""The networks of the GPU's benchmark, their inputs, and the outputs that every engine owes."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

import tiercel
from bench.check import DEFAULT_TOLERANCE, Case
from bench.encoder import INPUTS, EncoderSizes, build_encoder
from bench.engines import Feed
from bench.networks import build_network

# The error allowed in each precision, as a share of an output's largest magnitude.
PRECISIONS = {"float16": 1e-2, "float32": DEFAULT_TOLERANCE}
TOKENS = 128
PADDING = 9


@dataclass(frozen=True)
class Workload:
    """A model in float32, with a batch of one."""

    model: onnx.ModelProto
    feed: Feed


def make_resnet50(side: int = 224) -> Workload:
    model = build_network("resnet50")
    [picture] = model.graph.input
    for dimension in picture.type.tensor_type.shape.dim[2:]:
        dimension.dim_value = side
    pixels = np.random.default_rng(0).standard_normal((1, 3, side, side), np.float32)
    return Workload(model, {picture.name: pixels})


def make_bert(sizes: EncoderSizes | None = None) -> Workload:
    """Two sentences, and some padding so that the mask matters."""
    sizes = sizes or EncoderSizes()
    places = np.arange(TOKENS)[None]
    words = np.random.default_rng(0).integers(sizes.words, size=places.shape)
    arrays = (words, places < TOKENS - PADDING, places >= TOKENS // 2)
    feed = {name: array.astype(np.int64) for name, array in zip(INPUTS, arrays, strict=True)}
    return Workload(build_encoder(sizes), feed)


WORKLOADS: dict[str, Callable[[], Workload]] = {"resnet50": make_resnet50, "bert": make_bert}


def write_case(workload: Workload, precision: str, folder: Path) -> Case:
    """The expected outputs are those of Tiercel on the CPU, which computes them in float32."""

    def narrow(array: NDArray[Any]) -> NDArray[Any]:
        if array.dtype != np.float32:
            return array
        # The mask's number is the lowest of whichever type the model was exported in.
        return np.asarray(np.maximum(array, np.finfo(precision).min), precision)

    reference = tiercel.InferenceSession(workload.model.SerializeToString())
    results = zip(reference.get_outputs(), reference.run(None, workload.feed), strict=True)
    expected = {output.name: narrow(array) for output, array in results}

    model = onnx.ModelProto()
    model.CopyFrom(workload.model)
    for weight in model.graph.initializer:
        weight.CopyFrom(numpy_helper.from_array(narrow(numpy_helper.to_array(weight)), weight.name))
    for value in (*model.graph.input, *model.graph.output):
        if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT:
            value.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(np.dtype(precision))
    path = folder / f"{model.graph.name}_{precision}.onnx"
    onnx.save(model, path)
    feed = {name: narrow(array) for name, array in workload.feed.items()}
    return Case(path, feed, expected, PRECISIONS[precision])
