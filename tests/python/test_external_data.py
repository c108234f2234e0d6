"""Which files a model may name as its external data."""

import os
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto

import tiercel
from one_node import parse_model

WEIGHTS = np.float32([1, 2, 3])


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def link(path, target):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).symlink_to(target)


def model_with_data_in(location):
    model = parse_model("g () => (float[3] y) { y = Neg(w) }")
    weight = model.graph.initializer.add(
        name="w", data_type=TensorProto.FLOAT, dims=[3], data_location=TensorProto.EXTERNAL
    )
    weight.external_data.add(key="location", value=location)
    return model.SerializeToString()


def works(path):
    return (tiercel.InferenceSession(path).run(None, {})[0] == -WEIGHTS).all()


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_cache_in_which_every_file_is_a_link_to_a_blob():
    write("blobs/1f", model_with_data_in("model.onnx_data"))
    write("blobs/2e", WEIGHTS.tobytes())
    link("snapshots/main/onnx/model.onnx", "../../../blobs/1f")
    link("snapshots/main/onnx/model.onnx_data", "../../../blobs/2e")
    assert works("snapshots/main/onnx/model.onnx")
    tiercel.compile("snapshots/main/onnx/model.onnx", "compiled")
    assert works("compiled")


def test_links_to_the_model_to_its_folder_and_within_it():
    write("release/model.onnx", model_with_data_in("data/current"))
    write("release/data/2.bin", WEIGHTS.tobytes())
    link("release/data/current", "2.bin")
    link("latest", "release")
    link("elsewhere/latest.onnx", "../release/model.onnx")
    assert works("latest/model.onnx")
    assert works("elsewhere/latest.onnx")


@pytest.mark.parametrize(
    "location", ["../own", "data/../../own", "{absolute}", "file_link", "folder_link/own", ""]
)
def test_files_outside_the_folder_are_refused(location, tmp_path):
    write("own", WEIGHTS.tobytes())
    write("model/model.onnx", model_with_data_in(location.format(absolute=tmp_path / "own")))
    link("model/file_link", "../own")
    link("model/folder_link", "..")
    with pytest.raises(tiercel.InvalidModelError, match=r"'w'.*under the model's folder"):
        works("model/model.onnx")


def test_a_model_in_a_file_without_a_name():
    text = "g () => (float[3] y) <float[3] w = {1, 2, 3}> { y = Neg(w) }"
    with os.fdopen(os.memfd_create("model"), "wb") as file:
        file.write(parse_model(text).SerializeToString())
        file.flush()
        assert works(f"/proc/self/fd/{file.fileno()}")


def test_a_folder_whose_name_only_begins_alike_is_outside():
    write("model_2/own", WEIGHTS.tobytes())
    write("model/model.onnx", model_with_data_in("w"))
    link("model/w", "../model_2/own")
    with pytest.raises(tiercel.InvalidModelError, match=r"'w' is a link to .*model_2/own"):
        works("model/model.onnx")


def test_a_compiled_folder_cannot_reach_out_either():
    write("model.onnx", model_with_data_in("own"))
    write("own", WEIGHTS.tobytes())
    tiercel.compile("model.onnx", "compiled")
    Path("compiled/own").unlink()
    link("compiled/own", "../own")
    with pytest.raises(tiercel.InvalidModelError, match="under the model's folder"):
        works("compiled")
