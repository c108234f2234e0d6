"""The GPU's pools in both layouts, with windows for one thread, for a block and for many blocks."""

import numpy as np
import pytest
from onnx import helper

import tiercel
from gpu import GPU_ALONE, check_on_gpu, check_op_on_gpu, needs_gpu
from one_node import make_node_model, make_session

pytestmark = needs_gpu

FLOATS = [np.float32, np.float16]
KINDS = [
    ("MaxPool", {}),
    ("AveragePool", {}),
    ("AveragePool", {"count_include_pad": 1}),
    ("LpPool", {"p": 3}),
]


def data(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).normal(0.5, 1, shape).astype(dtype)


def check_in_both_layouts(op, x, **attributes):
    check_op_on_gpu(op, [x], variants=("free",), **attributes)
    # Between these Transposes the pool takes its channels last, and both go away.
    last = [0, *range(2, x.ndim), 1]
    turned = x.transpose(last).copy()
    model = make_node_model(op, [turned], **attributes)
    model.graph.node[0].input[0] = "first"
    model.graph.node[0].output[0] = "pooled"
    model.graph.node.insert(
        0, helper.make_node("Transpose", ["x0"], ["first"], perm=np.argsort(last).tolist())
    )
    model.graph.node.append(helper.make_node("Transpose", ["pooled"], ["y0"], perm=last))
    assert len(check_on_gpu(model, {"x0": turned}, variants=("fixed",))) == 1


@pytest.mark.parametrize(("op", "kind"), KINDS)
@pytest.mark.parametrize(
    ("shape", "dtype", "window"),
    [
        ((2, 8, 9, 7), np.float16, {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}),
        ((1, 12, 6, 7), np.float32, {"kernel_shape": [3, 2], "strides": [2, 3], "ceil_mode": 1}),
        ((2, 3, 11), np.float16, {"kernel_shape": [3], "dilations": [3], "pads": [4, 2]}),
        ((1, 4, 7, 6), np.float32, {"kernel_shape": [9, 9], "pads": [4] * 4}),
        ((1, 5, 7, 6), np.float32, {"kernel_shape": [2, 4], "auto_pad": "SAME_LOWER"}),
        (
            (2, 4, 4, 5, 3),
            np.float32,
            {"kernel_shape": [2, 3, 2], "pads": [1, 0, 1, 0, 1, 1], "dilations": [2, 1, 1]},
        ),
        ((1, 4, 3), np.float32, {"kernel_shape": [2], "pads": [3, 3]}),
        ((1, 2, 70, 71), np.float32, {"kernel_shape": [70, 70], "pads": [0, 0, 1, 0]}),
    ],
)
def test_windows(shape, dtype, window, op, kind):
    check_in_both_layouts(op, data(*shape, dtype=dtype), **window, **kind)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("op", ["GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"])
@pytest.mark.parametrize("shape", [(2, 72, 7, 7), (3, 5, 37), (1, 3, 2, 3, 2, 3)])
def test_global_pools(shape, op, dtype):
    x = data(*shape, dtype=dtype)
    check_op_on_gpu(op, [x], variants=("unranked",))
    check_in_both_layouts(op, x)


@pytest.mark.parametrize(
    ("op", "channels", "dtype"),
    [
        ("GlobalMaxPool", 4, np.float32),
        ("GlobalAveragePool", 8, np.float16),
        ("GlobalLpPool", 2, np.float32),
    ],
)
def test_a_global_pool_over_many_blocks(op, channels, dtype):
    check_in_both_layouts(op, data(1, channels, 131, 129, dtype=dtype))


@pytest.mark.parametrize(("op", "kind"), KINDS)
def test_values_that_are_not_finite(op, kind):
    x = data(1, 4, 12)
    x[0, :, :3] = np.nan
    x[0, 0, 5], x[0, 1, 5:9], x[0, 2, 8] = np.inf, -np.inf, 1e30
    check_in_both_layouts(op, x, kernel_shape=[2], **kind)


@pytest.mark.parametrize("op", ["GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"])
def test_a_picture_without_pixels(op):
    check_op_on_gpu(op, [data(2, 3, 0, 4)])


def test_indices_are_left_to_the_cpu():
    model = make_node_model("MaxPool", [data(1, 2, 9, 9)], output_count=2, kernel_shape=[2, 2])
    with pytest.raises(tiercel.Error, match="no kernel for this MaxPool"):
        make_session(model, providers=GPU_ALONE)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("size", [1, 4, 5, 2**62])
def test_local_response(size, dtype):
    check_op_on_gpu(
        "LRN", [data(2, 7, 5, 3, dtype=dtype)], size=size, alpha=0.5, beta=0.6, bias=2.0
    )


@pytest.mark.parametrize("mean", ["GlobalAveragePool(x)", "ReduceMean(x, axes)"])
def test_averaged_scores_are_not_rounded_before_a_softmax(mean):
    # The means are 32 + 1/64 and 32, which float16 cannot tell apart.
    x = np.float16([[[[32, 32 + 1 / 32]], [[32, 32]]]])
    text = f"""g (float16[1,2,1,2] x) => (float16[1,2] y) <int64[2] axes = {{2, 3}}>
        {{ m = {mean}  f = Flatten(m)  y = Softmax(f) }}"""
    check_on_gpu(text, {"x": x}, rtol=0, atol=5e-4)
