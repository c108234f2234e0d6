"""Small models and helpers for the tests of bindings and of what goes with them."""

import os
import subprocess
import sys
import textwrap

import numpy as np

import tiercel
from one_node import parse_model

TWO_OUTPUTS = "g (float[n, 2] x) => (float[n, 2] y, float[n, 2] z) { y = Add(x, x) z = Neg(x) }"

# Adds 1 to x for each turn.
COUNTING = """g (int64 turns, float[1] x) => (float[1] y) {
    go = Constant<value = bool {1}>()
    y = Loop(turns, go, x) <body = b (int64 i, bool c, float[1] s) => (bool d, float[1] t) {
        one = Constant<value = float[1] {1}>()
        d = Identity(c)
        t = Add(s, one)
    }>
}"""
FOREVER = {"turns": np.array(2**62), "x": np.zeros(1, np.float32)}
THRICE = FOREVER | {"turns": np.array(3)}


def model_bytes(text):
    return parse_model(text, opset=21).SerializeToString()


def load(text, module=tiercel):
    return module.InferenceSession(model_bytes(text))


def identity(onnx_type):
    return load(f"g ({onnx_type}[n] x) => ({onnx_type}[n] y) {{ y = Identity(x) }}")


def rows(count):
    return np.arange(1, 2 * count + 1, dtype=np.float32).reshape(count, 2)


def start_script(text, *arguments):
    """Another interpreter, which can import what this one can."""
    return subprocess.Popen(
        [sys.executable, "-c", textwrap.dedent(text), *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


class Pool:
    """An allocator that knows which of its buffers are in use."""

    def __init__(self):
        self.in_use = {}
        self.calls = 0

    def allocate(self, size):
        self.calls += 1
        buffer = np.empty(size, np.uint8)
        self.in_use[buffer.ctypes.data] = buffer
        return buffer

    def free(self, buffer):
        assert self.in_use.pop(buffer.ctypes.data) is buffer
