"""Whole transformers in ONNX Runtime's own operators, against ONNX Runtime."""

from collections import Counter
from functools import partial

import numpy as np
import onnx
import onnxruntime
import pytest

from arrays import normal
from microsoft_models import (
    LAYERS,
    FourBitWriter,
    Writer,
    decode,
    encoder_feeds,
    make_decoder,
    make_encoder,
)
from one_node import (
    assert_same,
    check_model,
    make_session,
    make_variant,
    parse_model,
    run_onnxruntime,
)


def test_an_encoder():
    model = make_encoder(Writer(np.float32))
    check_model(model, encoder_feeds(7), "onnxruntime")
    session = make_session(model)
    for length in (9, 3, 16):
        feeds = encoder_feeds(length)
        assert_same(session.run(None, feeds), run_onnxruntime(model, feeds))


@pytest.mark.parametrize(("writer", "capacity"), [(Writer, 0), (Writer, 12), (FourBitWriter, 0)])
def test_a_decoder(writer, capacity):
    model = make_decoder(writer(np.float32))
    results = decode(partial(make_session(model).run, None), capacity)
    assert_same(results, decode(partial(run_onnxruntime, model), capacity))


@pytest.mark.parametrize(("make", "shared"), [(make_encoder, "Less"), (make_decoder, "Range")])
def test_layers_share_their_masks_and_positions(make, shared):
    counts = Counter(step.op for step in make_session(make(Writer(np.float32))).get_steps())
    assert (counts["Attention"], counts[shared]) == (LAYERS, 1)


FEED_FORWARD = """g (float[B, S, 8] x, float[8, 8] w, float[8] b) => (float[B, S, 8] y)
        <float root = {1.4142135}, float one = {1}, float half = {0.5}, float alpha = {1.702}> {
    p = MatMul(x, w)     h = Add(p, b)
    d = Div(h, root)     e = Erf(d)     s = Add(e, one)     m = Mul(h, s)     g = Mul(m, half)
    q = MatMul(g, w)     k = Add(q, b)     r = Add(k, x)     n = LayerNormalization(r, b, b)
    a = Mul(n, alpha)    t = Sigmoid(a)     y = Mul(n, t)
}"""


def test_a_model_that_onnxruntime_has_optimised(tmp_path):
    feeds = {"x": normal(2, 5, 8), "w": normal(8, 8), "b": normal(8)}
    model, feeds = make_variant(parse_model(FEED_FORWARD, 17), feeds, "weights")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    optimised = onnx.load(options.optimized_model_filepath)
    fused = {node.op_type for node in optimised.graph.node if node.domain == "com.microsoft"}
    assert fused >= {"BiasGelu", "QuickGelu"}
    check_model(optimised, feeds, session.run(None, feeds))
