"""What files hold besides plain nodes: functions, sparse and huge weights, and harmless faults."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import tiercel
from one_node import (
    check,
    check_error,
    check_model,
    check_model_error,
    make_session,
    parse_model,
    run,
)

X = np.float32([[1, -2, 3], [-4, 5, -6]])
HEADER = '<ir_version: 10, opset_import: ["" : 21, "f" : 1]>'
LOCAL = '<domain: "f", opset_import: ["" : 21, "f" : 1]>'


def test_functions_pass_on_attributes_and_have_defaults():
    model = f"""{HEADER} g (float[2, 3] x) => (float[] a, float[] b, float[] c) {{
            a = f.Outer<slope=0.5>(x)  b = f.Outer(x)  c = f.Bare(x) }}
        {LOCAL} Outer<slope>(x) => (y) {{ y = f.Inner<leak: float = @slope>(x) }}
        {LOCAL} Inner<leak: float = 0.25>(x) => (y) {{ y = LeakyRelu<alpha: float = @leak>(x) }}
        {LOCAL} Bare<leak>(x) => (y) {{ y = LeakyRelu<alpha: float = @leak>(x) }}"""
    check_model(model, {"x": X}, [np.where(X < 0, X * slope, X) for slope in (0.5, 0.25, 0.01)])


def test_function_inputs_and_outputs_may_be_left_out():
    model = f"""{HEADER} g (float[2, 3] x, float k) => (float[] a, float[] b) {{
            a = f.Both(x, , k)  b = f.Both(x, k) }}
        {LOCAL} Both(k, x, a) => (b, other) {{ b = Clip(k, x, a)  other = Neg(k) }}"""
    check_model(model, {"x": X, "k": np.float32(2)}, [X.clip(max=2), X.clip(min=2)])


def test_functions_have_their_own_opset_and_overloads():
    model = parse_model(
        f"""{HEADER} g (float[1, 2, 3] x) => (float[] a, float[] b) {{ a = f.F(x)  b = f.F(x) }}
        <domain: "f", opset_import: ["" : 11]> F(x) => (y) {{ y = Softmax(x) }}
        {LOCAL} F(x) => (y) {{ y = Neg(x) }}"""
    )
    model.functions[1].overload = model.graph.node[1].overload = "negating"
    check_model(model, {"x": X[None]}, [np.exp(X[None]) / np.exp(X).sum(), -X[None]])


@pytest.mark.parametrize("flag", [False, True])
def test_attributes_reach_branches_in_functions(flag):
    model = f"""{HEADER} g (float[2, 3] x, bool c) => (float[] y) {{ y = f.F<k=3.0>(c, x) }}
        {LOCAL} F<k>(flag, v) => (r) {{
            r = If<then_branch = a () => (float[] t) {{
                       s = Constant<value_float: float = @k>()  t = Mul(v, s) }},
                   else_branch = b () => (float[] e) {{ e = Neg(v) }}>(flag) }}"""
    check_model(model, {"x": X, "c": np.array(flag)}, 3 * X if flag else -X)


def test_only_functions_that_are_called_must_be_supported():
    text = f"""{HEADER} g (float[2, 3] x) => (float[] y) {{ y = f.Good(x) }}
        {LOCAL} Good(x) => (y) {{ y = Neg(x) }}
        {LOCAL} Bad(x) => (y) {{ y = Mystery(x) }}"""
    check_model(text, {"x": X}, -X)
    check_model_error(text.replace("f.Good", "f.Bad"), {"x": X}, "operator Mystery")


def test_endless_and_exploding_functions_are_refused():
    main = f"{HEADER} g (float[2, 3] x) => (float[] y) {{ y = f.F0(x) }}"
    endless = f"{main} {LOCAL} F0(x) => (y) {{ y = f.F0(x) }}"
    check_model_error(endless, {"x": X}, "call themselves", error=tiercel.UnsupportedError)
    levels = [
        f"{LOCAL} F{i}(x) => (y) {{ t = f.F{i + 1}(x) y = f.F{i + 1}(t) }}" for i in range(50)
    ]
    exploding = f"{main} {' '.join(levels)} {LOCAL} F50(x) => (y) {{ y = Neg(x) }}"
    check_model_error(exploding, {"x": X}, "1000000 nodes", error=tiercel.UnsupportedError)


def sparse(values, indices):
    return helper.make_sparse_tensor(
        numpy_helper.from_array(values, "w"), numpy_helper.from_array(np.int64(indices)), [2, 3]
    )


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers_and_constants(indices):
    weights = sparse(np.float32([10, 20]), indices)
    expected = X + np.float32([[0, 10, 0], [0, 0, 20]])
    model = parse_model("g (float[2, 3] x) => (float[] y) { y = Add(x, w) }")
    model.graph.sparse_initializer.append(weights)
    check_model(model, {"x": X}, expected)
    del model.graph.sparse_initializer[:]
    model.graph.node.append(helper.make_node("Constant", [], ["w"], sparse_value=weights))
    check_model(model, {"x": X}, expected)


def test_sparse_strings_and_bad_indices():
    model = parse_model("g () => (string[] y) { y = Identity(w) }")
    model.graph.sparse_initializer.append(sparse(np.array(["a"], object), [4]))
    check_model(model, {}, np.array([["", "", ""], ["", "a", ""]]))
    model.graph.sparse_initializer[0].CopyFrom(sparse(np.array(["a"], object), [[0, 3]]))
    check_model_error(model, {}, "'w'.*index below 3, found 3")


def test_an_input_overrides_a_string_initializer():
    model = parse_model("g (string[N] w) => (string[] y) { y = Concat<axis=0>(w, w) }")
    model.graph.initializer.append(numpy_helper.from_array(np.array(["a"], object), "w"))
    session = make_session(model)
    assert session.run(None, {"w": ["b", "c"]})[0].tolist() == ["b", "c", "b", "c"]
    assert session.run(None, {})[0].tolist() == ["a", "a"]


def test_weights_beyond_two_gigabytes(tmp_path):
    rows, width = 2**19 + 1, 4096
    last = np.arange(width).astype(np.uint8)
    with (tmp_path / "weights").open("wb") as file:
        file.seek((rows - 1) * width)
        file.write(last.tobytes())
    model = parse_model("g (int64[2] i) => (uint8[] y) { y = Gather(w, i) }")
    weights = model.graph.initializer.add(name="w", data_type=TensorProto.UINT8, dims=[rows, width])
    weights.data_location = TensorProto.EXTERNAL
    weights.external_data.add(key="location", value="weights")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    (y,) = tiercel.InferenceSession(tmp_path / "model.onnx").run(None, {"i": [rows - 1, 0]})
    np.testing.assert_array_equal(y, [last, last * 0])


def test_an_external_length_of_zero_is_no_length(tmp_path):
    model = parse_model("g (float[2, 3] x) => (float[] y) { y = Add(x, w) }")
    weight = model.graph.initializer.add(
        name="w", data_type=TensorProto.FLOAT, dims=X.shape, data_location=TensorProto.EXTERNAL
    )
    weight.external_data.add(key="location", value="w.bin")
    weight.external_data.add(key="length", value="0")
    X.tofile(tmp_path / "w.bin")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    session = tiercel.InferenceSession(tmp_path / "model.onnx")
    np.testing.assert_array_equal(session.run(None, {"x": X})[0], 2 * X)


def test_nodes_may_come_in_any_order():
    model = """g (float[2, 3] x, bool c) => (float[] y) {
        y = If<then_branch = a () => (float[] t) { t = Neg(u)  u = Add(late, x) },
               else_branch = b () => (float[] late) { }>(c)
        late = Mul(early, x)
        early = Abs(x) }"""
    check_model(model, {"x": X, "c": np.array(True)}, -(abs(X) * X + X))
    check_model(model, {"x": X, "c": np.array(False)}, abs(X) * X)


def test_a_long_chain_may_come_backward():
    model = parse_model("g (float[2, 3] v0) => (float[] v30001) { }")
    model.graph.node.extend(
        helper.make_node("Neg", [f"v{index}"], [f"v{index + 1}"]) for index in range(30000, -1, -1)
    )
    np.testing.assert_array_equal(run(model, {"v0": X})[0], -X)


def test_a_cycle_is_refused():
    model = "g (float[2, 3] x) => (float[] a) { a = Add(x, b)  b = Neg(a) }"
    check_model_error(model, {"x": X}, "'a' is not .* a node that can run first")


def without_attribute_types(model):
    model.graph.node[0].attribute[0].type = onnx.AttributeProto.UNDEFINED


def with_whole_number_for_float(model):
    model.graph.node[0].attribute[0].CopyFrom(helper.make_attribute("alpha", 2))


def with_unknown_attribute(model):
    model.graph.node[0].attribute.append(helper.make_attribute("comment", "none"))


def with_wrong_shape_notes(model):
    model.graph.value_info.append(helper.make_tensor_value_info("t", TensorProto.INT8, [9]))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", TensorProto.FLOAT, [9]))


def without_names_and_version(model):
    model.graph.name = ""
    model.ClearField("ir_version")


def with_only_a_foreign_opset(model):
    model.opset_import[0].CopyFrom(helper.make_opsetid("org.unused", 3))


def with_an_initializer_twice(model):
    model.graph.initializer.insert(0, numpy_helper.from_array(np.float32(7), "w"))


def with_an_untyped_input_for_an_initializer(model):
    model.graph.input.add(name="w")


def with_a_node_without_outputs(model):
    model.graph.node.append(helper.make_node("Neg", ["x"], []))


@pytest.mark.parametrize(
    "spoil",
    [
        without_attribute_types,
        with_whole_number_for_float,
        with_unknown_attribute,
        with_wrong_shape_notes,
        without_names_and_version,
        with_only_a_foreign_opset,
        with_an_initializer_twice,
        with_an_untyped_input_for_an_initializer,
        with_a_node_without_outputs,
    ],
)
def test_harmless_faults_change_nothing(spoil):
    model = parse_model("""g (float[2, 3] x) => (float[] y) <float w = {1}> {
        t = LeakyRelu<alpha=2.0>(x)  y = Add(t, w) }""")
    spoil(model)
    check_model(model, {"x": X}, np.where(X < 0, 2 * X, X) + 1)


def test_newer_versions_are_a_warning(capfd):
    model = parse_model("g (float[2, 3] x) => (float[] y) { y = Neg(x) }", opset=99)
    model.ir_version = 99
    np.testing.assert_array_equal(run(model, {"x": X})[0], -X)
    warnings = capfd.readouterr().err
    assert "IR version is 99" in warnings
    assert "opset is 99" in warnings


def test_a_float32_result_that_is_declared_float64_is_widened():
    check_model("g (float[2, 3] x) => (double[] y) { y = Neg(x) }", {"x": X}, -np.float64(X))
    check_model_error("g (float[2, 3] x) => (int64[] y) { y = Neg(x) }", {"x": X}, "declared as")


def test_an_input_that_is_declared_as_a_scalar_takes_any_shape():
    session = make_session(parse_model("g (float x) => (float y) { y = Neg(x) }"))
    for shape in [(), (1,), (1, 1), (3, 2), ()]:
        (y,) = session.run(None, {"x": np.ones(shape, np.float32)})
        np.testing.assert_array_equal(y, -np.ones(shape, np.float32), strict=True)


@pytest.mark.parametrize(
    ("producer", "opset", "last"), [("pytorch", 13, 4), ("", 29, 4), ("", 19, 4 / 1.5)]
)
def test_corners_are_aligned_as_the_files_writer_meant(producer, opset, last):
    text = """g (float[5] x) => (float[] y) <float[1] half = {0.5}> {
        y = Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(x, , half)
    }"""
    model = parse_model(text, opset)
    model.producer_name = producer
    check_model(model, {"x": np.arange(5, dtype=np.float32)}, np.float32([0, last]))


def test_a_region_ends_on_the_last_output_whatever_the_scale():
    inputs = [np.float32([1, 2, 3, 4]), np.float32([0, 1]), np.float32([0.6])]
    node = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize"}
    check("Resize", inputs, np.float32([1, 4]), **node)


def test_floats_of_six_bits_are_unsupported():
    refused = {"error": tiercel.UnsupportedError, "opset": 28}
    check_error("Cast", [X], "6-bit float", to=27, **refused)
    check_error("QuantizeLinear", [X, np.float32(1)], "6-bit float", output_dtype=28, **refused)
    model = parse_model("g (float[2] x) => (float[2] y) { y = Cast<to = 1>(x) }", 28)
    model.graph.input[0].type.tensor_type.elem_type = 27
    with pytest.raises(tiercel.UnsupportedError, match="element type 27"):
        make_session(model)


def test_onnx_runtimes_own_format_is_named():
    with pytest.raises(tiercel.InvalidModelError, match=r"\.ort format"):
        tiercel.InferenceSession(b"\x14\0\0\0ORTM" + bytes(100))


@pytest.mark.parametrize(("producer", "expected"), [("pytorch", X), ("", X[:, None])])
def test_pytorchs_unbind_drops_the_axis(producer, expected):
    model = parse_model("""g (float[2, 3] x) => (seq(float[]) y) <int64 one = {1}> {
        y = SplitToSequence<keepdims=0>(x, one) }""")
    model.producer_name = producer
    check_model(model, {"x": X}, [list(expected)])
