"""Finds where a session's results depart from those of the portable kernels, or turn into NaN."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

from tiercel import _core
from tiercel._errors import InvalidArgumentError
from tiercel._faults import brief
from tiercel._session import InferenceSession


@dataclass(frozen=True)
class NodeInfo:
    """A node as the model's file has it."""

    name: str
    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


@dataclass(frozen=True)
class ValueFinding:
    """How many of a value's elements are wrong, NaN or infinite, and where the worst or first is.

    `error` is measured as the tolerance is, and `text` says it all for people.
    """

    name: str
    count: int
    error: float
    position: tuple[int, ...]
    text: str


@dataclass(frozen=True)
class NodeFinding:
    """`fused` lists the nodes that run as one, `node` among them, or none if it runs alone."""

    node: NodeInfo
    fused: tuple[NodeInfo, ...]
    value: ValueFinding


@dataclass(frozen=True)
class DiffReport:
    """`compared` counts nodes or fused groups. `outputs` are from runs that ask for no more."""

    verdict: Literal[
        "agree", "node_diverges", "error_grows", "quantization_drifts", "only_unobserved"
    ]
    agrees: bool
    divergence: NodeFinding | None
    first_nan: NodeFinding | None
    first_infinity: NodeFinding | None
    outputs: tuple[ValueFinding, ...]
    has_non_finite_output: bool
    tolerance: float
    compared: int


def diff(
    session: InferenceSession,
    input_feed: Mapping[str, Any],
    *,
    tolerance: float | None = None,
    memory: int | None = None,
) -> DiffReport:
    """Compares the model as `session` runs it, fusions included, with the portable kernels.

    `tolerance` is a share of a value's largest magnitude: by default 1e-3, or 1e-2 for float16
    and TF32. `memory` is about how many bytes of intermediate values to hold at once: by default
    512 MiB.
    """
    if not isinstance(session, InferenceSession):
        raise InvalidArgumentError(f"session: expected an InferenceSession, found {brief(session)}")
    if not isinstance(tolerance, Real | None):
        raise InvalidArgumentError(f"tolerance: expected a number, found {brief(tolerance)}")
    if memory is not None and not (isinstance(memory, int) and 0 <= memory < 2**63):
        raise InvalidArgumentError(f"memory: expected a number of bytes, found {brief(memory)}")
    feed = session._input_table.prepare(input_feed)
    fields = _core.diff(session._session, feed, tolerance, memory)
    for name in ("divergence", "first_nan", "first_infinity"):
        fields[name] = fields[name] and _node_finding(fields[name])
    fields["outputs"] = tuple(ValueFinding(**output) for output in fields["outputs"])
    return DiffReport(**fields)


def _node_finding(fields: dict[str, Any]) -> NodeFinding:
    fused = tuple(NodeInfo(**node) for node in fields["fused"])
    return NodeFinding(NodeInfo(**fields["node"]), fused, ValueFinding(**fields["value"]))
