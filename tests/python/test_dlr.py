"""DLR's three APIs, over compiled folders and ONNX files."""

import ctypes
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from onnx import TensorProto, helper

import tiercel
from bench.networks import build_network
from command import write_model
from dlr_library import built, open_model, open_pipeline
from tiercel import dlr
from tvm_artifacts import build_kernels, write_classifier

pytestmark = pytest.mark.usefixtures("scratch_folder")

PICTURE = np.random.default_rng(0).standard_normal((1, 224, 224, 3), np.float32)
PAIR = """(float[N, 2] x, int64[1] k) => (float[N, 2] y, int64[1] m) { y = Neg(x) m = Add(k, k) }"""


def run_client(scores, tolerance):
    PICTURE.tofile("input.bin")
    scores.tofile("scores.bin")
    settings = os.environ | {"TOLERANCE": str(tolerance)}
    command = [built("bin/dlr_client_tests")]
    done = subprocess.run(command, env=settings, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    assert "[  PASSED  ] 11 tests" in done.stdout


def resnet_as_tensorflow_exports_it():
    model = build_network("resnet50")
    graph = model.graph
    graph.node.insert(
        0, helper.make_node("Transpose", ["input_tensor"], [graph.input[0].name], perm=[0, 3, 1, 2])
    )
    logits = graph.output[0].name
    graph.node.append(helper.make_node("Softmax", [logits], ["softmax_tensor:0"]))
    graph.node.append(helper.make_node("ArgMax", [logits], ["best"], axis=1, keepdims=0))
    graph.node.append(helper.make_node("Cast", ["best"], ["ArgMax:0"], to=TensorProto.INT32))
    del graph.input[:], graph.output[:]
    declare = helper.make_tensor_value_info
    graph.input.append(declare("input_tensor", TensorProto.FLOAT, ["batch", 224, 224, 3]))
    graph.output.append(declare("ArgMax:0", TensorProto.INT32, ["batch"]))
    graph.output.append(declare("softmax_tensor:0", TensorProto.FLOAT, None))
    return model.SerializeToString()


def test_a_program_for_dlr_gets_the_bits_of_the_onnx_file_from_compiled_resnet50():
    model = resnet_as_tensorflow_exports_it()
    tiercel.compile(model, "model", shapes={"input_tensor": PICTURE.shape})
    _, scores = tiercel.InferenceSession(model).run(None, {"input_tensor": PICTURE})
    run_client(scores, 0)


def test_the_same_program_runs_a_tvm_artifact():
    reference = write_classifier(Path("model"), build_kernels("kernels.so"))
    Path("model/code").mkdir()
    Path("model/code/config.json").write_text("{}")
    run_client(reference(PICTURE), 1e-4)


@pytest.mark.parametrize(("name", "language"), [("dlr.h", "c99"), ("dlr_tvm.h", "c++17")])
def test_the_headers_suit_older_languages(name, language):
    header = Path(__file__).parents[2] / "compat/dlr/include" / name
    program = f'#include "{header}"\nint main(void) {{ return DLRGetLastError() == 0; }}'
    flags = [f"-std={language}", "-pedantic", "-Wall", "-Werror", "-fsyntax-only"]
    command = ["cc", *flags, "-x", language[:-2], "-"]
    done = subprocess.run(command, input=program, text=True, capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("path", ["model.onnx", ".", "a:b"])
def test_python_describes_and_runs_a_file_or_a_folder(path):
    write_model(PAIR)
    if path == "a:b":
        tiercel.compile("model.onnx", path)
    dlr.counter.phone_home.PhoneHome.disable_feature()
    model = dlr.DLRModel(path, "cpu", 0)
    assert model.has_metadata()
    assert (model.get_input_names(), model.get_output_names()) == (["x", "k"], ["y", "m"])
    assert model.get_input_dtypes() == model.get_output_dtypes() == ["float32", "int64"]
    assert (model.get_input_name(1), model.get_output_name(1)) == ("k", "m")
    assert (model.get_input_dtype(1), model.get_output_dtype(0)) == ("int64", "float32")
    assert model.get_version() == dlr.__version__ == "1.10.1"
    y, m = model.run({"x": np.int8([[1, 3], [2, 4]]).T, "k": np.int64([4])})
    assert (y.dtype, y.tolist(), m.tolist()) == (np.float32, [[-1, -2], [-3, -4]], [8])
    assert [output.tolist() for output in model.run(np.ones((1, 2)))] == [[[-1, -1]], [8]]
    assert model.get_input("x", (2,)).tolist() == [1, 1]


def test_python_says_what_is_wrong():
    tiercel.compile(write_model(PAIR), "compiled")
    Path("compiled/compiled.meta").unlink()
    model = dlr.DLRModel("compiled")
    assert (model.has_metadata(), model.get_output_names()) == (False, [])
    for attempt, error, words in [
        (lambda: dlr.DLRModel("nowhere"), ValueError, "nowhere doesn't exist"),
        (lambda: dlr.DLRModel("compiled", "tpu"), ValueError, "tpu"),
        (lambda: dlr.DLRModel("compiled", "opencl"), dlr.DLRError, "OpenCL"),
        (lambda: dlr.DLRModel("compiled", "gpu"), dlr.DLRError, "for 'cpu', but .* 'cuda:0'"),
        (lambda: model.run({"z": np.ones(1)}), ValueError, "z is not a valid input name"),
        (lambda: model.run({"k": np.ones(1)}), ValueError, "expected int64, found float64"),
        (lambda: model.run([1, 2]), ValueError, "an array or a dict"),
        (lambda: model.run({}), dlr.DLRError, "input 'x' has no value"),
        (lambda: model.get_input("x"), dlr.DLRError, "input 'x' has no value"),
        (lambda: model.run(np.ones(3)), dlr.dlr_model.DLRError, r"\[-1, 2\], found \[3\]"),
        (lambda: model.get_output_name(0), dlr.DLRError, "^No metadata file was found!$"),
    ]:
        with pytest.raises(error, match=words):
            attempt()


@pytest.mark.parametrize("declared", ["string[1]", "seq(float[1])"])
def test_what_the_api_cannot_pass_is_refused_by_name(declared):
    write_model(f"({declared} words) => ({declared} y) {{ y = Identity(words) }}")
    with pytest.raises(dlr.DLRError, match="input 'words'"):
        dlr.DLRModel("model.onnx")


def test_metadata_may_rename_outputs_but_not_mix_them_up():
    write_model(PAIR)
    Path("a.meta").write_text('{"Model": {"Outputs": [{"name": "first"}, {"name": "m"}]}}')
    assert dlr.DLRModel(".").get_output_names() == ["first", "m"]
    Path("a.meta").write_text('{"Model": {"Outputs": [{"name": "m"}, {"name": "y"}]}}')
    with pytest.raises(dlr.DLRError, match="expected 'y' as output 0, found 'm'"):
        dlr.DLRModel(".")


def test_sizes_are_the_computed_ones_whatever_the_file_notes():
    write_model("(float[2, 3] x) => (float[1] y) { y = Concat<axis = 0>(x, x) }")
    assert open_model("model.onnx").output_size_and_shape(0) == (12, [4, 3])


def test_free_sizes_are_known_after_a_run():
    model = open_model(write_model(PAIR))
    assert model.output_size_and_shape(0) == (-1, [-1, 2])
    for rows in (3, 0, 5):
        model.set_input("x", np.ones((rows, 2), np.float32))
        assert model.run().tolist() == [[-1, -1]] * rows
        assert model.output_size_and_shape(0) == (2 * rows, [rows, 2])


def test_an_initializer_that_is_an_input_is_a_weight():
    write_model("(float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> { y = Add(x, w) }")
    model = open_model("model.onnx")
    assert model.ask(ctypes.c_int, "GetDLRNumInputs") == 1
    assert model.ask(ctypes.c_char_p, "GetDLRWeightName", 0) == b"w"
    assert model.run().tolist() == [1, 2]
    model.set_input("w", np.float32([5, 6]))
    assert model.run().tolist() == [5, 6]


def test_a_pipeline_chains_models_of_any_kind():
    picture = "float[1, 224, 224, 3]"
    write_model(f"({picture} raw) => ({picture} y) {{ y = Neg(raw) }}", "before.onnx")
    write_model("(int32[1] k, float[N, 1000] x) => (float[N, 1000] z) { z = Sqrt(x) }")
    tiercel.compile("model.onnx", "after")
    reference = write_classifier(Path("tvm"), build_kernels("kernels.so"))
    pipeline = open_pipeline("before.onnx", "tvm", "after")
    assert pipeline.ask(ctypes.c_char_p, "GetDLRBackend") == b"pipeline"
    assert pipeline.ask(ctypes.c_char_p, "GetDLROutputName", 0) == b"z"
    for pixels in (PICTURE, 2 * PICTURE):
        pipeline.set_input("raw", pixels)
        np.testing.assert_allclose(pipeline.run(), np.sqrt(reference(-pixels)), rtol=1e-4)
    with pytest.raises(RuntimeError, match="has 2 inputs, but the one before it has 1 outputs"):
        open_pipeline("before.onnx", "after")
    write_model(PAIR, "pair.onnx")
    with pytest.raises(
        RuntimeError, match=r"input 'x' is float32\[-1, 2\], but output '0' is int32"
    ):
        open_pipeline("tvm", "pair.onnx")
