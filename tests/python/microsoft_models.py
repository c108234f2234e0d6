"""A tiny encoder and decoder, as ONNX Runtime's optimiser and model builder write them."""

import numpy as np
from onnx import helper, numpy_helper

from block_weights import BlockWeights
from one_node import parse_model

WORDS, WIDTH, LAYERS = 50, 64, 2
HEADS, KEY_HEADS, DEPTH = 4, 2, 16
LONGEST = 16
CACHES = [f"{kind}{layer}" for layer in range(LAYERS) for kind in ("keys", "values")]


class Writer:
    """Collects the lines of a graph's text, and seeded weights."""

    def __init__(self, dtype):
        self.dtype = dtype
        self.float = "float16" if dtype == np.float16 else "float"
        self.lines = []
        self._weights = []
        self._rng = np.random.default_rng(0)

    def constant(self, values):
        name = f"constant{len(self._weights)}"
        array = values.astype(self.dtype) if values.dtype.kind == "f" else values
        self._weights.append(numpy_helper.from_array(array, name))
        return name

    def weight(self, *shape):
        return self.constant(self._rng.standard_normal(shape) / np.sqrt(shape[0]))

    def scale(self):
        return self.constant(self._rng.uniform(0.8, 1.2, WIDTH))

    def node(self, op, *inputs, outputs=None):
        """`op` may have attributes. Gives the name of the first output."""
        outputs = outputs or [f"value{len(self.lines)}"]
        self.lines.append(f"{', '.join(outputs)} = {op}({', '.join(inputs)})")
        return outputs[0]

    def fused(self, op, *inputs, outputs=None):
        return self.node(f"com.microsoft.{op}", *inputs, outputs=outputs)

    def product(self, source, depth, columns):
        return self.node("MatMul", source, self.weight(depth, columns))

    def table(self, indices):
        return self.node("Gather", self.weight(WORDS, WIDTH), indices)

    def model(self, inputs, outputs):
        model = parse_model(f"g ({', '.join(inputs)}) => () {{ {' '.join(self.lines)} }}", 21)
        model.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        model.graph.initializer.extend(self._weights)
        return model


class FourBitWriter(Writer):
    """Its products and its table have weights of four bits."""

    def _quantized(self, depth, columns):
        numbers, scales, _ = BlockWeights(depth, columns).inputs()
        return self.constant(numbers.reshape(columns, -1)), self.constant(4 * scales)

    def product(self, source, depth, columns):
        numbers, scales = self._quantized(depth, columns)
        blocks = self.node("Reshape", numbers, self.constant(np.int64([columns, -1, 16])))
        op = f"MatMulNBits<K = {depth}, N = {columns}, bits = 4, block_size = 32>"
        return self.fused(op, source, blocks, scales)

    def table(self, indices):
        numbers, scales = self._quantized(WIDTH, WORDS)
        return self.fused("GatherBlockQuantized<block_size = 32>", numbers, indices, scales)


def make_encoder(writer):
    def add_and_normalize(product, skip):
        parameters = writer.scale(), writer.weight(WIDTH), writer.weight(WIDTH)
        return writer.fused("SkipLayerNormalization", product, skip, *parameters)

    words, segments, mask = (writer.node("Cast<to = 6>", name) for name in ("ids", "types", "mask"))
    tables = [writer.weight(rows, WIDTH) for rows in (WORDS, LONGEST, 2)]
    inputs = words, segments, *tables, writer.scale(), writer.weight(WIDTH), mask
    hidden = writer.fused("EmbedLayerNormalization", *inputs, outputs=["embedded", "lengths"])
    for _ in range(LAYERS):
        projection = writer.weight(WIDTH, 3 * WIDTH), writer.weight(3 * WIDTH)
        attended = writer.fused(f"Attention<num_heads = {HEADS}>", hidden, *projection, "lengths")
        hidden = add_and_normalize(writer.product(attended, WIDTH, WIDTH), hidden)
        wide = writer.fused("BiasGelu", writer.product(hidden, WIDTH, 96), writer.weight(96))
        hidden = add_and_normalize(writer.product(wide, 96, WIDTH), hidden)
    return writer.model([f"int64[B, S] {name}" for name in ("ids", "types", "mask")], [hidden])


def encoder_feeds(length):
    """Of two sentences, the second is shorter."""
    ids = np.random.default_rng(length).integers(0, WORDS, (2, length))
    return {"ids": ids, "types": ids % 2, "mask": np.int64(np.arange(length) < [[length], [3]])}


def make_decoder(writer):
    def add_and_normalize(total, addend):
        outputs = [f"normalized_{addend}", '""', '""', f"total_{addend}"]
        op = "SkipSimplifiedLayerNormalization<epsilon = 1e-5>"
        return writer.fused(op, total, addend, writer.scale(), outputs=outputs), outputs[3]

    one = writer.constant(np.int64([1]))
    counts = writer.node("ReduceSum", "mask", one)
    last_keys = writer.node("Cast<to = 6>", writer.node("Sub", counts, one))
    length = writer.node("Gather", writer.node("Shape", "mask"), writer.constant(np.array(1)))
    angles = np.outer(np.arange(LONGEST), 0.5 ** np.arange(DEPTH // 2))
    shared = [last_keys, writer.node("Cast<to = 6>", length)]
    shared += [writer.constant(np.cos(angles)), writer.constant(np.sin(angles))]
    attention = (
        f"GroupQueryAttention<num_heads = {HEADS}, kv_num_heads = {KEY_HEADS}, do_rotary = 1>"
    )
    total = writer.table("ids")
    hidden = writer.node("SimplifiedLayerNormalization", total, writer.scale())
    for layer in range(LAYERS):
        caches = CACHES[2 * layer : 2 * layer + 2]
        packed = writer.product(hidden, WIDTH, (HEADS + 2 * KEY_HEADS) * DEPTH)
        outputs = [f"attended{layer}", *(f"new_{name}" for name in caches)]
        attended = writer.fused(attention, packed, '""', '""', *caches, *shared, outputs=outputs)
        hidden, total = add_and_normalize(total, writer.product(attended, WIDTH, WIDTH))
        gate, rise = (writer.product(hidden, WIDTH, 96) for _ in range(2))
        gated = writer.node("Mul", writer.node("Mul", gate, writer.node("Sigmoid", gate)), rise)
        hidden, total = add_and_normalize(total, writer.product(gated, 96, WIDTH))
    pasts = [f"{writer.float}[B, {KEY_HEADS}, P, {DEPTH}] {name}" for name in CACHES]
    outputs = [writer.product(hidden, WIDTH, WORDS), *(f"new_{name}" for name in CACHES)]
    return writer.model(["int64[B, S] ids", "int64[B, T] mask", *pasts], outputs)


def decoding_steps():
    """Two prompts, of which the second is padded, and then a token for each at a time."""
    rng = np.random.default_rng(0)
    for total in range(5, 9):
        mask = np.int64(np.arange(total) < [[total], [total - 2]])
        yield {"ids": rng.integers(0, WORDS, (2, 5 if total == 5 else 1)), "mask": mask}


def empty_caches(capacity, dtype=np.float32):
    return dict.fromkeys(CACHES, np.zeros((2, KEY_HEADS, capacity, DEPTH), dtype))


def decode(run, capacity=0, dtype=np.float32):
    """Each step's outputs, from a function that takes the feeds."""
    results = []
    caches = empty_caches(capacity, dtype)
    for feeds in decoding_steps():
        results.append(run(feeds | caches))
        caches = dict(zip(CACHES, results[-1][1:], strict=True))
    return results
