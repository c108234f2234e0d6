"""Outputs that a binding feeds to the inputs of its next run."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from onnx import numpy_helper

import tiercel
from bound_models import load
from gpu import GPU_ALONE, needs_mock
from gpu_models import bytes_crossed
from one_node import assert_same, make_session, parse_model
from tiercel import InvalidArgumentError

# A bad index fails the run after the state has been computed.
SUM = """g (float[n] x, float[n] state, int64 index) => (float[n] next, float y) {
    next = Add(state, x)  y = Gather(next, index) }"""


class Stream:
    def __init__(self, model, links, **feed):
        self.session = load(model) if isinstance(model, str) else model
        self.binding = self.session.io_binding()
        self.bind(**feed)
        for output, name in links.items():
            self.binding.link(output, name)

    def bind(self, **feed):
        for name, value in feed.items():
            self.binding.bind_cpu_input(name, value)

    def run(self, output, times=1, **feed):
        self.bind(**feed)
        for _ in range(times):
            self.session.run_with_iobinding(self.binding)
        return self.binding.get_output(output).numpy()


def summing(state=(10, 20)):
    feed = {"x": np.float32([1, 2]), "state": np.asarray(state, np.float32), "index": np.array(1)}
    return Stream(SUM, {"next": "state"}, **feed)


def test_the_first_state_is_never_written_and_a_state_that_was_read_is_a_copy():
    first = np.float32([10, 20])
    stream = summing(first)
    states = [stream.run("next") for _ in range(4)]
    assert_array_equal(states, [[11, 22], [12, 24], [13, 26], [14, 28]])
    assert_array_equal(first, [10, 20])
    states[-1][:] = 0
    assert stream.run("y") == 30


@pytest.mark.parametrize("state", [np.float32([5, 0]), [5, 0], np.float32([5, 9, 0])[::2]])
def test_binding_the_input_starts_afresh_once(state):
    stream = summing()
    stream.run("y", times=3)
    stream.bind(state=state)
    with pytest.raises(InvalidArgumentError, match="output 'next' since its linked input 'state'"):
        stream.binding.get_output("next")
    assert_array_equal(stream.run("next", times=3), [8, 6])


def test_clearing_the_inputs_keeps_the_link():
    stream = summing()
    stream.run("y")
    stream.binding.clear_binding_inputs()
    with pytest.raises(InvalidArgumentError, match="input 'state' is missing"):
        stream.run("y", x=[1], index=np.array(0))
    assert stream.run("y", times=2, state=[0]) == 2


@pytest.mark.parametrize("runs", [0, 1, 2])
def test_a_failed_or_cancelled_run_leaves_the_state(runs):
    stream = summing([0, 0])
    for _ in range(runs):
        stream.run("y")
    with pytest.raises(InvalidArgumentError, match="Gather"):
        stream.run("y", index=np.array(9))
    stream.bind(index=np.array(0))
    options = tiercel.RunOptions()
    options.terminate = True
    with pytest.raises(tiercel.Error, match="cancelled"):
        stream.session.run_with_iobinding(stream.binding, options)
    assert stream.run("y") == runs + 1


@pytest.mark.parametrize("clears", [False, True])
def test_binding_the_output_ends_the_link_and_keeps_the_state(clears):
    stream = summing()
    stream.run("y", times=2)
    if clears:
        stream.binding.clear_binding_outputs()
    else:
        stream.binding.bind_output("next")
    assert_array_equal(stream.run("next", times=3), [13, 26])
    stream.binding.link("next", "state")
    assert_array_equal(stream.run("next", times=2), [14, 28])


def test_a_linked_output_is_computed_but_not_listed():
    stream = Stream(SUM, {}, x=[1], state=[0], index=np.array(0))
    target = np.zeros(1, np.float32)
    stream.binding.bind_cpu_output("next", target)
    stream.binding.link("next", "state")
    stream.binding.compute_unbound_outputs = False
    assert stream.run("next", times=3) == 3
    assert (stream.binding.get_output_names(), stream.binding.get_outputs()) == ([], [])
    assert target == 0


ODD_ENDS = """g (float[2] a, float[2] b, int64[2] c, seq(float) s)
    => (float[2] x, float[2] y, float[4] z) { x = Neg(a)  y = Neg(b)  z = Concat<axis=0>(a, b) }"""


@pytest.mark.parametrize(
    ("output", "name", "message"),
    [
        ("w", "b", "no output named 'w'"),
        ("y", "d", "no input named 'd'"),
        ("y", "c", r"output 'y' cannot feed input 'c': expected int64\[2\], found float32\[2\]"),
        ("z", "b", r"output 'z' cannot feed input 'b': expected float32\[2\], found float32\[4\]"),
        ("y", "s", "output 'y' cannot feed input 's': expected sequence"),
        ("x", "b", "'x' cannot feed input 'b': output 'x' is linked to input 'a' already"),
        ("y", "a", "'y' cannot feed input 'a': output 'x' is linked to input 'a' already"),
    ],
)
def test_a_link_that_cannot_work_is_refused(output, name, message):
    stream = Stream(ODD_ENDS, {"x": "a"}, a=[1, 2], b=[3, 4], c=[5, 6], s=[np.float32([1])])
    stream.run("x")
    stream.binding.link("x", "a")
    with pytest.raises(InvalidArgumentError, match=message):
        stream.binding.link(output, name)
    assert_array_equal([stream.run("x"), stream.run("y")], [[1, 2], [-3, -4]])


def test_a_state_that_no_longer_fits_fails_the_next_run():
    model = "g (float[2] state, bool[2] keep) => (float[n] next) { next = Compress(state, keep) }"
    stream = Stream(model, {"next": "state"}, state=[1, 2], keep=np.array([True, False]))
    assert stream.run("next") == 1
    with pytest.raises(InvalidArgumentError, match=r"'next' cannot feed input 'state'.*32\[1\]"):
        stream.run("next")
    assert stream.run("next", state=[7, 8]) == 7


GROWING = "g (float[b, n, 2] p, float[b, m, 2] x) => (float[] q, float[] y) { %s }"
APPEND = "q = Concat<axis=1>(p, x) "
NEW = np.arange(180, dtype=np.float32).reshape(3, 30, 2)
ONE = "one = Constant<value_float=1.0>() "


@pytest.mark.parametrize(
    ("model", "feed"),
    [
        *(
            (GROWING % nodes, {"p": NEW[:batch, :0], "x": NEW[:batch]})
            for batch in (0, 1, 3)
            for nodes in (
                APPEND + "y = Neg(x)",
                APPEND + "y = Neg(q)",
                APPEND + "y = Neg(p)",
                APPEND + "y = Identity(q)",
                APPEND + "y = Flatten(q)",
                "q = Concat<axis=1>(x, p)  y = Concat<axis=1>(p, x)",
                "q = Identity(p)  y = Identity(x)",
            )
        ),
        ("g (int64 p) => (int64 q) { q = Add(p, p) }", {"p": np.array(1)}),
        (
            "g (float p) => (float[1, 1] q) { f = Flatten<axis=0>(p) q = Neg(f) }",
            {"p": np.ones((), "f")},
        ),
        (
            "g (float[n] p) => (float[m] q) { r = Concat<axis=0>(p, p) c = Cast<to=9>(r) "
            + ONE
            + "k = Compress(r, c) q = Sub(k, one) }",
            {"p": np.float32([1, 3, 0])},
        ),
        (
            "g (string[n] p, string[1] x) => (string[m] q) { q = Concat<axis=0>(p, x) }",
            {"p": np.array(["a"], object), "x": np.array(["b"], object)},
        ),
        (
            "g (seq(float) p, float[2] x) => (seq(float) q) { q = SequenceInsert(p, x) }",
            {"p": [np.float32([1])], "x": np.float32([2, 3])},
        ),
    ],
)
def test_any_state_is_what_feeding_it_back_gives(model, feed):
    stream = Stream(model, {"q": "p"}, **feed)
    names = [output.name for output in stream.session.get_outputs()]
    for _ in range(14):
        expected = stream.session.run(None, feed)
        stream.run("q")
        assert_same([stream.binding.get_output(name).numpy() for name in names], expected, 0, 0)
        feed = feed | {"p": expected[0]}


def test_a_state_may_start_as_its_initializer_and_meet_other_programs():
    model = """g (float[2, 1] x, float[2, n] p, float[1] factor) => (float[2, m] q, float[2, m] y)
        <float[2, 1] p = {1, 2}, float[1] factor = {2}> {
        s = Mul(x, factor)  q = Concat<axis=1>(p, s)  y = Neg(s) }"""
    stream = Stream(model, {"q": "p"}, x=np.float32([[3], [4]]))
    stream.run("q", times=2)
    assert_array_equal(stream.run("q", times=2, factor=[1]), [[1, 6, 6, 3, 3], [2, 8, 8, 4, 4]])


@pytest.mark.parametrize("name", ["silero_vad", "gtcrn"])
def test_trained_recurrent_models(shared, name):
    folder = shared / "models" / name
    session = tiercel.InferenceSession(folder / "model.onnx")
    feed = {
        info.name: numpy_helper.to_array(onnx.load_tensor(folder / f"test_data_set_0/input_{i}.pb"))
        for i, info in enumerate(session.get_inputs())
    }
    result, *states = (output.name for output in session.get_outputs())
    links = dict(
        zip(states, [key for key in feed if "state" in key or "cache" in key], strict=True)
    )
    stream = Stream(session, links, **feed)
    results = []
    for _ in range(5):
        expected, *values = session.run(None, feed)
        feed |= zip(links.values(), values, strict=True)
        results.append(stream.run(result))
        assert_array_equal(results[-1], expected)
    assert not np.array_equal(results[0], results[-1])


def test_a_cache_may_be_the_new_keys_of_an_attention_that_has_a_past():
    text = """g (float[1,2,old,8] p, float[1,2,1,8] x, float[1,2,3,8] prefix)
        => (float[1,2,1,8] y, float[1,2,total,8] q) {
        q = Concat<axis=2>(p, x)  y = Attention(x, q, q, , prefix, prefix) }"""
    session = make_session(parse_model(text, opset=23))
    random = np.random.default_rng(0)
    lengths = {"p": 1, "x": 1, "prefix": 3}
    feed = {name: random.standard_normal((1, 2, n, 8), np.float32) for name, n in lengths.items()}
    stream = Stream(session, {"q": "p"}, **feed)
    for _ in range(3):
        expected, feed["p"] = session.run(None, feed)
        assert_array_equal(stream.run("y"), expected)


@needs_mock
def test_a_state_on_the_gpu_stays_there():
    model = parse_model(
        """g (float[n, 64] p, float[1, 64] x) => (float[m, 64] q, float[1, 64] y) {
        q = Concat<axis=0>(p, x)  y = ReduceMax<axes=[0]>(q) }""",
        opset=17,
    )
    first = np.zeros((500, 64), np.float32)
    stream = Stream(make_session(model, providers=GPU_ALONE), {"q": "p"}, p=first, x=first[:1] + 1)
    stream.run("y")
    before = sum(bytes_crossed())
    assert_array_equal(stream.run("y", times=9), first[:1] + 1)
    assert sum(bytes_crossed()) - before < first.nbytes
    assert_array_equal(stream.run("q"), np.concatenate([first, first[:11] + 1]))
