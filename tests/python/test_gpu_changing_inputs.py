"""One session meets changing values, sizes, places and outputs, which no replay may miss."""

import threading

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

import tiercel
from gpu import CPU, GPU, gpu_kernels, needs_gpu, no_complaints
from gpu_models import on_gpu
from one_node import assert_same, make_session, parse_model, with_constants

pytestmark = needs_gpu
# Often enough for a recording and a replay, then other sizes, and the first ones again.
ROWS = [3, 3, 3, 3, 5, 0, 0, 3, 3, 3, 1]
TYPES = {"float": np.float32, "float16": np.float16, "bfloat16": ml_dtypes.bfloat16}
CONSTANTS = {"zero": [0], "one": [1], "rest": [-1], "pair": [0, 0], "once": 1, "first": 0}
# Every model may read these. T is the type of the floats, and `a` is sure to lie on the GPU.
INPUTS = "T[n, 8] x, T[1] level, int64[1] k, int64 turns, bool flag, int64[n] picks"
MODELS = {
    "slice": "s = Slice(a, zero, k, one) y = Tanh(s) z = Neg(a)",
    "slice_of_one_size": """end = Add(k, one) s = Slice(a, k, end, one)
        r = Reshape(s, rest) y = Tanh(r) z = Add(a, s)""",
    "pad": """pads = Concat <axis = 0> (zero, k, pair) v = Squeeze(level)
        y = Pad(a, pads, v) z = Softmax(y)""",
    "pad_value": """pads = Concat <axis = 0> (pair, one, one)
        most = ReduceMax <keepdims = 0> (level)
        p = Pad(a, pads, most) y = Neg(p) z = Clip(a, most)""",
    "diagonal": """d = Squeeze(k) t = Trilu(a, d) y = Neg(t) axis = Cast <to = 7> (flag)
        z = CumSum(a, axis)""",
    "axes": "axes = Mod(k, two) r = ReduceSum(a, axes) y = Sub(a, r) z = Unsqueeze(a, axes)",
    "tile": "times = Concat <axis = 0> (one, k) y = Tile(a, times) z = Sigmoid(y)",
    "top": "t, z = TopK(a, k) y = Add(t, level)",
    "late": """above = Greater(a, level) at = NonZero(above) rows = Transpose(at)
        g = GatherND(a, rows) y = Neg(g) z = Shape(y)""",
    "indices": "g = Gather <axis = 1> (a, picks) y = Neg(g) z = Gather(w, k)",
    "parameter_from_the_gpu": """sums = ReduceSum(a, zero)
        best = ArgMax <axis = 1, keepdims = 0> (sums)
        s = Slice(a, zero, best, one) y = Neg(s) z = Gather <axis = 1> (a, best)""",
    "sizes_as_data": """size = Size(a) real = CastLike(size, a) y = Mul(a, real)
        range = Range(first, size, once) reals = CastLike(range, a) z = Mul(reals, level)""",
    "branches": """y, z = If (flag) <
        then_branch = t () => (p, q) { p = MatMul(a, w) q = Identity(x) },
        else_branch = e () => (p, q) { p = Concat <axis = 0> (a, x) q = Identity(w) }>""",
    "condition_from_the_gpu": """sum = ReduceSum <keepdims = 0> (a) c = Greater(sum, level)
        b = If (c) <then_branch = t () => (p) { p = Neg(a) },
                    else_branch = e () => (p) { p = Slice(a, zero, k, one) }>
        y = Relu(b) z = Shape(b)""",
    "swapping_loop": """y, u, z = Loop (turns, "", a, x)
        <body = b (int64 i, bool c, p, q) => (d, r, s, t) {
        d = Identity(c) r = Identity(q) m = MatMul(p, w) s = Tanh(m) t = Gather(w, i) }>""",
    "growing_loop": """y, z = Loop (turns, flag, a, k)
        <body = b (int64 i, bool c, p, j) => (d, r, l) {
        d = Identity(c) s = Slice(a, zero, j, one) t = Neg(s) r = Concat <axis = 1> (p, t)
        l = Add(j, one) }>""",
    "branches_in_a_loop": """y, z = Loop (turns, "", a)
        <body = b (int64 i, bool c, p) => (d, r, s) {
        d = Identity(c) is_second = Equal(i, once) s = Cast <to = 1> (i)
        r = If (is_second) <then_branch = t () => (o) { o = Add(p, x) },
                            else_branch = e () => (o) { o = Softmax(p) }> }>""",
    "scan": """y, z = Scan <num_scan_inputs = 1, body = b (p, row) => (r, s) {
        r = Add(p, row) s = Tanh(r) }> (w, a)""",
    "passed_on": "y = Identity(x) z = Identity(w) extra = Identity(a)",
    "twice": "y = Identity(a) z = Flatten(a) extra = Identity(a)",
    "sequence": """q = SequenceConstruct(a, x) z = SequenceInsert(q, w)
        c = ConcatFromSequence <axis = 0> (z) y = MatMul(c, w)""",
    "strings": """signs = Greater(a, level) whole = Cast <to = 6> (signs) z = Cast <to = 8> (whole)
        back = CastLike(z, a) y = MatMul(back, w)""",
    "fallback_between": """b = Add(a, level) h = Hardmax(b) c = Add(h, a)
        n = LayerNormalization(c, scale)
        z = CumSum(n, once) y = MatMul(z, w)""",
    "residual_of_itself": """p = MatMul(a, w) y = Add(p, p) s = Add(a, a)
        z = RMSNormalization(s, scale)""",
    "norm_with_statistics": "s = Add(a, x) y, z = LayerNormalization(s, scale)",
}


def make_model(name, type_name):
    body = MODELS[name]
    outputs = "y, z, extra" if "extra" in body else "y, z"
    inputs = INPUTS.replace("T[", f"{type_name}[")
    model = parse_model(f"g ({inputs}) => ({outputs}) {{ a = MatMul(x, w) {body} }}", opset=23)
    # Small whole numbers keep the product exact, so that both devices make the same choices.
    weights = np.random.default_rng(0).integers(-1, 2, (8, 8)).astype(TYPES[type_name])
    return with_constants(model, **CONSTANTS, two=[2], w=weights, scale=weights[0])


def changing_feeds(dtype):
    random = np.random.default_rng(1)
    for turn, rows in enumerate(ROWS):
        yield {
            "x": random.integers(-2, 3, (rows, 8)).astype(dtype),
            "level": random.integers(-2, 3, 1).astype(dtype),
            "k": np.int64([1 + turn % 5]),
            "turns": np.array(1 + turn % 4, np.int64),
            "flag": np.array(turn % 3 != 1),
            "picks": random.integers(-8, 8, rows),
        }


def assert_close(actual, expected, dtype):
    # As it is written, a model of 16-bit floats rounds after every node.
    tolerance = {np.float32: None, np.float16: 1e-2, ml_dtypes.bfloat16: 8e-2}[dtype]
    assert_same(actual, expected, tolerance, tolerance)


@pytest.mark.parametrize("type_name", TYPES)
@pytest.mark.parametrize("name", MODELS)
def test_values_and_sizes_change(name, type_name):
    model, dtype = make_model(name, type_name), TYPES[type_name]
    plain = make_session(model, optimize=False, providers=CPU)
    session = make_session(model, providers=GPU)
    with no_complaints():
        for names in (None, ["z"], ["y"]):
            for feeds in changing_feeds(dtype):
                assert_close(session.run(names, feeds), plain.run(names, feeds), dtype)


@pytest.mark.parametrize("period", [1, 2, 3])
@pytest.mark.parametrize("name", sorted(MODELS.keys() - {"sequence", "strings"}))
def test_values_change_in_place_on_the_gpu(name, period):
    """Of the inputs and outputs, one in `period` lies on the GPU, at an address that stays."""
    model = make_model(name, "float")
    plain = make_session(model, optimize=False, providers=CPU)
    session = make_session(model, providers=GPU)
    assert gpu_kernels(session)
    binding = session.io_binding()
    kept = {}

    def in_place(key, array):
        value = kept.setdefault((key, array.shape), on_gpu(array))
        value.update_inplace(array)
        return value

    for feeds in changing_feeds(np.float32):
        expected = plain.run(None, feeds)
        for index, (key, array) in enumerate(feeds.items()):
            if index % period == 0:
                binding.bind_ortvalue_input(key, in_place(key, array))
            else:
                binding.bind_cpu_input(key, array)
        for index, (output, array) in enumerate(zip(model.graph.output, expected, strict=True)):
            if (index + 1) % period == 0:
                binding.bind_ortvalue_output(output.name, in_place(output.name, 0 * array))
            else:
                binding.bind_output(output.name, "cuda" if period == 3 else "cpu")
        with no_complaints():
            session.run_with_iobinding(binding)
        assert_same(binding.copy_outputs_to_cpu(), expected)


def test_weights_are_overridden_now_and_then():
    model = make_model("branches", "float")
    model.graph.input.append(helper.make_tensor_value_info("w", 1, [8, 8]))
    plain = make_session(model, optimize=False, providers=CPU)
    session = make_session(model, providers=GPU)
    for turn, feeds in enumerate(changing_feeds(np.float32)):
        for more in ({}, {"w": np.full((8, 8), turn, np.float32)}):
            assert_same(session.run(None, feeds | more), plain.run(None, feeds | more))


def test_a_session_goes_on_after_a_cancelled_run():
    session = make_session(make_model("branches_in_a_loop", "float"), providers=GPU)
    feeds = next(changing_feeds(np.float32))
    expected = session.run(None, feeds)
    options = tiercel.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with no_complaints():
        with pytest.raises(tiercel.CancelledError):
            session.run(None, feeds | {"turns": np.array(2**62)}, options)
        assert_same(session.run(None, feeds), expected, rtol=0, atol=0)
