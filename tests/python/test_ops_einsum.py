"""Einsum against NumPy's, and the matrix products of types that have no fast kernel."""

import numpy as np
import pytest

from arrays import normals
from one_node import check, check_error


def operands(shapes, dtype=np.float32):
    rng = np.random.default_rng(0)
    return [np.asarray(rng.integers(-3, 4, shape)).astype(dtype) for shape in shapes]


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("", [()]),
        (",->", [(), ()]),
        ("ba", [(2, 3)]),
        ("aB,Bc,CA", [(2, 3), (3, 4), (5, 6)]),
        (" i j , k j -> k i ", [(2, 3), (4, 3)]),
        ("ii", [(4, 4)]),
        ("ijiji->ji", [(2, 3, 2, 3, 2)]),
        ("i,j->ji", [(2,), (3,)]),
        ("bi,bi->b", [(2, 5), (1, 5)]),
        ("ij,j", [(3, 4), (4,)]),
        ("bhqd,bkhd->bqhk", [(2, 3, 4, 5), (2, 6, 3, 5)]),
        ("abcd,dcef->fbea", [(2, 3, 4, 5), (5, 4, 2, 3)]),
        ("aij,jkb->ik", [(2, 3, 4), (4, 5, 6)]),
        ("ij,jk", [(3, 1), (4, 5)]),
        ("bijk,bjkl->bil", [(1, 2, 3, 1), (4, 1, 5, 6)]),
        ("ij,ij,ij->", [(2, 3), (1, 3), (2, 1)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("i...j,j...->...i", [(2, 3, 4, 5), (5, 1)]),
        ("...ii,i->i...", [(2, 3, 3), (3,)]),
        ("...i,...i", [(3,), (3,)]),
        ("a...,b->a...b", [(2, 3, 4), (5,)]),
        ("ij,jk", [(2, 0), (0, 3)]),
        ("...ij,jk", [(0, 2, 3), (3, 4)]),
        ("ii->i", [(0, 0)]),
        ("ab,cd,bc,de,ea", [(2, 3), (4, 5), (3, 4), (5, 6), (6, 2)]),
    ],
)
def test_equations(equation, shapes):
    inputs = operands(shapes)
    check("Einsum", inputs, np.einsum(equation.replace(" ", ""), *inputs), equation=equation)


@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.int8, np.uint16, np.int32, np.uint64])
def test_element_types(dtype):
    inputs = operands([(2, 19, 7, 2), (131, 7)], dtype)
    check("Einsum", inputs, np.einsum("bijz,kj->bik", *inputs), equation="bijz,kj->bik")


def test_a_chain_is_multiplied_in_an_order_that_stays_small():
    """From left to right, the first product alone would take 160 GB."""
    a, b = operands([(200_000, 1), (1, 200_000)], np.float64)
    inputs = [a, b, a]
    check("Einsum", inputs, a @ (b @ a), equation="ij,jk,kl", variants=("fixed", "weights"))


def test_many_operands():
    inputs = [np.int64([[1, 1], [1, 0]])] * 40
    letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNO"
    equation = ",".join(letters[i : i + 2] for i in range(40)) + "->aO"
    check("Einsum", inputs, np.linalg.matrix_power(inputs[0], 40), equation=equation)


@pytest.mark.parametrize(
    ("equation", "shapes", "message"),
    [
        ("ij,jk", [(2, 3)], "expected 2 inputs"),
        ("i1", [(2, 3)], "expected letters"),
        ("...i...", [(2, 3)], "at most one"),
        ("ij->k", [(2, 3)], "found 'k'"),
        ("ij->ii", [(2, 3)], "found 'i'"),
        ("ijk", [(2, 3)], "3 axes"),
        ("ii", [(2, 3)], "one size|cannot reshape"),
        ("ij,jk", [(2, 3), (4, 5)], "one size|do not broadcast"),
    ],
)
def test_bad_equations(equation, shapes, message):
    check_error("Einsum", operands(shapes), message, equation=equation)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize(("alpha", "beta"), [(0.5, 0.25), (2.0, -1.5), (-3.0, 2.0)])
def test_gemm_scales_integers_and_cuts_toward_zero(dtype, alpha, beta):
    a, b, c = operands([(3, 5), (4, 5), (4,)], dtype)
    expected = (alpha * (a @ b.T) + beta * c).astype(dtype)
    check("Gemm", [a, b, c], expected, alpha=alpha, beta=beta, transB=1)


def test_gemm_does_not_broadcast_its_product():
    inputs = operands([(1, 2), (2, 2), (3, 2)])
    check_error("Gemm", inputs, r"broadcast to \[1, 2\]", variants=("fixed",))


@pytest.mark.parametrize("shape", [(5,), (3, 5), (2, 3, 5), (2, 1, 5, 5), (0, 3, 5)])
@pytest.mark.parametrize("transposes", [0, 1])
def test_gemm_takes_any_rank_from_opset_29(shape, transposes):
    a, b, c = normals(shape, (5, 4), (4,))
    given = [a.swapaxes(-1, -2) if transposes and a.ndim > 1 else a, b.T if transposes else b, c]
    node = {"opset": 29, "transA": transposes, "transB": transposes, "alpha": 2.0}
    check("Gemm", [x.copy() for x in given], 2 * a @ b + c, **node)
