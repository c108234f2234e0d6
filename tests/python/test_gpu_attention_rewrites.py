"""Attention that is written as its formula becomes one kernel, and near misses stay right."""

import numpy as np
import onnx
import pytest

import tiercel
from arrays import normal
from gpu import CPU, GPU, gpu_kernels, needs_gpu, run_thrice
from one_node import (
    assert_same,
    make_session,
    parse_model,
    type_of,
    with_constants,
)

pytestmark = needs_gpu
LOWEST = np.finfo(np.float32).min
NUMBERS = {"zero": 0, "root": 0.6, "eight": 8, "never": -np.inf, "lowest": -60000}


def make_model(text, feeds, constants, outputs):
    """Each axis of an input is free but for the last, unless the input is a mask."""
    model = parse_model(f"g () => () {{ {text} }}", opset=23)
    for name, value in feeds.items():
        declared = type_of(value)
        for axis in declared.tensor_type.shape.dim[: None if name == "mask" else -1]:
            axis.dim_param = "free"
        model.graph.input.append(onnx.helper.make_value_info(name, declared))
    model.graph.output.extend(onnx.helper.make_empty_tensor_value_info(name) for name in outputs)
    return with_constants(model, **constants)


def check_rewrite(text, feeds, constants=None, *, dtype=np.float32, outputs="y"):
    """Compares the GPU with the CPU, which follows the text. Gives the session."""

    def narrowed(values):
        return {k: v.astype(dtype) if v.dtype == np.float32 else v for k, v in values.items()}

    numbers = {name: np.array(value, np.float32) for name, value in NUMBERS.items()}
    feeds = narrowed(feeds)
    model = make_model(text, feeds, narrowed(numbers | (constants or {})), outputs)
    expected = make_session(model, optimize=False, providers=CPU).run(None, feeds)
    session = make_session(model, providers=GPU)
    tolerance = {"rtol": 2e-3, "atol": 2e-3} if dtype == np.float16 else {}
    assert_same(run_thrice(session, feeds), expected, **tolerance)
    return session


def factors(**more):
    return {"q": normal(2, 3, 4, 8), "k": normal(2, 3, 5, 8), "v": normal(2, 3, 5, 16)} | more


SWAP = "kt = Transpose <perm = [0, 1, 3, 2]> (k)"
SCORE = f"{SWAP} s = MatMul(q, kt)"
WEIGH = "p = Softmax(t) y = MatMul(p, v)"
GUARD = "p = Softmax(t) bad = IsNaN(p) w = Where(bad, zero, p) y = MatMul(w, v)"


@pytest.mark.parametrize(
    "text",
    [
        f"{SWAP} t = MatMul(q, kt) {WEIGH}",
        f"{SCORE} t = Div(s, eight) {WEIGH}",
        f"{SWAP} a = Mul(root, q) b = Mul(kt, root) t = MatMul(a, b) {GUARD}",
        f"b = Div(k, eight) kt = Transpose <perm = [0, 1, 3, 2]> (b) t = MatMul(q, kt) {WEIGH}",
        f"""{SCORE} depth = Shape <start = -1> (q) real = CastLike(depth, q) by = Sqrt(real)
            t = Div(s, by) {WEIGH}""",
        f"""{SCORE} t = Cast <to = 1> (s) p = Softmax <axis = 3> (t) w = CastLike(p, v)
            y = MatMul(w, v)""",
    ],
)
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_scales_and_casts(text, dtype):
    assert gpu_kernels(check_rewrite(text, factors(), dtype=dtype)) == ["attention"]


@pytest.mark.parametrize("ending", [WEIGH, GUARD])
def test_rows_without_a_softmax_give_what_the_formula_does(ending):
    mask = normal(4, 5)
    mask[0] = -np.inf
    mask[1] = LOWEST
    mask[2, 1] = np.inf
    feeds = factors(mask=mask)
    feeds["k"][0, 0, 0, 0] = feeds["k"][0, 1, 0, 0] = feeds["v"][0, 1, 0, 3] = np.nan
    assert gpu_kernels(check_rewrite(f"{SCORE} t = Add(mask, s) {ending}", feeds)) == ["attention"]


@pytest.mark.parametrize("choice", ["s, never", "never, s", "s, lowest", "eight, s"])
def test_masks_that_choose(choice):
    mask = normal(2, 1, 4, 5) > 0
    mask[0, 0, :2] = [[False], [True]]
    session = check_rewrite(f"{SCORE} t = Where(mask, {choice}) {WEIGH}", factors(mask=mask))
    assert "attention" in gpu_kernels(session)


@pytest.mark.parametrize(
    "shapes",
    [
        {"k": (1, 1, 5, 8), "v": (2, 1, 5, 16)},
        {"q": (1, 1, 4, 8), "mask": (4, 1)},
        {"q": (1, 1, 1, 8), "k": (1, 1, 5, 8), "v": (1, 1, 5, 16), "mask": (2, 3, 4, 5)},
        {"k": (2, 3, 0, 8), "v": (2, 3, 0, 16), "mask": (0,)},
    ],
)
def test_all_inputs_broadcast(shapes):
    feeds = factors(mask=normal(5)) | {name: normal(*shape) for name, shape in shapes.items()}
    assert gpu_kernels(check_rewrite(f"{SCORE} t = Add(s, mask) {WEIGH}", feeds)) == ["attention"]


def test_heads_in_the_batch():
    feeds = {name: value[0] for name, value in factors(mask=normal(1, 3, 1, 5)).items()}
    text = f"kt = Transpose <perm = [0, 2, 1]> (k) s = MatMul(q, kt) t = Add(s, mask) {WEIGH}"
    assert gpu_kernels(check_rewrite(text, feeds)) == ["attention"]


@pytest.mark.parametrize(
    ("text", "outputs"),
    [
        (f"{SCORE} p = Softmax <axis = 2> (s) y = MatMul(p, v)", "y"),
        (f"{SCORE} t = Div(eight, s) {WEIGH}", "y"),
        (f"{SCORE} t = Mul(s, mask) {WEIGH}", "y"),
        (f"{SCORE} u = Add(s, mask) t = Mul(u, root) {WEIGH}", "y"),
        (f"{SCORE} seen = Greater(mask, zero) t = Where(seen, s, mask) {WEIGH}", "y"),
        (f"{SCORE} t = Mul(s, root) {GUARD.replace('zero', 'root')}", "y"),
        (f"{SCORE} t = Mul(s, root) {GUARD}", "yp"),
        (f"{SCORE} t = Mul(s, root) {WEIGH}", "ys"),
    ],
)
def test_near_misses(text, outputs):
    session = check_rewrite(text, factors(mask=normal(4, 5)), outputs=outputs)
    assert "attention" not in gpu_kernels(session)


def project(name, source="x", *, bias=True):
    tail = (
        f"{name}_all = Add(b{name}, {name}_sum)" if bias else f"{name}_all = Identity({name}_sum)"
    )
    return f"{name}_sum = MatMul({source}, w{name}) {tail}"


PROJECT = " ".join(project(name) for name in "qkv")
FORMULA = f"{SCORE} u = Mul(s, root) t = Add(u, mask) {GUARD}"
# As PyTorch writes the keys' Transpose.
FORMULA_IN_THREE_AXES = FORMULA.replace(
    SWAP,
    """front = Shape <end = 2> (k) length = Shape <start = 2, end = 3> (k)
    flat_shape = Concat <axis = 0> (rest, length, size) flat = Reshape(k, flat_shape)
    swapped = Transpose <perm = [0, 2, 1]> (flat)
    kt_shape = Concat <axis = 0> (front, size, length) kt = Reshape(swapped, kt_shape)""",
)


# A product that takes only the usual number of heads.
MIX = "z = MatMul(joined, mixing)"


def check_layer(
    projections, attention=FORMULA, *, ending=MIX, batches=(2, 1, 2), sized_by="words", **options
):
    """Two heads, which are split with the sizes of only one of the inputs."""
    splits = [
        f"""{name}_split = Reshape <allowzero = 1> ({name}_all, split_shape)
        {name} = Transpose <perm = [0, 2, 1, 3]> ({name}_split)"""
        for name in "qkv"
    ]
    text = f"""x = Add(words, places) other = Neg(x) rows = Shape <end = 2> ({sized_by})
        split_shape = Concat <axis = 0> (rows, rest, size) {projections} {" ".join(splits)}
        {attention} back = Transpose <perm = [0, 2, 1, 3]> (y)
        joined_shape = Concat <axis = 0> (rows, rest) joined = Reshape(back, joined_shape)
        {ending}"""
    weights = normal(3, 13, 16) / 8
    constants = {"rest": np.int64([-1]), "size": np.int64([8]), "wide": np.hstack(weights[:, 1:])}
    for name, matrix in zip("qkv", weights, strict=True):
        constants |= {f"b{name}": matrix[0], f"w{name}": matrix[1:]}
    constants["mixing"] = normal(16, 4) / 8
    shapes = {"words": (5, 12), "places": (5, 12), "mask": (1, 1, 5)}
    feeds = {name: normal(n, *shapes[name]) for name, n in zip(shapes, batches, strict=True)}
    session = check_rewrite(text, feeds, constants, **{"outputs": "z"} | options)
    return [step.op for step in session.get_steps() if step.kernel != "view"]


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(
    "attention", [FORMULA, FORMULA_IN_THREE_AXES, "y = Attention <is_causal = 1> (q, k, v)"]
)
def test_a_layer_is_one_attention_between_two_products(attention, dtype):
    ops = check_layer(PROJECT, attention, dtype=dtype)
    assert (ops.count("MatMul"), ops.count("Attention"), ops.count("Transpose")) == (2, 1, 0)


@pytest.mark.parametrize(
    ("projections", "products"),
    [
        (f"{project('q')} {project('k', bias=False)} {project('v')}", 1),
        (f"{project('q', 'other')} {project('k')} {project('v')}", 2),
        (PROJECT.replace("q_all =", "plain =") + " q_all = Mul(plain, root)", 1),
        (PROJECT.replace("k_all =", "plain =") + " k_all = Relu(plain)", 2),
        ("m = MatMul(x, wide) v_all, q_all, k_all = Split <axis = 2, num_outputs = 3> (m)", 1),
    ],
)
def test_which_products_merge(projections, products):
    ops = check_layer(projections)
    assert (ops.count("MatMul"), ops.count("Attention"), ops.count("Split")) == (products + 1, 1, 0)


@pytest.mark.parametrize(
    ("projections", "outputs"),
    [
        (PROJECT.replace("v_all =", "plain =") + " v_all = Mul(plain, root)", "z"),
        (PROJECT, ["z", "k"]),
    ],
)
def test_columns_that_other_nodes_read_are_split_off(projections, outputs):
    ops = check_layer(projections, outputs=outputs)
    assert (ops.count("MatMul"), ops.count("Attention"), ops.count("Split")) == (2, 1, 1)


@pytest.mark.parametrize("batches", [(2, 1, 2), (1, 4, 1), (1, 1, 3)])
@pytest.mark.parametrize("sized_by", ["words", "x"])
def test_a_layer_that_nothing_holds_to_a_width_may_have_more_heads_or_rows(batches, sized_by):
    ops = check_layer(PROJECT, ending="z = Neg(joined)", batches=batches, sized_by=sized_by)
    assert ops.count("Attention") == 1


def test_a_mask_that_does_not_broadcast_is_an_error():
    feeds = factors(mask=normal(4, 3))
    model = make_model(f"{SCORE} t = Add(s, mask) {WEIGH}", feeds, {}, "y")
    with pytest.raises(tiercel.Error, match="do not broadcast"):
        make_session(model, providers=GPU).run(None, feeds)
