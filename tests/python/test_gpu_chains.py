"""Elementwise nodes that the GPU runs as one kernel, and those that must stay apart."""

import numpy as np
import pytest

import tiercel
from gpu import GPU_ALONE, check_on_gpu, gpu_kernels, needs_gpu
from one_node import make_session, parse_model

pytestmark = needs_gpu

CHAIN = "elementwise_chain"
SINGLE = "elementwise"
TYPE_NAMES = {"float32": "float"}


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


def model_of(body, feeds, outputs="y"):
    """The outputs' types are left to inference."""
    inputs = ", ".join(
        f"{TYPE_NAMES.get(value.dtype.name, value.dtype.name)}{list(value.shape)} {name}"
        for name, value in feeds.items()
    )
    results = ", ".join(f"float {name}" for name in outputs.split())
    model = parse_model(f"g ({inputs}) => ({results}) {{ {body} }}")
    for output in model.graph.output:
        output.ClearField("type")
    return model


def number(name, value, dtype="float"):
    return f"{name} = Constant <value = {dtype} {{{value}}}> ()\n"


def kernels(body, outputs="y", variants=("free", "fixed"), rtol=None, atol=None, **feeds):
    model = model_of(body, feeds, outputs)
    return check_on_gpu(model, feeds, variants=variants, rtol=rtol, atol=atol)


def test_gelu_by_erf():
    body = number("root", 1.4142135) + number("one", 1) + number("half", 0.5)
    body += "a = Div(x, root) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half)"
    assert kernels(body, x=normal(3, 67), variants=("unranked", "free", "fixed")) == [CHAIN]


def test_gelu_by_tanh():
    body = number("three", 3) + number("k", 0.044715) + number("s", 0.79788) + number("one", 1)
    body += "a = Pow(x, three) b = Mul(a, k) c = Add(x, b) d = Mul(c, s) e = Tanh(d)"
    assert kernels(body + " f = Add(e, one) y = Mul(x, f)", x=normal(201)) == [CHAIN]


def test_mask_arithmetic():
    body = number("one", 1) + number("low", -10000)
    body += "a = Cast <to = 1> (mask) b = Sub(one, a) y = Mul(b, low)"
    assert kernels(body, mask=np.arange(70).reshape(2, 35) % 2) == [CHAIN]


def test_pixels():
    body = "a = Cast <to = 1> (x) b = Sub(a, mean) c = Div(b, spread) y = Cast <to = 10> (c)"
    x = np.arange(7 * 9 * 3).astype(np.uint8).reshape(7, 9, 3)
    assert kernels(body, x=x, mean=normal(3), spread=normal(3, seed=1), rtol=0, atol=0) == [CHAIN]


@pytest.mark.parametrize("size", [13, 300_003])
def test_gate_in_float16(size):
    x, z = (normal(size, dtype=np.float16, seed=seed) for seed in range(2))
    body = "a = Sigmoid(z) b = Mul(x, a) y = Add(b, z)"
    assert kernels(body, x=x, z=z, variants=("fixed",)) == [CHAIN]


@pytest.mark.parametrize("to", [10, 16, 3, 9])
def test_a_cast_within_a_chain_rounds(to):
    body = f"a = Mul(x, x) b = Cast <to = {to}> (a) c = Cast <to = 1> (b) y = Sub(a, c)"
    assert kernels(body, x=normal(99) * 20, rtol=0, atol=0) == [CHAIN]


def test_float16_is_rounded_before_a_cast_reads_it():
    body = "a = Mul(x, x) y = Cast <to = 1> (a)"
    assert kernels(body, x=normal(99, dtype=np.float16) * 200, rtol=0, atol=0) == [CHAIN]


def test_a_product_is_rounded_before_a_sum():
    assert kernels("a = Mul(x, x) y = Sub(a, x)", x=normal(99), rtol=0, atol=0) == [CHAIN]


def test_integers_wrap_at_every_link():
    body = "a = Mul(x, x) b = Add(a, x) y = Max(b, x)"
    assert kernels(body, x=np.arange(-128, 128).astype(np.int8)) == [CHAIN]


def test_quantizing_and_back():
    body = number("scale", 0.02) + number("zero", 3, "int8")
    body += "a = Relu(x) b = QuantizeLinear(a, scale, zero) y = DequantizeLinear(b, scale, zero)"
    assert kernels(body, x=normal(500) * 2, rtol=0, atol=0) == [CHAIN]


def test_bfloat16_is_computed_between_casts():
    body = "a = Cast <to = 16> (x) b = Sigmoid(a) c = Mul(a, a) y = Add(b, c)"
    assert kernels(body, x=normal(99)) == [CHAIN]


def test_more_values_alive_than_eight_lanes_have_room_for():
    feeds = {f"x{i}": normal(300_000, dtype=np.float16, seed=i) for i in range(5)}
    body = "a = Shrink <bias = 0.25> (x0) y = Max(a, x1, x2, x3, x4, x0)"
    assert kernels(body, variants=("fixed",), **feeds) == [CHAIN]


def test_long_and_wide_chains_are_cut():
    body = "\n".join(f"x{i + 1} = Tanh(x{i})" for i in range(40))
    assert kernels(body, "x40", x0=normal(9)) == [CHAIN] * 3
    feeds = {f"x{i}": normal(9, seed=i) for i in range(11)}
    assert kernels(f"y = Sum({', '.join(feeds)})", **feeds) == [CHAIN] * 2


def test_a_chain_too_long_for_the_kernel_stays_apart():
    body = "\n".join(f"x{i + 1} = Mod(x{i}, z)" for i in range(10))
    assert kernels(body, "x10", x0=np.arange(-9, 9), z=np.array([7])) == [SINGLE] * 10


def test_a_value_that_is_needed_outside_ends_a_chain():
    body = "a = Exp(x) b = Neg(a) c = Add(b, x) y = Abs(c)"
    assert kernels(body, "b y", x=normal(9)) == [CHAIN, CHAIN]
    assert kernels("a = Exp(x) b = Neg(a) y = Add(a, x)", "b y", x=normal(9)) == [SINGLE] * 3


def test_only_cheap_work_is_repeated_for_broadcasting():
    feeds = {"x": normal(8, 50), "z": normal(8, 1)}
    assert kernels("a = Sigmoid(z) y = Mul(x, a)", **feeds) == [SINGLE, SINGLE]
    assert kernels("a = Neg(z) y = Mul(x, a)", **feeds) == [CHAIN]
    assert kernels("a = Exp(z) b = Neg(a) y = Mul(x, b)", **feeds) == [SINGLE, CHAIN]


def test_nothing_is_merged_without_optimization():
    model = model_of("a = Exp(x) y = Neg(a)", {"x": normal(9)})
    assert gpu_kernels(make_session(model, optimize=False, providers=GPU_ALONE)) == [SINGLE] * 2


@pytest.mark.parametrize(
    ("z", "message"),
    [
        ([1, 2], r"Div node that makes 'a': the shapes \[3\] and \[2\] do not broadcast"),
        ([1, 0, 2], r"Div node that makes 'a': cannot divide the integer 5 by zero"),
    ],
)
def test_an_error_names_its_link(z, message):
    text = "g (int32[N] x, int32[M] z) => (int32[K] y) { a = Div(x, z) y = Neg(a) }"
    session = make_session(parse_model(text), providers=GPU_ALONE)
    assert gpu_kernels(session) == [CHAIN]
    with pytest.raises(tiercel.Error, match=message):
        session.run(None, {"x": np.full(3, 5, np.int32), "z": np.array(z, np.int32)})


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("detects_negative", [0, 1])
def test_infinities_are_found_without_the_cast_to_float64_that_pytorch_writes(
    dtype, detects_negative
):
    name = "float16" if dtype == np.float16 else "float"
    model = f"""g ({name}[5] x) => (y) {{
        wide = Cast <to = 11> (x) y = IsInf <detect_negative = {detects_negative}> (wide) }}"""
    x = np.array([np.inf, -np.inf, np.nan, np.finfo(dtype).max, 0], dtype)
    assert check_on_gpu(model, {"x": x}, variants=["fixed"]) == ["elementwise"]


def test_a_cast_that_narrows_makes_infinities():
    model = "g (float[2] x) => (y) { narrow = Cast <to = 10> (x) y = IsInf(narrow) }"
    check_on_gpu(model, {"x": np.float32([1, 1e6])})
