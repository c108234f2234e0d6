"""Turns a model folder or a built-in name into a model, its inputs and the right outputs."""

import hashlib
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from bench.check import DEFAULT_TOLERANCE, Case
from bench.engines import EXACT_PEER, Feed, load_session
from bench.forest import FORESTS, build_forest
from bench.networks import NETWORKS, build_network

DATA_SET = "test_data_set_0"
BUILT_IN = (*NETWORKS, *FORESTS)


class BenchError(Exception):
    """Something that the user must put right before a model can be measured."""


def find_folder(name: str, cache: Path, batch: int = 1) -> Path:
    """A built-in name wins over a folder of that name, which `./NAME` still reaches."""
    if batch != 1 and name not in NETWORKS:
        raise BenchError(f"expected only built-in networks with a batch of {batch}; found '{name}'")
    if name in BUILT_IN:
        folder = cache / _generator_digest() / f"{name}_batch{batch}"
        if not folder.is_dir():
            write_built_in(name, batch, folder)
        return folder
    if not (Path(name) / "model.onnx").is_file():
        raise BenchError(
            f"expected a folder with a model.onnx, or one of {', '.join(BUILT_IN)}; found '{name}'"
        )
    return Path(name)


def write_built_in(name: str, batch: int, folder: Path) -> None:
    """Writes a built-in model as a new ONNX test folder, whole or not at all."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch) / name
        (draft / DATA_SET).mkdir(parents=True)
        model = build_network(name, batch) if name in NETWORKS else build_forest(FORESTS[name])
        onnx.save(model, draft / "model.onnx")
        case = read_case(draft)
        for prefix, arrays in (("input", case.feed), ("output", case.expected)):
            for index, (key, array) in enumerate(arrays.items()):
                tensor = onnx.numpy_helper.from_array(array, key)
                onnx.save_tensor(tensor, draft / DATA_SET / f"{prefix}_{index}.pb")
        draft.rename(folder)


def read_case(folder: Path, read: Callable[[Path], Case] | None = None) -> Case:
    """What the folder lacks is made up: random inputs, and ONNX Runtime's outputs for them."""
    try:
        return (read or _read_case)(folder)
    except Exception as error:  # Those of protobuf and ONNX Runtime have no other base in common.
        raise BenchError(f"cannot use {folder}: {error}") from error


def _read_case(folder: Path) -> Case:
    model = folder / "model.onnx"
    graph = onnx.load(model, load_external_data=False).graph
    weights = {weight.name for weight in graph.initializer}
    inputs = [value for value in graph.input if value.name not in weights]
    for value in (*inputs, *graph.output):
        if not value.type.HasField("tensor_type"):
            kind = value.type.WhichOneof("value")
            raise BenchError(f"expected only tensors, but '{value.name}' has {kind}")
    feed = _read_tensors(folder, "input", inputs)
    expected = _read_tensors(folder, "output", graph.output)
    if inputs and not feed:
        expected = {}
        random = np.random.default_rng(0)
        feed = {value.name: _random_input(value, random) for value in inputs}
    if not expected:
        results = load_session(EXACT_PEER, model, feed, 1)()
        expected = dict(zip((value.name for value in graph.output), results, strict=True))
    return Case(model, feed, expected, read_tolerance(folder))


def read_tolerance(folder: Path) -> float:
    file = folder / "tolerance.txt"
    return float(file.read_text()) if file.exists() else DEFAULT_TOLERANCE


def _generator_digest() -> str:
    """Keys the cache, so that a changed generator never meets a stale network."""
    sources = (
        Path(__file__).with_name(name) for name in ("builder.py", "forest.py", "networks.py")
    )
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:12]


def _read_tensors(folder: Path, prefix: str, values: Sequence[onnx.ValueInfoProto]) -> Feed:
    """Empty if the folder has no such files."""
    found = len(list((folder / DATA_SET).glob(f"{prefix}_*.pb")))
    if found == 0:
        return {}
    if found != len(values):
        raise BenchError(f"expected {len(values)} {prefix} files in {DATA_SET}, found {found}")
    arrays = {}
    for index, value in enumerate(values):
        tensor = onnx.load_tensor(folder / DATA_SET / f"{prefix}_{index}.pb")
        arrays[value.name] = onnx.numpy_helper.to_array(tensor)
    return arrays


def _random_input(value: onnx.ValueInfoProto, random: np.random.Generator) -> NDArray[Any]:
    tensor = value.type.tensor_type
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    sizes = [dim.dim_value for dim in tensor.shape.dim]
    # Only a batch of one is safe to guess: other free sizes, and integers, have a meaning.
    if dtype.kind != "f" or not tensor.HasField("shape") or any(size < 1 for size in sizes[1:]):
        declared = onnx.helper.printable_type(value.type)
        raise BenchError(
            f"expected input files in {DATA_SET}, or float inputs of fixed size; "
            f"found no files, and '{value.name}' is {declared}"
        )
    return random.standard_normal([max(size, 1) for size in sizes]).astype(dtype)
