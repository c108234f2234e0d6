"""Seeded nodes of ONNX Runtime's operators for transformers, for the CPU's and the GPU's tests."""

from dataclasses import dataclass

import numpy as np

from arrays import normal
from one_node import VARIANTS, check_error, check_model, make_feeds, make_node_model

RANKED = tuple(variant for variant in VARIANTS if variant != "unranked")


def several(count, *shape):
    """That many different arrays of one shape."""
    return list(normal(count, *shape))


@dataclass
class Case:
    op: str
    inputs: list
    attributes: dict
    output_count: int = 1
    domain: str = "com.microsoft"

    @property
    def model(self):
        node = {"domain": self.domain, **self.attributes}
        return make_node_model(self.op, self.inputs, self.output_count, **node)

    @property
    def feeds(self):
        return make_feeds(self.inputs)

    def but(self, inputs=(), **attributes):
        """A copy with other attributes, and with the inputs in a dict of indices replaced."""
        merged = dict(enumerate(self.inputs)) | dict(inputs)
        listed = [merged.get(index) for index in range(max(merged) + 1)]
        return Case(self.op, listed, self.attributes | attributes, self.output_count, self.domain)

    def giving(self, output_count):
        return Case(self.op, self.inputs, self.attributes, output_count, self.domain)

    def as_float16(self):
        floats = {i: x for i, x in enumerate(self.inputs) if x is not None and x.dtype.kind == "f"}
        return self.but({index: value.astype(np.float16) for index, value in floats.items()})

    def check(self, expected="onnxruntime", **options):
        check_model(self.model, self.feeds, expected, **options)

    def check_error(self, match, variants=RANKED):
        node = {"domain": self.domain, "output_count": self.output_count, **self.attributes}
        check_error(self.op, self.inputs, match, variants=variants, **node)


HEADS, KEY_HEADS, DEPTH = 4, 2, 32


def angle_tables(rows, pairs):
    angles = normal(rows, pairs)
    return np.cos(angles), np.sin(angles)


def group_query(length, past, counts, **attributes):
    """A step of `length` tokens over a past of that size, which leaves the items `counts` keys."""
    batch = len(counts)
    inputs = [
        normal(batch, length, HEADS * DEPTH),
        *several(2, batch, length, KEY_HEADS * DEPTH),
        *([None, None] if past is None else several(2, batch, KEY_HEADS, past, DEPTH)),
        np.int32(counts) - 1,
        np.int32(max(counts)),
    ]
    attributes |= {"num_heads": HEADS, "kv_num_heads": KEY_HEADS}
    return Case("GroupQueryAttention", inputs, attributes, 3)


# Arguments of `group_query`.
STEPS = {
    "a prompt without a past": (5, None, [5]),
    "prompts of two lengths": (5, 0, [3, 5]),
    "prompts into a fixed capacity": (5, 9, [5, 2]),
    "a token onto a growing past": (1, 6, [7]),
    "tokens after pasts of two lengths": (1, 6, [3, 7]),
    "tokens into a fixed capacity": (1, 9, [4, 6]),
    "a chunk onto a growing past": (3, 4, [7]),
    "a chunk into a fixed capacity": (3, 9, [7]),
}


def with_rotary(case, pairs=DEPTH // 2, **attributes):
    cosines, sines = angle_tables(int(case.inputs[6]) + 9, pairs)
    return case.but({7: cosines, 8: sines}, do_rotary=1, **attributes)


def with_positions(case):
    shape = case.inputs[0].shape[:2]
    return with_rotary(case).but({9: np.random.default_rng(0).integers(0, 8, shape)})


def with_bias(case):
    batch, length, _ = case.inputs[0].shape
    return case.but({10: normal(batch, 1, length, int(case.inputs[6]))})


def packed(case):
    return case.but({0: np.concatenate(case.inputs[:3], -1), 1: None, 2: None})


# What may be done to a case of `group_query`.
FEATURES = {
    "plain": lambda case: case,
    "packed and rotary": lambda case: packed(with_rotary(case)),
    "interleaved": lambda case: with_rotary(case, rotary_interleaved=1, scale=0.3),
    "positions": with_positions,
    "window": lambda case: case.but(local_window_size=3),
    "softcap and bias": lambda case: with_bias(case).but(softcap=1.5),
    "sinks": lambda case: case.but({11: normal(HEADS)}),
    "smooth softmax": lambda case: case.but(smooth_softmax=1),
    "not causal": lambda case: case.but(causal=0),
}

BATCH, LENGTH, WIDTH = 2, 5, 24


def masks(total):
    """Every form of mask that both kinds of multi-head attention take."""
    flags = np.random.default_rng(0).integers(0, 2, (BATCH, LENGTH, total), np.int32)
    flags[..., 0] = 1
    return {
        "none": None,
        "lengths": np.int32([total, 2]),
        "lengths and offsets": np.int32([3, total, 0, LENGTH, 2 * LENGTH, 0, total, 2 * total]),
        "keys": flags[:, 0],
        "queries and keys": flags,
    }


def multi_head(keys=LENGTH, past=None, value_width=WIDTH, **attributes):
    queries, new_keys = several(2, BATCH, max(keys, LENGTH), WIDTH)
    inputs = [queries[:, :LENGTH], new_keys[:, :keys], normal(BATCH, keys, value_width)]
    case = Case("MultiHeadAttention", inputs, {"num_heads": 3, **attributes})
    if past is None:
        return case
    return case.but(enumerate(several(2, BATCH, 3, past, WIDTH // 3), 6)).giving(3)


def projecting(past=None, columns=3 * WIDTH, **attributes):
    inputs = [normal(BATCH, LENGTH, 10), normal(10, columns) / 3, normal(columns)]
    case = Case("Attention", inputs, {"num_heads": 3, **attributes})
    return case if past is None else case.but({4: normal(2, BATCH, 3, past, WIDTH // 3)}).giving(2)
