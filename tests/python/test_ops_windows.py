"""Pools and convolutions of any number of axes, and the fast kernels for ONNX's own layout."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from arrays import normal
from instruction_sets import check_against_portable
from one_node import check, check_error, make_feeds, make_node_model, parse_model, run

WINDOW_4D = {"strides": [1, 2, 1, 2], "dilations": [2, 1, 1, 1], "pads": [1, 0, 1, 1, 0, 1, 0, 2]}
KERNEL_4D = [2, 3, 2, 3]


def windows_4d(x, fill=0):
    pads = WINDOW_4D["pads"]
    padded = np.pad(
        x, [(0, 0), (0, 0), *zip(pads[:4], pads[4:], strict=True)], constant_values=fill
    )
    spans = sliding_window_view(padded, (3, 3, 2, 3), axis=(2, 3, 4, 5))
    return spans[:, :, :, ::2, :, ::2, ::2]


def test_pools_of_four_axes():
    x, taps = normal(2, 2, 4, 5, 3, 4), (-4, -3, -2, -1)
    window = {"kernel_shape": KERNEL_4D, **WINDOW_4D}
    largest = windows_4d(x, -np.inf).max(taps)
    indices = np.argsort(x, None)[np.searchsorted(np.sort(x, None), largest)]
    check("MaxPool", [x], largest, **window)
    check("MaxPool", [x], [largest, indices], **window)
    check("AveragePool", [x], np.nanmean(windows_4d(x, np.nan), taps), **window)
    check("AveragePool", [x], windows_4d(x).mean(taps), count_include_pad=1, **window)
    check("LpPool", [x], np.cbrt((abs(windows_4d(x)) ** 3).sum(taps)), p=3, **window)
    check("GlobalMaxPool", [x], x.max(taps, keepdims=True))


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_a_maximum_of_bytes(dtype):
    x = np.random.default_rng(0).integers(0, 256, (2, 19, 7, 6)).astype(dtype)
    check("MaxPool", [x], "onnxruntime", kernel_shape=[3, 2], pads=[1, 1, 2, 0], strides=[2, 1])


@pytest.mark.parametrize(("opset", "p"), [(1, 1.5), (2, 1), (22, None)])
def test_global_lp_pool(opset, p):
    x = normal(2, 3, 4, 5)
    expected = np.linalg.norm(x.reshape(2, 3, 1, 1, 20), p, axis=-1)
    check("GlobalLpPool", [x], expected, opset=opset, p=p)
    check("LpPool", [x], expected, opset=opset, p=p, kernel_shape=[4, 5])


def test_lp_pool_with_ceil_mode():
    window = {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 0, 0, 1], "ceil_mode": 1}
    check("LpPool", [normal(2, 3, 7, 7)], "onnxruntime", opset=18, **window)
    check("LpPool", [normal(0, 3, 7, 7)], normal(0, 3, 4, 3), **window)


def test_convolutions_of_four_axes():
    x, w = normal(2, 2, 4, 5, 3, 4, dtype=float), normal(3, 2, *KERNEL_4D, dtype=float)
    y = np.einsum("ncpqrsijkl,mcijkl->nmpqrs", windows_4d(x), w)
    check("Conv", [x, w], y, **WINDOW_4D)
    # ConvTranspose is the adjoint of Conv.
    model = make_node_model("ConvTranspose", [y, w], output_padding=[0, 1, 0, 0], **WINDOW_4D)
    (back,) = run(model, make_feeds([y, w]))
    assert np.vdot(back, x) == pytest.approx(np.vdot(y, y), rel=1e-12)


@pytest.mark.parametrize(("group", "offset_group"), [(1, 1), (2, 3), (3, 2)])
def test_deform_conv(group, offset_group):
    offsets = normal(2, offset_group * 12, 3, 4) * 2
    mask = normal(2, offset_group * 6, 3, 4)
    inputs = [normal(2, 6, 5, 6), normal(6, 6 // group, 2, 3), offsets, normal(6), mask]
    window = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 2], "group": group}
    check("DeformConv", inputs, "onnxruntime", opset=22, offset_group=offset_group, **window)


def test_deform_conv_with_whole_offsets_is_conv_of_a_shifted_picture():
    x, w = normal(1, 2, 4, 5, 6), normal(3, 2, 2, 1, 3)
    offsets = np.zeros((1, 6, 3, 3, 5, 4), np.float32)
    offsets[:, :, 0] = 1
    offsets[:, :, 2] = -2
    shifted = np.pad(x[:, :, 1:, :, :-2], [(0, 0), (0, 0), (0, 1), (0, 0), (2, 0)])
    expected = run(make_node_model("Conv", [x, w]), make_feeds([shifted, w]))
    check("DeformConv", [x, w, offsets.reshape(1, 18, 3, 5, 4)], expected)


def test_deform_conv_reads_zeros_at_wild_offsets():
    offsets = np.float32([[[np.nan, np.inf, -1e30, -0.5]]])
    inputs = [np.float32([[[1, 2, 3, 4]]]), np.float32([[[2]]]), offsets]
    check("DeformConv", inputs, np.float32([[[0, 0, 0, 7]]]))


def test_convolutions_without_input_channels_give_the_bias():
    x, bias = normal(1, 0, 3), normal(2)
    expected = np.tile(bias[:, None], (1, 1, 3))
    check("Conv", [x, normal(2, 0, 1), bias], expected)
    check("ConvTranspose", [x, normal(0, 2, 1), bias], expected)
    check("DeformConv", [x, normal(2, 0, 1), normal(1, 1, 3), bias], expected)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("LpPool", [(1, 1, 4)], {"kernel_shape": [2], "p": 0}, "positive 'p'"),
        ("DeformConv", [(1, 2, 4), (1, 2, 2), (1, 2, 4)], {}, r"2, 3\], found \[1, 2, 4\]"),
        ("DeformConv", [(1, 2, 4), (1, 2, 2), (1, 6, 3)], {"offset_group": 3}, "offset groups"),
        ("DeformConv", [(1, 2, 4), (1, 2, 2), (1, 2, 3), (1,), (1, 1, 3)], {}, "input 4"),
    ],
)
def test_bad_input(op, inputs, attributes, message):
    check_error(op, [normal(*shape) for shape in inputs], message, **attributes)


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.parametrize("op", ["Conv", "ConvTranspose", "DeformConv"])
def test_fast_convolutions_match_the_portable_ones(op, seed):
    random = np.random.default_rng(seed)
    rank = seed % 4 + 1
    group = int(random.integers(1, 4))
    inputs, outputs = random.choice([1, 2, 7, 19, 101, 263][: 7 - rank], 2)
    kernel, dilations, strides = random.integers(1, [[4], [3], [3]], (3, rank))
    sizes = (kernel - 1) * dilations + random.integers(3, [140, 14, 7, 5][rank - 1], rank)
    attributes = {"group": group, "strides": strides.tolist(), "dilations": dilations.tolist()}
    attributes["pads"] = random.integers(0, 2, 2 * rank).tolist()
    channels = (group * inputs, outputs) if op == "ConvTranspose" else (group * outputs, inputs)
    values = [
        normal(2, group * inputs, *sizes),
        normal(*channels, *kernel),
        normal(group * outputs),
    ]
    values[1] /= np.float32(np.sqrt(inputs * kernel.prod()))
    if op == "DeformConv":
        padded = sizes + np.reshape(attributes["pads"], (2, rank)).sum(0)
        pixels = (padded - (kernel - 1) * dilations - 1) // strides + 1
        attributes["offset_group"] = int(inputs) if inputs < 10 else 1
        taps = kernel.prod() * attributes["offset_group"]
        # Eighths are exact in both precisions, so both kernels sample the same positions.
        values.insert(2, (normal(2, taps * rank, *pixels) * 8).round() / 8)
        values.append(normal(2, taps, *pixels))
    check_against_portable(make_node_model(op, values, **attributes), make_feeds(values))


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_fast_convolutions_apply_what_is_fused_into_them(op):
    model = parse_model(f"""
        fused (float[2, 4, 3, 5, 6] x, float[4, 2, 3, 3, 3] w) => (float[2, 4, 3, 5, 6] y)
        <float[4, 1, 1, 1] scale = {{2, -1, 3, 0.5}}, float[4, 1, 1, 1] shift = {{1, 2, 3, 4}}> {{
            sums = {op}<group = 2, pads = [1, 1, 1, 1, 1, 1]>(x, w)
            scaled = Mul(sums, scale)
            shifted = Add(scaled, shift)
            residual = Add(shifted, x)
            y = LeakyRelu(residual)
        }}""")
    check_against_portable(model, {"x": normal(2, 4, 3, 5, 6), "w": normal(4, 2, 3, 3, 3) / 8})
