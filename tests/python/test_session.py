"""The Python API, held against onnxruntime's wherever the two should agree."""

import gc
import json
import pickle
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper, numpy_helper

import tiercel
from process_memory import run_probe

CPU = "CPUExecutionProvider"
DATA_FOLDER = "session.model_external_initializers_file_folder_path"
FLOAT = TensorProto.FLOAT
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
tensor_type = helper.make_tensor_type_proto


def make_model(nodes, inputs, outputs, weights=()):
    graph = helper.make_graph(
        nodes,
        "example",
        [helper.make_value_info(*item) for item in inputs.items()],
        [helper.make_value_info(*item) for item in outputs.items()],
        weights,
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])


def unary_model(operator, declared):
    node = helper.make_node(operator, ["x"], ["y"])
    return make_model([node], {"x": declared}, {"y": declared}).SerializeToString()


def identity_session(dtype):
    declared = tensor_type(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), None)
    return tiercel.InferenceSession(unary_model("Identity", declared))


def affine_model():
    """sum = x + offset and product = x * offset, where a run may replace the offset."""
    rows = tensor_type(FLOAT, ["batch", 2])
    model = make_model(
        [
            helper.make_node("Add", ["x", "offset"], ["sum"]),
            helper.make_node("Mul", ["x", "offset"], ["product"]),
        ],
        {"x": rows, "offset": tensor_type(FLOAT, [2])},
        {"sum": rows, "product": rows},
        [numpy_helper.from_array(np.float32([10, 20]), "offset")],
    )
    model.producer_name = "tests"
    model.domain = "org.example"
    model.model_version = 7
    model.doc_string = "Ünïcode <b>{stays}</b>"
    model.graph.doc_string = "Two outputs"
    helper.set_model_props(model, {"labels": "猫\n犬", "empty": ""})
    return model.SerializeToString()


AFFINE = affine_model()
FEED = {"x": np.float32([[1, 2]])}


@pytest.fixture
def affine():
    return tiercel.InferenceSession(AFFINE)


def fields(values):
    return [(value.name, value.type, value.shape) for value in values]


class TestLoading:
    @pytest.mark.parametrize("form", [str, lambda path: path, lambda path: path.read_bytes()])
    def test_takes_a_string_a_path_or_bytes(self, tmp_path, form):
        path = tmp_path / "modèle \udcff.onnx"
        path.write_bytes(AFFINE)
        assert_array_equal(tiercel.InferenceSession(form(path)).run(None, FEED)[0], [[11, 22]])

    def test_a_missing_file_is_named_even_if_its_name_is_not_utf8(self, tmp_path):
        with pytest.raises(tiercel.NoSuchFileError, match=r"absent\\xff") as caught:
            tiercel.InferenceSession(tmp_path / "absent\udcff.onnx")
        assert isinstance(caught.value, FileNotFoundError)
        assert isinstance(caught.value, tiercel.Error)

    @pytest.mark.parametrize("content", [b"", b"This is not a model.", AFFINE[:60]])
    def test_refuses_what_is_not_a_whole_model(self, content):
        with pytest.raises(tiercel.InvalidModelError):
            tiercel.InferenceSession(content)

    def test_names_an_unsupported_operator(self):
        with pytest.raises(tiercel.UnsupportedError, match="Levitate"):
            tiercel.InferenceSession(unary_model("Levitate", tensor_type(FLOAT, [1])))

    @pytest.mark.parametrize("source", [None, 3, "model.onnx\0.txt"])
    def test_refuses_what_is_no_path(self, source):
        with pytest.raises(tiercel.InvalidArgumentError, match="expected a path"):
            tiercel.InferenceSession(source)


class TestDescription:
    @pytest.mark.parametrize(
        "declared",
        [
            tensor_type(FLOAT, ["batch", None, 3, -1, 0]),
            tensor_type(TensorProto.DOUBLE, None),
            tensor_type(TensorProto.FLOAT16, []),
            tensor_type(TensorProto.BFLOAT16, [1]),
            tensor_type(TensorProto.BOOL, [1]),
            tensor_type(TensorProto.UINT8, [1]),
            helper.make_sequence_type_proto(tensor_type(TensorProto.INT64, [2])),
        ],
    )
    def test_types_and_shapes_are_onnxruntimes(self, declared):
        model = unary_model("Identity", declared)
        ours = tiercel.InferenceSession(model)
        theirs = onnxruntime.InferenceSession(model)
        assert fields(ours.get_inputs()) == fields(theirs.get_inputs())
        assert fields(ours.get_outputs()) == fields(theirs.get_outputs())

    def test_an_input_with_a_default_is_listed_apart(self, affine):
        assert fields(affine.get_inputs()) == [("x", "tensor(float)", ["batch", 2])]
        expected = onnxruntime.InferenceSession(AFFINE).get_overridable_initializers()
        assert fields(affine.get_overridable_initializers()) == fields(expected)

    def test_metadata_is_onnxruntimes(self, affine):
        ours = vars(affine.get_modelmeta())
        theirs = onnxruntime.InferenceSession(AFFINE).get_modelmeta()
        assert ours == {name: getattr(theirs, name) for name in ours}
        assert ours["custom_metadata_map"]["labels"] == "猫\n犬"

    def test_names_that_are_not_utf8_can_be_fed_back(self):
        declared = tensor_type(FLOAT, ["n@"])
        node = helper.make_node("Identity", ["x@"], ["y@"])
        model = make_model([node], {"x@": declared}, {"y@": declared}).SerializeToString()
        session = tiercel.InferenceSession(model.replace(b"@", b"\xff"))
        assert fields(session.get_inputs()) == [("x\udcff", "tensor(float)", ["n\udcff"])]
        assert_array_equal(session.run(["y\udcff"], {"x\udcff": np.float32([4])})[0], [4])
        with pytest.raises(tiercel.InvalidArgumentError, match=r"x\\xff"):
            session.run(None, {})

    def test_the_module_describes_itself(self):
        found = tiercel.get_available_providers(), tiercel.get_device()
        assert found in (([CPU], "CPU"), (["CUDAExecutionProvider", CPU], "GPU"))
        assert [part.isdigit() for part in tiercel.__version__.split(".")] == [True] * 3


class TestOptions:
    @pytest.mark.parametrize("level", tiercel.GraphOptimizationLevel)
    def test_every_level_has_onnxruntimes_number_and_runs(self, level):
        assert level == getattr(onnxruntime.GraphOptimizationLevel, level.name).value
        options = tiercel.SessionOptions()
        options.graph_optimization_level = level
        options.intra_op_num_threads = 2
        assert_array_equal(tiercel.InferenceSession(AFFINE, options).run(None, FEED)[1], [[10, 40]])

    def test_onnxruntimes_tuning_is_accepted_but_a_misspelling_is_not(self):
        options = tiercel.SessionOptions()
        options.inter_op_num_threads = 1
        options.enable_cpu_mem_arena = False
        options.execution_mode = tiercel.ExecutionMode.ORT_PARALLEL
        options.log_severity_level = 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        assert len(tiercel.InferenceSession(AFFINE, sess_options=options).run(None, FEED)) == 2
        with pytest.raises(AttributeError):
            options.intra_op_threads = 1

    @pytest.mark.parametrize(
        ("name", "value"),
        [
            ("intra_op_num_threads", -1),
            ("intra_op_num_threads", 2**40),
            ("intra_op_num_threads", "2"),
            ("log_severity_level", 5),
            ("graph_optimization_level", 7),
            ("logid", None),
        ],
    )
    def test_a_bad_option_is_named(self, name, value):
        with pytest.raises(tiercel.InvalidArgumentError, match=f"{name}: expected .*{value!r}"):
            tiercel.InferenceSession(AFFINE, tiercel.SessionOptions(**{name: value}))

    @pytest.mark.parametrize("folder", [3, "weights\0"])
    def test_the_folder_of_external_data_must_be_a_path(self, folder):
        with pytest.raises(tiercel.InvalidArgumentError, match="folder_path: expected a path"):
            tiercel.SessionOptions().add_session_config_entry(DATA_FOLDER, folder)

    @pytest.mark.parametrize("providers", [None, [], [CPU], [(CPU, {"arena": "1"})]])
    def test_the_cpu_is_used_quietly(self, providers):
        with warnings.catch_warnings(action="error"):
            assert tiercel.InferenceSession(AFFINE, providers=providers).get_providers() == [CPU]

    def test_falling_back_to_the_cpu_warns_the_caller(self):
        with pytest.warns(UserWarning, match="DmlExecutionProvider") as caught:
            tiercel.InferenceSession(AFFINE, None, ["DmlExecutionProvider", CPU], [{}, {}])
        assert caught[0].filename == __file__

    def test_asking_only_for_missing_providers_is_an_error(self):
        with pytest.raises(tiercel.UnsupportedError, match=f"{CPU}.*DmlExecutionProvider"):
            tiercel.InferenceSession(AFFINE, providers=["DmlExecutionProvider"])

    @pytest.mark.parametrize(
        ("providers", "options"),
        [(CPU, None), (3, None), (iter([CPU]), None), ([3], None), ([CPU], [{}, {}]), ([CPU], 3)],
    )
    def test_refuses_malformed_providers(self, providers, options):
        with pytest.raises(tiercel.InvalidArgumentError, match="provider"):
            tiercel.InferenceSession(AFFINE, providers=providers, provider_options=options)


class TestPickles:
    def test_find_external_data_from_any_working_folder(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        model = onnx.load_from_string(AFFINE)
        onnx.save(model, "m.onnx", save_as_external_data=True, size_threshold=0)
        options = tiercel.SessionOptions()
        options.add_session_config_entry(DATA_FOLDER, ".")
        session = tiercel.InferenceSession((tmp_path / "m.onnx").read_bytes(), options)
        monkeypatch.chdir("/")
        assert_array_equal(pickle.loads(pickle.dumps(session)).run(["sum"], FEED), [[[11, 22]]])

    def test_keep_the_memory_limit(self):
        session = tiercel.InferenceSession(AFFINE, tiercel.SessionOptions(memory_limit=2**20))
        copy = pickle.loads(pickle.dumps(session))
        with pytest.raises(tiercel.OutOfMemoryError):
            copy.run(None, {"x": np.ones((2**18, 2), np.float32)})
        copy.trim()
        assert_array_equal(copy.run(["sum"], FEED), [[[11, 22]]])


class TestRunning:
    def test_outputs_come_in_the_order_asked_for(self, affine):
        assert_array_equal(affine.run(None, FEED), [[[11, 22]], [[10, 40]]])
        assert_array_equal(affine.run([], FEED), [[[11, 22]], [[10, 40]]])
        assert_array_equal(affine.run(("product", "sum"), FEED), [[[10, 40]], [[11, 22]]])

    def test_a_default_is_replaced_for_one_run(self, affine):
        assert_array_equal(affine.run(["sum"], FEED | {"offset": np.float32([1, 1])}), [[[2, 3]]])
        assert_array_equal(affine.run(["sum"], FEED), [[[11, 22]]])

    @pytest.mark.parametrize(
        ("names", "feed", "mentioned"),
        [
            (None, {"image": FEED["x"]}, ["'x'", "image"]),
            (None, {}, ["x"]),
            (None, [FEED["x"]], ["dict", "list"]),
            (None, {"x": None}, ["float32", "None"]),
            (None, {"x": np.ones((1, 2))}, ["float32", "float64"]),
            (None, {"x": np.ones((1, 2), np.complex64)}, ["float32", "complex64"]),
            (None, {"x": np.array([["a", "b"]])}, ["float32", "U1"]),
            (None, {"x": np.ones((1, 3), np.float32)}, ["2", "3"]),
            (None, {"x": [[1, 2], [3]]}, ["float32", "uneven"]),
            (["total"], FEED, ["total", "sum"]),
            ("sum", FEED, ["list", "sum"]),
            (3, FEED, ["list", "3"]),
        ],
    )
    def test_a_bad_call_is_explained_and_does_no_harm(self, affine, names, feed, mentioned):
        with pytest.raises(tiercel.InvalidArgumentError) as caught:
            affine.run(names, feed)
        assert [word for word in mentioned if word not in str(caught.value)] == []
        assert_array_equal(affine.run(None, FEED)[0], [[11, 22]])

    def test_threads_share_a_session(self, affine):
        inputs = [np.full((rows, 2), rows, np.float32) for rows in range(1, 200)]
        with ThreadPoolExecutor(8) as pool:
            results = pool.map(lambda x: affine.run(["sum"], {"x": x})[0], inputs)
        for x, result in zip(inputs, results, strict=True):
            assert_array_equal(result, x + np.float32([10, 20]), strict=True)

    def test_squeezenet_gives_the_recorded_scores(self, shared):
        def read(name):
            label, numbers = (shared / "media" / name).read_text().split("\n", 1)
            return label.strip(), np.float32(json.loads(numbers))

        input_name, pixels = read("bench.in")
        output_name, expected = read("bench.expected_out")
        session = tiercel.InferenceSession(shared / "models/squeezenet_fp32/model.onnx")
        [scores] = session.run([output_name], {input_name: pixels})
        assert scores.shape == expected.shape
        assert_allclose(scores, expected, rtol=0, atol=5e-4)


class TestArrays:
    @pytest.mark.parametrize("shape", [(), (2, 3), (2, 0, 3)])
    @pytest.mark.parametrize("dtype", ["bool", "float16", "float32", "float64", *INTEGERS])
    def test_every_type_makes_the_round_trip(self, dtype, shape):
        array = np.arange(1, 1 + np.prod(shape)).astype(dtype).reshape(shape)
        [result] = identity_session(dtype).run(None, {"x": array})
        assert type(result) is np.ndarray
        assert_array_equal(result, array, strict=True)

    @pytest.mark.parametrize(
        "array",
        [
            pytest.param(np.frombuffer(np.float32([1, 2]).tobytes(), np.float32), id="read-only"),
            pytest.param(np.arange(6, dtype=np.float32).reshape(2, 3).T, id="transposed"),
            pytest.param(np.arange(6, dtype=np.float32)[::-2], id="reversed"),
            pytest.param(np.broadcast_to(np.float32(3), (2, 2)), id="broadcast"),
            pytest.param(np.float32([[1, 2]]).T, id="column"),
            pytest.param(np.arange(3, dtype=">f4"), id="big-endian"),
            pytest.param(np.frombuffer(b"?" * 9, np.float32, offset=1), id="misaligned"),
            pytest.param(np.frombuffer(b"?" * 9, np.float32, offset=1)[:0], id="misaligned-empty"),
            pytest.param(np.float32(5), id="scalar"),
        ],
    )
    def test_any_layout_is_read(self, array):
        [result] = identity_session("float32").run(None, {"x": array})
        assert_array_equal(result, np.array(array, np.float32), strict=True)

    @pytest.mark.parametrize(
        ("dtype", "value"),
        [("int32", [[1, 2], [3, 4]]), ("uint8", [255]), ("float32", [1, 0.1]), ("int64", 16000)],
    )
    def test_python_numbers_take_the_inputs_type(self, dtype, value):
        [result] = identity_session(dtype).run(None, {"x": value})
        assert_array_equal(result, np.array(value, dtype), strict=True)

    @pytest.mark.parametrize(
        ("dtype", "value"),
        [("int32", [1.5]), ("uint8", [256]), ("uint8", -1), ("bool", [2]), ("float32", ["1"])],
    )
    def test_python_numbers_that_do_not_fit_are_refused(self, dtype, value):
        with pytest.raises(tiercel.InvalidArgumentError, match=f"expected {dtype}, found"):
            identity_session(dtype).run(None, {"x": value})

    def test_sequences_are_lists(self):
        declared = helper.make_sequence_type_proto(tensor_type(FLOAT, None))
        session = tiercel.InferenceSession(unary_model("Identity", declared))
        [result] = session.run(None, {"x": [np.float32([1, 2]), np.float32([[3]])]})
        assert [element.tolist() for element in result] == [[1, 2], [[3]]]
        assert session.run(None, {"x": []}) == [[]]
        with pytest.raises(tiercel.InvalidArgumentError, match="expected a list, found ndarray"):
            session.run(None, {"x": np.float32([1])})

    def test_a_result_outlives_later_runs_and_its_session(self):
        session = tiercel.InferenceSession(AFFINE)
        [result] = session.run(["sum"], FEED)
        session.run(["sum"], {"x": np.float32([[7, 7]])})
        del session
        gc.collect()
        assert_array_equal(result, [[11, 22]])

    def test_writing_to_a_result_changes_neither_input_nor_weight(self):
        pair = tensor_type(FLOAT, [2])
        nodes = [helper.make_node("Identity", [name], [f"same_{name}"]) for name in "xw"]
        weight = numpy_helper.from_array(np.float32([3, 4]), "w")
        model = make_model(nodes, {"x": pair}, {"same_x": pair, "same_w": pair}, [weight])
        session = tiercel.InferenceSession(model.SerializeToString())
        feed = {"x": np.float32([1, 2])}
        for result in session.run(None, feed):
            result.fill(0)
        assert_array_equal(session.run(None, feed), [[1, 2], [3, 4]])


# Prints by how many arrays of the input's size one run raises a new process's peak memory.
MEMORY_PROBE = """
import sys
import numpy, tiercel
from process_memory import peak_bytes

session = tiercel.InferenceSession(sys.stdin.buffer.read())
array = numpy.ones(2**25, numpy.float32)[::int(sys.argv[1])]
array.flags.writeable = False
before = peak_bytes()
[result] = session.run(None, {"x": array})
assert result[-1] == 1
print((peak_bytes() - before) / array.nbytes)
"""


@pytest.mark.parametrize(("step", "new_arrays"), [(1, 1), (-1, 2)])
def test_only_the_result_takes_memory_unless_the_input_is_strided(step, new_arrays):
    """The strided input must be copied, which shows that the probe would notice a copy."""
    [growth] = run_probe(
        MEMORY_PROBE, step, model=unary_model("Relu", tensor_type(FLOAT, ["size"]))
    )
    assert round(growth) == new_arrays


def lets_other_threads_run(action):
    """With forced switches turned off, a waiting thread can only run if `action` frees the GIL."""
    gate = threading.Event()
    witnessed = []
    witness = threading.Thread(target=lambda: witnessed.append(gate.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        witness.start()
        gate.set()
        for _ in range(5000):
            action()
            if witnessed:
                return True
        return False
    finally:
        sys.setswitchinterval(interval)
        witness.join()


def test_loading_and_running_release_the_gil():
    model = unary_model("Relu", tensor_type(FLOAT, ["size"]))
    session = tiercel.InferenceSession(model)
    feed = {"x": np.ones(2**20, np.float32)}
    assert not lets_other_threads_run(session.get_inputs)
    assert lets_other_threads_run(lambda: session.run(None, feed))
    assert lets_other_threads_run(lambda: tiercel.InferenceSession(model))


def test_importing_tiercel_imports_neither_onnx_nor_ml_dtypes():
    program = "import sys, tiercel; sys.exit(bool({'onnx', 'ml_dtypes'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0
