"""Writes folders in the format of TVM's graph executor, round the kernels of dlr/kernels.c."""

import json
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np

KERNELS = Path(__file__).parents[1] / "dlr/kernels.c"


def build_kernels(library, *flags):
    subprocess.run(
        ["cc", "-O1", "-shared", "-fPIC", *flags, KERNELS, "-o", library, "-lm"], check=True
    )
    return library


def encode_parameters(weights):
    parts = [struct.pack("<3Q", 0xF7E58D4F05049CB7, 0, len(weights))]
    parts += [struct.pack("<Q", len(name)) + name.encode() for name in weights]
    parts.append(struct.pack("<Q", len(weights)))
    for array in weights.values():
        code = "iuf".index(array.dtype.kind)
        head = (0xDD5E40F096B4A13F, 0, 1, 0, array.ndim, code, 8 * array.itemsize, 1)
        parts.append(struct.pack(f"<QQiiiBBH{array.ndim + 1}q", *head, *array.shape, array.nbytes))
        parts.append(array.tobytes())
    return b"".join(parts)


class Artifact:
    """An entry is (dtype, shape, storage number), and the methods return references to them."""

    def __init__(self):
        self.nodes, self.entries, self.starts, self.weights = [], [], [0], {}

    def input(self, name, entry):
        return self._add({"op": "null", "name": name, "inputs": []}, [entry])[0]

    def weight(self, name, array, storage):
        self.weights[name] = array
        return self.input(name, (array.dtype.name, array.shape, storage))

    def call(self, function, inputs, *entries, flatten=False):
        attributes = {
            "func_name": function,
            "num_inputs": str(len(inputs)),
            "num_outputs": str(len(entries)),
            "flatten_data": str(int(flatten)),
        }
        node = {"op": "tvm_op", "name": f"{function}_node", "inputs": inputs, "attrs": attributes}
        return self._add(node, entries)

    def _add(self, node, entries):
        self.nodes.append(node)
        self.entries += entries
        self.starts.append(len(self.entries))
        return [[len(self.nodes) - 1, index, 0] for index in range(len(entries))]

    def write(self, folder, library, outputs, names=None):
        dtypes, shapes, storages = zip(*self.entries, strict=True)
        graph = {
            "nodes": self.nodes,
            "arg_nodes": [index for index, node in enumerate(self.nodes) if node["op"] == "null"],
            "node_row_ptr": self.starts,
            "heads": outputs,
            "attrs": {
                "dltype": ["list_str", dtypes],
                "shape": ["list_shape", shapes],
                "storage_id": ["list_int", storages],
            },
        }
        folder.mkdir(parents=True)
        shutil.copy(library, folder / "compiled.so")
        (folder / "compiled_model.json").write_text(json.dumps(graph))
        (folder / "compiled.params").write_bytes(encode_parameters(self.weights))
        (folder / "model-shapes.json").write_text("[]")
        if names:
            metadata = {
                "Requirements": {"TargetDevice": "ML_C4", "TargetDeviceType": "cpu"},
                "Model": {"Outputs": [{"name": name} for name in names]},
            }
            (folder / "compiled.meta").write_text(json.dumps(metadata))
        return folder


def write_classifier(folder, library):
    """Has weights, storage that is used twice, and parallel launches. Returns its reference."""
    random = np.random.default_rng(8)
    matrix = 3 * random.standard_normal((1000, 147), np.float32)
    bias = random.standard_normal(1000, np.float32)
    scores = ("float32", (1, 1000))
    net = Artifact()
    picture = net.input("input_tensor", ("float32", (1, 224, 224, 3), 0))
    pooled = net.call("pool", [picture], ("float32", (1, 7, 7, 3), 1))
    flat = net.call("__nop", pooled, ("float32", (1, 147), 1))
    product = net.call("dense", [*flat, net.weight("p0", matrix, 2)], (*scores, 3))
    logits = net.call("add", [*product, net.weight("p1", bias, 4)], (*scores, 1), flatten=True)
    best, soft = net.call("argmax_and_softmax", logits, ("int32", (1,), 5), (*scores, 3))
    copied = net.call("__copy", [soft], (*scores, 1))
    net.write(folder, library, [best, *copied], ["ArgMax:0", "softmax_tensor:0"])

    def reference(pixels, bias=bias):
        means = pixels.astype(np.float64).reshape(7, 32, 7, 32, 3).mean((1, 3))
        powers = np.exp(matrix @ means.ravel() + bias)
        return (powers / powers.sum()).astype(np.float32)[None]

    return reference
