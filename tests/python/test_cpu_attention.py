"""The CPU's kernels for attention, beside the portable one."""

import ml_dtypes
import numpy as np
import pytest

from instruction_sets import check_against_portable
from one_node import make_feeds, make_node_model, parse_model
from process_memory import run_probe

LOWEST = np.finfo(np.float32).min
FORMULA = "s = MatMul(q, k)  h = Mul(s, half)  %s  w = Softmax(m)  y = MatMul(w, v)"


def normal(*shapes):
    random = np.random.default_rng(0)
    return [random.standard_normal(shape, np.float32) for shape in shapes]


def check_formula(queries, keys, values, mask=None, hidden=-np.inf):
    feeds = {"q": queries, "k": keys, "v": values}
    masking = "m = Identity(h)"
    if mask is not None:
        feeds["mask"] = mask
        masking = "m = Where(mask, h, hidden)" if mask.dtype == bool else "m = Add(h, mask)"
    inputs = ", ".join(
        f"{'bool' if x.dtype == bool else 'float'}{list(x.shape)} {name}"
        for name, x in feeds.items()
    )
    model = parse_model(
        f"""g ({inputs}) => (float[] y) <float half = {{0.5}}, float hidden = {{{hidden}}}> {{
            {FORMULA % masking} }}"""
    )
    check_against_portable(model, feeds)


def check_operator(inputs, **node):
    check_against_portable(make_node_model("Attention", inputs, **node), make_feeds(inputs))


@pytest.mark.parametrize(
    ("depth", "value_depth", "length"), [(1, 16, 1), (4, 4, 130), (7, 3, 259), (16, 9, 128)]
)
def test_ragged_sizes_and_broadcast_heads(depth, value_depth, length):
    check_formula(*normal((2, 3, 37, depth), (1, 3, depth, length), (2, 1, length, value_depth)))


@pytest.mark.parametrize("queries", [1, 20])
def test_all_heads_may_share_their_keys(queries):
    check_formula(*normal((2, 3, queries, 5), (2, 1, 5, 140), (1, 1, 140, 6)))


@pytest.mark.parametrize("queries", [2, 20])
def test_scores_that_are_far_apart_or_not_finite(queries):
    keys, values = normal((1, 5, 2, 700), (1, 5, 700, 3))
    keys[0, 0, 0, :600] = -np.inf
    keys[0, 1, 0] = -np.inf
    keys[0, 2, 0, 5] = np.inf
    keys[0, 3, 0, 540] = np.nan
    keys[0, 4, 0, 690] = 500
    positive = np.random.default_rng(0).uniform(1, 2, (1, 5, queries, 2)).astype(np.float32)
    check_formula(positive, keys, values)


@pytest.mark.parametrize(
    ("group", "queries", "past", "depth", "value_depth"),
    [
        (1, 1, 1100, 64, 64),
        (2, 1, 128, 5, 83),
        (3, 1, 513, 80, 33),
        (2, 2, 126, 17, 100),
        (7, 1, 300, 32, 32),
        (3, 5, 0, 9, 2),
        (1, 197, 3, 13, 18),
        (5, 130, 131, 8, 7),
    ],
)
@pytest.mark.parametrize("node", [{"is_causal": 1}, {"softcap": 1.5}])
def test_groups_of_queries_with_a_past(group, queries, past, depth, value_depth, node):
    depths = depth, value_depth
    [q] = normal((2, 2 * group, queries, depth))
    k, v, past_k, past_v = normal(*[(2, 2, n, d) for n in (queries, past) for d in depths])
    check_operator([q, k, v, None, past_k, past_v], output_count=3, **node)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize(("queries", "depth"), [(1, 32), (40, 12)])
def test_a_narrow_cache_is_read_as_it_is(dtype, queries, depth):
    shapes = (1, 4, queries, depth), *[(1, 2, n, depth) for n in (queries, queries, 200, 200)]
    q, k, v, past_k, past_v = (x.astype(dtype) for x in normal(*shapes))
    check_operator([q, k, v, None, past_k, past_v], output_count=3, is_causal=1)


def awkward_mask(queries, keys):
    """For each of five items, which keys the queries see."""
    key, position = np.arange(keys), np.arange(keys - queries, keys)[:, None]
    causal = key <= position
    return np.array(
        [
            causal,
            causal & (key > position - 9),
            causal & (key >= keys - queries // 2),  # The first queries are padding, and see none.
            np.broadcast_to((key > 130) & (key < 140), causal.shape),
            causal & ((key < 4) | (key % 50 > 30)),
        ]
    )[:, None]


@pytest.mark.parametrize("queries", [3, 61])
@pytest.mark.parametrize("hidden", [-np.inf, LOWEST, -4.0])
@pytest.mark.parametrize("kind", ["flags", "zeros", "slopes"])
def test_masks_that_hide_whole_blocks_or_all(queries, hidden, kind):
    q, k, v, slopes = normal((5, 2, queries, 6), (5, 2, 6, 290), (5, 2, 290, 5), (2, 1, 290))
    mask = awkward_mask(queries, 290)
    if kind != "flags":
        mask = np.where(mask, slopes if kind == "slopes" else 0, hidden).astype(np.float32)
    check_formula(q, k, v, mask, hidden)


@pytest.mark.parametrize("hidden", [-np.inf, LOWEST])
def test_a_causal_query_whose_only_visible_keys_lie_ahead(hidden):
    mask = np.where(np.arange(150) >= 135, 0, hidden).astype(np.float32)
    check_operator([*normal(*[(1, 2, 150, 4)] * 3), mask], is_causal=1)


@pytest.mark.parametrize(
    "nodes", [FORMULA % "m = Identity(h)", "y = Attention<is_causal=1>(q, q, v)"]
)
def test_4096_tokens_need_no_quadratic_buffer(nodes):
    script = """
        import sys
        import numpy as np
        from one_node import make_session, parse_model
        from process_memory import peak_bytes

        session = make_session(parse_model(
            "g (float[1, 2, n, 8] q, float[1, 2, 8, n] k, float[1, 2, n, 8] v) => (float[] y)"
            "<float half = {0.5}> {" + sys.argv[1] + "}"))
        x = np.ones((1, 2, 4096, 8), np.float32)
        with open("/proc/self/clear_refs", "w") as counters:
            counters.write("5")
        before = peak_bytes()
        [y] = session.run(None, {"q": x, "k": x.reshape(1, 2, 8, -1), "v": x})
        print(abs(y - 1).max(), peak_bytes() - before)
    """
    error, growth = run_probe(script, nodes)
    assert error < 1e-5
    assert growth < 4096 * 4096 / 2
