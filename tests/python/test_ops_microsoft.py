"""The operators that ONNX Runtime's optimiser and quantiser write, against ONNX Runtime."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from one_node import (
    VARIANTS,
    check,
    check_error,
    check_model,
    make_feeds,
    make_node_model,
    parse_model,
    run,
    run_onnxruntime,
    with_constants,
)

f32 = np.float32
DOMAIN = "com.microsoft"


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def normal(rng, *shapes):
    return [rng.normal(size=shape).astype(f32) for shape in shapes]


def quantized(rng, dtype, *shape):
    """A tensor, its scale and its zero point."""
    low = np.iinfo(dtype).min
    values = rng.integers(low, low + 256, shape).astype(dtype)
    return [values, f32(rng.uniform(0.02, 0.05)), dtype(low + rng.integers(90, 160))]


def agrees(op, inputs, **attributes):
    check(op, inputs, "onnxruntime", domain=DOMAIN, **attributes)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        (None, None),
        ("Relu", None),
        ("Tanh", None),
        ("Sigmoid", None),
        ("LeakyRelu", [0.2]),
        ("Clip", [-1.0, 0.5]),
        ("HardSigmoid", [0.1, 0.3]),
    ],
)
def test_fused_conv(rng, activation, parameters):
    x, w, bias, z = normal(rng, (2, 4, 5, 6), (6, 2, 3, 3), (6,), (2, 6, 5, 6))
    attributes = {"activation": activation, "activation_params": parameters}
    agrees("FusedConv", [x, w, bias, z], group=2, pads=[1] * 4, **attributes)
    agrees("FusedConv", [x, w], group=2, strides=[2, 1], **attributes)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        ("Relu", {}),
        ("LeakyRelu", {"alpha": 0.3}),
        ("Elu", {"alpha": 0.7}),
        ("Selu", {"alpha": 1.2, "gamma": 0.8}),
        ("HardSigmoid", {"alpha": 0.1, "beta": 0.4}),
        ("ThresholdedRelu", {"alpha": 0.5}),
        ("ScaledTanh", {"alpha": 2.0, "beta": 0.3}),
        ("Softsign", {}),
    ],
)
def test_fused_gemm(rng, activation, parameters):
    attributes = {f"activation_{name}": value for name, value in parameters.items()}
    inputs = normal(rng, (5, 3), (4, 5), (4,))
    agrees("FusedGemm", inputs, activation=activation, transA=1, transB=1, beta=0.5, **attributes)


@pytest.mark.parametrize(
    ("op", "shapes", "flags"),
    [
        ("TransposeMatMul", [(2, 4, 3), (5, 4)], "transA transB"),
        ("FusedMatMul", [(4,), (2, 5, 4)], "transA transB"),
        ("FusedMatMul", [(2, 3, 4), (4,)], "transB"),
        ("FusedMatMul", [(3, 2, 6, 4), (2, 6, 4, 5)], "transBatchA"),
        ("FusedMatMul", [(4, 2, 3), (5, 2, 4)], "transA transB transBatchA transBatchB"),
    ],
)
def test_fused_matmul(rng, op, shapes, flags):
    agrees(op, normal(rng, *shapes), alpha=0.5, **dict.fromkeys(flags.split(), 1))


def test_bad_fused_operators(rng):
    x, w = normal(rng, (1, 1, 2), (1, 1, 1))
    check_error("FusedConv", [x, w], "'Loop' is not supported", domain=DOMAIN, activation="Loop")
    attributes = {"activation": "Clip", "activation_params": [1.0]}
    check_error("FusedConv", [x, w], "2 activation_params", domain=DOMAIN, **attributes)
    check_error("QLinearConcat", [f32(1), np.uint8(0), x], "3 for each", domain=DOMAIN, axis=0)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_qlinear_operators(rng, dtype):
    a, b = quantized(rng, dtype, 2, 3, 5, 4), quantized(rng, dtype, 3, 1, 4)
    other = quantized(rng, dtype, 2, 3, 5, 4)
    output = [f32(0.0613), b[2]]
    unit = [f32(1 / 256), dtype(np.iinfo(dtype).min)]
    agrees("QLinearAdd", [*a, *b, *output])
    centred = [*a[:2], dtype(0), *b[:2], dtype(0), output[0], dtype(0)]
    expected = run_onnxruntime(
        make_node_model("QLinearAdd", centred, domain=DOMAIN), make_feeds(centred)
    )
    check("QLinearAdd", [*a[:2], None, *b[:2], None, output[0]], expected, domain=DOMAIN)
    agrees("QLinearMul", [*a, *b, *output])
    agrees("QLinearLeakyRelu", [*a, *output], alpha=0.2)
    agrees("QLinearSigmoid", [*a, *unit])
    agrees("QLinearWhere", [rng.random((5, 1)) < 0.5, *a, *b, *output])
    agrees("QLinearConcat", [*output, *a, *other], axis=-2)
    for channels_last in (0, 1):
        agrees("QLinearGlobalAveragePool", [*a, *output], channels_last=channels_last)
        window = {"kernel_shape": [2, 3], "pads": [1, 1, 0, 1], "channels_last": channels_last}
        agrees("QLinearAveragePool", [*a, *output], count_include_pad=channels_last, **window)
    agrees("NhwcMaxPool", a[:1], kernel_shape=[2, 2], strides=[1, 2])
    for opset in (11, 13):
        model = make_node_model("QLinearSoftmax", [*a, *unit], domain=DOMAIN, axis=2)
        model.graph.node[0].attribute.append(onnx.helper.make_attribute("opset", opset))
        check_model(model, make_feeds([*a, *unit]), "onnxruntime")


def test_qlinear_reduce_mean(rng):
    """ONNX Runtime defines it, but has no kernel."""
    x, scale, zero = quantized(rng, np.uint8, 3, 4, 5)
    mean = ((f32(x) - zero) * scale).mean((0, 2))
    expected = np.uint8(np.rint(mean / f32(0.017)) + 128)
    inputs = [x, scale, zero, f32(0.017), np.uint8(128)]
    check("QLinearReduceMean", inputs, expected, domain=DOMAIN, axes=[0, -1], keepdims=0)


def test_quantized_products(rng):
    # Weights of uint8 keep ONNX Runtime off the instructions that saturate.
    a, b = quantized(rng, np.uint8, 9, 5), quantized(rng, np.uint8, 7, 9)
    b[1:] = [np.full(7, b[1]) * f32(np.arange(1, 8)), np.uint8(np.arange(120, 127))]
    bias = rng.integers(-999, 999, 7, np.int32)
    agrees("QGemm", [*a, *b, bias], transA=1, transB=1, alpha=0.5)
    agrees("QGemm", [*a, *b, bias, f32(0.9), np.uint8(99)], transA=1, transB=1)
    rows, weights = a[0].T.copy(), b[0].T.copy()
    agrees("MatMulIntegerToFloat", [rows, weights, a[1], b[1], a[2], b[2], f32(bias)])
    agrees("DynamicQuantizeMatMul", [*normal(rng, (2, 3, 9)), weights, b[1], b[2], f32(bias)])
    x, w = quantized(rng, np.uint8, 2, 5, 6, 3), quantized(rng, np.uint8, 7, 3, 2, 2)
    agrees("QLinearConv", [*x, *w, f32(0.3), np.uint8(99), bias], channels_last=1, strides=[2, 1])


def test_quantizers_of_the_domain(rng):
    parameters = [f32([0.01, 0.001]), np.int16([5, -700])]
    agrees("QuantizeLinear", [*normal(rng, (2, 9)), *parameters], axis=0)
    agrees("DequantizeLinear", [np.int16([[30000, -30000]]), *parameters], axis=1)


NETWORK = """g (float[N, 3, 12, 12] x) => (float[N, 10] y) {
    c = Conv<pads = [1, 1, 1, 1]>(x, w, b)       r = Relu(c)
    p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(r)
    d = Conv<pads = [1, 1, 1, 1], group = 8>(p, depthwise)
    l = LeakyRelu(d)     s = Add(l, p)     g = Sigmoid(s)     m = Mul(s, g)
    j = Concat<axis = 1>(m, p)
    a = AveragePool<kernel_shape = [2, 2]>(j)     v = GlobalAveragePool(a)     f = Flatten(v)
    h = MatMul(f, hidden)     y = Gemm<transB = 1>(h, last, shift)
}"""
WEIGHTS = {
    "w": (8, 3, 3, 3),
    "b": (8,),
    "depthwise": (8, 1, 3, 3),
    "hidden": (16, 12),
    "last": (10, 12),
    "shift": (10,),
}


class Batches(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.remaining = iter([feeds])

    def get_next(self):
        return next(self.remaining, None)


@pytest.mark.parametrize("form", ["QOperator", "QDQ", "dynamic"])
def test_a_network_from_the_quantizer(rng, tmp_path, form):
    weights = {name: normal(rng, shape)[0] / 3 for name, shape in WEIGHTS.items()}
    model = with_constants(parse_model(NETWORK, opset=17), **weights)
    feeds = {"x": normal(rng, (4, 3, 12, 12))[0]}
    path = tmp_path / "quantized.onnx"
    # With weights of 7 bits, ONNX Runtime's sums of pairs cannot saturate.
    options = {"per_channel": True, "reduce_range": True}
    if form == "dynamic":
        quantization.quantize_dynamic(model, path, **options)
    else:
        options |= {"activation_type": quantization.QuantType.QUInt8}
        quantization.quantize_static(
            model, path, Batches(feeds), quantization.QuantFormat[form], **options
        )
    model = onnx.load(path)
    (expected,) = run_onnxruntime(model, feeds)
    # A float's last bit can move a value across a tie, and so the output by one of its 255 steps.
    step = np.ptp(np.append(expected, 0)) / 255
    check_model(model, feeds, expected, atol=1.5 * step, variants=VARIANTS[:3])
    assert np.median(np.abs(run(model, feeds)[0] - expected)) < step / 10
