"""Compiles a model ahead of time, into a folder that opens at once."""

import operator
import os
from collections.abc import Mapping, Sequence
from typing import Literal

from tiercel import _core
from tiercel._errors import InvalidArgumentError
from tiercel._faults import brief, checked_path


def compile(
    model: str | os.PathLike[str] | bytes,
    folder: str | os.PathLike[str],
    *,
    device: Literal["cpu", "cuda"] | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    instruction_set: str = "",
) -> None:
    """Writes `folder`, whole or not at all. Whatever takes a model's path takes it too.

    `device` is by default the CPU, or that of a `model` that is a compiled folder itself.
    `shapes` fixes those of inputs, by name. `instruction_set` is the best one to pack weights for.
    """
    if device not in ("cpu", "cuda", None):
        raise InvalidArgumentError(f"device: expected 'cpu' or 'cuda', found {brief(device)}")
    if not isinstance(instruction_set, str):
        raise InvalidArgumentError(
            f"instruction_set: expected a name, found {brief(instruction_set)}"
        )
    source = model if isinstance(model, bytes) else os.fsencode(checked_path(model))
    target = os.fsencode(checked_path(folder, "folder"))
    is_path = not isinstance(model, bytes)
    fixed = _checked_shapes({} if shapes is None else shapes)
    for_gpu = None if device is None else device == "cuda"
    _core.compile(source, is_path, target, for_gpu, fixed, instruction_set)


def _checked_shapes(shapes: Mapping[str, Sequence[int]]) -> list[tuple[str, list[int]]]:
    try:
        fixed = [(name, [*map(operator.index, sizes)]) for name, sizes in shapes.items()]
        sizes = [size for _, shape in fixed for size in shape]
        if all(isinstance(name, str) for name in shapes) and all(0 <= n < 2**63 for n in sizes):
            return fixed
    except (AttributeError, TypeError):
        pass
    raise InvalidArgumentError(
        f"shapes: expected lists of sizes by the names of inputs, found {brief(shapes)}"
    )
