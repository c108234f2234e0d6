"""Graphs that are very wide, long or deep, or that ask much of constant folding."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import helper

import tiercel
from one_node import check_model, check_model_error, make_session, parse_model, run

X = np.float32([[1, -2, 3], [-4, 5, -6]])
HEADER = '<ir_version: 10, opset_import: ["" : 21, "f" : 1]>'
LOCAL = '<domain: "f", opset_import: ["" : 21, "f" : 1]>'
COUNT = 4000


def lines(template, count=COUNT):
    """The template for each `i`, with `j` as the next."""
    return " ".join(template.format(i=i, j=i + 1) for i in range(count))


def items(template, count=COUNT):
    return ", ".join(template.format(i=i) for i in range(count))


def run_on_small_stack(text, feeds):
    model = parse_model(text, 21)
    usual = threading.stack_size(512 << 10)
    try:
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(run, model, feeds).result()
    finally:
        threading.stack_size(usual)


def test_many_outputs_may_be_one_value():
    text = f"g (float[2, 3] x) => ({items('float[] y{i}')}) {{ {lines('y{i} = Neg(x)')} }}"
    np.testing.assert_array_equal(run_on_small_stack(text, {"x": X}), [-X] * COUNT)


def test_a_split_may_have_many_parts():
    text = f"""g (float[{COUNT}, 1] x) => (float[] y) {{
        {items("p{i}")} = Split<num_outputs={COUNT}>(x)
        {lines("n{i} = Neg(p{i})")}
        y = Concat<axis=1>({items("n{i}")}, {items("n{i}")}) }}"""
    x = np.arange(COUNT, dtype=np.float32)[:, None]
    np.testing.assert_array_equal(run_on_small_stack(text, {"x": x})[0], np.tile(-x.T, 2))


def test_every_view_of_a_long_run_may_be_an_output():
    text = f"""g (float[2, 3] v0) => ({items("float[] w{i}")}) <int64[1] axes = {{0}}> {{
        {lines("w{i} = Unsqueeze(v{i}, axes) v{j} = Squeeze(w{i}, axes)")} }}"""
    results = run_on_small_stack(text, {"v0": X})
    np.testing.assert_array_equal(results, [X[None]] * COUNT)
    assert not any(np.shares_memory(result, X) for result in results)


def test_attention_may_have_a_long_run_of_scales():
    text = f"""g (float[1, 3, 3] x) => (float[] y) <float sign = {{-1}}> {{
        s0 = MatMul(x, x)
        {lines("s{j} = Mul(s{i}, sign)", 101)}
        weights = Softmax(s101)
        y = MatMul(weights, x) }}"""
    x = np.linspace(-1, 1, 9, dtype=np.float32).reshape(1, 3, 3)
    scores = np.exp(-(x @ x))
    check_model(text, {"x": x}, scores / scores.sum(-1, keepdims=True) @ x)


def test_a_node_may_not_have_countless_attributes():
    model = parse_model("g (float[2, 3] x) => (float[] y) { y = Neg(x) }")
    model.graph.node[0].attribute.extend(helper.make_attribute(f"a{i}", i) for i in range(257))
    check_model_error(model, {"x": X}, "at most 256 attributes", error=tiercel.UnsupportedError)


def test_an_input_with_too_many_axes_is_named():
    model = parse_model(f"g (float[{items('1', 65)}] x) => (float[] y) {{ y = Neg(x) }}")
    with pytest.raises(tiercel.Error, match="input 'x': expected at most 64 axes"):
        make_session(model)


def test_operators_may_not_nest_types_without_end():
    model = parse_model(
        f"g (float[2, 3] v0) => (float[] v40) {{ {lines('v{j} = Optional(v{i})', 40)} }}"
    )
    model.graph.output[0].ClearField("type")
    with pytest.raises(tiercel.UnsupportedError, match="more than 32 deep"):
        make_session(model)


def branches_within_calls(depth):
    functions = lines(
        LOCAL
        + """ F{i}(x, c) => (y) {{
            y = If<then_branch = a () => (float[] t) {{ t = f.F{j}(x, c) }},
                   else_branch = b () => (float[] e) {{ e = Abs(x) }}>(c) }}""",
        depth,
    )
    return f"""{HEADER} g (float[2, 3] x, bool c) => (float[] y) {{ y = f.F0(x, c) }}
        {functions} {LOCAL} F{depth}(x, c) => (y) {{ y = Neg(x) }}"""


def test_graphs_within_functions_count_toward_the_nesting():
    feeds = {"x": X, "c": np.array(True)}
    np.testing.assert_array_equal(run(parse_model(branches_within_calls(32)), feeds)[0], -X)
    with pytest.raises(tiercel.UnsupportedError, match="more than 32 deep"):
        make_session(parse_model(branches_within_calls(33)))


def test_a_wide_node_in_a_function_counts_as_many():
    levels = lines(LOCAL + " F{i}(x) => (y) {{ t = f.F{j}(x) y = f.F{j}(t) }}", 12)
    text = f"""{HEADER} g (float[2, 3] x) => (float[] y) {{ y = f.F0(x) }}
        {levels} {LOCAL} F12(x) => (y) {{ y = Sum({items("x", 500)}) }}"""
    with pytest.raises(tiercel.UnsupportedError, match="1000000 nodes"):
        make_session(parse_model(text))


def test_a_graph_that_is_handed_to_functions_counts_too():
    call = "f.F{j}<body: graph = @body>"
    levels = lines(LOCAL + f" F{{i}}<body>(c) => (y) {{{{ t = {call}(c) y = {call}(c) }}}}", 12)
    text = f"""{HEADER} g (float[2, 3] x) => (float[] y) <bool c = {{1}}> {{
            y = f.F0<body = wide () => (float[] w) {{ w = Concat<axis=0>({items("x", 1100)}) }}>(c)
        }}
        {levels} {LOCAL} F12<body>(c) => (y) {{
            y = If<then_branch: graph = @body, else_branch: graph = @body>(c) }}"""
    with pytest.raises(tiercel.UnsupportedError, match="1000000 nodes"):
        make_session(parse_model(text))


@pytest.mark.parametrize(
    ("node", "sizes"),
    [
        ("MatMul(ones, ones)", "[2] sizes = {4096, 4096}"),
        ("Attention(ones, ones, ones)", "[4] sizes = {1, 1, 1000000, 1}"),
        ("LRN<size = 2000001>(ones)", "[4] sizes = {1, 1000000, 1, 1}"),
    ],
)
def test_folding_leaves_huge_work_to_the_run_that_needs_it(node, sizes):
    text = f"""g (float[2, 3] x, bool c) => (float[] y) {{
        y = If<then_branch = a () => (float[] t) {{ t = Neg(x) }},
               else_branch = b () => (float[] e) <int64{sizes}> {{
                   ones = ConstantOfShape<value = float[1] {{1}}>(sizes)
                   e = {node} }}>(c) }}"""
    np.testing.assert_array_equal(run(parse_model(text), {"x": X, "c": np.array(True)})[0], -X)


def test_folding_stops_multiplying_a_constant():
    text = f"""g (float[2, 3] x, bool c) => (float[] y) {{
        y = If<then_branch = a () => (float[] t) {{ t = Neg(x) }},
               else_branch = b () => (float[] v4) <float[1] one = {{1}}, int64[1] n = {{10}}> {{
                   v0 = Expand(one, n)
                   {lines("v{j} = Concat<axis=0>(" + items("v{{i}}", 1000) + ")", 4)} }}>(c) }}"""
    np.testing.assert_array_equal(run(parse_model(text), {"x": X, "c": np.array(True)})[0], -X)


def test_batch_norm_parameters_of_different_lengths_are_refused():
    text = f"""g (float[1, C, 3] x) => (float[] y)
        <float[2] short = {{1, 1}}, float[{COUNT}] long = {{{items("1")}}}> {{
        y = BatchNormalization(x, short, short, long, long) }}"""
    check_model_error(text, {"x": X[None]}, "expected input 3 to have the shape")


def test_an_empty_product_may_declare_any_width():
    text = f"""g (float[0, 0] x, float[0, {2**36}] w) => (float[] y) <float one = {{1}}> {{
        product = MatMul(x, w)
        y = Add(product, one) }}"""
    feeds = {"x": np.zeros((0, 0), np.float32), "w": np.zeros((0, 2**36), np.float32)}
    assert run(parse_model(text), feeds)[0].shape == (0, 2**36)
