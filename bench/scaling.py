"""Shows how loading grows with a graph's nodes, and runs a model with 3 GB of external weights.

Each load is in a fresh process. The exit code is 1 if anything grows clearly faster than the nodes.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper, parser

import tiercel

SIZES = (5_000, 50_000)
# Ten times the nodes no longer fit the caches. Quadratic growth would be 100.
MOST_GROWTH = 25
ROUNDS = 3
WIDTH, LAYERS = 8192, 12

LOAD = """
import json, sys, time, tiercel
from bench.cold_start import peak_memory
before, start = peak_memory(), time.process_time()
session = tiercel.InferenceSession(sys.argv[1], tiercel.SessionOptions(intra_op_num_threads=1))
print(json.dumps([time.process_time() - start, (peak_memory() - before) / 2**20]))
"""


def model_of(body: str, outputs: str, inputs: str = "float[N, 8] v0") -> onnx.ModelProto:
    header = '<ir_version: 10, opset_import: ["": 21]>'
    return parser.parse_model(f"{header} g ({inputs}) => ({outputs}) {{ {body} }}")


def layers(nodes: int) -> onnx.ModelProto:
    count = nodes // 4
    body = " ".join(
        f"p{i} = MatMul(v{i}, w{i})  s{i} = Add(p{i}, b{i})  r{i} = Relu(s{i})"
        f"  v{i + 1} = Add(r{i}, v{i})"
        for i in range(count)
    )
    model = model_of(body, f"v{count}")
    for i in range(count):
        model.graph.initializer.append(numpy_helper.from_array(np.full((8, 8), i, "f"), f"w{i}"))
        model.graph.initializer.append(numpy_helper.from_array(np.full(8, i, "f"), f"b{i}"))
    return model


def convolutions(nodes: int) -> onnx.ModelProto:
    count = nodes // 2
    body = " ".join(
        f"c{i} = Conv<pads = [1, 1, 1, 1]>(v{i}, w)  v{i + 1} = Relu(c{i})" for i in range(count)
    )
    model = model_of(body, f"v{count}", "float[1, 4, H, W] v0")
    model.graph.initializer.append(numpy_helper.from_array(np.ones((4, 4, 3, 3), "f"), "w"))
    return model


def shape_arithmetic(nodes: int) -> onnx.ModelProto:
    count = nodes // 4
    body = " ".join(
        f"s{i} = Shape(v{i})  t{i} = Transpose(v{i})  r{i} = Reshape(t{i}, s{i})"
        f"  v{i + 1} = Tanh(r{i})"
        for i in range(count)
    )
    return model_of(body, f"v{count}")


def fan(nodes: int) -> onnx.ModelProto:
    names = ", ".join(f"y{i}" for i in range(nodes))
    body = " ".join(f"y{i} = LeakyRelu<alpha = {i}.5>(v0)" for i in range(nodes))
    return model_of(f"{body} joined = Concat<axis = 1>({names})", f"joined, {names}")


def branches(nodes: int) -> onnx.ModelProto:
    count = nodes // 3
    body = " ".join(
        f"v{i + 1} = If<then_branch = t () => (a{i}) {{ a{i} = Neg(v{i}) }},"
        f" else_branch = e () => (b{i}) {{ b{i} = Abs(v{i}) }}>(c)"
        for i in range(count)
    )
    return model_of(body, f"v{count}", "float[N, 8] v0, bool c")


GRAPHS: dict[str, Callable[[int], onnx.ModelProto]] = {
    "Residual layers": layers,
    "Convolutions": convolutions,
    "Arithmetic on shapes": shape_arithmetic,
    "One value read by all, each an output": fan,
    "Branches": branches,
}


def measure_load(model: onnx.ModelProto, folder: Path) -> tuple[float, float]:
    """Seconds of processor time, and MiB added to the peak."""
    path = folder / "model.onnx"
    onnx.save(model, path)
    command = [sys.executable, "-c", LOAD, str(path)]
    seconds, mebibytes = min(json.loads(subprocess.check_output(command)) for _ in range(ROUNDS))
    return seconds, mebibytes


def run_large_model(folder: Path) -> None:
    """Each layer's matrix turns the row by another number of places, so the result is exact."""
    body = " ".join(f"v{i + 1} = MatMul(v{i}, w{i})" for i in range(LAYERS))
    model = model_of(body, f"v{LAYERS}", f"float[1, {WIDTH}] v0")
    with (folder / "weights").open("wb") as file:
        for i in range(LAYERS):
            weight = model.graph.initializer.add(
                name=f"w{i}", data_type=TensorProto.FLOAT, dims=[WIDTH, WIDTH]
            )
            weight.data_location = TensorProto.EXTERNAL
            weight.external_data.add(key="location", value="weights")
            weight.external_data.add(key="offset", value=str(file.tell()))
            np.roll(np.eye(WIDTH, dtype=np.float32), i, axis=1).tofile(file)
        size = file.tell()
    (folder / "large.onnx").write_bytes(model.SerializeToString())
    row = np.arange(WIDTH, dtype=np.float32)[None]
    [result] = tiercel.InferenceSession(folder / "large.onnx").run(None, {"v0": row})
    np.testing.assert_array_equal(result, np.roll(row, sum(range(LAYERS))))
    print(f"\nA model with {size / 1e9:.1f} GB of external weights gives the right result.")


def main() -> int:
    few, many = SIZES
    print(f"| Graph | ms for {few:,} nodes | For {many:,} | Growth | MiB | MiB | Growth |")
    print("|---|---|---|---|---|---|---|")
    worst = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        for name, make in GRAPHS.items():
            small, large = (measure_load(make(nodes), Path(scratch)) for nodes in SIZES)
            time, memory = large[0] / small[0], large[1] / small[1]
            worst = max(worst, time, memory)
            print(
                f"| {name} | {small[0] * 1e3:.0f} | {large[0] * 1e3:.0f} | {time:.1f} "
                f"| {small[1]:.0f} | {large[1]:.0f} | {memory:.1f} |"
            )
        run_large_model(Path(scratch))
    return int(worst > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
