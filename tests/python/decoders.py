"""A tiny decoder in each form that exporters give it, and greedy decoding, linked or not."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from one_node import parse_model

LAYERS, HEADS, KEY_HEADS, DEPTH, WORDS = 2, 4, 2, 8, 50
WIDTH, KEY_WIDTH = HEADS * DEPTH, KEY_HEADS * DEPTH
PARTS = [f"{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]
LINKS = {f"present.{part}": f"past_key_values.{part}" for part in PARTS}

# What all layers share: the embedding, and the masks and lengths of each form.
START = """
    words = Gather(embedding, input_ids)  places = Gather(positions, position_ids)
    h0 = Add(words, places)
    width = Shape<start=1>(attention_mask)  total = Squeeze(width)
    keys = Range(zero, total, one)  queries = Unsqueeze(position_ids, axes_1_3)
    is_past = LessOrEqual(keys, queries)
    flags = Cast<to=9>(attention_mask)  is_real = Unsqueeze(flags, axes_1_2)
    seen = And(is_past, is_real)  mask = Where(seen, nothing, lowest)
    counts = ReduceSum<keepdims=0>(attention_mask, axis_1)  last = Sub(counts, one)
    seqlens = Cast<to=6>(last)  total32 = Cast<to=6>(total)
"""

# In a layer's text, @ is its number.
HEADS_APART = """
    qs@ = Reshape(q@, split)  qt@ = Transpose<perm=[0,2,1,3]>(qs@)
    ks@ = Reshape(k@, split)  kt@ = Transpose<perm=[0,2,1,3]>(ks@)  kn@ = Concat<axis=-2>(kp@, kt@)
    vs@ = Reshape(v@, split)  vt@ = Transpose<perm=[0,2,1,3]>(vs@)  vn@ = Concat<axis=-2>(vp@, vt@)
    %s
    j@ = Transpose<perm=[0,2,1,3]>(o@)  a@ = Reshape(j@, join)
"""
REPEATED = """
    {x}u@ = Unsqueeze({x}n@, axis_2)  {x}a@ = Shape<end=2>({x}n@)  {x}b@ = Shape<start=2>({x}n@)
    {x}c@ = Concat<axis=0>({x}a@, group, {x}b@)  {x}e@ = Expand({x}u@, {x}c@)
    {x}d@ = Shape<end=1>({x}n@)  {x}f@ = Concat<axis=0>({x}d@, heads, {x}b@)
    {x}r@ = Reshape({x}e@, {x}f@)
"""
FORMULA = """
    kx@ = Transpose<perm=[0,1,3,2]>(kr@)  s@ = MatMul(qt@, kx@)  z@ = Mul(s@, scale)
    m@ = Add(z@, mask)  w@ = Softmax(m@)  o@ = MatMul(w@, vr@)
"""
COUNTS = f"num_heads={HEADS}, kv_num_heads={KEY_HEADS}"
ATTENTIONS = {
    "formula": HEADS_APART % (REPEATED.format(x="k") + REPEATED.format(x="v") + FORMULA),
    "concat": HEADS_APART % "o@ = Attention(qt@, kn@, vn@, mask)",
    "operator": f"a@, kn@, vn@ = Attention<q_{COUNTS}>(q@, k@, v@, mask, kp@, vp@)",
    # It has no groups, so the keys stand in for the queries.
    "multi_head": f"""b@, kn@, vn@ = com.microsoft.MultiHeadAttention<num_heads={KEY_HEADS}>(
        k@, k@, v@, "", "", mask, kp@, vp@)  a@ = Concat<axis=2>(b@, b@)""",
    "group_query": f"""a@, kn@, vn@ = com.microsoft.GroupQueryAttention<{COUNTS}>(
        q@, k@, v@, kp@, vp@, seqlens, total32)""",
}
LAYER = """
    n@ = LayerNormalization(h@, gain)
    q@ = MatMul(n@, wq@)  k@ = MatMul(n@, wk@)  v@ = MatMul(n@, wv@)
    {attention}
    y@ = MatMul(a@, wo@)  h{next} = Add(h@, y@)
"""


def _constants(dtype):
    random = np.random.default_rng(0)
    shapes = {"embedding": (WORDS, WIDTH), "positions": (700, WIDTH), "head": (WIDTH, WORDS)}
    for layer in range(LAYERS):
        for name, columns in {"q": WIDTH, "k": KEY_WIDTH, "v": KEY_WIDTH, "o": WIDTH}.items():
            shapes[f"w{name}{layer}"] = (WIDTH, columns)
    floats = {name: random.normal(0, 0.3, shape) for name, shape in shapes.items()}
    floats |= {"gain": np.ones(WIDTH), "scale": DEPTH**-0.5, "nothing": 0}
    floats["lowest"] = np.finfo(dtype).min
    integers = {"zero": 0, "one": 1, "axis_1": [1], "axis_2": [2], "axes_1_2": [1, 2]}
    integers |= {"axes_1_3": [1, 3], "heads": [HEADS], "group": [HEADS // KEY_HEADS]}
    integers |= {"split": [0, 0, -1, DEPTH], "join": [0, 0, WIDTH]}
    return [
        numpy_helper.from_array(np.asarray(value, kind), name)
        for values, kind in ((floats, dtype), (integers, np.int64))
        for name, value in values.items()
    ]


def make_decoder(form, dtype=np.float32):
    """`form` is one of ATTENTIONS."""
    kind = "float" if dtype == np.float32 else "float16"
    nodes = START + "".join(
        LAYER.format(attention=ATTENTIONS[form], next=layer + 1).replace("@", str(layer))
        for layer in range(LAYERS)
    )
    caches = [(part, layer) for layer in range(LAYERS) for part in "kv"]
    cache = f"{kind}[batch, {KEY_HEADS}, %s, {DEPTH}]"
    pasts = ", ".join(f"{cache % 'old'} {part}p{layer}" for part, layer in caches)
    presents = ", ".join(f"{cache % 'total'} {part}n{layer}" for part, layer in caches)
    model = parse_model(
        f"""decoder (int64[batch, new] input_ids, int64[batch, total] attention_mask,
                     int64[batch, new] position_ids, {pasts})
            => ({kind}[batch, new, {WORDS}] logits, {presents}) {{
            {nodes} logits = MatMul(h{LAYERS}, head) }}""",
        opset=23,
    )
    graph = model.graph
    graph.initializer.extend(_constants(dtype))
    ends = [*graph.input[3:], *graph.output[1:]]
    names = dict(zip([end.name for end in ends], [*LINKS.values(), *LINKS], strict=True))
    for end in ends:
        end.name = names[end.name]
    for node in graph.node:
        for values in (node.input, node.output):
            values[:] = [names.get(name, name) for name in values]
    return model


def empty_pasts(model: onnx.ModelProto, batch):
    dtype = helper.tensor_dtype_to_np_dtype(model.graph.input[-1].type.tensor_type.elem_type)
    return dict.fromkeys(LINKS.values(), np.zeros((batch, KEY_HEADS, 0, DEPTH), dtype))


def step_feed(tokens, known):
    batch, new = tokens.shape
    return {
        "input_ids": tokens,
        "attention_mask": np.ones((batch, known + new), np.int64),
        "position_ids": np.tile(np.arange(known, known + new), (batch, 1)),
    }


class Unlinked:
    """Hands each run's presents to the next, as onnxruntime needs it."""

    def __init__(self, session, pasts):
        self.session, self.pasts = session, pasts

    def step(self, feed):
        logits, *presents = self.session.run(None, feed | self.pasts)
        self.pasts = dict(zip(LINKS.values(), presents, strict=True))
        return logits

    def caches(self):
        return list(self.pasts.values())


class Linked:
    def __init__(self, session, pasts):
        self.session, self.binding = session, session.io_binding()
        self.bind(pasts)
        for present, past in LINKS.items():
            self.binding.link(present, past)

    def bind(self, feed):
        for name, value in feed.items():
            self.binding.bind_cpu_input(name, value)

    def step(self, feed):
        self.bind(feed)
        self.session.run_with_iobinding(self.binding)
        return self.binding.get_output("logits").numpy()

    def caches(self):
        return [self.binding.get_output(name).numpy() for name in LINKS]


def decode(runner, prompt, count, known=0):
    """The last logits of each of `count` runs, as [run, item, word]."""
    tokens, logits = prompt, []
    for _ in range(count):
        logits.append(runner.step(step_feed(tokens, known))[:, -1])
        tokens, known = logits[-1].argmax(-1)[:, None], known + tokens.shape[1]
    return np.array(logits)
