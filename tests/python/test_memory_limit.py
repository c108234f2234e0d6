"""A session's limit on memory, running out of it, and giving it back."""

import numpy as np
import pytest

import tiercel
from one_node import parse_model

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
