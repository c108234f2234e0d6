"""Describes a model's inputs, outputs and metadata in onnxruntime's notation."""

from dataclasses import dataclass

from tiercel._core import Dimension, TypeInfo, ValueInfo, ValueKind

# The element types whose names in ONNX are not those in NumPy.
_ONNX_NAMES = {
    "float32": "float",
    "float64": "double",
    "float8_e4m3fn": "float8e4m3fn",
    "float8_e4m3fnuz": "float8e4m3fnuz",
    "float8_e5m2": "float8e5m2",
    "float8_e5m2fnuz": "float8e5m2fnuz",
    "float8_e8m0fnu": "float8e8m0",
    "float4_e2m1fn": "float4e2m1",
}


@dataclass(frozen=True)
class NodeArg:
    """An input or an output, as the model declares it."""

    name: str
    type: str
    """Such as "tensor(float)" or "seq(tensor(int64))"."""
    shape: list[int | str | None]
    """A free size is its symbolic name, or None. Empty for a scalar or an unknown rank."""


@dataclass(frozen=True)
class ModelMetadata:
    """What the model's author recorded in it."""

    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


def describe(value: ValueInfo) -> NodeArg:
    shaped = value.type
    if shaped.kind is ValueKind.OPTIONAL and shaped.element is not None:
        shaped = shaped.element
    shape = [_size(axis) for axis in shaped.shape or []]
    return NodeArg(value.name, _type_name(value.type), shape)


def _size(axis: Dimension) -> int | str | None:
    return axis.size if axis.size >= 0 else axis.name or None


def _type_name(declared: TypeInfo | None) -> str:
    if declared is None or declared.kind is ValueKind.NONE:
        return "undefined"
    dtype = _ONNX_NAMES.get(declared.dtype, declared.dtype)
    match declared.kind:
        case ValueKind.TENSOR:
            return f"tensor({dtype})"
        case ValueKind.SPARSE_TENSOR:
            return f"sparse_tensor({dtype})"
        case ValueKind.SEQUENCE:
            return f"seq({_type_name(declared.element)})"
        case ValueKind.MAP:
            return f"map({dtype},{_type_name(declared.element)})"
        case ValueKind.OPTIONAL:
            return f"optional({_type_name(declared.element)})"
