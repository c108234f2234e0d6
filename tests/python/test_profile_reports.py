"""`tiercel profile` and its four reports. The page is also run if Chromium is installed."""

import json
import os
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest

import command
import tiercel
from command import BAD_ARGUMENT, BAD_FILE, assert_refused, report
from one_node import parse_model
from places import DEMO

MARKUP = '</script>"=1+1'

# A node's name in the file, in JSON, in the table, and as the page shows it.
NAMES = [
    (MARKUP.encode(), MARKUP, MARKUP, MARKUP),
    (b"<!--<script><img src=x>&lt;{{data}}", *["<!--<script><img src=x>&lt;{{data}}"] * 3),
    (b"a\x1b[2J\n\0b", "a\x1b[2J\n\0b", r"a\x1b[2J\x0a\x00b", r"a\u001b[2J\u000a\u0000b"),
    (b"c\xff\xc3", "c\ufffd\ufffd", r"c\xff\xc3", "c\ufffd\ufffd"),
    ("\u5c42\u202e".encode(), "\u5c42\u202e", "\u5c42\\u202e", "\u5c42\\u202e"),
]
_, IN_JSON, IN_TABLE, ON_PAGE = (list(column) for column in zip(*NAMES, strict=True))


class Page(HTMLParser):
    """Each start tag, with its attributes and the text that follows it."""

    def __init__(self, text):
        super().__init__()
        self.elements = []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.elements.append([tag, dict(attrs), ""])

    def handle_data(self, data):
        if self.elements:
            self.elements[-1][2] += data

    def texts(self, tag):
        return [text.strip() for name, _, text in self.elements if name == tag]


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    """A folder with the reports of a chain of nodes that have the awkward names."""
    folder = tmp_path_factory.mktemp("reports")
    nodes = " ".join(f"v{index + 1} = Sin(v{index})" for index in range(len(NAMES)))
    model = parse_model(f"g (float[N,64] v0) => (float[N,64] v{len(NAMES)}) {{ {nodes} }}")
    # Protobuf refuses to write a name that is not UTF-8, so each takes the place of a filler.
    fillers = ["VWXYZ"[index] * len(name[0]) for index, name in enumerate(NAMES)]
    for node, filler in zip(model.graph.node, fillers, strict=True):
        node.name = filler
    content = model.SerializeToString()
    for filler, name in zip(fillers, NAMES, strict=True):
        content = content.replace(filler.encode(), name[0])
    (folder / "model.onnx").write_bytes(content)
    files = ["--trace", folder / "trace.json", "--html", folder / "page.html"]
    done = command.tiercel("profile", folder / "model.onnx", "--runs", "2", *files)
    (folder / "table.txt").write_text(done.stdout)
    return folder


def test_names_stay_text_in_the_table(reports):
    rows = [line for line in (reports / "table.txt").read_text().split("\n") if "->" in line]
    assert [row.split()[-1] for row in rows] == [name.split()[-1] for name in IN_TABLE]


def test_names_stay_text_in_json_and_the_trace(reports):
    steps = report("profile", reports / "model.onnx")["steps"]
    assert [step["nodes"] for step in steps] == [[name] for name in IN_JSON]
    events = json.loads((reports / "trace.json").read_text(encoding="ascii"))
    assert [event["name"] for event in events if event["cat"] == "Node"] == IN_JSON * 3


def test_the_page_holds_names_as_data_and_needs_no_other_file(reports):
    text = (reports / "page.html").read_text(encoding="ascii")
    page = Page(text)
    data, _code = page.texts("script")
    assert [step["nodes"][0] for step in json.loads(data)["steps"]] == IN_JSON
    assert json.loads(data)["ceilings"]["gflop_per_s"] > 0
    assert not any({"src", "href"} & set(attributes) for _, attributes, _ in page.elements)
    assert "://" not in text
    assert str(reports) not in text


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_draws_the_page_and_shows_names_as_text(reports, tmp_path):
    # The sandbox cannot start as root, and the sanitizers' runtime is not for the browser.
    browser = ["chromium", "--headless", "--no-sandbox", f"--user-data-dir={tmp_path}"]
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    done = subprocess.run(
        [*browser, *offline, "--dump-dom", (reports / "page.html").as_uri()],
        env={name: value for name, value in os.environ.items() if name != "LD_PRELOAD"},
        capture_output=True,
        encoding="utf-8",
        timeout=300,
        check=True,
    )
    page = Page(done.stdout)
    assert set(ON_PAGE) <= set(page.texts("td"))
    assert len(page.texts("circle")) == len(NAMES)
    assert len(page.texts("option")) == 3
    assert len(page.texts("script")) == 2
    assert not page.texts("img")


def test_the_names_of_intervals_and_models_stay_text():
    model = parse_model("g (float[1] x) => (float[1] y) { y = Neg(x) }")
    model.graph.name = MARKUP + "\x1b"
    profiler = tiercel.Profiler()
    options = tiercel.SessionOptions(profiler=profiler)
    session = tiercel.InferenceSession(model.SerializeToString(), options)
    with profiler.interval(MARKUP + "\x1b"):
        session.run(None, {"x": np.ones(1, np.float32)})
    assert profiler.report().count(MARKUP + r"\x1b") == 2
    data = json.loads(Page(profiler.report("html")).texts("script")[0])
    assert data["intervals"][-1]["name"] == data["sessions"][0]["model"] == MARKUP + "\x1b"


def test_the_command_reports_phases_and_agrees_with_inspect_on_the_work():
    found = report("profile", DEMO / "model.onnx", DEMO / "sample.png", "--runs", "4")
    phases = {interval["name"]: interval["wall_ms"]["count"] for interval in found["intervals"]}
    assert phases == {"load": 1, "compile": 1, "bind": 1, "first run": 1, "later runs": 4}
    assert {step["wall_ms"]["count"] for step in found["steps"]} == {4}
    summary = report("inspect", DEMO / "model.onnx")
    products = [step for step in found["steps"] if step["op"] in ("Conv", "MatMul")]
    assert sum(step["flops"] for step in products) == summary["flops"]


def test_free_sizes_come_from_the_shape_option(reports):
    found = report("profile", reports / "model.onnx", "--shape", "7x64")
    assert found["steps"][0]["inputs"] == [{"dtype": "float32", "shape": [7, 64]}]


def test_a_report_that_cannot_be_written_leaves_nothing(tmp_path):
    assert_refused(
        "profile",
        DEMO / "model.onnx",
        "--html",
        tmp_path / "a" / "b.html",
        code=BAD_FILE,
        words=["no folder"],
    )
    assert_refused(
        "profile",
        DEMO / "model.onnx",
        "--trace",
        tmp_path,
        code=BAD_FILE,
        words=["found the folder"],
    )
    (tmp_path / "taken").mkdir()
    with pytest.raises(tiercel.Error, match="cannot write"):
        tiercel.Profiler().save(tmp_path / "taken", "html")
    assert list(tmp_path.iterdir()) == [tmp_path / "taken"]


def test_an_input_that_is_taken_for_the_report_is_kept(tmp_path):
    (tmp_path / "cat.png").write_bytes(b"kept")
    assert_refused(
        "profile",
        DEMO / "model.onnx",
        "--html",
        tmp_path / "cat.png",
        code=BAD_ARGUMENT,
        words=["overwritten"],
    )
    assert (tmp_path / "cat.png").read_bytes() == b"kept"
