"""Which quantised weights are expanded, and what reads those that are not."""

import ml_dtypes
import numpy as np
import pytest

import tiercel
from one_node import (
    assert_same,
    check_model,
    logged_kernels,
    run,
    with_constants,
)

f32 = np.float32
BLOCK_PRODUCT = ("tiercel.BlockMatMul", "block_gemm")
TILE_PRODUCT = ("tiercel.DequantizedMatMul", "dequantizing_gemm")


def with_weights(text, dtype, shape, parameter_shape):
    """The model, with quantised weights q, scales s and zero points z."""
    rng = np.random.default_rng(0)
    limits = ml_dtypes.iinfo(dtype)
    q = rng.integers(limits.min, limits.max + 1, shape)
    z = rng.integers(limits.min, limits.max + 1, parameter_shape)
    s = f32(2.0 ** rng.integers(-3, 1, parameter_shape))
    return with_constants(text, q=q.astype(dtype), s=s, z=z.astype(dtype))


def unoptimized(model, feeds):
    return run(model, feeds, optimize=False)


GRANULARITIES = [
    ("", ()),
    ("<axis = 0>", (301,)),
    ("<axis = -1>", (275,)),
    ("<axis = 1, block_size = 32>", (301, 9)),
    ("<axis = 0, block_size = 16>", (19, 275)),
]


@pytest.mark.parametrize(("attributes", "parameter_shape"), GRANULARITIES)
@pytest.mark.parametrize(
    ("product", "x_shape"),
    [
        ("y = MatMul(x, w)", (2, 3, 301)),
        ("y = Gemm<transB = 1>(x, w)", (1, 275)),
        ("t = Transpose(w)  y = MatMul(x, t)", (275,)),
    ],
)
def test_a_product_dequantizes_packed_weights_itself(
    capfd, attributes, parameter_shape, product, x_shape
):
    text = f"""g (float{list(x_shape)} x) => (float[] y) {{
        w = DequantizeLinear{attributes}(q, s, z)  {product} }}"""
    model = with_weights(text, ml_dtypes.int4, (301, 275), parameter_shape)
    has_depth_axis = ("axis = 0" in attributes) == (x_shape[-1] == 301)
    fits_blocks = not attributes or has_depth_axis == ("block_size" in attributes)
    assert logged_kernels(model, capfd) == [BLOCK_PRODUCT if fits_blocks else TILE_PRODUCT]
    # Whole numbers times powers of two sum exactly in any order.
    feeds = {"x": f32(np.random.default_rng(1).integers(-9, 9, x_shape))}
    check_model(model, feeds, unoptimized(model, feeds), rtol=0, atol=0, variants=("free",))


@pytest.mark.parametrize("name", ["int2", "uint2", "int4", "uint4", "int8", "uint8"])
@pytest.mark.parametrize("inputs", ["q, s", "q, s, z"])
@pytest.mark.parametrize(("block", "kernel"), [(48, BLOCK_PRODUCT), (40, TILE_PRODUCT)])
def test_blocks_of_each_type_that_two_layers_share(capfd, name, inputs, block, kernel):
    text = f"""g (float[3, 145] x) => (float[] y, float[] v) {{
        w = DequantizeLinear<axis = 0, block_size = {block}>({inputs})
        y = MatMul(x, w)  u = Abs(x)  v = MatMul(u, w) }}"""
    model = with_weights(text, np.dtype(name), (145, 117), (4, 117))
    assert logged_kernels(model, capfd).count(kernel) == 2
    feeds = {"x": f32(np.random.default_rng(1).integers(-9, 9, (3, 145)))}
    assert_same(run(model, feeds), unoptimized(model, feeds), rtol=0, atol=0)


@pytest.mark.parametrize("instruction_set", ["avx512", "avx2", "sse4", "generic", "portable"])
def test_the_dequantizing_product_on_each_instruction_set(monkeypatch, instruction_set):
    text = """g (float[401, 71] x, float[5, 259] u) => (float[] y, float[] v) {
        w = DequantizeLinear(q, s, z)  y = MatMul(x, w)  v = Gemm<transB = 1>(u, w) }"""
    model = with_weights(text, ml_dtypes.uint2, (71, 259), (259,))
    rng = np.random.default_rng(1)
    feeds = {"x": f32(rng.integers(-9, 9, (401, 71))), "u": f32(rng.integers(-9, 9, (5, 259)))}
    expected = unoptimized(model, feeds)
    monkeypatch.setenv("TIERCEL_ISA", instruction_set)
    check_model(model, feeds, expected, rtol=0, atol=0, variants=("fixed",))


@pytest.mark.parametrize(("attributes", "parameter_shape"), GRANULARITIES)
@pytest.mark.parametrize(
    "indices", [np.int64([[0, -1, 7], [7, 300, 2]]), np.int64(5), np.int64([])]
)
def test_a_lookup_dequantizes_only_its_rows(capfd, attributes, parameter_shape, indices):
    declared = f"int64{list(indices.shape)}" if indices.shape else "int64"
    text = f"""g ({declared} i) => (float[] y) {{
        w = DequantizeLinear{attributes}(q, s, z)  y = Gather(w, i) }}"""
    model = with_weights(text, np.int8, (301, 275), parameter_shape)
    blocks_span_rows = "block_size = 16" in attributes
    assert (logged_kernels(model, capfd)[-1][0] == "Gather") == blocks_span_rows
    check_model(model, {"i": indices}, unoptimized(model, {"i": indices}), rtol=0, atol=0)


@pytest.mark.parametrize(("attributes", "parameter_shape"), GRANULARITIES)
@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
def test_a_lookup_in_four_bits(capfd, attributes, parameter_shape, dtype):
    text = f"""g (int64[3] i) => (float[] y) {{
        w = DequantizeLinear{attributes}(q, s, z)  y = Gather(w, i) }}"""
    model = with_weights(text, dtype, (301, 275), parameter_shape)
    is_one_step = logged_kernels(model, capfd) == [
        ("com.microsoft.GatherBlockQuantized", "portable")
    ]
    assert is_one_step == ("block_size" in attributes)
    feeds = {"i": np.int64([300, -301, 7])}
    assert_same(run(model, feeds), unoptimized(model, feeds), rtol=0, atol=0)
    with pytest.raises(tiercel.Error, match="expected an index from -301 to 300, found 301"):
        run(model, {"i": np.int64([0, 301, 0])})


@pytest.mark.parametrize(
    ("node", "x_shape", "shape", "kernel"),
    [
        ("Conv", [1, 150, 4], (150, 150, 1), ("Conv", "pointwise")),
        ("MatMul", [1, 150], (150, 150), ("MatMul", "packed_gemm")),
        ("MatMul", [1, 2049], (2049, 2048), TILE_PRODUCT),
    ],
)
def test_weights_are_expanded_only_to_be_packed(capfd, node, x_shape, shape, kernel):
    text = f"""g (float{x_shape} x) => (float[] y) {{
        w = DequantizeLinear<axis = 0>(q, s, z)  y = {node}(x, w) }}"""
    found = logged_kernels(with_weights(text, np.uint8, shape, shape[:1]), capfd)
    assert [step for step in found if step[0] != "Transpose"] == [kernel]
