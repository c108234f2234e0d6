"""tiercel.batch in one process, and the pickling of sessions that it needs on Ray."""

import csv
import importlib
import json
import pickle
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from onnx import parser
from PIL import Image

import tiercel

pytestmark = pytest.mark.usefixtures("scratch_folder")

Job = importlib.import_module("tiercel.batch._job").Job

MEAN = "(float[N, 3, 4, 4] x) => (float[N, 3] y) { y = ReduceMean<axes=[2, 3], keepdims=0>(x) }"
PICK = """(int64[N] k) => (float[N] y) <float[3] table = {10, 20, 30}> { y = Gather(table, k) }"""


def model(graph):
    text = f'<ir_version: 8, opset_import: ["": 17, "ai.onnx.ml": 3]> g {graph}'
    return parser.parse_model(text).SerializeToString()


def identity(declared):
    return f"({declared} x) => ({declared} y) {{ y = Identity(x) }}"


def run(graph, columns, output="out.parquet", **options):
    pq.write_table(pa.table(columns), "in.parquet", row_group_size=700)
    return tiercel.batch(model(graph), "in.parquet", output, progress=False, **options)


def written():
    return pq.read_table("out.parquet").to_pydict()


def test_pictures_give_rows_in_order_and_a_bad_one_is_reported(capsys):
    Path("in/deep").mkdir(parents=True)
    Image.new("RGB", (9, 7), (1, 2, 3)).save("in/deep/b.PNG")
    Image.new("RGB", (4, 4), (4, 5, 6)).save("in/a.bmp")
    for name in "broken.jpg", "notes.txt", ".hidden.png":
        Path("in", name).write_text("not a picture")
    for batch_size in 1, 8:
        result = tiercel.batch(model(MEAN), "in", "out.parquet", batch_size=batch_size, order="rgb")
        assert written() == {"path": ["a.bmp", "deep/b.PNG"], "y": [[4, 5, 6], [1, 2, 3]]}
        assert (result.rows, [item for item, _ in result.failures]) == (2, ["broken.jpg"])
        shown = capsys.readouterr().err
        assert "skipped 'broken.jpg'" in shown
        assert "3/3" in shown
    assert sorted(map(str, Path().iterdir())) == ["in", "out.parquet"]


@pytest.mark.parametrize("batch_size", [1, 100])
def test_bad_rows_do_not_take_their_neighbours_along(batch_size):
    keys = [index % 3 for index in range(1500)]
    keys[5], keys[1200] = 7, None
    columns = {"k": keys, "id": [f"#{index}" for index in range(1500)]}
    result = run(PICK, columns, keep=["id"], batch_size=batch_size)
    good = [index for index in range(1500) if index not in (5, 1200)]
    expected = [10 + 10 * (index % 3) for index in good]
    assert written() == {"row": good, "id": [f"#{index}" for index in good], "y": expected}
    assert [row for row, _ in result.failures] == [5, 1200]
    assert "found null" in result.failures[1][1]


@pytest.mark.parametrize(
    ("declared", "columns", "inputs"),
    [
        ("N, 2", {"a": [1, 3], "b": [2.0, 4.0]}, {"x": ["a", "b"]}),
        ("N, 2", {"x": [[1, 2], [3, 4]]}, None),
        ("1, 2", {"v": [[[1, 2]], [[3, 4]]]}, {"x": "v"}),
        ("N, 1, 2, 1", {"x": [[1, 2], [3, 4]]}, None),
    ],
)
def test_cells_get_the_shape_of_their_input(declared, columns, inputs):
    first = declared.split(",")[0]
    run(
        f"(float[{declared}] x) => (float[{first}, 2] y) {{ y = Flatten(x) }}",
        columns,
        inputs=inputs,
    )
    assert written()["y"] == [[1, 2], [3, 4]]


def test_an_output_without_a_batch_axis_is_whole_even_if_it_has_one_row_or_none():
    graph = "(float[1, L] x) => (int64[K, 2] y) { found = NonZero(x) y = Transpose(found) }"
    run(graph, {"x": [[0, 0], [0, 5, 0], [1, 1]]})
    assert written()["y"] == [[], [[0, 1]], [[0, 0], [0, 1]]]


def test_a_cell_that_fills_its_input_may_have_any_length():
    run(identity("float[L]"), {"x": [[1, 2], [3], []]})
    assert written()["y"] == [[1, 2], [3], []]


@pytest.mark.parametrize("batch_size", [1, 2])
def test_a_picture_keeps_its_size_whatever_shares_its_batch(batch_size):
    Path("in").mkdir()
    for index, side in enumerate([2, 3, 4, 4]):
        Image.new("RGB", (side, side), (1, 1, 1)).save(f"in/{index}.png")
    graph = """(float[N, 3, H, W] x) => (float[N] y) <int64[3] axes = {1, 2, 3}> {
        y = ReduceSum<keepdims=0>(x, axes) }"""
    tiercel.batch(model(graph), "in", "out.parquet", batch_size=batch_size)
    assert written()["y"] == [12, 27, 48, 48]


def test_linked_folders_give_each_picture_once():
    for name in "in/own", "far":
        Path(name).mkdir(parents=True)
        Image.new("RGB", (4, 4)).save(f"{name}/a.png")
    for link, target in [("in/alias", "own"), ("in/far", "../far"), ("in/up", "..")]:
        Path(link).symlink_to(target)
    Path("far/circle").symlink_to(".")
    tiercel.batch(model(MEAN), "in", "out.parquet")
    assert written()["path"] == ["far/a.png", "own/a.png"]


def test_a_file_name_cannot_steer_the_terminal(capsys):
    Path("in").mkdir()
    Path("in/\x1b[2J.png").write_text("not a picture")
    with pytest.raises(tiercel.Error) as raised:
        tiercel.batch(model(MEAN), "in", "out.parquet", progress=False)
    assert "\x1b" not in capsys.readouterr().err + str(raised.value)


def test_odd_cells_do_not_end_the_job():
    files = pa.array([b"a", b"\xff", b"c"])
    columns = {"x": files.view(pa.string()), "id": pa.array(["0", "1", "2"], pa.string_view())}
    result = run(identity("string[N]"), columns, "out.csv", keep=["id"], batch_size=2)
    assert Path("out.csv").read_text() == "row,id,y\n0,0,a\n2,2,c\n"
    assert [row for row, _ in result.failures] == [1]
    run(identity("string[N]"), {"x": files})
    assert written()["y"] == ["a", r"\xff", "c"]
    with pytest.raises(tiercel.Error, match="cannot hold one of the cells"):
        run(PICK, {"k": [0, 1, 2], "x": columns["x"]}, "out.csv", keep=["x"])


def test_two_columns_of_one_name_are_refused():
    with pytest.raises(tiercel.Error, match="one column named 'k'"):
        run(PICK, pa.table([[0], [1]], names=["k", "k"]))


def test_the_output_cannot_replace_a_file_of_the_source():
    Path("in").mkdir()
    for key in 0, 1:
        pq.write_table(pa.table({"k": [key]}), f"in/{key}.parquet")
    with pytest.raises(tiercel.Error, match="an output outside"):
        tiercel.batch(model(PICK), "in", "in/0.parquet")
    assert tiercel.batch(model(PICK), "in", "in/out.csv").rows == 2


def test_pictures_may_lie_in_a_table():
    Image.new("RGB", (4, 4), (4, 5, 6)).save("a.png")
    file = Path("a.png").read_bytes()
    for cell in file, {"bytes": file, "path": "a.png"}:
        run(MEAN, {"x": [cell]})
        assert written()["y"] == [[6, 5, 4]]


def test_csv_keeps_text_as_text_and_nested_cells_as_json():
    graph = """(float[N, 2] x, string[N] s)
        => (string[N] t, seq(map(string, float)) m, float16[N, 2] h) {
        t = Identity(s) h = Cast<to=10>(x)
        m = ai.onnx.ml.ZipMap<classlabels_strings=["no", "yes"]>(x) }"""
    run(graph, {"x": [[-0.5, 1], [2, 3]], "s": ["=1+1", 'a,"b"\nc']}, "out.CSV")
    with Path("out.CSV").open(newline="") as file:
        first, second = csv.DictReader(file)
    assert (first["t"], second["t"]) == ("'=1+1", 'a,"b"\nc')
    assert (json.loads(first["m"]), json.loads(first["h"])) == ({"no": -0.5, "yes": 1}, [-0.5, 1])


def test_csv_has_no_formula_behind_blanks_and_no_bare_nan():
    columns = {"x": [[np.nan], [-np.inf]], "s": [" =1+1", "\n@A1"]}
    run(identity("float[N, 1]"), columns, "out.csv", keep=["s"])
    with Path("out.csv").open(newline="") as file:
        rows = list(csv.reader(file))
    assert rows[1:] == [["0", "' =1+1", '["NaN"]'], ["1", "'\n@A1", '["-Infinity"]']]


def test_a_session_with_other_options_starts_afresh(monkeypatch):
    firsts = []
    run_chunk = Job.run

    def stop_at_the_second(job, chunk, advance):
        firsts.append(chunk.first)
        if chunk.first > 0:
            raise KeyboardInterrupt
        return run_chunk(job, chunk, advance)

    monkeypatch.setattr(Job, "run", stop_at_the_second)
    pq.write_table(pa.table({"k": [0] * 600}), "in.parquet")
    for options in {}, {"intra_op_num_threads": 1}, {"graph_optimization_level": 0}:
        session = tiercel.InferenceSession(model(PICK), tiercel.SessionOptions(**options))
        with pytest.raises(KeyboardInterrupt):
            tiercel.batch(session, "in.parquet", "out.parquet")
    assert firsts == [0, 512, 512, 0, 512]


def test_a_table_that_changes_midway_gives_no_output(monkeypatch):
    run_chunk = Job.run

    def replace_the_source(job, chunk, advance):
        part = run_chunk(job, chunk, advance)
        pq.write_table(pa.table({"k": [1, 2] * 700}), "in.parquet", row_group_size=700)
        return part

    monkeypatch.setattr(Job, "run", replace_the_source)
    with pytest.raises(tiercel.Error, match="changed while the job ran"):
        run(PICK, {"k": [0] * 1400})
    assert not Path("out.parquet").exists()


def test_a_cluster_that_does_not_answer_is_named(monkeypatch):
    def refuse(*_, **__):
        raise ConnectionError("none is running")

    ray = types.SimpleNamespace(is_initialized=lambda: False, init=refuse)
    monkeypatch.setitem(sys.modules, "ray", ray)
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setattr(importlib.import_module("tiercel.batch._ray"), "ray", ray)
    with pytest.raises(tiercel.Error, match="cannot reach Ray at 'auto': none is running"):
        run(PICK, {"k": [0]}, ray_address="auto")


def test_an_interrupted_job_resumes_unless_its_source_has_changed(monkeypatch):
    firsts = []
    run_chunk = Job.run

    def stop_at_the_third(job, chunk, advance):
        firsts.append(chunk.first)
        if len(firsts) % 3 == 0:
            raise KeyboardInterrupt
        return run_chunk(job, chunk, advance)

    monkeypatch.setattr(Job, "run", stop_at_the_third)
    Path("out.parquet").write_text("earlier")
    for key in 0, 1:
        with pytest.raises(KeyboardInterrupt):
            run(PICK, {"k": [9] + [key] * 1399})
    assert Path("out.parquet").read_text() == "earlier"
    result = tiercel.batch(model(PICK), "in.parquet", "out.parquet", progress=False)
    assert firsts == [0, 512, 700, 0, 512, 700, 700, 1212]
    assert (written()["y"], [row for row, _ in result.failures]) == ([20] * 1399, [0])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"output": "out.txt"}, ".parquet or .csv"),
        ({"output": "in.parquet"}, "other than the source"),
        ({"output": "absent/out.csv"}, "cannot write"),
        ({"inputs": {"k": "z"}}, r"column for the input 'k' among \['k'\], found 'z'"),
        ({"inputs": {"k": []}}, "found none"),
        ({"inputs": ["k"]}, "columns by input"),
        ({"outputs": ["q"]}, "expected an output"),
        ({"keep": ["k", "k"]}, "distinct columns"),
        ({"batch_size": 0}, "batch_size"),
        ({}, "none of the 1 items"),
    ],
)
def test_a_job_that_cannot_work_says_why_and_writes_nothing(options, words):
    with pytest.raises(tiercel.Error, match=words):
        run(PICK, {"k": [9]}, **options)
    assert list(Path().iterdir()) == [Path("in.parquet")]


def test_the_command():
    Path("m.onnx").write_bytes(model(PICK))
    pq.write_table(pa.table({"c": [2, 9]}), "in.parquet")
    command = [sys.executable, "-m", "tiercel.batch", "m.onnx", "in.parquet", "out.csv"]
    done = subprocess.run(
        [*command, "--input", "k=c", "--keep", "c"], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "Wrote 1 rows to out.csv, and skipped 1 items\n")
    assert Path("out.csv").read_text() == "row,c,y\n0,2,30.0\n"
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr[:6]) == (2, "error:")
    for wrong, code in [(["--device", "cuda:x"], 2), (["--input", "k=c", "--device", "CPU"], 0)]:
        assert subprocess.run([*command, *wrong], capture_output=True).returncode == code
    Path("m.onnx").unlink()
    assert subprocess.run(command, capture_output=True).returncode == 3
    done = subprocess.run([*command, *["--input", "k=c"] * 2], capture_output=True, text=True)
    assert (done.returncode, "one --input for each" in done.stderr) == (2, True)


@pytest.mark.parametrize("source", [model(PICK), "m.onnx"], ids=["bytes", "path"])
def test_a_session_can_be_pickled(source, monkeypatch):
    onnx.save(onnx.load_from_string(model(PICK)), "m.onnx")
    options = tiercel.SessionOptions(profiler=tiercel.Profiler())
    session = tiercel.InferenceSession(source, options, ["CPUExecutionProvider"])
    session.run_async(None, {"k": [0]}).result()
    session.note = "kept"
    monkeypatch.chdir("/")
    copy = pickle.loads(pickle.dumps(session))
    assert (copy.run(None, {"k": np.array([1])}), copy.note) == ([20], "kept")
