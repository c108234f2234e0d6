"""The small models that the programs for ONNX Runtime open, and the libraries that they run on."""

import os
from pathlib import Path

import onnx
from onnx import helper, parser

from places import ROOT, built

MICROSOFT = ROOT / "build/onnxruntime-cpp/lib"

GRAPHS = {
    "mul": """(float[3, 2] X) => (float[3, 2] Y) <float[3, 2] W = {1, 2, 3, 4, 5, 6}> {
        Y = Mul(X, W) }""",
    "pair": """(float[N, 2] x, int64[1] k) => (float[N, C] y, int64[1] m) {
        y = Neg(x) m = Add(k, k) }""",
    "default": "(float[1] a, float[1] b = {10}) => (float[1] c) { c = Add(a, b) }",
    "mistyped": "(string[1] x) => (string[1] y) { y = Sqrt(x) }",
    "reshape": "(float[N] x, int64[1] s) => (float[M] y) { y = Reshape(x, s) }",
    "unknown": "(float[1] x) => (float[1] y) { y = acme.Frobnicate(x) }",
    "strings": "(string[N] x) => (string[N] y) { y = Identity(x) }",
    "any": "(float x) => (float y) { y = Neg(x) }",
    "maybe": "(optional(float[2]) x) => (optional(float[2]) y) { y = Identity(x) }",
    "loop": """(int64 n) => (int64 y) <bool go = {1}> {
        y = Loop(n, go, n) <body = turn (int64 i, bool c, int64 s) => (bool d, int64 t) {
            d = Identity(c) t = Identity(i) }> }""",
    "vectorize": """(map(string, float) x) => (float[1, 3] y) {
        y = ai.onnx.ml.DictVectorizer <string_vocabulary = ["a", "c", "b"]> (x) }""",
    "zip": """(float[N, 2] x) => (seq(map(int64, float)) y) {
        y = ai.onnx.ml.ZipMap <classlabels_int64s = [20, 10]> (x) }""",
    "optional": """(optional(seq(float[2])) x)
        => (bool has, optional(seq(float[2])) same, optional(float[2]) none) {
        has = OptionalHasElement(x) same = Identity(x) none = Optional() }""",
}


def write_models():
    header = '<ir_version: 8, opset_import: ["": 18, "ai.onnx.ml": 3, "acme": 1]> g '
    for name, graph in GRAPHS.items():
        model = parser.parse_model(header + graph)
        model.producer_name, model.model_version = "maker", 7
        helper.set_model_props(model, {"labels": "a\nb"})
        if name == "optional":
            held = helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [2])
            model.graph.node[-1].attribute.append(helper.make_attribute("type", held))
        onnx.save(model, f"{name}.onnx")
    Path("garbage.onnx").write_text("This is no model.")


def with_library(engine):
    """The environment in which a program finds that engine's libonnxruntime.so."""
    folder = MICROSOFT if engine == "onnxruntime" else built("lib")
    return os.environ | {"LD_LIBRARY_PATH": str(folder), "LD_PRELOAD": ""}
