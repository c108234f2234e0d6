"""The rewrites round norms and products for the GPU, against the models as they are written."""

import numpy as np
import pytest

from arrays import seeded_normal
from gpu import CPU, GPU, check_on_gpu, gpu_kernels, needs_gpu, run_thrice
from one_node import assert_same, make_session, parse_model, with_used_constants

pytestmark = needs_gpu
NAMES = {np.float32: "float", np.float16: "float16"}
CENTRE = "m = ReduceMean(x, last) d = Sub(x, m) "
SPREAD = "p = Pow(d, two) v = ReduceMean(p, last) e = Add(v, tiny) r = Sqrt(e) "
LAYER_NORM = CENTRE + SPREAD + "n = Div(d, r) s = Mul(n, w) y = Add(s, b)"
RMS_NORM = "d = Identity(x) " + SPREAD + "i = Reciprocal(r) n = Mul(d, i) y = Mul(w, n)"


def make_model(body, feeds, constants, outputs="y"):
    inputs = ", ".join(f"{NAMES[x.dtype.type]}{list(x.shape)} {name}" for name, x in feeds.items())
    model = parse_model(f"g ({inputs}) => ({outputs}) {{ {body} }}")
    return with_used_constants(model, **constants)


def kernels_of(body, dtype=np.float32, *, outputs="y", length=8, **changes):
    """Checks the results. Parts that are not recognised may run anywhere."""
    feeds = {
        "x": seeded_normal((3, 8, length), dtype),
        "z": seeded_normal((3, 8, length), dtype, 1),
    }
    constants = {
        "last": [-1],
        "first": [1],
        "one": dtype(1),
        "two": dtype(2),
        "tiny": dtype(0.125),
        "w": seeded_normal((length,), dtype, 2),
        "b": seeded_normal((length,), dtype, 3),
        "matrix": seeded_normal((length, 8), dtype) / 4,
    }
    model = make_model(body, feeds, constants | changes, outputs)
    expected = make_session(model, optimize=False, providers=CPU).run(None, feeds)
    session = make_session(model, providers=GPU)
    # As it is written, a model of float16 rounds after every node.
    assert_same(run_thrice(session, feeds), expected, None, 8e-3 if dtype == np.float16 else None)
    return gpu_kernels(session)


@pytest.mark.parametrize("dtype", NAMES)
@pytest.mark.parametrize(
    ("body", "kernel"),
    [
        (LAYER_NORM, "layer_norm"),
        (LAYER_NORM.replace("Pow(d, two)", "Mul(d, d)"), "layer_norm"),
        (CENTRE + SPREAD + "y = Div(d, r)", "layer_norm"),
        (RMS_NORM, "rms_norm"),
        (RMS_NORM.replace("Reciprocal(r)", "Div(one, r)"), "rms_norm"),
    ],
)
def test_formulas_become_one_kernel(body, kernel, dtype):
    assert kernels_of(body, dtype) == [kernel]


def test_formula_over_two_axes():
    assert kernels_of(
        LAYER_NORM, last=[2, 1], w=seeded_normal((8, 8)), b=seeded_normal((1, 8, 8))
    ) == ["layer_norm"]


@pytest.mark.parametrize(
    ("start", "kernel"),
    [
        ("f = Cast<to = 1>(x) m = ReduceMean(f, last) d = Sub(f, m) ", "layer_norm"),
        ("d = Cast<to = 1>(x) ", "rms_norm"),
    ],
)
def test_casts_of_float16_exports_go_too(start, kernel):
    body = start + SPREAD + "n = Div(d, r) h = Cast<to = 10>(n) y = Mul(h, w)"
    wide = {"two": np.float32(2), "tiny": np.float32(0.125)}
    assert kernels_of(body, np.float16, **wide) == [kernel]


@pytest.mark.parametrize(
    ("body", "changes"),
    [
        (LAYER_NORM, {"last": [1]}),
        (LAYER_NORM, {"two": np.float32(4)}),
        (LAYER_NORM, {"tiny": np.arange(1, 9, dtype=np.float32)}),
        (LAYER_NORM, {"tiny": np.ones((1, 1, 1, 1), np.float32)}),
        (LAYER_NORM.replace("Div(d, r)", "Div(x, r)"), {}),
        (LAYER_NORM.replace("Sub(x, m)", "Sub(z, m)"), {}),
        (LAYER_NORM.replace("Sub(x, m)", "Sub(m, x)"), {}),
        (LAYER_NORM.replace("ReduceMean(x, last)", "ReduceMean(x, first)"), {}),
        (LAYER_NORM.replace("ReduceMean(p,", "ReduceSum(p,"), {}),
    ],
)
def test_near_misses_are_no_layer_norm(body, changes):
    assert "layer_norm" not in kernels_of(body, **changes)


@pytest.mark.parametrize(
    ("body", "options"),
    [
        (LAYER_NORM, {"w": seeded_normal((8, 1))}),
        (LAYER_NORM, {"b": seeded_normal((2, 1, 1, 8))}),
        (LAYER_NORM, {"outputs": "y, n"}),
        (LAYER_NORM, {"outputs": "y, d"}),
        (CENTRE + SPREAD + "n = Div(d, r) s = Add(n, b) y = Mul(s, w)", {}),
        ("n = LayerNormalization(x, b) y = Mul(n, w)", {}),
        ("n = RMSNormalization(x, w) y = Add(n, b)", {}),
    ],
)
def test_what_does_not_fit_stays_outside(body, options):
    assert len(kernels_of(body, **options)) > 1


@pytest.mark.parametrize("dtype", NAMES)
@pytest.mark.parametrize("length", [8, 5, 4099])
def test_residual_goes_into_the_norm(dtype, length):
    body = "s = Add(x, z) y = LayerNormalization(s, w, b)"
    assert kernels_of(body, dtype, length=length) == ["layer_norm"]


@pytest.mark.parametrize(
    ("first", "second"), [((2, 3), (2, 3)), ((2, 1), (1, 3)), ((1, 1), (2, 3)), ((1, 3), (0, 3))]
)
def test_residual_of_free_sizes_may_broadcast(first, second):
    model = """g (float[a, b, 8] x, float[c, d, 8] z, float[8] w) => (y) {
        s = Add(x, z) y = LayerNormalization(s, w) }"""
    feeds = {
        "x": seeded_normal((*first, 8)),
        "z": seeded_normal((*second, 8), seed=1),
        "w": seeded_normal((8,)),
    }
    model = parse_model(model)
    session = make_session(model, providers=GPU)
    expected = make_session(model, providers=CPU).run(None, feeds)
    assert_same(run_thrice(session, feeds), expected)
    assert gpu_kernels(session) == ["layer_norm"]


@pytest.mark.parametrize("dtype", NAMES)
@pytest.mark.parametrize("right", ["matrix", "z"])
def test_shared_residual_goes_into_the_product(dtype, right):
    body = f"p = MatMul(x, {right}) q = Add(p, b) s = Add(z, q) y = RMSNormalization(s, w)"
    assert kernels_of(body, dtype, outputs="y, s") == ["cublas_matmul", "rms_norm"]


@pytest.mark.parametrize(
    ("body", "outputs"),
    [
        ("s = Add(x, w) y = LayerNormalization(s, w, b)", "y"),
        ("s = Add(x, z) y = LayerNormalization(s, w, b)", "y, s"),
        ("p = MatMul(x, matrix) q = Relu(p) y = Add(q, z)", "y"),
        ("p = MatMul(x, matrix) y = Add(p, z)", "y, p"),
        ("p = MatMul(x, matrix) y = Add(p, matrix)", "y"),
    ],
)
def test_sums_that_stay_apart(body, outputs):
    assert len(kernels_of(body, outputs=outputs)) == 2


CHANNEL_NORMS = {
    "instance_norm": "InstanceNormalization(c, s, b)",
    "group_norm": "GroupNormalization<num_groups = 2>(c, s, b)",
    "batch_norm": "BatchNormalization(c, s, b, b, v)",
}


def picture_model(body, shape, dtype):
    channels = shape[1]
    feeds = {"x": seeded_normal(shape, dtype), "v": np.abs(seeded_normal((channels,), dtype)) + 1}
    constants = {
        "s": seeded_normal((channels,), dtype, 1),
        "b": seeded_normal((channels,), dtype, 2),
    }
    constants["w"] = seeded_normal((channels, channels, 1, 1), dtype) / 4
    return make_model(body, feeds, constants), feeds


@pytest.mark.parametrize("dtype", NAMES)
@pytest.mark.parametrize("shape", [(2, 6, 5, 3), (1, 8, 50, 50)])
@pytest.mark.parametrize("kernel", CHANNEL_NORMS)
def test_norms_stand_alone_between_convolutions(dtype, shape, kernel):
    body = f"c = Conv(x, w) n = {CHANNEL_NORMS[kernel]} r = Relu(n) y = Conv(r, w)"
    atol = 8e-3 if dtype == np.float16 else None
    kernels = check_on_gpu(*picture_model(body, shape, dtype), atol=atol, variants=["fixed"])
    at = kernels.index(kernel)
    assert "conv" in kernels[at - 1]
    assert "conv" in kernels[at + 1]


@pytest.mark.parametrize("norm", CHANNEL_NORMS.values())
def test_the_cpu_takes_norms_back_with_their_channels_last(norm):
    host_op = "MeanVarianceNormalization"
    body = f"l = {host_op}(x) c = Conv(l, w) n = {norm} y = {host_op}(n)"
    model, feeds = picture_model(body, (2, 6, 5, 3), np.float32)
    session = make_session(model, providers=GPU)
    expected = make_session(model, optimize=False, providers=CPU).run(None, feeds)
    assert_same(session.run(None, feeds), expected)
    assert gpu_kernels(session) == []


@pytest.mark.parametrize(("dtype", "code"), [(np.float16, 10), (np.float32, 1)])
def test_only_float16_is_followed_through_float64(dtype, code):
    body = "m = ReduceMean(x, last) c = Sub(x, m) d = Cast <to = 11> (c) " + SPREAD
    body += f"q = Div(d, r) n = Cast <to = {code}> (q) s = Mul(n, w) y = Add(s, b)"
    kernels = kernels_of(body, dtype, two=np.float64(2), tiny=np.float64(0.125))
    assert (kernels == ["layer_norm"]) == (dtype == np.float16)
