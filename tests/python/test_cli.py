"""The `tiercel` command, as a user runs it. TIERCEL_COMMAND holds the path of the binary."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from numpy.typing import ArrayLike, NDArray
from onnx import numpy_helper, parser
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
DEMO = ROOT / "examples" / "demo"
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is absent")

TEST_FAILED, BAD_ARGUMENT, BAD_FILE, UNSUPPORTED = 1, 2, 3, 4
SUBTRACT = "(float[2] a, float[2] b) => (float[2] y) { y = Sub(a, b) }"
UNKNOWN_OPERATORS = "(float[2] x) => (float[2] y) { t = acme.Warp(x) y = acme.Weft(t) }"


@pytest.fixture(autouse=True)
def _work_in_scratch_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("TIERCEL_COMMAND", str(Path(os.environ["TIERCEL_COMMAND"]).resolve()))
    monkeypatch.chdir(tmp_path)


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
    onnx.save(model, path)
    return path


def identity(value_type: str) -> str:
    return f"({value_type} x) => ({value_type} y) {{ y = Identity(x) }}"


def floats(values: ArrayLike) -> NDArray[np.float32]:
    return np.array(values, np.float32)


def write_array(path: str, array: NDArray[Any]) -> str:
    np.save(path, array)
    return path


def write_picture(path: str = "picture.png") -> str:
    Image.new("RGB", (8, 4), (51, 102, 255)).save(path, "PNG")
    return path


def write_folder(name: str, graph: str, inputs: list[Any], outputs: list[Any]) -> Path:
    data_set = Path(name, "test_data_set_0")
    data_set.mkdir(parents=True)
    write_model(graph, f"{name}/model.onnx")
    for prefix, values in (("input", inputs), ("output", outputs)):
        for index, value in enumerate(values):
            is_sequence = isinstance(value, list)
            proto = numpy_helper.from_list(value) if is_sequence else numpy_helper.from_array(value)
            (data_set / f"{prefix}_{index}.pb").write_bytes(proto.SerializeToString())
    return Path(name)


class TestUsage:
    @pytest.mark.parametrize("subcommand", ["run", "inspect", "bench", "test"])
    def test_help(self, subcommand: str) -> None:
        assert subcommand in tiercel("--help").stdout
        text = tiercel(subcommand, "--help").stdout
        assert "--json" in text
        assert "Exit codes" in text

    def test_no_subcommand(self) -> None:
        assert_refused(code=BAD_ARGUMENT, words=["run, inspect, bench or test"])

    def test_version(self) -> None:
        assert tiercel("--version").stdout.split()[1].count(".") == 2

    @pytest.mark.parametrize(
        ("arguments", "word"),
        [
            ("walk", "walk"),
            ("run", "MODEL"),
            ("run m --threads -1", "--threads"),
            ("run m --layout chw", "nchw|nhwc"),
            ("run m --device abacus", "abacus"),
            ("bench m --runs 0", "--runs"),
        ],
    )
    def test_wrong_command_line(self, arguments: str, word: str) -> None:
        assert word in report(*arguments.split(), code=BAD_ARGUMENT).get("error", "")


class TestRun:
    def test_demo(self) -> None:
        labels = DEMO / "labels.txt"
        done = tiercel("run", DEMO / "model.onnx", DEMO / "sample.png", "--labels", labels)
        assert "NCHW, gray, 0..1" in done.stdout
        assert done.stdout.splitlines()[-5].split()[:3] == ["9", "Ankle", "boot"]

    @needs_shared
    def test_kitten(self) -> None:
        model = SHARED / "models/squeezenet_fp32/model.onnx"
        media = SHARED / "media"
        done = tiercel("run", model, media / "kitten_224.png", "--labels", media / "Labels.txt")
        assert "NCHW, BGR, 0..255" in done.stdout
        best = done.stdout.splitlines()[-5].split()
        assert best[:2] == ["281", "tabby,"]
        assert float(best[-1]) == pytest.approx(0.93, abs=0.005)

    @pytest.mark.parametrize("inputs", ["a.npy b=.pb", "b=b=.pb a.npy", "b=b=.pb a=a.npy"])
    def test_inputs_by_name_or_in_order(self, inputs: str) -> None:
        write_array("a.npy", floats([5, 7]))
        for name in (".pb", "b=.pb"):
            onnx.save_tensor(numpy_helper.from_array(floats([1, 2])), name, "protobuf")
        outputs = report("run", write_model(SUBTRACT), *inputs.split())["outputs"]
        assert outputs[0]["first_values"] == [4, 5]

    @pytest.mark.parametrize(
        ("flags", "expected"),
        [
            ("", [255, 102, 51]),
            ("--channel-order RGB --pixel-range -1..1", [-0.6, -0.2, 1]),
            ("--mean 1,2,5 --deviation 50", [5, 2, 1]),
        ],
    )
    def test_picture_flags(self, flags: str, expected: list[float]) -> None:
        model = write_model(identity("float[n, 3, 1, 1]"))
        outputs = report("run", model, *flags.split(), write_picture("misnamed.npy"))["outputs"]
        assert outputs[0]["first_values"] == pytest.approx(expected, abs=1e-6)

    def test_flag_overrides_unknown_metadata(self) -> None:
        model = write_model(identity("float[1, h, w, 3]"), BitmapPixelFormat="Yuv8")
        assert_refused("run", model, write_picture(), code=UNSUPPORTED, words=["Yuv8", "Bgr8"])
        text = tiercel("run", model, write_picture(), "--channel-order", "rgb").stdout
        assert "NHWC, RGB" in text
        assert "[1, 4, 8, 3]" in text

    def test_json_holds_nan_and_infinity(self) -> None:
        array = write_array("x.npy", floats([np.nan, -np.inf, 1]))
        output = report("run", write_model(identity("float[3]")), array)["outputs"][0]
        assert output["first_values"] == ["NaN", "-Infinity", 1]
        assert (output["nan_count"], output["maximum"]) == (1, 1)

    def test_odd_names_stay_text(self) -> None:
        model = parse("(float[1] x) => (float[1] ABCDEFGH) { ABCDEFGH = Relu(x) }")
        name = b"\x1b[\n\xff\xc2\x9b{}"
        Path("m").write_bytes(model.SerializeToString().replace(b"ABCDEFGH", name))
        for arguments in (["inspect", "m"], ["run", "m", write_array("x.npy", floats([1]))]):
            assert r"\x1b[\n\xff\x9b{}" in tiercel(*arguments).stdout
            assert report(*arguments)["outputs"][0]["name"] == "\x1b[\n\ufffd\x9b{}"


class TestLabels:
    @staticmethod
    def arguments(labels: str) -> list[str]:
        Path("labels.txt").write_bytes(labels.encode())
        scores = write_array("x.npy", floats([[np.nan, 1, 2]]))
        return ["run", write_model(identity("float[1, 3]")), scores, "--labels", "labels.txt"]

    @pytest.mark.parametrize(
        "labels",
        [
            "ant\nbee, wasp\n3 cats",
            "\ufeffant\r\n\r\nbee, wasp\r\n3 cats\r\n\r\n",
            "0,ant\n1,bee, wasp\n2,3 cats\n",
            "Animals\nid;name\n2;3 cats\n;\n0;ant\n1;bee, wasp\n",
            "0\tant\r1\tbee, wasp\r2\t3 cats\r",
            "0.0,ant\n1.0,bee, wasp\n2.0,3 cats\n",
            "0: ant\n1: bee, wasp\n2: 3 cats\n",
            '"0","ant",\n"1","bee, wasp",\n"2","3 cats",\n',
        ],
    )
    def test_forms(self, labels: str) -> None:
        assert report(*self.arguments(labels))["top_classes"][0] == [
            {"class": 2, "label": "3 cats", "score": 2},
            {"class": 1, "label": "bee, wasp", "score": 1},
            {"class": 0, "label": "ant", "score": "NaN"},
        ]

    @pytest.mark.parametrize(
        ("labels", "code", "words"),
        [
            ("Animals\nant\nbee\ncat", BAD_ARGUMENT, ["4 labels", "found 3", "title"]),
            ("1,ant\n2,bee\n3,cat", BAD_FILE, ["numbered from 0"]),
            ("0,ant\n1,bee\n1,cat", BAD_FILE, ["line 3", "again"]),
            ("0,ant\nbee\n2,cat", BAD_FILE, ["line 2", "'bee'"]),
            ("ant,0\nbee,1\ncat,2", BAD_FILE, ["before the label"]),
            ("a\0n\0t\0", BAD_FILE, ["UTF-16"]),
            ("\n", BAD_FILE, ["found none"]),
        ],
    )
    def test_ambiguous_forms(self, labels: str, code: int, words: list[str]) -> None:
        assert_refused(*self.arguments(labels), code=code, words=["labels.txt", *words])


class TestOutput:
    def test_one_file(self) -> None:
        arguments = ["run", write_model(identity("float[2]")), write_array("x.npy", floats([1, 2]))]
        tiercel(*arguments, "--output", "y.npy")
        assert np.load("y.npy").tolist() == [1, 2]
        tiercel(*arguments, "--output", "y.pb")
        assert numpy_helper.to_array(onnx.load_tensor("y.pb")).tolist() == [1, 2]
        assert_refused(*arguments, "--output", "y.csv", code=BAD_ARGUMENT, words=["y.csv", ".npy"])

    def test_names_neither_escape_the_folder_nor_collide(self) -> None:
        model = parse(
            """(float[1] x) => (float[1] a, float[1] b, float[1] c)
            { a = Add(x, x) b = Mul(x, x) c = Sub(x, x) }"""
        )
        for index, name in enumerate(["../y", "___y", "___Y"]):
            model.graph.node[index].output[0] = name
            model.graph.output[index].name = name
        onnx.save(model, "model.onnx")
        arguments = ["run", "model.onnx", write_array("x.npy", floats([3])), "--output"]
        saved = [Path(entry["file"]) for entry in report(*arguments, "out")["saved"]]
        assert [np.load(path).item() for path in saved] == [6, 9, 0]
        assert {path.parent for path in saved} == {Path("out")}
        assert len({path.name.lower() for path in saved}) == 3
        assert_refused(*arguments, "y.npy", code=BAD_ARGUMENT, words=["3 outputs", "folder"])


class TestErrors:
    @pytest.mark.parametrize("subcommand", ["run", "inspect", "bench"])
    def test_missing_model(self, subcommand: str) -> None:
        assert_refused(subcommand, "no.onnx", code=BAD_FILE, words=["no.onnx", "No such file"])

    def test_truncated_model(self) -> None:
        Path("cut.onnx").write_bytes((DEMO / "model.onnx").read_bytes()[:5000])
        assert_refused("run", "cut.onnx", code=BAD_FILE, words=["cut.onnx", "truncated"])

    def test_model_that_is_not_onnx(self) -> None:
        assert_refused("run", write_picture(), code=BAD_FILE, words=["picture.png", "ONNX"])

    def test_unsupported_operator(self) -> None:
        arguments = [write_model(UNKNOWN_OPERATORS), write_array("x.npy", floats([1, 2]))]
        assert_refused("run", *arguments, code=UNSUPPORTED, words=["Warp", "acme"])

    @pytest.mark.parametrize(
        ("inputs", "words"),
        [
            ("c=good.npy", ["'c'", "'a', 'b'"]),
            ("good.npy", ["'b'"]),
            ("a=good.npy a=good.npy", ["'a'", "two"]),
            ("good.npy good.npy long.npy", ["long.npy", "'a', 'b'"]),
            ("good.npy whole.npy", ["'b'", "float32", "int64"]),
            ("good.npy long.npy", ["'b'", "[2]", "[3]"]),
            ("good.npy picture.png", ["'b'", "rank 4", "rank 1"]),
            ("good.npy good.npy --mean 1", ["picture options"]),
        ],
    )
    def test_wrong_input(self, inputs: str, words: list[str]) -> None:
        write_array("good.npy", floats([1, 2]))
        write_array("long.npy", floats([1, 2, 3]))
        write_array("whole.npy", np.array([1, 2], np.int64))
        write_picture()
        model = write_model(SUBTRACT)
        assert_refused("run", model, *inputs.split(), code=BAD_ARGUMENT, words=words)

    @pytest.mark.parametrize("content", [b"GIF89a", b"\x89PNG\r\n\x1a\n\0\0"])
    def test_damaged_input(self, content: bytes) -> None:
        Path("bad").write_bytes(content)
        assert_refused("run", DEMO / "model.onnx", "bad", code=BAD_FILE, words=["'bad'", "PNG"])


class TestInspect:
    def test_describes_a_model(self) -> None:
        model = write_model(
            """(float[batch, 2] x) => (float[batch, 3] y) <float[2, 3] w = {1, 2, 3, 4, 5, 6}>
            { t = MatMul(x, w) y = Relu(t) }"""
        )
        assert "x: float32[batch, 2]" in tiercel("inspect", model).stdout
        described = report("inspect", "--shape", "x=5x2", model)
        assert described["inputs"][0]["shape"] == ["batch", 2]
        assert described["operators"] == {"MatMul": 1, "Relu": 1}
        assert (described["weight_count"], described["weight_bytes"]) == (6, 24)
        assert described["flops"] == 2 * 5 * 2 * 3
        assert described["unsupported"] == []

    def test_lists_everything_unsupported(self) -> None:
        reasons = " ".join(report("inspect", write_model(UNKNOWN_OPERATORS))["unsupported"])
        assert "Warp" in reasons
        assert "Weft" in reasons

    @pytest.mark.parametrize(
        ("shape", "word"), [("z=1x2", "'z'"), ("x=1x3", "[1, 3]"), ("x=1x", "'1x'"), ("x=-1", "-1")]
    )
    def test_wrong_shape(self, shape: str, word: str) -> None:
        model = write_model(identity("float[n, 2]"))
        assert_refused("inspect", model, "--shape", shape, code=BAD_ARGUMENT, words=[word])


class TestBench:
    def test_measures(self) -> None:
        measured = report("bench", DEMO / "model.onnx", "--runs", "7", "--threads", "1")
        assert (measured["runs"], measured["threads"]) == (7, 1)
        latency = measured["latency_ms"]
        assert 0 < latency["minimum"] <= latency["p50"] <= latency["p99"] <= latency["maximum"]
        assert min(measured["load_ms"], measured["compile_ms"], measured["first_run_ms"]) > 0
        assert measured["peak_memory_bytes"] > 2**20
        assert measured["inputs"][0]["shape"] == [1, 1, 28, 28]

    def test_free_sizes_need_a_shape(self) -> None:
        model = write_model(identity("float[batch, width]"))
        assert_refused("bench", model, code=BAD_ARGUMENT, words=["--shape x="])
        assert "float32[2, 5], generated" in tiercel("bench", model, "--shape", "x=2x5").stdout


class TestTest:
    @pytest.mark.parametrize(
        ("found", "expected", "passes"),
        [
            ([100, 0.09], floats([100, 0]), True),
            ([100, 0.11], floats([100, 0]), False),
            ([0, 1e-9], floats([0, 0]), False),
            ([np.nan, np.inf], floats([np.nan, np.inf]), True),
            ([np.nan, 1], floats([1, 1]), False),
            ([1, 1], floats([np.nan, 1]), False),
            ([np.inf, 1], floats([-np.inf, 1]), False),
            ([np.inf, 5], floats([np.inf, 1]), False),
            ([1, 1], floats([[1, 1]]), False),
            ([1, 1], np.array([1, 1], np.float64), False),
        ],
    )
    def test_floats(self, found: list[float], expected: NDArray[Any], passes: bool) -> None:
        folder = write_folder("f", identity("float[2]"), [floats(found)], [expected])
        assert report("test", folder, code=0 if passes else TEST_FAILED)["passed"] == int(passes)

    def test_integers_match_exactly(self) -> None:
        large = np.array([2**60], np.int64)
        folder = write_folder("f", identity("int64[1]"), [large], [large + 1])
        assert f"expected {2**60 + 1}" in tiercel("test", folder, code=TEST_FAILED).stdout

    def test_tolerance_file(self) -> None:
        folder = write_folder("f", SUBTRACT, [floats([3, 2]), floats([1, 1])], [floats([2, 1.1])])
        tiercel("test", folder, code=TEST_FAILED)
        (folder / "tolerance.txt").write_text("6e-2\r\n")
        assert report("test", folder)["folders"][0]["error"] == pytest.approx(0.05)
        (folder / "tolerance.txt").write_text("0,06")
        assert "found '0,06'" in tiercel("test", folder, code=TEST_FAILED).stdout

    def test_sequences(self) -> None:
        graph = "(float[1] x) => (seq(float[1]) y) { y = SequenceConstruct(x, x) }"
        one = floats([1])
        folders = [
            write_folder("right", graph, [one], [[one, one]]),
            write_folder("short", graph, [one], [[one]]),
            write_folder("wrong", graph, [one], [[one, one + 1]]),
        ]
        verdicts = report("test", *folders, code=TEST_FAILED)["folders"]
        assert [verdict["passed"] for verdict in verdicts] == [True, False, False]

    def test_goes_on_after_broken_folders(self) -> None:
        graph = identity("float[1]")
        Path("no_data").mkdir()
        write_model(graph, "no_data/model.onnx")
        write_folder("no_output", graph, [floats([1])], [])
        write_folder("good", graph, [floats([1])], [floats([1])])
        text = tiercel("test", "absent", "no_data", "no_output", "good", code=TEST_FAILED).stdout
        assert "expected a test_data_set_N folder" in text
        assert "expected 1 output_N.pb, found 0" in text
        assert text.endswith("1 passed, 3 failed\n")
