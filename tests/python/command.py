"""Runs the `tiercel` command as a user does. TIERCEL_COMMAND holds the path of the binary."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from numpy.typing import NDArray
from onnx import parser

TEST_FAILED, BAD_ARGUMENT, BAD_FILE, UNSUPPORTED = 1, 2, 3, 4


def tiercel(*arguments: str | Path, code: int = 0) -> subprocess.CompletedProcess[str]:
    command = [os.environ["TIERCEL_COMMAND"], *arguments]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300, check=False)
    assert done.returncode == code, done.stdout + done.stderr
    return done


def report(*arguments: str | Path, code: int = 0) -> dict[str, Any]:
    # Python's reader would otherwise accept a bare NaN, which is not JSON.
    text = tiercel(*arguments, "--json", code=code).stdout
    document: dict[str, Any] = json.loads(text, parse_constant=pytest.fail)
    return document


def assert_refused(*arguments: str | Path, code: int, words: list[str]) -> None:
    message = tiercel(*arguments, code=code).stderr
    for word in words:
        assert word in message


def parse(graph: str) -> onnx.ModelProto:
    return parser.parse_model(f'<ir_version: 8, opset_import: ["": 17, "acme": 1]> g {graph}')


def write_model(graph: str, path: str = "model.onnx", **metadata: str) -> str:
    model = parse(graph)
    for key, value in metadata.items():
        model.metadata_props.add(key=f"Image.{key}", value=value)
    if metadata:
        for value in (*model.graph.input, *model.graph.output):
            value.type.denotation = "IMAGE"
    onnx.save(model, path)
    return path


def identity(value_type: str) -> str:
    return f"({value_type} x) => ({value_type} y) {{ y = Identity(x) }}"


def write_array(path: str, array: NDArray[Any]) -> str:
    np.save(path, array)
    return path
