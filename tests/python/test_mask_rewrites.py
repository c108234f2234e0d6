"""Masks that exporters build from sizes need no tensor of queries by keys."""

import numpy as np
import pytest
from onnx import TensorProto

import tiercel
from instruction_sets import using_instruction_set
from layers import LOWEST, Net
from one_node import check_model
from process_memory import run_probe

BOOL = TensorProto.BOOL
# What a mask of queries by keys would need.
WIDENING = {"Expand", "Trilu", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Slice"}


class Layer:
    """Attention of new tokens to a cache and themselves."""

    def __init__(self):
        self.net = net = Net(
            q=("batch", 2, "new", 4), past=("batch", 2, "old", 4), padding=("batch", "total")
        )
        self.keys = net.Concat(net.past, net.q, axis=2)
        self.old, self.new, self.total = net.past.size(2), net.q.size(2), self.keys.size(2)
        self.rows = net.count(self.old, self.total).unsqueeze(1)
        self.columns = net.count(0, self.total)
        self.is_token = net.Cast(net.padding, to=BOOL).unsqueeze(1, 2)

    def expand(self, mask):
        return self.net.Expand(mask, self.net.sizes(self.net.q.size(0), 1, self.new, self.total))

    def filled(self, value):
        sizes = self.net.sizes(self.new, self.total)
        return self.net.Expand(value, sizes)

    def attend(self, mask):
        return self.net.attend(self.net.q, self.keys, self.net.Neg(self.keys), mask)

    def check(self, mask):
        """Among the runs are rows that see nothing, and numbers that spoil all that they meet."""
        runs = [
            {"batch": batch, "old": old, "new": new, "total": old + new}
            for batch, old, new in [(2, 0, 5), (3, 4, 1), (2, 3, 70), (1, 0, 1)]
        ]
        runs.append(runs[0] | {"padding": np.array([[0, 0, 1, 1, 1], [0, 0, 0, 0, 0]])})
        spoiled = self.net.feeds(runs[0])["q"]
        spoiled[0, 0, 4, 1], spoiled[1, 1, 3, 0] = np.nan, np.inf
        result = self.attend(mask)
        # The fast kernel does not read hidden keys, so it may miss a NaN among them.
        with using_instruction_set("portable"):
            self.net.check(result, *runs, runs[0] | {"q": spoiled})
        return self.net.check(result, *runs)


CAUSAL = {
    "at_most": lambda at: at.net.LessOrEqual(at.columns, at.rows),
    "below": lambda at: at.net.Less(at.columns.unsqueeze(0, 1, 2), at.rows + 1),
    "not_beyond": lambda at: at.net.Not(at.net.Greater(at.columns, at.rows)),
    "difference": lambda at: at.net.GreaterOrEqual(at.rows - at.columns, 0),
    "lower": lambda at: at.net.Trilu(at.filled(True), at.net.Squeeze(at.old), upper=0),
    "upper": lambda at: at.net.Equal(at.net.Trilu(at.filled(1.0), at.net.Squeeze(at.old) + 1), 0.0),
    "corner": lambda at: at.net.Cast(
        at.net.constant(np.tri(80, dtype=np.uint8)[None, None])
        .cut(at.total - at.new, at.total, axis=2)
        .cut(0, at.total),
        to=BOOL,
    ),
}


@pytest.mark.parametrize("causal", CAUSAL)
@pytest.mark.parametrize("hidden", [LOWEST, -np.inf, -3.0])
def test_a_causal_mask_with_padding(causal, hidden):
    layer = Layer()
    net = layer.net
    seen = layer.expand(net.And(net.And(True, CAUSAL[causal](layer)), layer.is_token))
    steps = layer.check(lambda scores: scores + net.Where(seen, 0.0, hidden))
    assert steps["Attention"] == 1
    assert not steps.keys() & WIDENING


@pytest.mark.parametrize("hidden", [LOWEST, -np.inf, 1.0])
@pytest.mark.parametrize("padding", ["none", "chosen", "added"])
def test_a_causal_mask_that_replaces_scores(hidden, padding):
    layer = Layer()
    net = layer.net
    seen = CAUSAL["corner"](layer)
    seen = net.And(seen, layer.is_token) if padding == "chosen" else seen
    bias = net.Where(layer.is_token, 0.0, -20.0)

    def mask(scores):
        chosen = net.Where(seen, scores, hidden)
        return chosen + bias if padding == "added" else chosen

    steps = layer.check(mask)
    assert steps["Attention"] == 1
    assert not steps.keys() & WIDENING


def test_padding_is_not_expanded_to_the_queries():
    layer = Layer()
    net = layer.net
    every_row = net.GreaterOrEqual(net.count(0, layer.new).unsqueeze(1), 0)
    seen = net.Cast(layer.expand(net.And(every_row, layer.is_token)), to=TensorProto.FLOAT)
    assert not layer.check(lambda scores: scores + (seen - 1.0) * 20.0).keys() & WIDENING


@pytest.mark.parametrize(
    "seen",
    [
        lambda at: at.net.Less(at.columns, at.rows),
        lambda at: at.net.GreaterOrEqual(at.columns, at.rows),
        lambda at: at.net.LessOrEqual(at.columns, at.net.count(0, at.new).unsqueeze(1)),
        lambda at: at.net.LessOrEqual(at.columns, at.rows * 2),
        lambda at: at.net.GreaterOrEqual(at.rows, 1),
        lambda at: at.net.Trilu(at.filled(True), upper=0),
        lambda at: at.net.Or(CAUSAL["at_most"](at), at.is_token),
        lambda at: at.net.And(CAUSAL["at_most"](at), at.net.Greater(at.columns, at.rows - 3)),
        lambda at: (
            at.net.constant(np.tri(80, k=1, dtype=bool))
            .cut(at.old, at.total, axis=0)
            .cut(0, at.total)
        ),
    ],
)
@pytest.mark.parametrize("has_bias", [False, True])
def test_other_masks_stay_what_they_are(seen, has_bias):
    layer = Layer()
    net = layer.net
    bias = net.Where(layer.is_token, 0.0, -2.0)
    if has_bias:
        layer.check(lambda scores: net.Where(seen(layer), scores, -5.0) + bias)
    else:
        layer.check(lambda scores: scores + net.Where(layer.expand(seen(layer)), 0.0, LOWEST))


@pytest.mark.parametrize(
    ("mask", "inputs"),
    [(np.zeros((3, 5)), 3), (np.triu(np.full((3, 5), -9.0), 3), 3), (np.triu(np.ones((3, 5))), 4)],
)
def test_a_constant_mask(mask, inputs, capfd):
    net = Net(q=(1, 2, 3, 4), k=(1, 2, 5, 4))
    y = net.attend(net.q, net.k, net.k, lambda scores: scores + mask)
    net.check(y, {})
    options = tiercel.SessionOptions(log_severity_level=0)
    tiercel.InferenceSession(net.model(y).SerializeToString(), options)
    assert ("Attention(q, k, k)" in capfd.readouterr().err) == (inputs == 3)


def test_an_expand_that_gives_the_result_its_batch_stays():
    net = Net(q=(1, 2, 3, 4), bias=(3,), other=("batch",))
    mask = net.Expand(net.bias, net.sizes(net.other.size(0), 1, 3, 3))
    net.check(net.attend(net.q, net.q, net.q, lambda scores: scores + mask), {"batch": 4})


def test_the_mask_of_the_operator():
    layer = Layer()
    net = layer.net
    is_token = net.Reshape(layer.is_token, net.sizes(net.q.size(0), 1, 1, layer.total), allowzero=1)
    seen = layer.expand(net.And(CAUSAL["at_most"](layer), is_token))
    runs = [{"batch": 3, "old": old, "new": 4, "total": old + 4} for old in (0, 3)]
    steps = net.check(net.Attention(net.q, layer.keys, layer.keys, seen), *runs)
    assert not steps.keys() & WIDENING


def check_formula(text, **shapes):
    random = np.random.default_rng(0)
    feeds = {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    inputs = ", ".join(f"float{list(shape)} {name}" for name, shape in shapes.items())
    text = f"""formula ({inputs}) => (float[] y) {{
        s = MatMul(q, k) {text} w = Softmax(m) y = MatMul(w, v) }}"""
    check_model(text, feeds, "onnxruntime", opset=18, rtol=1e-5, atol=1e-5)


def test_a_mask_that_is_squeezed_from_five_axes():
    text = """shape = Constant<value_ints=[1,2,1,3,5]>()  axis = Constant<value_ints=[0]>()
        wide = Expand(p, shape)  mask = Squeeze(wide, axis)  m = Add(s, mask)"""
    check_formula(text, q=(2, 2, 3, 4), k=(2, 2, 4, 5), v=(2, 2, 5, 4), p=(1, 2, 1, 1, 5))


def test_a_triangle_for_each_head_on_scores_whose_heads_are_taken_apart():
    text = """apart = Constant<value_ints=[2,2,2,2]>()  merged = Constant<value_ints=[4,2,2]>()
        seen = Constant<value=bool[2,2,2] {1,0,1,1,1,0,1,1}>()  low = Constant<value_float=-1e4>()
        a = Reshape(s, apart)  b = Where(seen, a, low)  c = Add(b, p)  m = Reshape(c, merged)"""
    check_formula(text, q=(4, 2, 4), k=(4, 4, 2), v=(4, 2, 4), p=(2, 1, 1, 2))


LONG_RUN = """
import sys
import numpy as np, tiercel
from process_memory import peak_bytes
options = tiercel.SessionOptions(intra_op_num_threads=1)
session = tiercel.InferenceSession(sys.stdin.buffer.read(), options)
for length in (16, 4096):
    q = np.ones((1, 2, length, 4), np.float32)
    session.run(None, {"q": q, "past": q[:, :, :0], "padding": np.ones((1, length), np.int64)})
    print(peak_bytes())
"""


def test_a_long_causal_attention_needs_no_quadratic_buffer():
    layer = Layer()
    seen = layer.expand(layer.net.And(CAUSAL["at_most"](layer), layer.is_token))
    y = layer.attend(lambda scores: scores + layer.net.Where(seen, 0.0, LOWEST))
    model = layer.net.model(y).SerializeToString()
    short, long = run_probe(LONG_RUN, model=model)
    # A mask would take a byte for each query and key.
    assert long - short < 4096 * 4096 / 2
