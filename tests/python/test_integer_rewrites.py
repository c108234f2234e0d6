"""What lies between DequantizeLinear and QuantizeLinear is computed in integers, to the same bytes.

Scales are powers of two unless a test is about rounding, so floats make no errors either.
"""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from instruction_sets import INSTRUCTION_SETS
from one_node import (
    assert_same,
    check_model,
    logged_kernels,
    parse_model,
    run,
    with_constants,
)

f32 = np.float32
BYTES = (np.uint8, np.int8)


def random_bytes(dtype, shape, seed=0):
    limits = np.iinfo(dtype)
    return np.random.default_rng(seed).integers(limits.min, limits.max + 1, shape).astype(dtype)


@pytest.fixture
def check_rewrite(capfd, monkeypatch):
    """Checks a model against its own unoptimised self, and the operators that compute in it."""

    def check(model, feeds, operators, tolerance=0):
        found = {op.removeprefix("tiercel.") for op, _ in logged_kernels(model, capfd)}
        assert found - {"Transpose", "Reshape", "Squeeze", "Unsqueeze"} == set(operators.split())
        expected = run(model, feeds, optimize=False)
        for name in (*INSTRUCTION_SETS, "portable"):
            monkeypatch.setenv("TIERCEL_ISA", name)
            check_model(model, feeds, expected, rtol=tolerance, atol=tolerance, variants=("fixed",))
            assert_same(run(model, feeds, threads=3), run(model, feeds), rtol=0, atol=0)

    return check


def between(body, dtype, shape, **constants):
    """A model that dequantises x to a and, with another scale, to b, and quantises r to y."""
    text = f"""g ({np.dtype(dtype).name}{list(shape)} x) => ({np.dtype(dtype).name}[] y) {{
        a = DequantizeLinear(x, s, z)  b = DequantizeLinear(x, t, z)
        {body}
        y = QuantizeLinear(r, u, z) }}"""
    usual = {"s": f32(0.5), "t": f32(0.125), "u": f32(0.5), "z": dtype(np.iinfo(dtype).min + 77)}
    return with_constants(parse_model(text, 21), **usual | constants), {
        "x": random_bytes(dtype, shape)
    }


def weights(dtype, shape, channels):
    rng = np.random.default_rng(1)
    return {
        "q": random_bytes(dtype, shape, 1),
        "ws": f32(2.0 ** rng.integers(-11, -8, channels)),
        "wz": (rng.integers(120, 136, channels) + np.iinfo(dtype).min).astype(dtype),
        "bias": f32(rng.integers(-99, 99, channels) / 4),
        "low": f32(-3.3),
        "high": f32(20.1),
    }


CONV = """w = DequantizeLinear<axis = 0>(q, ws, wz)
    c = Conv<pads = [1, 1, 1, 1], group = {}>(a, w, bias)"""


@pytest.mark.parametrize(("x_type", "w_type"), [BYTES, BYTES[::-1]])
@pytest.mark.parametrize("groups", [1, 10])
@pytest.mark.parametrize(
    ("tail", "operators"),
    [
        ("r = Identity(c)", ""),
        ("r = Clip(c, low, high)", ""),
        ("e = Relu(c)  r = MaxPool<kernel_shape = [2, 2]>(e)", "MaxPool"),
        ("r = Concat<axis = 1>(b, c, a)", "ByteMap Concat"),
        ("r = LeakyRelu<alpha = 0.25>(c)", "QuantizeTensor"),
        ("r = Clip(c, high, low)", "QuantizeTensor"),
        ("e = Neg(c)  r = Concat<axis = 1>(c, e)", "Neg Concat QuantizeTensor"),
    ],
)
def test_convolutions(check_rewrite, x_type, w_type, groups, tail, operators):
    constants = weights(w_type, (10, 10 // groups, 3, 3), 10)
    case = between(f"{CONV.format(groups)}  {tail}", x_type, (2, 10, 7, 6), **constants)
    check_rewrite(*case, f"ConvInteger {operators}")


@pytest.mark.parametrize(
    ("body", "shape", "operators"),
    [
        ("w = DequantizeLinear(q, ws, wz)  p = MatMul(a, w)  r = Add(bias, p)", (9, 9), ""),
        ("w = DequantizeLinear<axis = 0>(q, ws, wz)  r = Gemm<transB = 1>(a, w, bias)", (9, 9), ""),
        (
            "v = DequantizeLinear<axis = 0>(q, ws, wz)  w = Transpose(v)  r = MatMul(a, w)",
            (2, 3, 9),
            "",
        ),
        (
            "w = DequantizeLinear(q, ws, wz)  p = MatMul(a, w)  r = Add(p, column)",
            (9, 9),
            "Add QuantizeTensor",
        ),
    ],
)
def test_matrix_products(check_rewrite, body, shape, operators):
    constants = weights(np.int8, (9, 9), 9) | {"column": f32(np.arange(9)[:, None])}
    check_rewrite(*between(body, np.uint8, shape, **constants), f"MatMulInteger {operators}")


@pytest.mark.parametrize(("op", "axis", "shape"), [("MatMul", 0, (9, 9)), ("Conv", 1, (9, 9, 1))])
def test_scales_along_the_depth_keep_a_product_in_floats(check_rewrite, op, axis, shape):
    body = f"w = DequantizeLinear<axis = {axis}>(q, ws, wz)  r = {op}(a, w)"
    case = between(body, np.uint8, (2, 9, 9), **weights(np.int8, shape, 9))
    check_rewrite(*case, f"DequantizeTensor {op} QuantizeTensor")


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(
    ("body", "constants", "operators"),
    [
        ("r = Relu(b)", {}, "ByteMap"),
        ("e = HardSigmoid<alpha = 0.125>(b)  r = Mul(a, e)", {}, "ByteMap"),
        (
            "e = Abs(b)  m = QuantizeLinear(e, t)  f = DequantizeLinear(m, t)  r = Sub(a, f)",
            {},
            "ByteMap",
        ),
        ("e = Transpose(a)  r = Flatten(e)", {}, "Flatten"),
        ("r = MaxPool<kernel_shape = [3]>(b)", {}, "ByteMap MaxPool"),
        ("r = Gather<axis = 1>(a, k)", {"k": np.int64([2, 0])}, "Gather"),
        (
            "e = Softmax(a)  r = Concat<axis = 2>(a, e)",
            {},
            "DequantizeTensor Softmax QuantizeTensor Concat",
        ),
        # A negative scale reverses the order, and a constant of many elements makes no table.
        (
            "r = MaxPool<kernel_shape = [3]>(a)",
            {"u": f32(-0.5)},
            "DequantizeTensor MaxPool QuantizeTensor",
        ),
        ("r = Mul(a, k)", {"k": f32(np.arange(45) / 32)}, "DequantizeTensor Mul QuantizeTensor"),
    ],
)
def test_tables_and_moves(check_rewrite, dtype, body, constants, operators):
    model, feeds = between(body, dtype, (3, 41, 45), **constants)
    feeds["x"][0] &= 127  # A table has a shorter way for such bytes.
    check_rewrite(model, feeds, operators)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(
    ("shape", "operators"),
    [((70, 99), "ByteSum"), ((99,), "DequantizeTensor Add Relu QuantizeTensor")],
)
def test_sums(check_rewrite, dtype, shape, operators):
    body = "e = DequantizeLinear(v, t)  f = Add(a, e)  r = Relu(f)"
    model, feeds = between(body, dtype, (70, 99), s=f32(0.37), t=f32(0.21), u=f32(0.43))
    feeds["v"] = random_bytes(np.int8, shape, 1)
    model.graph.input.extend(parse_model(f"g (int8{list(shape)} v) => () {{}}").graph.input)
    check_rewrite(model, feeds, operators)


@pytest.mark.parametrize(
    ("product", "q_shape", "parameter_shape", "tail", "operators"),
    [
        ("MatMulInteger", (7, 7), (7,), "y = Add(bias, r)", ""),
        ("MatMulInteger", (7, 7), (), "e = Add(r, bias)  y = Gelu(e)", "Chain"),
        ("MatMulInteger", (7, 7), (1, 7), "e = Add(r, bias)  y = Gelu(e)", ""),
        ("MatMulInteger", (7, 7), (7, 1), "y = Identity(r)", "Cast"),
        ("ConvInteger", (7, 7, 1), (7, 1), "e = Add(r, bias)  y = Sigmoid(e)", ""),
        ("ConvInteger<group = 7>", (7, 1, 1), (1, 7, 1), "y = Tanh(r)", ""),
        ("ConvInteger", (7, 7, 1), (7,), "y = Identity(r)", "Cast"),
    ],
)
def test_dynamically_quantized_products(
    check_rewrite, product, q_shape, parameter_shape, tail, operators
):
    text = f"""g (float[3, 7, 7] x) => (float[] y) {{
        a, s, z = DynamicQuantizeLinear(x)  scale = Mul(s, ws)
        p = {product}(a, q, z, wz)  f = Cast<to = 1>(p)  r = Mul(f, scale)  {tail} }}"""
    rng = np.random.default_rng(0)
    scales, bias = f32(rng.uniform(0.002, 0.02, (2, *parameter_shape)))
    q = random_bytes(np.uint8, q_shape)
    model = with_constants(parse_model(text, 21), q=q, wz=np.uint8(120), ws=scales, bias=bias)
    feeds = {"x": f32(rng.normal(0, 1, (3, 7, 7)))}
    operators = f"DynamicQuantizeLinear Mul {product.split('<')[0]} {operators}"
    check_rewrite(model, feeds, operators, tolerance=1e-5)


@pytest.mark.parametrize("groups", [1, 10])
def test_near_a_tie_the_rounding_is_that_of_float32(monkeypatch, groups):
    rng = np.random.default_rng(0)
    constants = weights(np.int8, (10, 10 // groups, 3, 3), 10)
    constants |= {
        "s": f32(0.37),
        "u": f32(0.61),
        "ws": f32(rng.uniform(1e-3, 2e-3, 10) * groups**0.5),
    }
    model, feeds = between(
        f"{CONV.format(groups)}  r = Identity(c)", np.uint8, (1, 10, 200, 200), **constants
    )
    by_channel = (10, 1, 1)
    x = np.pad(f32(feeds["x"][0]) - 77, [(0, 0), (1, 1), (1, 1)])
    windows = sliding_window_view(x, (200, 200), (1, 2)).reshape(groups, -1, 200, 200)
    filters = f32(constants["q"]).reshape(10, -1) - constants["wz"][:, None]
    scales, bias = constants["ws"].reshape(by_channel), constants["bias"].reshape(by_channel)
    floats, integers = f32(0), 0.0
    for k in range(filters.shape[1]):
        a, w = windows[:, k], filters[:, k].reshape(by_channel)
        floats = f32(floats + np.float64(a * constants["s"]) * (w * scales))
        integers = integers + np.float64(a) * w
    expected, exact = (
        np.uint8(np.clip(np.rint((sums + bias) / constants["u"]) + 77, 0, 255))[None]
        for sums in (floats, integers * constants["s"] * scales)
    )
    assert (expected != exact).any()
    for name in (*INSTRUCTION_SETS, "portable"):
        monkeypatch.setenv("TIERCEL_ISA", name)
        assert_same(run(model, feeds), [expected])
