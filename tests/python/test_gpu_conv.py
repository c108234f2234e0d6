"""Conv and ConvTranspose on the GPU: each way of computing them, against the CPU."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

import tiercel
from gpu import (
    CPU,
    GPU,
    GPU_ALONE,
    check_on_gpu,
    check_op_on_gpu,
    mock_count,
    mock_setting,
    needs_gpu,
    needs_mock,
    run_thrice,
)
from one_node import assert_same, make_feeds, make_node_model, make_session, make_variant, type_of

pytestmark = needs_gpu
both_floats = pytest.mark.parametrize("dtype", [np.float32, np.float16])


def noise(shape, dtype=np.float32, spread=1.0):
    return (np.random.default_rng(list(shape)).uniform(-1, 1, shape) * spread).astype(dtype)


def operands(op, image, weights, dtype, group=1):
    outputs = weights[0] if op == "Conv" else weights[1] * group
    spread = (np.prod(weights) / outputs + 1) ** -0.5
    return [noise(image, dtype), noise(weights, dtype, spread), noise([outputs], dtype, 0.5)]


WINDOWS = [
    ("Conv", [2, 16, 7, 6], [24, 16, 3, 3], {"pads": [1, 1, 1, 1]}),
    ("Conv", [1, 3, 13, 11], [8, 3, 7, 7], {"pads": [3, 3, 3, 3], "strides": [2, 2]}),
    ("Conv", [1, 1, 6, 5], [5, 1, 3, 2], {}),
    ("Conv", [3, 8, 1, 1], [16, 8, 1, 1], {}),
    ("Conv", [1, 8, 1, 1], [8, 8, 1, 1], {}),
    ("Conv", [1, 19, 5, 4], [13, 19, 1, 1], {"strides": [2, 3]}),
    ("Conv", [1, 8, 9, 8], [8, 8, 3, 2], {"pads": [0, 4, 3, 1], "dilations": [2, 3]}),
    ("Conv", [1, 5, 8, 7], [3, 5, 3, 4], {"auto_pad": "SAME_UPPER", "strides": [2, 2]}),
    ("Conv", [1, 5, 8, 7], [3, 5, 2, 1], {"auto_pad": "SAME_LOWER", "strides": [3, 4]}),
    ("Conv", [2, 6, 5, 5], [9, 2, 3, 3], {"group": 3}),
    ("Conv", [2, 5, 17], [7, 5, 4], {"pads": [3, 0], "strides": [2]}),
    ("Conv", [2, 4, 4, 5, 3], [6, 2, 2, 3, 1], {"group": 2, "pads": [1, 0, 0, 0, 1, 2]}),
    ("Conv", [2, 8, 1, 5, 3], [8, 8, 1, 3, 1], {"strides": [2, 1, 1]}),
    ("ConvTranspose", [2, 8, 4, 3], [8, 16, 4, 4], {"strides": [2, 2], "pads": [1, 1, 1, 1]}),
    ("ConvTranspose", [1, 5, 4, 3], [5, 3, 3, 3], {"strides": [2, 3], "output_padding": [1, 2]}),
    ("ConvTranspose", [1, 3, 4, 3], [3, 2, 2, 3], {"dilations": [3, 2], "pads": [2, 0, 0, 3]}),
    ("ConvTranspose", [1, 3, 4, 3], [3, 2, 3, 3], {"strides": [2, 2], "output_shape": [8, 12]}),
    ("ConvTranspose", [1, 4, 3, 3], [4, 2, 3, 1], {"strides": [2, 3], "auto_pad": "SAME_UPPER"}),
    ("ConvTranspose", [2, 6, 7], [6, 4, 3], {"group": 2, "strides": [2]}),
    ("ConvTranspose", [1, 2, 2, 3, 2], [2, 3, 2, 2, 2], {"strides": [2, 1, 2]}),
]

DEPTHWISE = [
    ("Conv", [2, 8, 7, 9], [8, 1, 3, 3], {"group": 8, "pads": [1, 1, 1, 1]}),
    ("Conv", [1, 12, 9, 8], [12, 1, 5, 5], {"group": 12, "pads": [1, 2, 3, 7], "strides": [2, 1]}),
    ("Conv", [1, 7, 9, 8], [7, 1, 2, 3], {"group": 7, "dilations": [3, 2], "pads": [2, 2, 0, 0]}),
    ("Conv", [3, 4, 40], [4, 1, 31], {"group": 4, "auto_pad": "SAME_UPPER"}),
    ("Conv", [1, 1, 4, 4], [1, 1, 1, 1], {}),
    ("Conv", [1, 3, 5, 4], [6, 1, 3, 3], {"group": 3}),
    ("Conv", [1, 4, 3, 4, 3], [4, 1, 2, 2, 2], {"group": 4}),
    ("ConvTranspose", [1, 4, 3, 4], [4, 1, 4, 4], {"group": 4, "strides": [2, 2]}),
    ("ConvTranspose", [2, 3, 5], [3, 2, 3], {"group": 3, "pads": [1, 0]}),
]


def check_window(op, image, weights, attributes, dtype):
    inputs = operands(op, image, weights, dtype, attributes.get("group", 1))
    check_op_on_gpu(op, inputs[:2], variants=["weights"], **attributes)
    return check_op_on_gpu(op, inputs, variants=["free", "weights"], **attributes)


@both_floats
@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_windows(window, dtype):
    assert "convolution" in check_window(*window, dtype)


@both_floats
@pytest.mark.parametrize("window", DEPTHWISE, ids=str)
def test_depthwise(window, dtype):
    assert "depthwise convolution" in check_window(*window, dtype)


@needs_mock
@both_floats
@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_own_kernel_serves_where_cudnn_has_no_engine(window, dtype):
    runs = mock_count("CUDNN_RUNS")
    with mock_setting("CUDNN_DECLINES", 3):
        check_window(*window, dtype)
    assert mock_count("CUDNN_RUNS") == runs


@both_floats
@pytest.mark.parametrize(
    ("op", "image", "weights"),
    [
        ("Conv", [1, 0, 3, 3], [4, 0, 1, 1]),
        ("Conv", [0, 2, 3, 3], [4, 2, 1, 1]),
        ("Conv", [1, 2, 0, 3], [4, 2, 1, 1]),
        ("ConvTranspose", [1, 0, 3, 3], [0, 4, 3, 3]),
    ],
)
def test_empty_inputs_leave_the_bias(op, image, weights, dtype):
    check_op_on_gpu(op, operands(op, image, weights, dtype), pads=[1, 1, 1, 1])


def make_block(x, weights, *, op="Conv", scale=None, shift=None, residual=False, then=None, **node):
    """then(op(x, weights) * scale + shift + x), in which all but x are constants."""
    steps = [(op, "weights", weights), ("Mul", "scale", scale), ("Add", "shift", shift)]
    steps = [step for step in steps if step[2] is not None]
    constants = [numpy_helper.from_array(value, name) for _, name, value in steps]
    calls = [(kind, [name]) for kind, name, _ in steps]
    calls += [("Add", ["x"])] * residual + [(then, [])] * bool(then)
    names = ["x", *(f"y{index}" for index in range(len(calls)))]
    nodes = [
        helper.make_node(kind, [names[i], *others], [names[i + 1]], **({} if i else node))
        for i, (kind, others) in enumerate(calls)
    ]
    inputs = [helper.make_value_info("x", type_of(x))]
    outputs = [helper.make_empty_tensor_value_info(names[-1])]
    graph = helper.make_graph(nodes, "block", inputs, outputs, constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)])


def make_residual_block(x, group=1, **options):
    channels = x.shape[1]
    weights = noise([channels, channels // group, 3, 3], x.dtype, 0.05)
    shift = noise([channels, 1, 1], x.dtype, 0.25)
    options = {"scale": shift[::-1] * 4, "shift": shift, "residual": True, "then": "Relu"} | options
    return make_block(x, weights, pads=[1, 1, 1, 1], group=group, **options)


@both_floats
@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize(("channels", "group"), [(8, 1), (5, 1), (12, 3), (8, 8), (3, 3)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"then": None},
        {"then": "HardSwish"},
        {"scale": None, "shift": None},
        {"residual": False},
    ],
    ids=str,
)
def test_epilogues(op, channels, group, options, dtype):
    x = noise([2, channels, 5, 3], dtype)
    check_on_gpu(make_residual_block(x, group, op=op, **options), {"x": x}, variants=["free"])


@both_floats
def test_run_time_weights_are_scaled_afterwards(dtype):
    x = noise([1, 8, 4, 4], dtype)
    model = make_residual_block(x)
    weights = numpy_helper.to_array(model.graph.initializer.pop(0))
    model.graph.input.append(helper.make_value_info("weights", type_of(weights)))
    check_on_gpu(model, {"x": x, "weights": weights}, variants=["fixed"])


@pytest.mark.parametrize(("input_size", "weight", "scale"), [(1e-3, 300, 1e3), (6e4, 1e-3, 1e-4)])
def test_a_scale_that_float16_weights_cannot_absorb(input_size, weight, scale):
    x = noise([1, 8, 3, 3], np.float16, input_size)
    weights = noise([8, 8, 1, 1], np.float16, weight)
    model = make_block(x, weights, scale=np.float16([scale]), then="Relu")
    check_on_gpu(model, {"x": x}, variants=["fixed"], atol=0)


def test_a_bias_that_float16_cannot_hold():
    x = np.full([1, 8, 2, 2], 100, np.float16)
    weights = np.full([8, 8, 1, 1], -50, np.float16)
    model = make_block(x, weights, shift=np.float16([40000]))
    model.graph.node.append(helper.make_node("Add", ["y1", "shift"], ["twice"]))
    model.graph.output[0].name = "twice"
    check_on_gpu(model, {"x": x}, variants=["fixed"])


def check_nan_and_infinity(dtype, group, then):
    x = noise([1, 8, 7, 7], dtype)
    x[0, 1, 1, 1] = np.nan
    x[0, 2, 5, 5] = np.inf
    check_on_gpu(make_residual_block(x, group, then=then), {"x": x}, variants=["fixed"])


@both_floats
@pytest.mark.parametrize("group", [1, 8])
@pytest.mark.parametrize("then", ["Relu", None])
def test_nan_and_infinity_pass_a_fused_epilogue(group, then, dtype):
    check_nan_and_infinity(dtype, group, then)


@needs_mock
@both_floats
@pytest.mark.parametrize("flaw", ["CUDNN_DROPS_NAN", "CUDNN_DROPS_INFINITY"])
@pytest.mark.parametrize("then", ["Relu", None])
def test_an_engine_that_would_lose_them_is_not_fused(flaw, then, dtype):
    with mock_setting(flaw, 1):
        check_nan_and_infinity(dtype, 1, then)


def count_launches(model, x):
    """Those of the second run, which has no plans to try out."""
    session = make_session(model, providers=GPU_ALONE)
    session.run(None, {"x": x})
    before = mock_count("LAUNCHES"), mock_count("CUDNN_RUNS")
    actual = session.run(None, {"x": x})
    counts = mock_count("LAUNCHES") - before[0], mock_count("CUDNN_RUNS") - before[1]
    assert_same(actual, make_session(model, optimize=False, providers=CPU).run(None, {"x": x}))
    return counts


@needs_mock
@both_floats
@pytest.mark.parametrize(
    ("declines", "extra", "runs"), [(0, 0, 1), (1, 1, 1), (2, 1, 1), (3, 0, 0)]
)
def test_each_way_takes_its_number_of_kernels(declines, extra, runs, dtype):
    x = noise([1, 8, 4, 4], dtype)
    bare, _ = count_launches(make_block(x, noise([8, 8, 1, 1], dtype)), x)
    with mock_setting("CUDNN_DECLINES", declines):
        assert count_launches(make_residual_block(x), x) == (bare + extra, runs)


@needs_mock
@pytest.mark.parametrize(("dtype", "extra"), [(np.float32, 0), (np.float16, 1)])
def test_float16_does_not_give_up_tensor_cores_for_a_fusion(dtype, extra):
    x = noise([1, 8, 4, 4], dtype)
    fused, _ = count_launches(make_residual_block(x), x)
    with mock_setting("CUDNN_FUSES_SLOWLY", 1):
        assert count_launches(make_residual_block(x), x) == (fused + extra, 1)


@needs_mock
@pytest.mark.parametrize(("dtype", "extra"), [(np.float32, 1), (np.float16, 0)])
def test_a_picture_is_fused_only_on_tensor_cores(dtype, extra):
    x, weights = noise([1, 3, 9, 9], dtype), noise([8, 3, 7, 7], dtype, 0.1)
    bare, _ = count_launches(make_block(x, weights), x)
    assert count_launches(make_block(x, weights, then="Relu"), x) == (bare + extra, 1)


def float32_error(providers):
    x, weights, _ = operands("Conv", [1, 64, 14, 14], [64, 64, 3, 3], np.float32)
    model = make_block(x, weights)
    expected = make_session(model, optimize=False, providers=CPU).run(None, {"x": x})[0]
    actual = run_thrice(make_session(model, providers=providers), {"x": x})[0]
    return np.abs(actual - expected).max()


def test_float32_keeps_its_digits():
    assert float32_error(GPU) < 1e-5


@needs_mock
def test_tf32_is_used_when_asked_for():
    assert 1e-5 < float32_error([("CUDAExecutionProvider", {"use_tf32": True})]) < 1e-2


def make_session_of_free_size():
    x = noise([1, 2, 1])
    model, _ = make_variant(make_block(x, noise([2, 2, 1])), {"x": x}, "free")
    return make_session(model, providers=GPU_ALONE)


@needs_mock
def test_equal_layers_and_sizes_that_come_back_share_plans():
    x = noise([1, 2, 1])
    model = make_block(x, noise([2, 2, 1]))
    model.graph.node.append(helper.make_node("Conv", ["y0", "weights"], ["twice"]))
    model.graph.output[0].name = "twice"
    session = make_session(make_variant(model, {"x": x}, "free")[0], providers=GPU_ALONE)
    queries = mock_count("CUDNN_QUERIES")
    for length in (3, 5, 3, 5):
        run_thrice(session, {"x": noise([1, 2, length])})
    assert mock_count("CUDNN_QUERIES") - queries == 2


@needs_mock
def test_plans_are_bounded_and_freed():
    session = make_session_of_free_size()
    plans, complaints = mock_count("CUDNN_PLANS"), mock_count("COMPLAINTS")
    for index in range(1100):
        session.run(None, {"x": np.zeros([index // 40 + 1, 2, index % 40 + 1], np.float32)})
    assert 0 < mock_count("CUDNN_PLANS") - plans <= 1024
    del session
    assert mock_count("CUDNN_PLANS") <= plans
    assert mock_count("COMPLAINTS") == complaints


@needs_mock
def test_a_broken_cudnn_is_an_error_and_no_reason_to_go_round_it():
    session = make_session_of_free_size()
    sublibrary_loading_failed = 1008
    with (
        mock_setting("CUDNN_HEURISTICS_STATUS", sublibrary_loading_failed),
        pytest.raises(tiercel.Error, match="cuDNN failed in cudnnBackendFinalize"),
    ):
        session.run(None, {"x": noise([1, 2, 3])})
    assert session.run(None, {"x": noise([1, 2, 3])})[0].shape == (1, 2, 3)


@needs_mock
@pytest.mark.parametrize(
    ("setting", "value", "message"),
    [
        ("CUDNN_VERSION", 90501, r"expected cuDNN 9\.12 or later, found 9\.5"),
        ("CUDNN_CUDA_VERSION", 12090, "expected a cuDNN for CUDA 13, found one for CUDA 12"),
    ],
)
def test_a_cudnn_that_does_not_fit_is_named(setting, value, message):
    # A GPU is checked until it has been opened, and there is none of this number.
    unopened = [("CUDAExecutionProvider", {"device_id": 7})]
    model = make_node_model("Neg", [noise([1])])
    make_session(model, providers=GPU)
    with mock_setting(setting, value), pytest.raises(tiercel.Error, match=message):
        make_session(model, providers=unopened)


@pytest.mark.parametrize(
    "inputs",
    [
        [noise([1, 2, 3], np.float64), noise([2, 2, 1], np.float64)],
        [noise([1, 2, 2, 2, 2, 2]), noise([2, 2, 1, 1, 1, 1])],
    ],
    ids=["float64", "four spatial axes"],
)
def test_the_cpu_takes_the_rest(inputs):
    model = make_node_model("Conv", inputs)
    with pytest.raises(tiercel.Error, match="the GPU has no kernel for this Conv"):
        make_session(model, providers=GPU_ALONE)
    results = [make_session(model, providers=p).run(None, make_feeds(inputs)) for p in (GPU, CPU)]
    assert_same(*results)
