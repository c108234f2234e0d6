"""Checks the fast path against the portable kernels, and finds an overflow."""

from pathlib import Path

import numpy as np

import tiercel

session = tiercel.InferenceSession(Path(__file__).with_name("doubling.onnx"))
report = tiercel.diff(session, {"x": np.array([[1, 2], [3, 4], [5, 3e38]], np.float32)})

print(report.verdict)
if report.divergence:
    print(f"first divergence: {report.divergence.node.name}, {report.divergence.value.text}")
if found := report.first_infinity:
    print(f"first infinity: {found.node.op}, at {found.value.position}")
