"""Results as Arrow columns, whose types do not depend on the values in them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tiercel._description import NodeArg, TypeInfo
from tiercel._errors import UnsupportedError


def _element_type(name: str | None) -> pa.DataType:
    """Every reader knows these. They hold the narrower types exactly."""
    if name == "string":
        return pa.string()
    if name in ("int2", "int4", "uint2", "uint4"):
        return pa.int8()
    if name != "float64" and "float" in str(name):
        return pa.float32()
    return pa.from_numpy_dtype(np.dtype(name))


def as_utf8(text: str) -> str:
    """Arrow holds nothing else, so other bytes of a path or a result become escapes."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def is_maps(info: TypeInfo) -> bool:
    """Whether it is a classifier's scores: a map for each row."""
    return info.kind == "sequence" and info.element is not None and info.element.kind == "map"


def check_writable(output: NodeArg) -> None:
    info = output.type_info
    if not is_maps(info) and (info.kind != "tensor" or "complex" in str(info.dtype)):
        raise UnsupportedError(
            f"output {output.name!r}: expected a tensor of real numbers or strings, or a sequence "
            f"of maps, found {output.type}; name the outputs that you want"
        )


def _nested_lists(arrays: Sequence[NDArray[Any]], element: pa.DataType) -> pa.Array:
    flat = np.concatenate([array.ravel() for array in arrays])
    if element == pa.string():
        column = pa.array([as_utf8(text) for text in flat], element)
    else:
        column = pa.array(flat.astype(element.to_pandas_dtype(), copy=False), element)
    shapes = np.array([array.shape for array in arrays], np.int64)
    for axis in reversed(range(shapes.shape[1])):
        lengths = np.repeat(shapes[:, axis], shapes[:, :axis].prod(axis=1))
        column = pa.LargeListArray.from_arrays(np.concatenate([[0], lengths.cumsum()]), column)
    return column


def to_column(output: NodeArg, cells: Sequence[Any]) -> pa.Array:
    """`cells` are arrays or dicts, and there is at least one."""
    scores = output.type_info.element
    if scores is not None and scores.element is not None:
        kind = pa.map_(_element_type(scores.dtype), _element_type(scores.element.dtype))
        return pa.array([list(cell.items()) for cell in cells], kind)
    if len(ranks := {cell.ndim for cell in cells}) > 1:
        raise UnsupportedError(f"output {output.name!r}: expected one rank, found {sorted(ranks)}")
    return _nested_lists(cells, _element_type(output.type_info.dtype))
