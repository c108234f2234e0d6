"""What the profiler says of a session for a GPU."""

import json
import re

import numpy as np
import pytest

import tiercel
from gpu import GPU, needs_gpu
from gpu_models import MIXED, MIXED_FEED, X, doubling, on_gpu
from one_node import parse_model

pytestmark = needs_gpu


@pytest.fixture
def profiler():
    return tiercel.Profiler()


@pytest.fixture
def session(profiler):
    session = tiercel.InferenceSession(MIXED, tiercel.SessionOptions(profiler=profiler), GPU)
    for _ in range(3):
        session.run(None, MIXED_FEED)
    return session


def by_name(items, key):
    return {item[key]: item for item in items}


def page_data(profiler):
    return json.loads(re.search(r'application/json">(.*?)</script>', profiler.report("html"))[1])


def test_each_step_has_the_time_of_its_device(profiler, session):
    steps = by_name(profiler.steps(), "op")
    product, determinant = steps["MatMul"], steps["Det"]
    assert (product["device"], product["fallback"]) == ("cuda:0", None)
    assert product["gpu_ms"]["count"] == product["wall_ms"]["count"] == 2
    assert product["gflop_per_s"] == pytest.approx(
        product["flops"] / product["gpu_ms"]["mean"] / 1e6
    )
    assert (determinant["device"], determinant["gpu_ms"]) == ("cpu", None)
    assert "no kernel" in determinant["fallback"]
    events = json.loads(profiler.report("trace"))
    traced = by_name([event["args"] for event in events if event["cat"] == "Node"], "op_name")
    assert traced["MatMul"]["gpu_dur"] > 0
    assert "gpu_dur" not in traced["Det"]
    assert traced["Det"]["fallback"] == determinant["fallback"]
    table = profiler.report()
    assert re.search(r"mean ms +GPU ms", table)
    assert re.search(r"falls back to the CPU.*\nDet .*no kernel", table)


def test_copies_are_shown_when_they_are_made(profiler):
    session = doubling(tiercel.SessionOptions(profiler=profiler))
    for x, kernel, moved in ((X, "upload", 2 * X.nbytes), (on_gpu(X), "view", 0)):
        profiler.reset()
        session.run(None, {"x": x})
        fetch = by_name(profiler.steps(), "op")["tiercel.Fetch"]
        assert (fetch["kernel"], fetch["device"], fetch["bytes"]) == (kernel, "cuda:0", moved)
        assert (fetch["gpu_ms"]["mean"] > 0) == (moved > 0)
        assert by_name(profiler.intervals(), "name")["deliver"]["gpu_ms"]["mean"] > 0


def test_a_copy_between_nodes_is_the_gpus_work(profiler):
    model = parse_model("g (float[128, 128] x) => (float y) { p = MatMul(x, x) y = Det(p) }")
    options = tiercel.SessionOptions(profiler=profiler)
    session = tiercel.InferenceSession(model.SerializeToString(), options, GPU)
    session.run(None, {"x": np.eye(128, dtype=np.float32)})
    copy = by_name(profiler.steps(), "op")["tiercel.Transfer"]
    assert (copy["kernel"], copy["device"], copy["gpu_ms"]["count"]) == ("download", "cuda:0", 1)
    listed = [(step.op, step.device) for step in session.get_steps()]
    assert listed == [(step["op"], step["device"]) for step in profiler.steps()]


@pytest.mark.parametrize("records_steps", [True, False])
def test_intervals_have_time_use_and_memory(profiler, records_steps):
    if not records_steps:
        profiler.disable("cpu")
    session = doubling(tiercel.SessionOptions(profiler=profiler))
    for _ in range(4):
        session.run(None, {"x": X})
    with profiler.interval("idle"):
        pass
    intervals = by_name(profiler.intervals(), "name")
    assert intervals["compile"]["gpu_bytes"]["mean"] >= 4 * 256 * 256
    assert intervals["later runs"]["gpu_ms"]["minimum"] > 0
    assert intervals["later runs"]["gpu_percent"]["minimum"] > 0
    assert intervals["idle"]["gpu_percent"]["mean"] == 0


def test_the_gpu_group_is_reset_and_disabled_by_itself(profiler, session):
    profiler.reset("gpu")
    profiler.disable("gpu")
    session.run(None, MIXED_FEED)
    assert by_name(profiler.steps(), "op")["MatMul"]["wall_ms"]["count"] == 3
    assert {item["gpu_ms"] for item in profiler.steps() + profiler.intervals()} == {None}
    assert "gpu_dur" not in profiler.report("trace")


def test_the_page_measures_no_ceilings_for_a_gpu(profiler):
    doubling(tiercel.SessionOptions(profiler=profiler)).run(None, {"x": X})
    data = page_data(profiler)
    assert data["ceilings"] is None
    assert by_name(data["steps"], "op")["MatMul"]["gpu_ms"]["count"] == 1
