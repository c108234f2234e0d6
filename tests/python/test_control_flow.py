"""If, Loop, Scan, SequenceMap, and the operators on sequences and optionals."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from onnx import parser

import tiercel
from one_node import check, check_error, check_model, check_model_error

X = np.random.default_rng(0).standard_normal((3, 4, 2), np.float32)

RUNNING_SUM = (
    "body = b (float[] s, float[] e) => (float[] t, float[] o) { t = Add(s, e) o = Neg(t) }"
)


@pytest.mark.parametrize(
    ("axis", "backward", "out_axis", "out_backward"),
    list(itertools.product([0, -2], [0, 1], [0, 1, -1], [0, 1])),
)
def test_scan_follows_its_axes_and_directions(axis, backward, out_axis, out_backward):
    steps = np.moveaxis(X, axis, 0)[:: -1 if backward else 1]
    sums = steps.cumsum(0)
    stacked = np.moveaxis(-sums[:: -1 if out_backward else 1], 0, out_axis)
    model = f"""g (float[?, 2] s0, float[3, 4, 2] x) => (float[] s, float[] y) {{
        s, y = Scan<num_scan_inputs=1, scan_input_axes=[{axis}], scan_input_directions=[{backward}],
            scan_output_axes=[{out_axis}], scan_output_directions=[{out_backward}],
            {RUNNING_SUM}>(s0, x) }}"""
    check_model(model, {"s0": np.zeros_like(sums[0]), "x": X}, [sums[-1], stacked])


def test_scan_of_nothing_keeps_the_shape_of_a_step():
    model = f"""g (float[2] s0, float[N, 2] x) => (float[] s, float[] y) {{
        s, y = Scan<num_scan_inputs=1, {RUNNING_SUM}>(s0, x) }}"""
    feeds = {"s0": X[0, 0], "x": X[0, :0]}
    check_model(model, feeds, [X[0, 0], X[0, :0]], variants=("fixed", "constant"))


def test_scan_refuses_inputs_of_unequal_length():
    model = """g (float[N] a, float[M] b) => (float[] y) {
        y = Scan<num_scan_inputs=2,
                 body = f (float p, float q) => (float r) { r = Add(p, q) }>(a, b)
    }"""
    check_model_error(model, {"a": X[0, 0], "b": X[:, 0, 0]}, "one length, found 2 and 3")


def test_old_scan_has_a_batch_and_a_length_for_each_item():
    model = f"""g (int64[3] n, float[3, 2] s0, float[3, 4, 2] x) => (float[] s, float[] y) {{
        s, y = Scan<num_scan_inputs=1, directions=[1], {RUNNING_SUM}>(n, s0, x) }}"""
    lengths = np.int64([4, 1, 2])
    stacked = np.zeros_like(X)
    for item, length in enumerate(lengths):
        stacked[item, :length] = -X[item, :length][::-1].cumsum(0)
    feeds = {"n": lengths, "s0": np.zeros((3, 2), np.float32), "x": X}
    check_model(model, feeds, [-stacked[range(3), lengths - 1], stacked], opset=8)
    check_model_error(model, feeds | {"n": np.int64([4, 5, 2])}, "cannot split", opset=8)


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("t = Add(s, s)", X * 8),
        ("t = Concat<axis=1>(s, s)", np.tile(X, (1, 8, 1))),
        ("t = Transpose<perm=[1, 2, 0]>(s)", X),
        ("z = Constant<value_ints=[0]>() t = Unsqueeze(s, z)", X[None, None, None]),
    ],
)
def test_loop_carries_values_whose_shape_changes(step, expected):
    model = f"""g (float[3, 4, 2] x, int64 n) => (float[] y, int64[] sizes) {{
        y, sizes = Loop<body = b (int64 i, bool c, float[] s) => (bool c, float[] t, int64 k) {{
            {step} k = Size(s) }}>(n, , x) }}"""
    sizes = np.int64([24, 48, 96] if "Concat" in step else [24] * 3)
    check_model(model, {"x": X, "n": np.int64(3)}, [expected, sizes])


@pytest.mark.parametrize("x", [np.array(["a" * 30, ""]), np.array([1, -2, 3], ml_dtypes.int4)])
def test_loop_carries_and_stacks_any_type(x):
    name = "string" if x.dtype.kind == "U" else "int4"
    model = f"""g ({name}[N] x, int64 n) => ({name}[] y, {name}[] all) {{
        y, all = Loop<body = b (int64 i, bool c, {name}[] s) => (bool c, {name}[] s, {name}[] t) {{
            t = Identity(s) }}>(n, , x) }}"""
    check_model(model, {"x": x, "n": np.int64(3)}, [x, np.stack([x] * 3)])


def test_loop_builds_a_long_sequence_of_new_strings():
    model = """g (int64 n) => (string[] y) {
        e = SequenceEmpty<dtype=8>()
        all = Loop<body = b (int64 i, bool c, seq(string) s) => (bool c, seq(string) t) {
            text = Cast<to=8>(i)  t = SequenceInsert(s, text) }>(n, , e)
        y = ConcatFromSequence<axis=0, new_axis=1>(all) }"""
    check_model(model, {"n": np.int64(20000)}, np.arange(20000).astype(str), variants=("fixed",))


def test_loop_body_may_declare_its_counter_with_one_axis():
    model = """g (int64 n) => (int64[] y) {
        y = Loop<body = b (int64[1] i, bool c) => (bool c, int64[1] k) { k = Neg(i) }>(n) }"""
    check_model(model, {"n": np.int64(2)}, np.int64([[0], [-1]]))


@pytest.mark.parametrize("flag", [False, True])
def test_one_branch_may_give_an_optional_and_the_other_its_content(flag):
    model = """g (bool c, float[2] x) => (optional(float[]) y) {
        y = If<then_branch = a () => (float[] t) { t = Neg(x) },
               else_branch = b () => (optional(float[]) e) {
                   e = Optional<type: type_proto = float[2]>() }>(c)
    }"""
    check_model(model, {"c": np.array(flag), "x": X[0, 0]}, [-X[0, 0] if flag else None])


def test_an_empty_optional_has_no_element_to_get():
    model = "g (optional(float[2]) x) => (float[] y) { y = OptionalGetElement(x) }"
    check_model_error(model, {"x": None}, "found an empty one")


@pytest.mark.parametrize("count", [0, 3])
def test_sequence_map_takes_sequences_and_tensors(count):
    model = """g (seq(float[]) a, float[2] k, seq(float[]) b) => (seq(float[]) y, seq(int64[]) z) {
        y, z = SequenceMap<body = f (float[] p, float[] q, float[] r) => (float[] s, int64[] n) {
            t = Mul(p, q)  s = Add(t, r)  n = Shape(s) }>(a, k, b) }"""
    a = [X[0, : index + 1] for index in range(count)]
    feeds = {"a": a, "k": X[1, 1], "b": a}
    check_model(model, feeds, [[p * X[1, 1] + p for p in a], [np.int64(p.shape) for p in a]])
    check_model_error(model, feeds | {"b": [X]}, "one length")


@pytest.mark.parametrize(
    ("split", "keepdims", "expected"),
    [
        (None, 1, np.split(X, 4, 1)),
        (None, 0, list(X.swapaxes(0, 1))),
        (np.int64(3), 0, [X[:, :3], X[:, 3:]]),
        (np.int32([1, 0, 3]), 1, [X[:, :1], X[:, :0], X[:, 1:]]),
    ],
)
def test_split_to_sequence(split, keepdims, expected):
    check("SplitToSequence", [X, split], [expected], axis=-2, keepdims=keepdims)


def test_split_to_sequence_checks_its_lengths():
    check_error("SplitToSequence", [X, np.int64([1, 1])], "cannot split 3")
    check_error("SplitToSequence", [X, np.int64(0)], "positive length")


@pytest.mark.parametrize("axis", [0, -1, 2])
def test_concat_from_sequence(axis):
    parts = [X, -X]
    check("ConcatFromSequence", [parts], np.concatenate(parts, axis), axis=axis)
    check("ConcatFromSequence", [parts], np.stack(parts, axis), axis=axis, new_axis=1)
    check_error("ConcatFromSequence", [[X, X[0]]], "cannot join", axis=axis)
    check_error("ConcatFromSequence", [[]], "empty sequence", axis=axis)


def test_known_sequences_give_what_unknown_ones_do():
    model = """g (float[3, 4, 2] x, int64 i) => (float[] y, float[] z) {
        parts = SplitToSequence<axis=1, keepdims=0>(x)
        y = SequenceAt(parts, i)
        more = SequenceInsert(parts, y)
        z = ConcatFromSequence<axis=-2, new_axis=1>(more) }"""
    check_model(model, {"x": X, "i": np.int64(-3)}, [X[:, 1], X[:, [0, 1, 2, 3, 1]]])
    check_model_error(model, {"x": X, "i": np.int64(4)}, "position from -4 to 3")


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("r = Gemm(x, x)", "matri|axes|rank"),
        ('r = Einsum<equation="ab->a">(x)', "axes"),
        ("s = SplitToSequence<axis=3>(x)  r = ConcatFromSequence<axis=0>(s)", "axis"),
    ],
)
def test_a_branch_for_another_rank_fails_only_if_it_runs(nodes, message):
    model = f"""g (float[3, 4, 2] x, bool c) => (y) {{
        y = If<then_branch = a () => (r) {{ {nodes} }},
               else_branch = b () => (r) {{ r = Neg(x) }}>(c) }}"""
    check_model(model, {"x": X, "c": np.False_}, [-X])
    check_model_error(model, {"x": X, "c": np.True_}, message, variants=["fixed"])


@pytest.mark.parametrize("trips", [0, 3])
def test_loop_hands_on_unchanged_values(trips):
    model = """g (float[3, 4, 2] x, int64 n, string[2] t, seq(float[2]) q) => (a, b, u, p, z) {
        first = Constant<value = float {0}>()
        a, b, u, p, z = Loop<body = step (int64 i, bool c, all, sum, text, list)
            => (c, same, more, text, list, float[4, 2] row) {
            same = Identity(all)
            row = Gather(all, i)
            more = Add(sum, row) }>(n, "", x, first, t, q) }"""
    texts = np.array(["one", "two"])
    feeds = {"x": X, "n": np.int64(trips), "t": texts, "q": [X[0, 0]]}
    total = X.sum(0) if trips else np.float32(0)
    check_model(model, feeds, [X, total, texts, [X[0, 0]], X[:trips]])


def test_weights_that_a_loop_hands_on_are_packed_once():
    text = """<ir_version: 8, opset_import: ["": 18]> g (float[1, 2] x, int64 n)
        => (float[2, 2] v, float[1, 2] y) <float[2, 2] w = {0, 1, 2, 0}> {
        v, y = Loop<body = step (int64 i, bool c, weights, state) => (c, same, next) {
            same = Identity(weights)
            next = MatMul(state, weights) }>(n, "", w, x) }"""
    session = tiercel.InferenceSession(parser.parse_model(text).SerializeToString())
    v, y = session.run(None, {"x": [[1, 10]], "n": 3})
    assert (v.tolist(), y.tolist()) == ([[0, 1], [2, 0]], [[40, 2]])
    assert "packed_gemm" in [step.kernel for step in session.get_steps()]


@pytest.mark.parametrize(
    ("results", "order"), [("q, p", [1, 0]), ("p, q", [0, 1]), ("p, p", [0, 0])]
)
def test_loop_tells_values_that_change_places_from_those_that_stay(results, order):
    model = f"""g (float[2] x, float[2] y, int64 n) => (a, b) {{
        a, b = Loop<body = step (int64 i, bool c, p, q) => (c, {results}) {{}}>(n, "", x, y) }}"""
    check_model(model, {"x": X[0, 0], "y": X[0, 1], "n": np.int64(3)}, list(X[0, order]))


def test_stacks_of_no_iteration_have_the_declared_shape():
    loop = """g (seq(float[4, 2]) q, int64 n) => (y) {
        y = Loop<body = step (int64 i, bool c) => (c, float[4, M] r) {
            r = SequenceAt(q, i) }>(n, "") }"""
    check_model(loop, {"q": [], "n": np.int64(0)}, [np.zeros((0, 4, 0), np.float32)])
    scan = """g (float[0, 4, 2] x) => (y) {
        y = Scan<num_scan_inputs = 1, scan_output_axes = [2],
                 body = step (e) => (float[4, 2] r) { r = Neg(e) }>(x) }"""
    check_model(scan, {"x": X[:0]}, [np.zeros((4, 2, 0), np.float32)])
