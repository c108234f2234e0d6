"""A session's limit on memory, running out of it, and giving it back."""

import numpy as np
import pytest

import tiercel
from one_node import parse_model, with_constants

MEGABYTE = 1 << 20
SPREAD = """g (float[1] x, int64[1] n) => (float[] y) {
    wide = Expand(x, n)  sines = Sin(wide)  y = ReduceMax(sines) }"""


def open_session(text, megabytes):
    options = tiercel.SessionOptions(memory_limit=megabytes * MEGABYTE)
    return tiercel.InferenceSession(parse_model(text).SerializeToString(), options)


def spread(session, megabytes):
    feed = {"x": np.float32([1]), "n": np.int64([megabytes * MEGABYTE // 4])}
    return session.run(None, feed)[0]


def test_a_run_beyond_the_limit_fails_and_the_session_goes_on():
    session = open_session(SPREAD, 32)
    for _ in range(3):
        assert spread(session, 12) == pytest.approx(np.sin(1))
        with pytest.raises(tiercel.OutOfMemoryError, match=rf"Expand.*limit of {32 * MEGABYTE}"):
            spread(session, 33)


def test_memory_that_the_machine_lacks_is_the_same_error():
    session = open_session(SPREAD, 0)
    with pytest.raises(MemoryError, match="out of memory"):
        spread(session, 1 << 30)
    assert spread(session, 1) == pytest.approx(np.sin(1))


def test_results_count_while_they_live():
    session = open_session("g (float[N] x) => (float[] y) { y = Neg(x) }", 10)
    feed = {"x": np.ones(MEGABYTE, np.float32)}
    held = [session.run(None, feed), session.run(None, feed)]
    with pytest.raises(tiercel.OutOfMemoryError):
        session.run(None, feed)
    held.pop()
    assert (session.run(None, feed)[0] == -1).all()


def test_constants_count_while_loading():
    text = """g (float[N] x) => (float[] y) <int64[1] n = {4000000}> {
        ones = ConstantOfShape<value = float[1] {1}>(n)  y = Add(x, ones) }"""
    with pytest.raises(tiercel.OutOfMemoryError, match="ConstantOfShape"):
        open_session(text, 8)
    assert open_session(text, 64).run(None, {"x": np.float32([1])})[0][-1] == 2


@pytest.mark.parametrize(
    ("kind", "step", "feed"),
    [
        ("float", "next = Identity(v)  row = Neg(v)", np.ones(1000, np.float32)),
        ("float", "next = Concat<axis=0>(v, v)  row = Size(v)", np.ones(1, np.float32)),
        ("string", "next = StringConcat(v, v)  row = Size(v)", np.array(["a"])),
    ],
)
def test_loops_that_grow_for_ever_end_at_the_limit(kind, step, feed):
    text = f"""g ({kind}[N] x) => (last, rows) <bool yes = {{1}}> {{
        last, rows = Loop<body = b (int64 i, bool c, {kind}[] v) => (bool go, next, row) {{
            go = Identity(c)  {step} }}>(, yes, x) }}"""
    with pytest.raises(tiercel.OutOfMemoryError):
        open_session(text, 16).run(None, {"x": feed})


def doubling_functions(node):
    local = '<domain: "f", opset_import: ["" : 21, "f" : 1]>'
    calls = (f"{local} F{i}(x) => (y) {{ t = f.F{i + 1}(x) y = f.F{i + 1}(t) }}" for i in range(17))
    return f"""<ir_version: 10, opset_import: ["" : 21, "f" : 1]>
        g (float[N] x) => (y) {{ y = f.F0(x) }} {" ".join(calls)}
        {local} F17(x) => (y) {{ {node} }}"""


# Each has small inputs and outputs, but would take gigabytes on the way.
GREEDY = {
    "attributes": (doubling_functions(f'y = Neg<note = "{"a" * 100_000}">(x)'), np.float32([1])),
    "pieces": (
        """g (string[1] x) => (y) <int64[1] n = {100000}> {
            many = Expand(x, n)  parts, y = StringSplit<delimiter = ",">(many) }""",
        np.array(["," * 60_000]),
    ),
    "copies": (
        """g (string[1] x) => (y) <bool yes = {1}> { first = SequenceConstruct(x)
            y = Loop<body = b (int64 i, bool c, seq(string[]) v) => (bool go, next) {
                go = Identity(c)  next = SequenceInsert(v, x) }>(, yes, first) }""",
        np.array(["a" * 1_000_000]),
    ),
    "maps": (
        "g (float[N, 1] x) => (y) { y = ai.onnx.ml.ZipMap<classlabels_int64s = [1]>(x) }",
        np.zeros((1_000_000, 1), np.float32),
    ),
    "taps": (
        """g (float[1, 1, 2, 2] x) => (y) <float[1, 4] box = {0, 0, 1, 1}, int64[1] item = {0}> {
            y = RoiAlign<mode = "max", sampling_ratio = 1024, output_width = 1000000>(x, box, item)
        }""",
        np.zeros((1, 1, 2, 2), np.float32),
    ),
}


@pytest.mark.parametrize(("text", "feed"), GREEDY.values(), ids=GREEDY.keys())
def test_what_is_no_tensor_counts_too(text, feed):
    with pytest.raises(tiercel.OutOfMemoryError, match="limit of"):
        open_session(text, 64).run(None, {"x": feed})


def test_weights_count_once():
    body = " ".join(f"v{i + 1} = MatMul(v{i}, w{i})" for i in range(100))
    weights = {f"w{i}": np.eye(256, dtype=np.float32) for i in range(100)}
    model = with_constants(f"g (float[1, 256] v0) => (v100) {{ {body} }}", **weights)
    tiercel.InferenceSession(
        model.SerializeToString(), tiercel.SessionOptions(memory_limit=27 * MEGABYTE)
    )
    with pytest.raises(tiercel.OutOfMemoryError):
        tiercel.InferenceSession(
            model.SerializeToString(), tiercel.SessionOptions(memory_limit=24 * MEGABYTE)
        )


def test_a_negative_limit_is_refused():
    with pytest.raises(tiercel.InvalidArgumentError, match="memory_limit"):
        open_session(SPREAD, -1)


def test_a_binding_goes_on_after_trimming():
    text = "g (float[4] x) => (float[4] y) <int64 z = {0}> { a = Neg(x)  y = CumSum(a, z) }"
    session = open_session(text, 0)
    given, result = np.ones(4, np.float32), np.zeros(4, np.float32)
    binding = session.io_binding()
    binding.bind_cpu_input("x", given)
    binding.bind_ortvalue_output("y", tiercel.OrtValue.ortvalue_from_numpy(result))
    for factor in (1, 2, 3):
        given[:] = factor
        session.run_with_iobinding(binding)
        assert result.tolist() == [-factor * count for count in (1, 2, 3, 4)]
        session.trim()
