"""`tiercel diff`, on divergences that the fast kernels really have."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from command import BAD_ARGUMENT, assert_refused, parse, report, tiercel, write_array, write_model

pytestmark = pytest.mark.usefixtures("scratch_folder")

DIVERGED, NOT_FINITE = 6, 7
ODD_NAME = '</script>"=1+1'
PICTURES = "float[1, 64, 24, 24]"
CONV = "Conv<pads = [1, 1, 1, 1]>"


def write_convolutions(body: str, result: str = PICTURES) -> str:
    """`w` is 3x3 over enough channels for Winograd's method. Nodes are named for their outputs."""
    model = parse(f"({PICTURES} x) => ({result} y) {{ {body} }}")
    weights = np.random.default_rng(0).normal(0, 0.05, (64, 64, 3, 3)).astype(np.float32)
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    for node in model.graph.node:
        node.name = node.output[0].replace("odd", ODD_NAME)
    onnx.save(model, "model.onnx")
    return "model.onnx"


def names(finding: dict[str, Any]) -> tuple[str, list[str]]:
    return finding["node"]["name"], [node["name"] for node in finding["fused"]]


def test_rounding_shows_only_under_a_tiny_tolerance() -> None:
    model = write_convolutions(f"a = Neg(x) odd = {CONV}(a, w) r = Relu(odd) y = {CONV}(r, w)")
    agreed = report("diff", model)
    assert (agreed["verdict"], agreed["compared"], agreed["divergence"]) == ("agree", 3, None)
    assert 0 < agreed["outputs"][0]["error"] < 1e-4

    found = report("diff", model, "--tolerance", "1e-9", code=DIVERGED)
    assert found["verdict"] == "node_diverges"
    assert names(found["divergence"]) == ("r", [ODD_NAME, "r"])
    assert 1e-9 < found["divergence"]["value"]["error"] < 1e-4
    assert f"node '{ODD_NAME}' (Conv)" in tiercel("diff", model, "--tolerance=0", code=6).stdout

    unfused = report("diff", model, "--tolerance=1e-9", "--optimization=none", code=DIVERGED)
    assert names(unfused["divergence"]) == (ODD_NAME, [])
    assert report("diff", model, "--tolerance=0", "--isa=portable", "--optimization=none")["agrees"]


def test_infinity_spreads_through_a_tile() -> None:
    x = np.ones((1, 64, 24, 24), np.float32)
    x[0, 3, 9, 9] = 0
    model = write_convolutions(f"odd = Reciprocal(x) c = {CONV}(odd, w) y = Neg(c)")
    found = report("diff", model, write_array("x.npy", x), code=DIVERGED)
    assert names(found["first_infinity"]) == (ODD_NAME, [])
    assert found["first_infinity"]["value"]["position"] == [0, 3, 9, 9]
    assert names(found["divergence"]) == names(found["first_nan"]) == ("c", [])
    assert found["divergence"]["value"]["error"] == "Infinity"
    assert "0 with the portable kernels" in found["first_nan"]["value"]["text"]


def test_nan_on_both_sides() -> None:
    model = write_model("(float[4] x) => (float[4] y) { a = Neg(x) b = Sqrt(a) y = Abs(b) }")
    found = report("diff", model, "x=-1,0,4,9", code=NOT_FINITE)
    assert (found["verdict"], found["first_infinity"]) == ("agree", None)
    assert found["first_nan"]["node"]["op"] == "Sqrt"
    value = found["first_nan"]["value"]
    assert (value["name"], value["count"], value["position"]) == ("b", 2, [2])
    text = tiercel("diff", model, "x=nan,0,0,0", code=NOT_FINITE).stdout
    assert "first NaN: the Neg node that makes 'a'" in text
    assert "the input 'x' has some already" in text


def test_nan_from_a_node_that_is_folded_away() -> None:
    model = write_model(
        "(float[1] x) => (float[1] y) <float[1] c = {-1}> { r = Sqrt(c) y = Add(x, r) }"
    )
    assert report("diff", model, code=NOT_FINITE)["first_nan"]["node"]["op"] == "Sqrt"


def test_infinity_fails_only_if_it_comes_out() -> None:
    masked = write_model("(float[2] x) => (float[2] y) { a = Log(x) y = Softmax(a) }")
    assert report("diff", masked, "0,1")["first_infinity"]["node"]["op"] == "Log"
    plain = write_model("(float[2] x) => (float[2] y) { y = Log(x) }")
    assert report("diff", plain, "0,1", code=NOT_FINITE)["has_non_finite_output"]


def test_error_that_grows() -> None:
    model = write_convolutions(
        f"c = {CONV}(x, w) k = Constant<value_float = 1e6>() m = Mul(c, k) s = Sin(m) y = Neg(s)"
    )
    found = report("diff", model, code=DIVERGED)
    assert (found["verdict"], found["divergence"]["node"]["name"]) == ("error_grows", "s")


def test_quantised_steps_may_drift() -> None:
    model = write_convolutions(
        f"""c = {CONV}(x, w) f = Constant<value_float = 20.0>() m = Mul(c, f) s = Sin(m)
        k = Constant<value_float = 0.004>() q = QuantizeLinear(s, k) y = DequantizeLinear(q, k)"""
    )
    found = report("diff", model)
    assert (found["verdict"], names(found["divergence"])) == ("quantization_drifts", ("q", []))
    assert found["outputs"][0]["count"] > 0


def test_float16_has_its_own_tolerance() -> None:
    model = write_convolutions(
        f"""a = Cast<to = 10>(x) h = Cast<to = 10>(w) b = {CONV}(a, h) c = {CONV}(b, h)
        y = Cast<to = 1>(c)"""
    )
    found = report("diff", model)
    assert (found["verdict"], found["tolerance"]) == ("agree", 1e-2)


def test_random_operators_draw_alike() -> None:
    model = write_model(
        """(float[50] x, bool on) => (float[50] y) {
            a = RandomNormalLike(x) r = Constant<value_float = 0.5>() d = Dropout(a, r, on)
            y = If(on) <
                then_branch = t () => (float[50] u) { n = RandomUniformLike(x) u = Add(d, n) },
                else_branch = e () => (float[50] v) { v = Neg(d) }> }"""
    )
    assert report("diff", model, "on=true")["outputs"][0]["text"] == "equal"


def test_sequences_strings_and_sizes_from_data() -> None:
    model = write_model(
        """(float[n] x) => (seq(float[]) s, string[] t, int64[] i) {
            i = NonZero(x) f = Cast<to = 1>(i) k = Shape(f) r = Reshape(x, k)
            s = SequenceConstruct(r, f) t = Cast<to = 8>(r) }"""
    )
    assert [output["text"] for output in report("diff", model, "1,2,3")["outputs"]] == ["equal"] * 3


def test_wrong_tolerance() -> None:
    model = write_model("(float[2] x) => (float[2] y) { y = Neg(x) }")
    assert_refused("diff", model, "--tolerance=-1", code=BAD_ARGUMENT, words=["tolerance", "-1"])


@pytest.mark.parametrize("name", ["mnist", "lightgbm_iris", "ultraface_int8_qoperator"])
def test_trained_models_agree(shared: Path, name: str) -> None:
    assert report("diff", shared / "models" / name / "model.onnx")["agrees"]
