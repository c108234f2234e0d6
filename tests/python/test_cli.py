"""The `tiercel` command, as a user runs it."""

from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.typing import ArrayLike, NDArray
from onnx import numpy_helper
from PIL import Image

from command import (
    BAD_ARGUMENT,
    BAD_FILE,
    TEST_FAILED,
    UNSUPPORTED,
    assert_refused,
    identity,
    parse,
    report,
    tiercel,
    write_array,
    write_model,
)

ROOT = Path(__file__).resolve().parents[2]
DEMO = ROOT / "examples" / "demo"
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is absent")

pytestmark = pytest.mark.usefixtures("scratch_folder")

SUBTRACT = "(float[2] a, float[2] b) => (float[2] y) { y = Sub(a, b) }"
SCORES = "map(string, double)"
UNKNOWN_OPERATORS = "(float[2] x) => (float[2] y) { t = acme.Warp(x) y = acme.Weft(t) }"


def floats(values: ArrayLike) -> NDArray[np.float32]:
    return np.array(values, np.float32)


def write_picture(path: str = "picture.png") -> str:
    Image.new("RGB", (8, 4), (51, 102, 255)).save(path, "PNG")
    return path


def write_folder(name: str, graph: str, inputs: list[Any], outputs: list[Any]) -> Path:
    data_set = Path(name, "test_data_set_0")
    data_set.mkdir(parents=True)
    write_model(graph, f"{name}/model.onnx")
    for prefix, values in (("input", inputs), ("output", outputs)):
        for index, value in enumerate(values):
            write_value(data_set / f"{prefix}_{index}.pb", value)
    return Path(name)


def write_value(path: str | Path, value: Any) -> str | Path:
    Path(path).write_bytes(to_proto(value).SerializeToString())
    return path


def to_proto(value: Any) -> Any:
    """A tuple stands for an optional, with one item or none."""
    if isinstance(value, dict):
        proto = onnx.MapProto(values=to_proto(list(value.values())))
        if all(isinstance(key, str) for key in value):
            proto.key_type = onnx.TensorProto.STRING
            proto.string_keys.extend(key.encode() for key in value)
        else:
            proto.key_type = onnx.TensorProto.INT64
            proto.keys.extend(value)
        return proto
    if not isinstance(value, list | tuple):
        return numpy_helper.from_array(np.asarray(value))
    proto = onnx.SequenceProto() if isinstance(value, list) else onnx.OptionalProto()
    for item in map(to_proto, value):
        kind = item.DESCRIPTOR.name.removesuffix("Proto").lower()
        proto.elem_type = getattr(proto, kind.upper())
        if isinstance(value, list):
            getattr(proto, f"{kind}_values").append(item)
        else:
            getattr(proto, f"{kind}_value").CopyFrom(item)
    return proto


class TestUsage:
    @pytest.mark.parametrize(
        "subcommand",
        ["run", "inspect", "compile", "bench", "profile", "diff", "test", "operators", "devices"],
    )
    def test_help(self, subcommand: str) -> None:
        assert subcommand in tiercel("--help").stdout
        text = tiercel(subcommand, "--help").stdout
        assert "--json" in text
        assert "Exit codes" in text

    def test_no_subcommand(self) -> None:
        assert_refused(code=BAD_ARGUMENT, words=["expected a subcommand"])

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


class TestValues:
    @pytest.mark.parametrize(
        ("declared", "array"),
        [
            ("string[]", np.array([["猫", "", "a\0b"], ["\U0001f408", "\udcff", "x"]])),
            ("string[]", np.array([["a", "bc", "d"], ["e", "f", "é"]], ">U2", order="F")),
            ("string[]", np.array("scalar")),
            ("string[]", np.empty((0, 2), "U3")),
            ("complex64[]", np.array([1 + 2j, -3j], ">c8")),
            ("complex128[]", np.array([[1 + 2j, 3], [4, 5j]], order="F")),
        ],
    )
    def test_npy_round_trip(self, declared: str, array: NDArray[Any]) -> None:
        tiercel("run", write_model(identity(declared)), write_array("x.npy", array), "-o", "y.npy")
        saved = np.load("y.npy")
        assert (saved.shape, saved.tolist()) == (array.shape, array.tolist())

    def test_byte_strings_are_utf8(self) -> None:
        array = write_array("x.npy", np.array(["é".encode(), b"a"]))
        output = report("run", write_model(identity("string[2]")), array)["outputs"][0]
        assert output["first_values"] == ["é", "a"]

    @pytest.mark.parametrize(
        ("declared", "array"),
        [
            ("string[]", np.array(["ends in \0"], object)),
            ("int4[]", np.array([-8, 7, 1], ml_dtypes.int4)),
            ("float8e5m2[]", np.array([0.5, -2], ml_dtypes.float8_e5m2)),
        ],
    )
    def test_what_npy_cannot_hold_is_saved_as_pb(self, declared: str, array: NDArray[Any]) -> None:
        arguments = ["run", write_model(identity(declared)), write_value("x.pb", array), "-o"]
        assert_refused(*arguments, "y.npy", code=UNSUPPORTED, words=[".pb"])
        tiercel(*arguments, "out")
        assert onnx.load_tensor("out/y.pb") == to_proto(array)

    @pytest.mark.parametrize(
        ("declared", "value", "text", "listed"),
        [
            ("int4[]", np.array([-8, 7], ml_dtypes.int4), "-8 7", [-8, 7]),
            ("float8e4m3fn[]", np.array([0.5], ml_dtypes.float8_e4m3fn), "0.5", [0.5]),
            ("complex64[]", np.complex64([1 - 2j]), "1-2i", [[1, -2]]),
            ("string[]", ['\x1b"{}', "1", "NaN"], r'"\x1b\"{}" "1" "NaN"', ['\x1b"{}', "1", "NaN"]),
        ],
    )
    def test_elements_are_shown(self, declared: str, value: Any, text: str, listed: Any) -> None:
        arguments = ["run", write_model(identity(declared)), write_value("x.pb", np.array(value))]
        assert tiercel(*arguments).stdout.splitlines()[-1] == f"  {text}"
        assert report(*arguments)["outputs"][0]["first_values"] == listed

    def test_maps_are_shown_and_saved(self) -> None:
        rows = write_value("x.pb", [{"b\n": floats(0.5), "1": floats(2)}])
        arguments = ["run", write_model(identity("seq(map(string, float))")), rows]
        assert tiercel(*arguments).stdout.endswith('map of 2\n  "b\\n": 0.5, "1": 2\n')
        [row] = report(*arguments, "-o", "out")["outputs"][0]["elements"]
        assert (row["keys"], row["values"]) == (["b\n", "1"], [0.5, 2])
        assert np.load("out/y.0.keys.npy").tolist() == ["b\n", "1"]
        assert np.load("out/y.0.values.npy").tolist() == [0.5, 2]

    def test_nested_values_are_shown(self) -> None:
        model = write_model(identity("map(int64, seq(optional(float[])))"))
        arguments = ["run", model, write_value("x.pb", {7: [(), (floats([3]),)]})]
        assert "y[7][0]: no value\noutput y[7][1]: float32[1]\n  3" in tiercel(*arguments).stdout
        [values] = report(*arguments)["outputs"][0]["values"]
        assert [element["kind"] for element in values["elements"]] == ["nothing", "tensor"]
        declared = report("inspect", model)["inputs"][0]
        assert declared["key_dtype"] == "int64"
        assert declared["element"]["element"]["element"]["dtype"] == "float32"

    def test_an_optional_is_left_out_or_given_in_any_form(self) -> None:
        model = write_model(identity("optional(float[1])"))
        one = floats([1])
        absent = [[], [write_value("none.pb", ())]]
        present = [
            write_value("some.pb", (one,)),
            write_value("x.pb", one),
            write_array("x.npy", one),
        ]
        for files in absent:
            assert report("run", model, *files)["outputs"][0]["kind"] == "nothing"
        for file in present:
            assert report("run", model, file)["outputs"][0]["first_values"] == [1]
        assert report("bench", model, "--runs", "1")["inputs"] == []
        assert report("bench", model, "--runs", "1", "--shape", "1")["inputs"][0]["shape"] == [1]

    @pytest.mark.parametrize(
        ("declared", "texts", "shape"),
        [
            ("string", ["a=b"], []),
            ("string[]", ["[a,b]", ""], [2]),
            ("string[n, m]", ["a", "b"], [2, 1]),
            ("string[2, n]", ["a", "b", "c", "-d"], [2, 2]),
        ],
    )
    def test_text(self, declared: str, texts: list[str], shape: list[int]) -> None:
        for prefix in ("", "x="):
            flags = [word for text in texts for word in ("--text", prefix + text)]
            output = report("run", write_model(identity(declared)), *flags)["outputs"][0]
            assert (output["shape"], output["first_values"]) == (shape, texts)

    def test_text_beside_files(self) -> None:
        model = write_model(
            """(string[1] s, float[1] x) => (string[1] t, float[1] y)
            { t = Identity(s) y = Identity(x) }"""
        )
        array = write_array("x.npy", floats([4]))
        outputs = report("run", model, "--text", "x=1", array)["outputs"]
        assert [output["first_values"] for output in outputs] == [["x=1"], [4]]
        assert "string[1], generated" in tiercel("bench", model, "--runs", "1").stdout
        too_many = ["--text", "a", "--text", "b", array]
        assert_refused("run", model, *too_many, code=BAD_ARGUMENT, words=["string[1]", "found 2"])
        numeric = write_model(SUBTRACT)
        assert_refused("run", numeric, "--text", "a=1", code=BAD_ARGUMENT, words=["strings (none)"])

    @pytest.mark.parametrize(
        ("declared", "value", "words"),
        [
            ("seq(float[])", floats([1]), ["SequenceProto"]),
            ("seq(float[])", [[floats([1])]], ["item 0", "found a sequence"]),
            ("map(int64, float)", [floats([1])], ["MapProto"]),
            ("optional(seq(float[]))", [[], []], ["OptionalProto"]),
        ],
    )
    def test_file_of_another_kind(self, declared: str, value: Any, words: list[str]) -> None:
        arguments = [write_model(identity(declared)), write_value("x.pb", value)]
        assert_refused("run", *arguments, code=BAD_FILE, words=["x.pb", *words])

    def test_damaged_files(self) -> None:
        model = write_model(identity("map(int64, float)"))
        whole = to_proto({1: floats(1), 2: floats(2)}).SerializeToString()
        for content, word in [
            (whole[:-1], "truncated"),
            (whole.replace(b"\x18\x02", b"\x18\x01"), "distinct"),
            (whole.replace(b"\x18\x02", b""), "each of 1 keys"),
        ]:
            Path("x.pb").write_bytes(content)
            assert_refused("run", model, "x.pb", code=BAD_FILE, words=["x.pb", word])
        model = write_model(identity("string[]"))
        objects = write_array("x.npy", np.array(["a"], object))
        assert_refused("run", model, objects, code=UNSUPPORTED, words=["astype(str)"])
        surrogate = write_array("x.npy", np.array(["\ud800"]))
        assert_refused("run", model, surrogate, code=BAD_FILE, words=["U+D800"])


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
        assert [path.name for path in saved] == ["___y.npy", "___y-2.npy", "___Y-3.npy"]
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

    @pytest.mark.parametrize(
        ("declared", "found", "expected", "failure"),
        [
            ("string[]", np.array(["a"]), np.array(["a"]), ""),
            ("string[]", np.array(["a"]), np.array(["a "]), 'expected "a ", found "a"'),
            ("complex64[]", np.complex64([9 + 1j]), np.complex64([9 + 1.001j]), ""),
            ("complex64[]", np.complex64([0, 1j]), np.complex64([0, 2j]), "element 1"),
            ("optional(float[])", (), (), ""),
            ("optional(float[])", (), (floats([1]),), "expected tensor, found nothing"),
            (SCORES, {"a": 1.0, "b": 1e-6}, {"b": 2e-6, "a": 1.0}, ""),
            (SCORES, {"a": 1.0, "b": 2.0}, {"b": 1.0, "a": 2.0}, 'key "b": expected 1, found 2'),
            (SCORES, {"a": 1.0}, {"b": 1.0}, 'expected the key "b"'),
            (SCORES, {"a": 1.0, "b": 1.0}, {"a": 1.0}, "map of 1 string keys"),
            (SCORES, {"a": 1.0}, {"a": np.ones(1)}, "found a map of scalars"),
            (SCORES, {}, {}, ""),
            ("map(int64, seq(int64[]))", {1: [2], 3: []}, {3: [], 1: [2]}, ""),
            ("map(int64, seq(int64[]))", {1: [2]}, {1: [4]}, "key 1: item 0: element 0"),
        ],
    )
    def test_other_values(self, declared: str, found: Any, expected: Any, failure: str) -> None:
        folder = write_folder("f", identity(declared), [found], [expected])
        assert failure in tiercel("test", folder, code=TEST_FAILED if failure else 0).stdout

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


def test_a_memory_limit_has_units_and_may_have_a_fraction() -> None:
    model = write_model("(int64[1] n) => (float[] y) { y = ConstantOfShape(n) }")
    arguments = ["run", model, "1000000", "--memory-limit"]
    tiercel(*arguments, "0.01GB")
    tiercel(*arguments, "8 MiB")
    tiercel(*arguments, "8Mi")
    assert_refused(*arguments, "3.5mb", code=5, words=["limit"])
    for wrong in ["0", "-1GB", "1e30", "2 pages"]:
        assert_refused(*arguments, wrong, code=BAD_ARGUMENT, words=["--memory-limit"])
