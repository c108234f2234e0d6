"""The CPU's products with few rows, with 16-bit weights and with weights that are in blocks."""

import ml_dtypes
import numpy as np
import onnx
import pytest

from block_weights import BlockWeights
from instruction_sets import (
    INSTRUCTION_SETS,
    check_against_portable,
    run_portable,
    using_instruction_set,
)
from one_node import (
    assert_same,
    check_error,
    check_model,
    check_model_error,
    logged_kernels,
    make_feeds,
    make_node_model,
    make_session,
    make_variant,
    run,
    with_constants,
)
from process_memory import run_probe

f32 = np.float32
HALVES = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}


def normal(*shape, dtype=f32):
    return np.random.default_rng(len(shape)).normal(size=shape).astype(dtype)


def check_like_unoptimized(model, feeds):
    check_model(model, feeds, run(model, feeds, optimize=False), variants=("free",))


@pytest.fixture(params=INSTRUCTION_SETS)
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("TIERCEL_ISA", request.param)


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("dtype", [f32, *HALVES.values()])
@pytest.mark.parametrize(("depth", "columns"), [(67, 4101), (1631, 83), (5500, 3)])
def test_a_row_is_the_same_whatever_rows_come_with_it(dtype, depth, columns):
    """Each count of rows has its own way through the weights, and all sum in one order."""
    text = f"""g (float[n, {depth}] x) => (float[] y) {{
        wide = Cast<to = 1>(w)  p = MatMul(x, wide)  q = Add(p, b)  y = Relu(q) }}"""
    w, b, x = (
        (normal(depth, columns) / depth**0.5).astype(dtype),
        normal(columns),
        normal(37, depth),
    )
    model = with_constants(text, w=w, b=b)
    whole = run(model, {"x": x})[0]
    assert_same(whole, f32(np.maximum(np.float64(x) @ np.float64(w) + b, 0)))
    for threads in (1, 3):
        session = make_session(model, threads=threads)
        for rows in (1, 2, 3, 4, 5, 6, 7, 11, 17, 30):
            assert_same(session.run(None, {"x": x[:rows]})[0], whole[:rows], rtol=0, atol=0)


@pytest.mark.parametrize("rows", [1, 2, 5])
def test_a_convolution_with_few_pixels(rows):
    inputs = [normal(1, 70, rows + 2) / 9, normal(451, 70, 3), normal(451)]
    check_against_portable(make_node_model("Conv", inputs), make_feeds(inputs))


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("dtype", HALVES.values())
def test_every_16_bit_weight_is_widened_exactly(dtype):
    w = np.arange(1 << 16, dtype=np.uint16).view(dtype).reshape(1, -1)
    text = "g (float[1, 1] x) => (float[] y) { wide = Cast<to = 1>(w)  y = MatMul(x, wide) }"
    result = run(with_constants(text, w=w), {"x": f32([[1]])})[0]
    # A product takes float32's denormals, which bfloat16 has too, for 0.
    wide = w.astype(f32)
    np.testing.assert_array_equal(result, np.where(abs(wide) < np.finfo(f32).tiny, 0, wide))


@pytest.mark.parametrize(("name", "dtype"), HALVES.items())
@pytest.mark.parametrize(
    "product", ["y = Gemm<transB = 1>(x, w)", "t = Transpose(w) y = MatMul(x, t)"]
)
def test_the_weights_of_a_16_bit_model_stay_narrow(capfd, name, dtype, product):
    model = with_constants(
        f"g ({name}[3, 130] x) => ({name}[] y) {{ {product} }}", w=normal(133, 130, dtype=dtype)
    )
    assert ("MatMul", "packed_gemm16") in logged_kernels(model, capfd)
    check_like_unoptimized(model, {"x": normal(3, 130, dtype=dtype)})


PEAK_OF_LOADING = """
import sys, tiercel
from process_memory import peak_bytes
before = peak_bytes()
tiercel.InferenceSession(sys.argv[1])
print(peak_bytes() - before)
"""


def test_narrow_weights_in_an_external_file_are_in_memory_once(tmp_path):
    layers, w = 40, np.ones((1024, 1024), np.float16)
    nodes = " ".join(f"x{i + 1} = MatMul(x{i}, w{i})" for i in range(layers))
    text = f"g (float16[1, 1024] x0) => (float16[] x{layers}) {{ {nodes} }}"
    path = tmp_path / "model.onnx"
    model = with_constants(text, **{f"w{i}": w for i in range(layers)})
    onnx.save(model, path, save_as_external_data=True)
    [growth] = run_probe(PEAK_OF_LOADING, path)
    assert growth < 1.7 * layers * w.nbytes


def test_attention_to_constant_keys_of_16_bits():
    text = """g (float[2, 3, 64] x) => (float[] y) {
        k = Cast<to = 1>(w)  t = Transpose(k)
        s = MatMul(x, t)  p = Softmax(s)  y = MatMul(p, k) }"""
    model = with_constants(text, w=normal(300, 64, dtype=np.float16))
    check_like_unoptimized(model, {"x": normal(2, 3, 64) / 8})


def test_a_model_may_not_mix_the_types_of_a_product():
    inputs = [normal(2, 130), normal(130, 130, dtype=np.float16)]
    check_error("MatMul", inputs, "float16", variants=("weights",))


@pytest.mark.parametrize("dtype", [f32, *HALVES.values()])
@pytest.mark.parametrize(
    ("shape", "nodes"),
    [
        ((203, 90), "e = Gather(wide, i)  y = MatMul(e, t)"),
        ((1590, 203), "e = Gather(t, i)  y = MatMul(e, wide)"),
        (
            (203, 90),
            "e = Gather<axis = 1>(t, i)  u = Transpose<perm = [1, 2, 0]>(e)  y = MatMul(u, t)",
        ),
    ],
)
def test_a_table_that_is_also_a_layer_is_kept_once(capfd, dtype, shape, nodes):
    text = f"""g (int64[2, 3] i) => (float[] e, float[] y) {{
        wide = Cast<to = 1>(w)  t = Transpose(wide)  {nodes} }}"""
    model = with_constants(text, w=(normal(*shape) / 16).astype(dtype))
    assert ("Gather", "tied_lookup") in logged_kernels(model, capfd)
    for name in INSTRUCTION_SETS:
        with using_instruction_set(name):
            check_like_unoptimized(model, {"i": np.int64([[0, -1, 191], [192, 200, 17]])})
    feeds = {"i": np.full((2, 3), 203)}
    check_model_error(model, feeds, "expected an index from -203 to 202", variants=("fixed",))


def test_a_lookup_across_the_columns_of_a_layer_is_not_tied(capfd):
    text = "g (int64[2] i) => (float[] y) { e = Gather(w, i)  y = MatMul(e, w) }"
    model = with_constants(text, w=normal(130, 130) / 4)
    assert ("Gather", "tied_lookup") not in logged_kernels(model, capfd)
    check_like_unoptimized(model, {"i": np.int64([3, 129])})


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize(("bits", "zeros"), [(2, None), (4, "packed"), (8, "packed")])
@pytest.mark.parametrize("lookup_block", [32, 48])
def test_a_quantized_table_that_is_also_a_layer_is_kept_once(capfd, bits, zeros, lookup_block):
    weights = BlockWeights(64, 1030, bits, 32, zeros)
    numbers, scales, zero_points = weights.inputs()
    tail = ", z" if zeros else ""
    text = f"""g (int32[4] i) => (float[] e, float[] y) {{
        table = Reshape(w, rows)
        e = com.microsoft.GatherBlockQuantized<bits = {bits}, block_size = {lookup_block}>(
            table, i, s{tail})
        y = com.microsoft.MatMulNBits<K = 64, N = 1030, bits = {bits}, block_size = 32>(
            e, w, s{tail}) }}"""
    constants = {"w": numbers, "s": scales, "rows": np.int64([1030, -1])}
    model = with_constants(text, **constants, **({"z": zero_points} if zeros else {}))
    is_tied = ("com.microsoft.GatherBlockQuantized", "tied_lookup") in logged_kernels(model, capfd)
    assert is_tied == (lookup_block == 32)
    check_like_unoptimized(model, {"i": np.int32([5, -1, 1030, 1024])})


@pytest.mark.usefixtures("instruction_set")
@pytest.mark.parametrize("accuracy_level", [0, 4])
@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize(
    ("depth", "columns", "block", "zeros"),
    [(203, 331, 32, None), (90, 70, 16, "packed"), (300, 5, 128, "float"), (7, 64, 48, None)],
)
def test_block_products(accuracy_level, bits, depth, columns, block, zeros):
    weights = BlockWeights(depth, columns, bits, block, zeros)
    inputs = [normal(71, depth), *weights.inputs(), None, normal(columns)]
    attributes = weights.attributes() | {"accuracy_level": accuracy_level}
    model = make_node_model("MatMulNBits", inputs, **attributes)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "rows"
    model, feeds = make_variant(model, make_feeds(inputs), "weights")
    alone, shared = make_session(model), make_session(model, threads=3)
    expected = run_portable(model, feeds)[0]
    for rows in (1, 2, 7, 8, 9, 71):
        part = {"x0": inputs[0][:rows]}
        assert_same(alone.run(None, part), [expected[:rows]])
        assert_same(shared.run(None, part), alone.run(None, part), rtol=0, atol=0)


@pytest.mark.parametrize("bits", [2, 4, 8])
def test_the_largest_rounded_products_do_not_saturate(bits):
    weights = BlockWeights(128, 64, bits, 128)
    weights.numbers[:] = (1 << bits) - 1
    inputs = [f32([[1] * 128, [-1] * 128]), *weights.inputs()]
    model = make_node_model("MatMulNBits", inputs, accuracy_level=4, **weights.attributes())
    check_against_portable(model, make_feeds(inputs))


def test_rounding_passes_on_what_is_not_finite():
    weights = BlockWeights(64, 20)
    x = normal(5, 64)
    x[0, 3], x[1, 40], x[2], x[3] = np.nan, np.inf, 0, 1e-40
    inputs = [x, *weights.inputs()]
    model = make_node_model("MatMulNBits", inputs, accuracy_level=4, **weights.attributes())
    check_against_portable(model, make_feeds(inputs))
    finite = np.isfinite(run(model, make_feeds(inputs))[0])
    assert finite.sum(1).tolist() == [0, 0, 20, 20, 20]


@pytest.mark.parametrize("rows", [1, 20])
@pytest.mark.parametrize("activation", ["Relu", "Gelu"])
def test_a_block_product_takes_in_a_bias_and_an_activation(capfd, rows, activation):
    numbers, scales, _ = BlockWeights(64, 37).inputs()
    text = f"""g (float[{rows}, 64] x) => (float[] y) {{
        p = com.microsoft.MatMulNBits<K = 64, N = 37, block_size = 32>(x, w, s)
        q = Add(p, b)  y = {activation}(q) }}"""
    model = with_constants(text, w=numbers, s=scales, b=normal(37))
    assert logged_kernels(model, capfd) == [("tiercel.BlockMatMul", "block_gemm")]
    check_like_unoptimized(model, {"x": normal(rows, 64)})


@pytest.mark.parametrize(("is_even", "kernel"), [(True, "block_gemm"), (False, "portable")])
def test_block_indices_are_sorted_away(capfd, is_even, kernel):
    weights = BlockWeights(70, 9)
    indices = np.random.default_rng(0).permutation(np.arange(70) // 32).astype(np.int32)
    indices[0] = indices[0] if is_even else (indices[0] + 1) % 3
    inputs = [normal(2, 70), *weights.inputs(), indices]
    model = make_node_model("MatMulNBits", inputs, accuracy_level=4, **weights.attributes())
    model, feeds = make_variant(model, make_feeds(inputs), "weights")
    assert logged_kernels(model, capfd)[-1] == ("tiercel.BlockMatMul", kernel)
    check_like_unoptimized(model, feeds)
