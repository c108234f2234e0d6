"""Artifacts of TVM's graph executor, whose kernels are written in C to its convention."""

import ctypes
import json
import shutil

import numpy as np
import pytest

import tiercel
from dlr_library import Element, Handle, open_model
from tiercel import dlr
from tvm_artifacts import Artifact, build_kernels, encode_parameters, write_classifier

PICTURE = np.random.default_rng(0).standard_normal((1, 224, 224, 3), np.float32)
KEYS = np.float32([[3, 1, 3, 2], [0, 7, -1, 7], [5, 5, 4, np.inf]])


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build_kernels(tmp_path_factory.mktemp("kernels") / "kernels.so")


@pytest.fixture
def folder(tmp_path, library):
    write_classifier(tmp_path / "tvm", library)
    return tmp_path / "tvm"


def run_one(folder, library, function, inputs, *outputs):
    net = Artifact()
    feed = {f"x{index}": array for index, array in enumerate(inputs)}
    given = [net.input(name, (x.dtype.name, x.shape, int(name[1:]))) for name, x in feed.items()]
    entries = [(*output, 10 + index) for index, output in enumerate(outputs)]
    net.write(folder / function, library, net.call(function, given, *entries))
    return [output.tolist() for output in dlr.DLRModel(folder / function).run(feed)]


def test_weights_can_be_listed_read_and_set(tmp_path, library):
    reference = write_classifier(tmp_path / "tvm", library)
    model = open_model(tmp_path / "tvm")
    assert model.ask(ctypes.c_int, "GetDLRNumWeights") == 2
    assert model.ask(ctypes.c_char_p, "GetDLRWeightName", 1) == b"p1"
    bias = np.empty(1000, np.float32)
    model.call("GetDLRInput", b"p1", bias.ctypes)
    model.set_input("p1", -bias)
    model.set_input("input_tensor", PICTURE)
    np.testing.assert_allclose(model.run(1), reference(PICTURE, -bias), rtol=1e-4)


def test_python_reads_and_sets_weights_too(tmp_path, library):
    reference = write_classifier(tmp_path / "tvm", library)
    model = dlr.DLRModel(tmp_path / "tvm")
    assert (model.weight_names, model.output_shapes) == (["p0", "p1"], [[1], [1, 1000]])
    bias = -model.get_input("p1")
    [_, scores] = model.run({"input_tensor": PICTURE, "p1": bias.astype(np.float64)})
    np.testing.assert_allclose(scores, reference(PICTURE, bias), rtol=1e-4)
    with pytest.raises(dlr.DLRError, match="expected float32, found int8"):
        model.run({"p1": np.zeros(1000, np.int8)})


def test_a_replaced_library_is_loaded_while_the_old_one_is_in_use(folder):
    old = dlr.DLRModel(folder)
    [_, expected] = old.run(PICTURE)
    build_kernels(folder / "new", "-Dexpf=exp2f").rename(folder / "compiled.so")
    assert not np.allclose(dlr.DLRModel(folder).run(PICTURE)[1], expected)
    assert np.array_equal(old.run(PICTURE)[1], expected)


def test_parts_may_come_from_several_paths_or_from_memory(folder, tmp_path):
    [_, expected] = dlr.DLRModel(folder).run(PICTURE)
    library = (folder / "compiled.so").rename(tmp_path / "elsewhere.so")
    (folder / "libdlr.so").write_bytes(b"another runtime")
    assert np.array_equal(dlr.DLRModel(f"{folder}:{library}").run(PICTURE)[1], expected)
    weights = (folder / "compiled.params").read_bytes()
    elements = (Element * 4)(
        Element(1, None, (folder / "compiled.meta").read_bytes(), 0),
        Element(2, None, (folder / "compiled_model.json").read_bytes(), 0),
        Element(3, bytes(library), None, 0),
        Element(4, None, weights, len(weights)),
    )
    model = Handle("CreateDLRModelFromModelElem", elements, ctypes.c_size_t(4))
    model.set_input("input_tensor", PICTURE)
    assert np.array_equal(model.run(1), expected)
    assert model.ask(ctypes.c_char_p, "GetDLROutputName", 0) == b"ArgMax:0"
    assert model.ask(ctypes.c_int, "TiercelGetDLRDeviceType") == 1


def test_an_input_stays_although_its_storage_is_used_again_or_is_an_output(tmp_path, library):
    net = Artifact()
    x, y = (net.input(name, ("float32", (2,), number)) for number, name in enumerate("xy"))
    first = net.call("add", [x, y], ("float32", (2,), 2))
    second = net.call("add", first * 2, ("float32", (2,), 0))
    model = dlr.DLRModel(net.write(tmp_path / "tvm", library, [*second, y]))
    for feed in ({"x": [1, 2], "y": [10, 20]}, {}):
        assert [output.tolist() for output in model.run(feed)] == [[22, 44], [10, 20]]


def test_the_sorts_of_detection_models(tmp_path, library):
    def run(function, *outputs, more=()):
        return run_one(tmp_path, library, function, [KEYS, *more], *outputs)

    whole = KEYS.shape
    assert run("argsort", ("float32", whole)) == [np.argsort(-KEYS, 0, kind="stable").tolist()]
    assert run("sort", ("float32", whole)) == [np.sort(KEYS).tolist()]
    assert run("topk", ("float32", (3, 2)), ("int64", (3, 2))) == [
        [[3, 3], [7, 7], [np.inf, 5]],
        [[0, 2], [1, 3], [3, 0]],
    ]
    assert run("argsort_nms", ("int32", whole), more=[np.int32([2, 4, 0])]) == [
        [[1, 0, 2, 3], [2, 0, 1, 3], [0, 1, 2, 3]]
    ]


def test_tasks_that_meet_at_a_barrier_all_run_at_once(tmp_path):
    library = build_kernels(tmp_path / "kernels.so", "-DWITH_BARRIER")
    x = np.arange(9, dtype=np.float32)
    results = run_one(tmp_path, library, "reverse", [x], *[("float32", x.shape)] * 2)
    assert results[1] == (2 * x[::-1]).tolist()
    with pytest.raises(dlr.DLRError, match="Assert fail"):
        run_one(tmp_path, library, "failing", [x], ("float32", (1,)))


@pytest.mark.parametrize(
    ("function", "words"),
    [
        ("failing", "node 'failing_node': Assert fail: task"),
        ("add", "node 'add_node': Assert fail: count"),
        ("vendor", "'tvm.contrib.cblas.matmul', which is not supported"),
        ("absent", "calls 'absent', which .*compiled.so' lacks"),
        ("abort", "calls 'abort', which .*compiled.so' lacks"),
        ("__TVMAPISetLastError", "calls '__TVMAPISetLastError', which .*compiled.so' lacks"),
        ("__nop", "lies within an input"),
    ],
)
def test_a_kernel_that_fails_is_named(tmp_path, library, function, words):
    with pytest.raises(dlr.DLRError, match=words):
        run_one(tmp_path, library, function, [KEYS], ("float32", (1,)))


def edit_graph(folder, edit):
    graph = json.loads((folder / "compiled_model.json").read_text())
    edit(graph)
    (folder / "compiled_model.json").write_text(json.dumps(graph))


def keep_only(folder, *names):
    shutil.rmtree(folder)
    folder.mkdir()
    for name in names:
        (folder / name).touch()


def set_entry(key, value):
    def edit(graph):
        graph["attrs"][key][1][0] = value

    return lambda folder: edit_graph(folder, edit)


DAMAGE = {
    "Must have .so, .json, and .params files": lambda folder: (folder / "compiled.so").unlink(),
    "^Invalid TVM model artifact": lambda folder: (folder / "compiled.params").unlink(),
    r"^Found multiple \*.json files: .*/a.json .*model.json$": lambda f: (f / "a.json").touch(),
    "^Found multiple model lib files": lambda folder: (folder / "a.so").touch(),
    "^Unable to determine backend from path": keep_only,
    "Relay VM": lambda folder: keep_only(folder, "a.so", "code.ro", "a.meta"),
    "Treelite": lambda folder: keep_only(folder, "a.so", "version.json"),
    "GPU artifacts are not": lambda folder: edit_graph(
        folder, lambda graph: graph["attrs"].update(device_index=["list_int", [2]])
    ),
    "as GPU artifacts": lambda f: build_kernels(
        f / "compiled.so", "-DEXTRA_SYMBOL=__tvm_dev_mblob"
    ),
    "cannot load .*compiled.so": lambda folder: (folder / "compiled.so").write_text("text"),
    "output 0 of node 99": lambda f: edit_graph(f, lambda graph: graph.update(heads=[[99, 0, 0]])),
    "node_row_ptr": lambda folder: edit_graph(folder, lambda graph: graph["node_row_ptr"].pop()),
    "sizes of 0 or more": set_entry("shape", [-1]),
    "expected an integer": set_entry("shape", [1e300]),
    "at most 64 axes": set_entry("shape", [1] * 65),
    "two arguments are named 'p0'": lambda folder: edit_graph(
        folder, lambda graph: graph["nodes"][0].update(name="p0")
    ),
    "elements of type 'float7'": set_entry("dltype", "float7"),
    r"expected float32\[1000\] for weight 'p1', found int32\[3\]": lambda folder: (
        folder / "compiled.params"
    ).write_bytes(encode_parameters({"p1": np.int32([1, 2, 3])})),
}


@pytest.mark.parametrize("words", DAMAGE)
def test_what_cannot_run_is_refused_by_name(folder, words):
    DAMAGE[words](folder)
    with pytest.raises(dlr.DLRError, match=words):
        dlr.DLRModel(folder)


@pytest.mark.parametrize("name", ["compiled.so", "compiled.params", "compiled_model.json"])
def test_a_file_that_is_cut_short_is_named(folder, name):
    whole = (folder / name).read_bytes()
    for size in (0, 7, 40, 100, len(whole) // 3):
        (folder / name).write_bytes(whole[:size])
        with pytest.raises(dlr.DLRError, match=name):
            dlr.DLRModel(folder)


def test_only_this_api_loads_machine_code(folder):
    with pytest.raises(tiercel.Error, match="expected an ONNX file or a compiled folder"):
        tiercel.InferenceSession(folder)
