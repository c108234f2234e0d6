"""Describes a model's inputs, outputs and metadata in onnxruntime's notation."""

from dataclasses import dataclass, field, replace

from tiercel import _core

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
class TypeInfo:
    """A declared type, which `element` leads through to any depth."""

    kind: str
    """One of "tensor", "sequence", "map", "optional", "sparse_tensor" and "undefined"."""
    dtype: str | None
    """A tensor's elements or a map's keys, by NumPy's name for them, or "string"."""
    shape: list[int | str | None] | None
    """As in NodeArg, but None for an unknown rank and for what is no tensor."""
    element: "TypeInfo | None"
    """What a sequence or an optional holds, or a map's values."""


@dataclass(frozen=True)
class NodeArg:
    """An input or an output of a model."""

    name: str
    type: str
    """Such as "tensor(float)" or "seq(tensor(int64))"."""
    shape: list[int | str | None] = field(hash=False)
    """A free size is its symbolic name, or None. Empty for a scalar or an unknown rank."""
    type_info: TypeInfo = field(hash=False)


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


def describe(value: _core.ValueInfo) -> NodeArg:
    info = _type_info(value.type)
    shaped = info.element if info.kind == "optional" and info.element else info
    return NodeArg(value.name, type_name(info), list(shaped.shape or []), info)


def describe_outputs(session: _core.Session) -> list[NodeArg]:
    """The file's own notes, with the sizes that follow from the inputs filled in."""
    outputs = []
    for declared, computed in zip(session.outputs(), session.computed_outputs(), strict=True):
        noted, known = describe(declared), describe(computed)
        if known.type_info.shape is None:
            outputs.append(noted if noted.type_info.kind != "undefined" else known)
            continue
        shape = known.shape
        if len(noted.shape) == len(shape):
            pairs = zip(shape, noted.shape, strict=True)
            shape = [size if isinstance(size, int) else note for size, note in pairs]
        outputs.append(replace(known, shape=shape, type_info=replace(known.type_info, shape=shape)))
    return outputs


def _type_info(declared: _core.TypeInfo) -> TypeInfo:
    shape, element = declared.shape, declared.element
    return TypeInfo(
        kind="undefined" if declared.kind is _core.ValueKind.NONE else declared.kind.name.lower(),
        dtype=None if declared.dtype == "undefined" else declared.dtype,
        shape=None if shape is None else [_size(axis) for axis in shape],
        element=None if element is None else _type_info(element),
    )


def _size(axis: _core.Dimension) -> int | str | None:
    return axis.size if axis.size >= 0 else axis.name or None


def type_name(info: TypeInfo | None) -> str:
    if info is None or info.kind == "undefined":
        return "undefined"
    dtype = _ONNX_NAMES.get(info.dtype, info.dtype) if info.dtype else "undefined"
    match info.kind:
        case "sequence":
            return f"seq({type_name(info.element)})"
        case "map":
            return f"map({dtype},{type_name(info.element)})"
        case "optional":
            return f"optional({type_name(info.element)})"
        case _:
            return f"{info.kind}({dtype})"


@dataclass(frozen=True)
class Step:
    """One step of a compiled model. An If or a Loop is followed by the steps within it."""

    op: str
    nodes: list[str]
    """The names of the model's nodes that it stands for. One with none goes by its output's."""
    device: str
    kernel: str
    fallback: str
    """Why the CPU computes it in a session for a GPU. Empty if it is no such fallback."""
    depth: int
    """How many If and Loop steps it lies within."""
