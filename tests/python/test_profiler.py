"""What the profiler records: phases, intervals, steps and their work."""

import gc
import json
import mmap
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tiercel
from one_node import make_feeds, make_node_model, parse_model
from places import EXAMPLES

NEGATE = "g (float[N] x) => (float[N] y) { y = Neg(x) }"
LOOP = """g (int64 n, float[4] x) => (float[4] y) {
    t = Loop(n, , x) <body = b (int64 i, bool go, float[4] s) => (bool on, float[4] next) {
        on = Identity(go)
        two = Constant<value = int64 {2}>()
        early = Less(i, two)
        next = If(early) <then_branch = a () => (float[4] p) { p = Sin(s) },
                          else_branch = c () => (float[4] q) { q = Cos(s) }>
    }>
    y = Neg(t)
}"""


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def open_session(model, **options):
    model = parse_model(model) if isinstance(model, str) else model
    return tiercel.InferenceSession(model.SerializeToString(), tiercel.SessionOptions(**options))


def profiled(model):
    profiler = tiercel.Profiler()
    return profiler, open_session(model, profiler=profiler)


def counts(profiler):
    return {interval["name"]: interval["wall_ms"]["count"] for interval in profiler.intervals()}


def test_phases_have_every_cpu_counter_and_no_gpu_counter():
    profiler, session = profiled(NEGATE)
    binding = session.io_binding()
    binding.bind_cpu_input("x", ones(3))
    binding.bind_output("y")
    for _ in range(4):
        session.run_with_iobinding(binding)
    assert list(counts(profiler)) == ["load", "compile", "bind", "first run", "later runs"]
    assert counts(profiler)["later runs"] == 3
    for interval in profiler.intervals():
        assert interval["gpu_ms"] is None
        assert interval["gpu_bytes"] is None
        assert interval["wall_ms"]["minimum"] > 0
        for name in ("wall_ms", "cpu_percent", "resident_bytes"):
            assert interval[name]["minimum"] <= interval[name]["mean"] <= interval[name]["maximum"]


def test_an_interval_sees_memory_come_and_go():
    profiler = tiercel.Profiler()
    size = 32 << 20
    with profiler.interval("memory"):
        block = mmap.mmap(-1, size)
        np.frombuffer(block, np.uint8).fill(1)
    with profiler.interval("memory"):
        block.close()
    change = profiler.intervals()[0]["resident_bytes"]
    assert change["maximum"] > 0.9 * size
    assert change["minimum"] < -0.9 * size


def test_intervals_nest_and_end_with_an_exception():
    profiler = tiercel.Profiler()
    with pytest.raises(KeyError), profiler.interval("outer"), profiler.interval("inner"):
        raise KeyError
    inner, outer = profiler.intervals()
    assert (inner["name"], outer["name"]) == ("inner", "outer")
    assert inner["wall_ms"]["mean"] <= outer["wall_ms"]["mean"]


def test_groups_are_switched_and_reset_separately():
    profiler, session = profiled(NEGATE)
    profiler.reset("gpu")
    assert counts(profiler) == {"load": 1, "compile": 1}
    profiler.reset("cpu")
    profiler.disable("cpu")
    session.run(None, {"x": ones(1)})
    assert profiler.report() == "Nothing was recorded.\n"
    profiler.enable("cpu")
    profiler.disable("gpu")
    session.run(None, {"x": ones(1)})
    assert counts(profiler) == {"later runs": 1}
    profiler.reset()
    assert profiler.intervals() == profiler.steps() == []


def test_a_fused_step_names_all_its_nodes():
    model = parse_model(
        """g (float[1,2] x) => (float[1,2] y) <float[2,2] w = {1,2,3,4}, float[2] b = {1,2}> {
            product = MatMul(x, w)  sum = Add(product, b)  y = Relu(sum) }"""
    )
    model.graph.node[0].name = "dense"
    profiler, session = profiled(model)
    session.run(None, {"x": ones(1, 2)})
    (step,) = profiler.steps()
    assert step["nodes"] == ["dense", "sum", "y"]
    assert (step["op"], step["device"]) == ("MatMul", "cpu")
    assert step["kernel"] in ("packed_gemm", "portable")
    assert step["outputs"] == [{"dtype": "float32", "shape": [1, 2]}]
    assert step["gflop_per_s"] == pytest.approx(8 / step["wall_ms"]["mean"] / 1e6)
    assert step["gb_per_s"] == pytest.approx(40 / step["wall_ms"]["mean"] / 1e6)


def test_changing_shapes_are_averaged_without_the_first_run():
    profiler, session = profiled(NEGATE)
    session.run(None, {"x": ones(1000)})
    assert profiler.steps()[0]["flops"] == 1000
    session.run(None, {"x": ones(10)})
    assert not profiler.steps()[0]["shapes_vary"]
    session.run(None, {"x": ones(30)})
    (step,) = profiler.steps()
    assert (step["wall_ms"]["count"], step["flops"], step["bytes"]) == (2, 20, 160)
    assert step["shapes_vary"]
    events = [event for event in json.loads(profiler.report("trace")) if event["cat"] == "Node"]
    assert [event["args"]["inputs"][0]["shape"] for event in events] == [[1000], [10], [30]]


def test_steps_within_loops_and_branches_are_counted_once():
    profiler, session = profiled(LOOP)
    for trips in (1, 500):
        session.run(None, {"n": np.array(trips), "x": ones(4)})
    steps = profiler.steps()
    found = [(step["op"], step["depth"], step["wall_ms"]["count"]) for step in steps]
    assert [row for row in found if row[0] not in ("tiercel.Copy", "Identity")] == [
        ("Loop", 0, 1),
        ("Less", 1, 500),
        ("If", 1, 500),
        ("Sin", 2, 2),
        ("Cos", 2, 498),
        ("Neg", 0, 1),
    ]
    total = sum(step["wall_ms"]["count"] * step["wall_ms"]["mean"] for step in steps)
    assert total <= profiler.intervals()[-1]["wall_ms"]["mean"]
    assert all(step["wall_ms"]["minimum"] >= 0 for step in steps)


def test_the_trace_is_bounded_but_the_totals_go_on():
    profiler, session = profiled(LOOP)
    session.run(None, {"n": np.array(40_000), "x": ones(4)})
    report = json.loads(profiler.report("json"))
    calls = sum(item["wall_ms"]["count"] for item in report["steps"] + report["intervals"])
    assert calls > 120_000
    assert report["dropped_trace_events"] == calls - 100_000
    events = json.loads(profiler.report("trace"))
    assert len(events) == 100_001
    assert events[-1]["name"] == f"{calls - 100_000} later events were dropped"


def test_the_names_of_intervals_are_bounded():
    profiler = tiercel.Profiler()
    for number in [*range(10_000), 0]:
        with profiler.interval(str(number)):
            pass
    with pytest.raises(tiercel.InvalidArgumentError, match="10000"), profiler.interval("more"):
        pass
    profiler.reset()
    with profiler.interval("more"):
        pass
    assert counts(profiler) == {"more": 1}


def test_sessions_that_share_a_profiler_keep_their_steps_apart():
    profiler = tiercel.Profiler()
    for op in ("Neg", "Abs"):
        open_session(NEGATE.replace("Neg", op), profiler=profiler).run(None, {"x": ones(1)})
    assert [(step["session"], step["op"]) for step in profiler.steps()] == [(0, "Neg"), (1, "Abs")]
    assert counts(profiler) == {"load": 2, "compile": 2, "first run": 2}


def bytes_of(*shape):
    return ones(*shape, dtype=np.uint8)


SCALE, ZERO = np.float32(1), np.uint8(0)
CONV = 2 * (6 * 3 * 3) * (2 * 3 * 3)
HEADS = {"q_num_heads": 4, "kv_num_heads": 2}
PAST = [None, ones(1, 2, 2, 8), ones(1, 2, 2, 6)]


def quantized(first, second):
    return [first, SCALE, ZERO, second, SCALE, ZERO, SCALE, ZERO]


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "flops"),
    [
        ("Conv", [ones(1, 4, 5, 5), ones(6, 2, 3, 3)], {"group": 2}, CONV),
        ("ConvInteger", [bytes_of(1, 2, 5, 5), bytes_of(6, 2, 3, 3)], {}, CONV),
        ("QLinearConv", quantized(bytes_of(1, 2, 5, 5), bytes_of(6, 2, 3, 3)), {}, CONV),
        ("ConvTranspose", [ones(1, 6, 3, 3), ones(6, 2, 3, 3)], {}, CONV),
        ("MatMul", [ones(7, 2, 3), ones(3, 5)], {}, 2 * 7 * 2 * 3 * 5),
        ("MatMulInteger", [bytes_of(2, 3), bytes_of(3, 5)], {}, 60),
        ("QLinearMatMul", quantized(bytes_of(2, 3), bytes_of(3, 5)), {}, 60),
        ("LSTM", [ones(5, 2, 3), ones(1, 16, 3), ones(1, 16, 4)], {}, 2 * 5 * 2 * 16 * (3 + 4)),
        ("Attention", [ones(1, 3, 32), ones(1, 5, 16), ones(1, 5, 12)], HEADS, 2 * 4 * 3 * 5 * 14),
        (
            "Attention",
            [ones(1, 4, 3, 8), ones(1, 2, 5, 8), ones(1, 2, 5, 6), *PAST],
            {},
            2 * 4 * 3 * 7 * 14,
        ),
        ("MaxPool", [ones(1, 2, 4, 4)], {"kernel_shape": [2, 2]}, 2 * 9 * 4),
        ("ReduceSum", [ones(6, 7)], {}, 42),
        ("Add", [ones(1, 7), ones(6, 1)], {}, 42),
        ("Transpose", [ones(6, 7)], {}, 0),
        ("MatMul", [ones(0, 3), ones(3, 5)], {}, 0),
    ],
)
def test_operations_are_counted_by_definition(op, inputs, attributes, flops):
    profiler, session = profiled(make_node_model(op, inputs, **attributes))
    session.run(None, make_feeds(inputs))
    assert [step["flops"] for step in profiler.steps() if step["op"] == op] == [flops]


def test_a_gather_does_not_read_its_whole_table():
    inputs = [ones(1000, 8), np.array([1, 2])]
    profiler, session = profiled(make_node_model("Gather", inputs))
    session.run(None, make_feeds(inputs))
    assert profiler.steps()[0]["bytes"] == 2 * (2 * 8 * 4) + 16


def test_end_profiling_writes_a_chrome_trace_once(tmp_path):
    session = open_session(NEGATE, enable_profiling=True, profile_file_prefix=f"{tmp_path}/run")
    session.run(None, {"x": ones(1)})
    assert session.get_profiling_start_time_ns() > 0
    path = Path(session.end_profiling())
    events = json.loads(path.read_text())
    assert [event["name"] for event in events] == ["load", "compile", "y", "first run"]
    assert events[2]["args"]["op_name"] == "Neg"
    assert events[3]["ts"] <= events[2]["ts"] <= events[3]["ts"] + events[3]["dur"]
    assert session.end_profiling() == open_session(NEGATE).end_profiling() == ""
    assert list(tmp_path.glob("run_*.json")) == [path]


def test_a_trace_that_is_never_ended_is_written_with_the_session(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tiercel.Error):
        tiercel.InferenceSession(b"no model", tiercel.SessionOptions(enable_profiling=True))
    open_session(NEGATE, enable_profiling=True).run(None, {"x": ones(1)})
    gc.collect()
    (path,) = tmp_path.iterdir()
    assert path.name.startswith("onnxruntime_profile_")
    assert len(json.loads(path.read_text())) == 4


@pytest.mark.parametrize(
    ("call", "match"),
    [
        (lambda profiler: profiler.enable("tpu"), "cpu.*gpu.*tpu"),
        (lambda profiler: profiler.report("csv"), "table.*csv"),
        (lambda profiler: profiler.save("a\0b", "json"), "expected a path"),
        (lambda profiler: profiler.interval(3).__enter__(), "expected a string"),
        (lambda _: open_session(NEGATE, profiler=True), "expected a tiercel.Profiler"),
    ],
)
def test_wrong_arguments_are_refused(call, match):
    with pytest.raises(tiercel.InvalidArgumentError, match=match):
        call(tiercel.Profiler())


def test_the_example():
    command = [sys.executable, EXAMPLES / "profiling.py", EXAMPLES / "doubling.onnx"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "prepare" in output
    assert "slowest: Add" in output
