"""Counts a model's arithmetic from its ONNX graph, independently of every engine under test."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx

PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")


def count_flops(path: Path, input_shapes: Mapping[str, Sequence[int]]) -> int | None:
    """Two for each multiply-add of the convolutions and matrix products, computed directly.

    None where a size is unknown, or where some work may hide in a subgraph or a function.
    """
    model = onnx.load(path, load_external_data=False)
    if model.functions or any(_has_subgraph(node) for node in model.graph.node):
        return None
    shapes = _infer_shapes(model, input_shapes)
    try:
        return 2 * sum(_multiply_adds(node, shapes) for node in model.graph.node)
    except KeyError:
        return None


def _has_subgraph(node: onnx.NodeProto) -> bool:
    return any(attribute.HasField("g") for attribute in node.attribute)


def _infer_shapes(
    model: onnx.ModelProto, input_shapes: Mapping[str, Sequence[int]]
) -> dict[str, list[int]]:
    """The shapes that are fully known, by the name of their value."""
    # The exporter's notes may describe other input sizes than ours.
    del model.graph.value_info[:]
    for value in model.graph.output:
        value.ClearField("type")
    for value in model.graph.input:
        if value.name in input_shapes:
            element = value.type.tensor_type.elem_type
            fixed = onnx.helper.make_tensor_type_proto(element, input_shapes[value.name])
            value.type.CopyFrom(fixed)
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    shapes = {weight.name: list(weight.dims) for weight in graph.initializer}
    for value in (*graph.input, *graph.value_info, *graph.output):
        tensor = value.type.tensor_type
        if tensor.HasField("shape") and all(dim.HasField("dim_value") for dim in tensor.shape.dim):
            shapes[value.name] = [dim.dim_value for dim in tensor.shape.dim]
    return shapes


def _multiply_adds(node: onnx.NodeProto, shapes: Mapping[str, list[int]]) -> int:
    if node.op_type not in PRODUCTS:
        return 0
    first = shapes[node.input[0]]
    second = shapes[node.input[1]]
    result = shapes[node.output[0]]
    if node.op_type == "Conv":
        return math.prod(result) * math.prod(second[1:])
    if node.op_type == "ConvTranspose":
        return math.prod(first) * math.prod(second[1:])
    if node.op_type == "Gemm":
        return math.prod(first) * result[1]
    return math.prod(result) * first[-1]
