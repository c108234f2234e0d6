"""ONNX Runtime's norms, GELUs and integer products that give floats, against ONNX Runtime."""

import math

import numpy as np
import pytest

from arrays import normal
from microsoft_cases import Case, several
from one_node import check_model, make_session

SKIP_NORMS = ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"]


def skip_norm(op, shape, skip_shape, parameters, **attributes):
    """Its inputs are small enough for the default epsilon to matter."""
    inputs = [normal(*shape) / 1000, several(1, *skip_shape)[0] / 1000, normal(12)]
    inputs += [value / 1000 for value in several(2, 12)]
    return Case(op, inputs[: 2 + parameters], attributes)


def without_statistics(case):
    """The model that wants the result and the sum alone."""
    model = case.giving(4).model
    model.graph.node[0].output[1:3] = ["", ""]
    del model.graph.output[1:3]
    return model


@pytest.mark.parametrize("op", SKIP_NORMS)
@pytest.mark.parametrize(
    "shapes", [[(2, 5, 12)] * 2, [(2, 5, 12), (1, 5, 12)], [(2, 5, 12), (5, 12)], [(5, 12)] * 2]
)
def test_skip_norms(op, shapes):
    skip_norm(op, *shapes, 1).check()
    case = skip_norm(op, *shapes, 2 if "Simplified" in op else 3, epsilon=1e-5)
    check_model(without_statistics(case), case.feeds, "onnxruntime")


@pytest.mark.parametrize("op", SKIP_NORMS)
def test_statistics_of_skip_norms(op):
    case = skip_norm(op, (2, 5, 12), (2, 5, 12), 2)
    case.giving(4).check()
    # They cost nothing unless they are named.
    steps = make_session(without_statistics(case)).get_steps()
    assert not any(step.op == "ReduceMean" for step in steps)


@pytest.mark.parametrize(("axis", "scale"), [(None, (12,)), (1, (5, 12)), (-2, (5, 12))])
def test_simplified_norm(axis, scale):
    inputs = [normal(2, 5, 12) / 300, normal(*scale)]
    case = Case("SimplifiedLayerNormalization", inputs, {"axis": axis}, domain="")
    case.check()
    case.but(epsilon=1e-6, stash_type=1).giving(2).check()


def embed_norm():
    rng = np.random.default_rng(0)
    words, segments = (rng.integers(0, count, (2, 5), np.int32) for count in (11, 2))
    tables = [normal(rows, 12) for rows in (11, 7, 2)]
    return Case("EmbedLayerNormalization", [words, segments, *tables, *several(2, 12)], {}, 2)


def test_embed_norm():
    case = embed_norm()
    case.check()
    case.but({1: None, 4: None}, epsilon=0.5).giving(3).check()
    case.but({7: np.int32([[1, 1, 1, 0, 0], [0, 1, 2, 1, 0]])}).check()
    case.but({8: np.int32([[6, 0, 3, 3, 1]])}).giving(3).check()
    case.but({8: case.inputs[0] % 7}).check()
    case.but({3: normal(4, 12)}).check_error("ind(ex|ices)")
    case.but({4: None}).check_error("input 4 is missing")


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_quantized_embed_norm(dtype):
    low = np.iinfo(dtype).min
    words, segments, *floats = embed_norm().inputs
    numbers = [dtype(np.clip(40 * x + 128, 0, 255) + low) for x in floats]
    scales, zeros = np.float32([0.01, 0.02, 0.03, 0.04, 0.05]), dtype(np.arange(120, 125) + low)
    case = Case("QEmbedLayerNormalization", [words, segments, *numbers, segments], {}, 2)
    case = case.but(enumerate([*scales, *zeros], 8))
    case.check()
    case.but(dict.fromkeys([1, 4, 7, 10, 15])).check()


@pytest.mark.parametrize(
    ("op", "count", "attributes"),
    [
        ("Gelu", 1, {}),
        ("BiasGelu", 2, {}),
        ("FastGelu", 1, {}),
        ("FastGelu", 2, {}),
        ("QuickGelu", 1, {}),
        ("QuickGelu", 1, {"alpha": -0.5}),
    ],
)
def test_gelus(op, count, attributes):
    Case(op, [3 * normal(2, 5, 12), normal(12)][:count], attributes).check()


def test_operators_that_onnxruntime_has_only_on_gpus():
    (x, skip), bias = several(2, 2, 5, 12), normal(12)
    Case("BiasAdd", [x, bias, skip], {}).check(x + bias + skip)
    left, right = np.split(x + bias, 2, -1)
    expected = left * right * (1 + np.vectorize(math.erf)(right / math.sqrt(2))) / 2
    Case("BiasSplitGelu", [x, bias], {}).check(np.float32(expected))
    Case("BiasSplitGelu", [x[..., :11], bias[:11]], {}).check_error("cannot split 11")


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
@pytest.mark.parametrize("columns", [(), (1,), (7,)])
@pytest.mark.parametrize("has_options", [False, True])
def test_products_that_give_floats(dtype, columns, has_options):
    rng = np.random.default_rng(0)
    # With weights of 7 bits, ONNX Runtime's sums of pairs cannot saturate.
    low = np.iinfo(dtype).min // 2
    weights = rng.integers(low, low + 128, (9, 7), dtype)
    scale = np.float32(rng.uniform(0.01, 0.02, columns))
    options = [np.uint8(99), dtype(rng.integers(low + 50, low + 70, columns)), normal(7)]
    options = options if has_options else [None] * 3
    rows = rng.integers(0, 256, (2, 3, 9), np.uint8)
    Case("MatMulIntegerToFloat", [rows, weights, np.float32(0.01), scale, *options], {}).check()
    for x in [normal(2, 3, 9), normal(9), abs(normal(3, 9)), 0 * normal(3, 9)]:
        case = Case("DynamicQuantizeMatMul", [x, weights, scale, *options[1:]], {})
        case.check(variants=["free", "weights"])
