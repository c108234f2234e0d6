"""Numbers for the `tiercel` command, from text files and from the command line."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest

from command import (
    BAD_ARGUMENT,
    BAD_FILE,
    UNSUPPORTED,
    assert_refused,
    identity,
    report,
    tiercel,
    write_model,
)

pytestmark = pytest.mark.usefixtures("scratch_folder")

TABLE = [[1.5, -2, 3], [4, 5.25, 6000]]


def write(content: str | bytes, name: str = "x.csv") -> str:
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def read(declared: str, *arguments: str | Path) -> Any:
    tiercel("run", write_model(identity(declared)), *arguments, "--output", "y.npy")
    return np.load("y.npy").tolist()


@pytest.mark.parametrize(
    "content",
    [
        "1.5,-2,3\n4,5.25,6000\n",
        "1.5, -2, +3\r\n4, 5.25, 6e3",
        "1.5,-2,3\r4,5.25,6E+03\r",
        "1,5;-2;3\n4;5,25;6000\n",
        "1,5;-2;3\n4;5,25;6.000,00\n",
        "1,5;-2;3\n4;5,25;6\u00a0000\n",
        "a,b,c,index\n1.5,-2,3,0.0\n4,5.25,6000,1.0\n",
        "1.5;-2;3\n4;5.25;6000\n",
        "1,5\t-2\t3\n4\t5,25\t6000\n",
        "  1.5   -2  3\n  4  5.25  6000\n",
        "1,5 -2 3\n4 5,25 6000\n",
        "1.5 | \u22122 | 3\n4 | 5.25 | 6000\n",
        '"1.5","-2","3"\n"4","5.25","6,000"\n',
        '"1,5",-2,3\n4,"5,25",6000\n',
        "\ufeff\n1.5,-2,3,\n\n,,,\n4,5.25,6000,\n\n",
        ",1.5,-2,3\n,4,5.25,6000\n",
        "Results of 2024; second try\n\nwidth,height,1st depth\n1.5,-2,3\n4,5.25,6000\n",
        "2024 results,,\na,b,c\n1.5,-2,3\n4,5.25,6000\n",
        "sep=;\na;b;c\n1,5;-2;3\n4;5,25;6000\n",
        "# 1,2,3\n1.5,-2,3 # first\n// none\n% none\n4,5.25,6000\n",
        ",0,1,2\n0,1.5,-2,3\n1,4,5.25,6000\n",
        '"","a","b","c"\n"1",1.5,-2,3\n"2",4,5.25,6000\n',
        "[[1.5, -2, 3],\n [4, 5.25, 6000]]\n",
        "[[ 1.5 -2.  3. ]\n [ 4.  5.25  6000. ]]",
        "Größe\tb\tc\r\n1.5\t-2\t3\r\n4\t5.25\t6000\r\n".encode("utf-16"),
        "\ufeff1.5,-2,3\n4,5.25,6000".encode("utf-16-be"),
        "Größe,b,c\n1.5,-2,3\n4,5.25,6000".encode("cp1252"),
    ],
)
def test_tables_as_people_save_them(content: str | bytes) -> None:
    assert read("float[n, m]", write(content)) == TABLE


@pytest.mark.parametrize(
    ("declared", "content", "shape"),
    [
        ("float[1, 2, 3]", "1,2,3,4\n5,6", (1, 2, 3)),
        ("float[n, 3]", "1,2,3,4,5,6", (2, 3)),
        ("float[n, 3]", "1\n2\n3\n4\n5\n6", (2, 3)),
        ("float[n, 2, 3]", "1,2,3\n4,5,6", (1, 2, 3)),
        ("float[n, m]", "1,2,3,4,5,6", (1, 6)),
        ("float[n, 2]", "1,2\n3,4\n5,6", (3, 2)),
        ("float[1, 1, h, w]", "1,2,3\n4,5,6", (1, 1, 2, 3)),
        ("float[n]", "value\n1\n2\n3\n4\n5\n6", (6,)),
        ("float[1, n]", "Index,Value\n0,1\n1,2\n2,3\n3,4\n4,5\n5,6\n", (1, 6)),
        ("float[]", "1,2\n3,4\n5,6", (3, 2)),
    ],
)
def test_shape_follows_type_and_rows(declared: str, content: str, shape: tuple[int, ...]) -> None:
    assert read(declared, write(content, "x")) == np.arange(1, 7).reshape(shape).tolist()


@pytest.mark.parametrize(
    ("declared", "content", "words"),
    [
        ("float[n, m]", "1\n2\n3", ["ambiguous", "[1, 3]", "[3, 1]", "--shape x="]),
        ("float[n]", "1,5\n2,25", ["2 rows of 2", "commas are decimal"]),
        ("float[2]", "1,5\n2,25", ["4 numbers", "commas are decimal"]),
        ("float[n, 2]", "1,234\t2\n3\t4", ["line 1", '"1,234"', "thousands"]),
        ("float[n, 2]", "1;2\n3;5.000", ["line 2", '"5.000"', "thousands"]),
        ("float[n]", "Index,Value\n0,\n1,", ["line 2", "empty cell"]),
        ("float[n, 2]", "1,5;2\n3.5;4", ['"1,5" in line 1', '"3.5" in line 2']),
        ("float[n, 2]", "1,2,3\n4,5,6", ["2 rows of 3", "--shape"]),
        ("float[3, 2]", "1,2,3\n4,5,6", ["swapped"]),
        ("float[n, 2]", "1,2\n3,\n4,\n", ["2 in line 1 and 1 in line 2"]),
        ("float[n, 3]", "1,2,3\n4,,6", ["line 2", "empty cell"]),
        ("float[n, 2]", "l.5,2\n3,4", ["line 1", '"l.5"']),
        ("float[n]", "1.5x\n2", ["line 1", '"1.5x"']),
        ("float[n]", "NA\n2", ["line 1", '"NA"']),
        ("float[n]", "1\n#N/A\n2", ["line 2", "#N/A"]),
        ("float[n, 2]", "1,2\nTotal,2", ["line 2", "Total"]),
        ("float[n]", "Index,Value\n0,1\n2,3\n1,2", ["line 3", "index column"]),
        ("int64[n]", "1.23457E+18", ["int64", "1.23457E+18"]),
    ],
)
def test_ambiguity_is_named(declared: str, content: str, words: list[str]) -> None:
    arguments = ["run", write_model(identity(declared)), write(content)]
    assert_refused(*arguments, code=BAD_ARGUMENT, words=["x.csv", *words])


def test_says_what_it_left_out() -> None:
    text = tiercel("run", write_model(identity("float[n]")), write("Index;Value\n0;1,5")).stdout
    assert "after the heading in line 1, without the index column, with decimal commas" in text


def test_a_huge_cell_is_refused_without_hanging() -> None:
    content = "1;2\n3;" + "4\u00a0" * 3_000_000 + "5"
    arguments = ["run", write_model(identity("float[n, 2]")), write(content)]
    assert_refused(*arguments, code=BAD_ARGUMENT, words=["line 2"])


def test_files_without_numbers() -> None:
    model = write_model(identity("float[n]"))
    assert_refused("run", model, write("\n"), code=BAD_FILE, words=["no data"])
    assert_refused("run", model, write(b"1\0,\0002\0"), code=BAD_FILE, words=["byte order mark"])
    assert_refused("run", model, write(b"\xff\xfe1\0,"), code=BAD_FILE, words=["UTF-16"])
    assert_refused("run", model, "1.csv", code=BAD_FILE, words=["No such file"])
    with Path("x.csv").open("wb") as file:
        file.truncate(2**27 + 1)
    assert_refused("run", model, "x.csv", code=UNSUPPORTED, words=["128.0 MiB", ".npy"])


@pytest.mark.parametrize(
    ("declared", "arguments", "expected"),
    [
        ("float[3]", ["x=1,2,3"], [1, 2, 3]),
        ("float[n, m]", ["-1, 2 3"], [[-1, 2, 3]]),
        ("float[n, m]", ["x=[[1,2],[3,4]]"], [[1, 2], [3, 4]]),
        ("float[1, n, m]", ["[[1,2],[3,4]]"], [[[1, 2], [3, 4]]]),
        ("float[n, m]", ["1,2,3,4", "--shape", "2x2"], [[1, 2], [3, 4]]),
        ("float[n]", ["[]"], []),
        ("float[n]", ["-.5,1"], [-0.5, 1]),
        ("float[n]", ["-inf"], [-np.inf]),
        ("int64", ["x=16000"], 16000),
        ("int64[2]", ["x=9007199254740993,-9223372036854775808"], [2**53 + 1, -(2**63)]),
        ("uint64[1]", ["x=18446744073709551615"], [2**64 - 1]),
        ("int8[2]", ["x=1.000e+02,-128"], [100, -128]),
        ("bool[4]", ["x=true,FALSE,1,0"], [True, False, True, False]),
        ("float16[3]", ["x=-inf,Infinity,1e-999"], [-np.inf, np.inf, 0]),
        ("double[2]", ["x=NaN,0.1"], [np.nan, 0.1]),
    ],
)
def test_numbers_on_the_command_line(declared: str, arguments: list[str], expected: Any) -> None:
    np.testing.assert_equal(read(declared, *arguments), expected)


@pytest.mark.parametrize(
    ("declared", "argument", "word"),
    [
        ("uint8[1]", "256", "uint8"),
        ("uint64[1]", "-1", "uint64"),
        ("int32[1]", "1.5", '"1.5"'),
        ("bool[1]", "2", "true, false"),
        ("float16[1]", "70000", "float16"),
        ("double[2]", "1,1e999", "1e999"),
        ("float[n]", "1,,2", "expected a number"),
        ("float[n]", "1,5;2,5", '"5;2"'),
        ("float[n, m]", "[[1,2],[3]]", "list of 2"),
        ("float[n, m]", "[[1],2]", "expected '['"),
        ("float[n, m]", "[1,[2]]", "expected a number"),
        ("float[n]", "[1,2", "expected ']'"),
        ("float[n]", "[" * 1000, "expected a number"),
        ("float[3, 2]", "[[1,2,3],[4,5,6]]", "[2, 3]"),
    ],
)
def test_wrong_numbers(declared: str, argument: str, word: str) -> None:
    model = write_model(identity(declared))
    assert_refused("run", model, f"x={argument}", code=BAD_ARGUMENT, words=["'x'", word])


def test_bench_reads_them_too() -> None:
    model = write_model("(float[n] a, float[1] b) => (float[n] y) { y = Sub(a, b) }")
    inputs = report("bench", model, write("1 2 3"), "--runs", "1")["inputs"]
    assert [(value["shape"], value["files"]) for value in inputs] == [([3], ["x.csv"]), ([1], [])]


@pytest.mark.parametrize(("name", "best"), [("kitten_224", 281), ("fish", 0)])
def test_winmlrunner_inputs(shared: Path, name: str, best: int) -> None:
    model = shared / "models/squeezenet_fp32/model.onnx"
    tiercel("run", model, shared / f"media/{name}.csv", "--output", "y.npy")
    assert np.load("y.npy").argmax() == best


def test_winmlrunner_outputs(shared: Path) -> None:
    path = shared / "media/Squeezenet_fish_input_CPU.csv"
    expected = np.loadtxt(path, np.float32, delimiter=",", skiprows=1)[:, 1]
    assert read("float[1, 1000]", path) == [expected.tolist()]
