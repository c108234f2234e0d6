"""GroupedMatMul, and the gated units that stand between two of them."""

import math

import ml_dtypes
import numpy as np
import pytest

from arrays import normals
from instruction_sets import check_against_portable
from one_node import check, check_error, make_feeds, make_node_model


def experts(rows, choices, depth, columns, dtype=np.float32):
    x, weights, bias = normals((rows, depth), (5, depth, columns), (5, columns), dtype=dtype)
    # One expert is chosen by most, and one by none.
    indices = np.random.default_rng(0).choice([0, 1, 1, 1, 1, 2, 4], (rows, choices))
    return [x, weights, indices, bias]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("transposes", [0, 1])
@pytest.mark.parametrize(
    "sizes", [(7, 2, 9, 19), (0, 2, 3, 4), (2, 0, 3, 4), (2, 2, 0, 4), (2, 2, 3, 0)]
)
def test_each_row_meets_the_experts_that_it_chose(sizes, transposes, dtype):
    x, weights, indices, bias = experts(*sizes, dtype)
    y = np.einsum("mk,mskn->msn", x.astype(float), weights.astype(float)[indices])
    stored = weights.swapaxes(1, 2).copy() if transposes else weights
    node = {"opset": 29, "transB": transposes}
    check("GroupedMatMul", [x, stored, np.int32(indices)], y.astype(dtype), **node)
    with_bias = (y + bias.astype(float)[indices]).astype(dtype)
    check("GroupedMatMul", [x, stored, indices, bias], with_bias, **node)


@pytest.mark.parametrize("sizes", [(1, 2, 64, 130), (211, 3, 17, 33), (13, 1, 1, 1)])
def test_on_each_instruction_set(sizes):
    inputs = experts(*sizes)
    check_against_portable(make_node_model("GroupedMatMul", inputs, opset=29), make_feeds(inputs))


@pytest.mark.parametrize("index", [-1, 5, 2**40])
def test_choices_are_checked(index):
    inputs = experts(2, 2, 3, 4)
    inputs[2][1, 1] = index
    check_error("GroupedMatMul", inputs, f"one of 5 groups, found {index}", opset=29)


@pytest.mark.parametrize(("index", "shape"), [(0, (2, 4)), (1, (5, 3)), (2, (3, 2)), (3, (4, 4))])
def test_shapes_are_checked(index, shape):
    inputs = experts(2, 2, 3, 4)
    inputs[index] = np.zeros(shape, inputs[index].dtype)
    check_error("GroupedMatMul", inputs, "expected input", opset=29)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_gated_units(dtype):
    gate, value = normals((3, 37), (3, 37), dtype=dtype)
    a, b = gate.astype(float), value.astype(float)
    swish = a / (1 + np.exp(-0.5 * a))
    check("SwiGLU", [gate, value], (swish * b).astype(dtype), opset=28, alpha=0.5)
    gelu = a / 2 * (1 + np.vectorize(math.erf)(a / math.sqrt(2)))
    check("GeGLU", [gate, value], (gelu * b).astype(dtype), opset=29)
    check_error("GeGLU", [gate, value[:1]], "one shape", opset=29, variants=["fixed"])
