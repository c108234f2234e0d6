"""A decoder whose cache is linked, in each form that exporters give it."""

import json
import runpy
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import decoders
import tiercel
from decoders import Linked, Unlinked, decode, empty_pasts, make_decoder, step_feed
from one_node import make_session
from places import EXAMPLES

each_form = pytest.mark.parametrize("form", decoders.ATTENTIONS)


def prompt_of(batch, length):
    return np.random.default_rng(batch).integers(0, decoders.WORDS, (batch, length))


def peer_of(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


@each_form
@pytest.mark.parametrize("batch", [1, 3])
def test_greedy_decoding_gives_the_tokens_of_onnxruntime(form, batch):
    model, prompt = make_decoder(form), prompt_of(batch, 7)
    ours = Linked(make_session(model), empty_pasts(model, batch))
    peer = Unlinked(peer_of(model), empty_pasts(model, batch))
    found, expected = decode(ours, prompt, 150), decode(peer, prompt, 150)
    assert len(np.unique(expected.argmax(-1))) > 10
    assert_array_equal(found.argmax(-1), expected.argmax(-1))
    assert_allclose(found, expected, rtol=1e-3, atol=1e-3)
    assert_allclose(ours.caches(), peer.caches(), rtol=1e-3, atol=1e-3)


@each_form
@pytest.mark.parametrize(
    ("batch", "dtype", "options"),
    [
        (1, np.float32, {}),
        (2, np.float32, {"threads": 3}),
        (2, np.float32, {"optimize": False}),
        (2, np.float16, {}),
    ],
)
def test_linked_runs_equal_unlinked_ones_bit_for_bit(form, batch, dtype, options):
    model = make_decoder(form, dtype)
    session = make_session(model, **options)
    linked, unlinked = (kind(session, empty_pasts(model, batch)) for kind in (Linked, Unlinked))
    # Each turn starts with several tokens, and the second outgrows the cache at once.
    for length, count, known in [(3, 30, 0), (470, 20, 32)]:
        prompt = prompt_of(batch, length)
        found = decode(linked, prompt, count, known)
        assert_array_equal(found, decode(unlinked, prompt, count, known))
        assert np.isfinite(found).all()
        assert_array_equal(linked.caches(), unlinked.caches())


@each_form
def test_a_float16_cache_is_close_to_a_float32_one(form):
    results = []
    for dtype in (np.float32, np.float16):
        model = make_decoder(form, dtype)
        runner = Linked(make_session(model), empty_pasts(model, 2))
        tokens = prompt_of(2, 9)
        runner.step(step_feed(tokens[:, :8], 0))
        results.append(runner.step(step_feed(tokens[:, 8:], 8)))
    assert_allclose(results[1], results[0], atol=0.01 * abs(results[0]).max())


@each_form
def test_a_failed_run_leaves_the_cache_and_a_copy_of_it_forks(form):
    model, prompt = make_decoder(form), prompt_of(2, 5)
    session = make_session(model)
    runner = Linked(session, empty_pasts(model, 2))
    decode(runner, prompt, 4)
    saved = runner.caches()
    # The mask is for far more keys than there are, and then the batch is another.
    for feed in (step_feed(prompt, 30), step_feed(prompt[:1], 8)):
        with pytest.raises(tiercel.InvalidArgumentError):
            runner.step(feed)
    assert_array_equal(runner.caches(), saved)
    continued = decode(runner, prompt, 40, known=8)
    pasts = dict(zip(decoders.LINKS.values(), saved, strict=True))
    assert_array_equal(decode(Unlinked(session, pasts), prompt, 40, known=8), continued)
    runner.bind(pasts)
    assert_array_equal(decode(runner, prompt, 40, known=8), continued)
    runner.bind(empty_pasts(model, 3))
    afresh = Unlinked(session, empty_pasts(model, 3))
    assert_array_equal(decode(runner, prompt_of(3, 2), 9), decode(afresh, prompt_of(3, 2), 9))


@pytest.mark.parametrize("capacity", [0, 40])
def test_items_of_different_lengths_share_a_group_query_cache(capacity):
    model = make_decoder("group_query")
    shape = (2, decoders.KEY_HEADS, capacity, decoders.DEPTH)
    pasts = dict.fromkeys(decoders.LINKS.values(), np.zeros(shape, np.float32))
    session = make_session(model)
    runners = Linked(session, pasts), Unlinked(session, pasts)
    for known, new in [(0, 6), *((known, 1) for known in range(6, 40))]:
        feed = step_feed(prompt_of(2, new), known)
        feed["attention_mask"][1, -2:] = 0
        assert_array_equal(*(runner.step(feed) for runner in runners))
        linked, unlinked = (np.array(runner.caches()) for runner in runners)
        for item, length in enumerate(feed["attention_mask"].sum(1)):
            assert_array_equal(linked[:, item, :, :length], unlinked[:, item, :, :length])
        assert np.isfinite(linked).all()


def bytes_of_a_token(model, kind, known):
    profiler = tiercel.Profiler()
    options = tiercel.SessionOptions(profiler=profiler)
    runner = kind(
        tiercel.InferenceSession(model.SerializeToString(), options), empty_pasts(model, 2)
    )
    runner.step(step_feed(prompt_of(2, known), 0))
    profiler.reset()
    runner.step(step_feed(prompt_of(2, 1), known))
    return sum(step["bytes"] for step in profiler.steps())


@each_form
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_token_reads_the_cache_once_and_only_an_unlinked_run_copies_it(form, dtype):
    model = make_decoder(form, dtype)
    position = len(decoders.LINKS) * 2 * decoders.KEY_WIDTH * np.dtype(dtype).itemsize
    for kind, passes in [(Linked, 1), (Unlinked, 3)]:
        growth = bytes_of_a_token(model, kind, 300) - bytes_of_a_token(model, kind, 100)
        # The rest is for the mask.
        assert passes <= growth / (200 * position) < passes + 0.6


@pytest.mark.parametrize("form", ["formula", "group_query"])
def test_the_example_prints_the_greedy_text(form, tmp_path, monkeypatch, capsys):
    tokenizers = pytest.importorskip("tokenizers")
    model = make_decoder(form)
    expected = decode(Unlinked(peer_of(model), empty_pasts(model, 1)), np.int64([[3, 1, 4]]), 30)
    words = [f"w{token}" for token in expected.argmax(-1).ravel()]
    end = list(dict.fromkeys(words))[6]
    if form == "group_query":
        for past in model.graph.input[3:]:
            past.type.tensor_type.shape.dim[3].dim_param = "kv_cache_dim"
        config = {"model": {"decoder": {"head_size": decoders.DEPTH}}}
        (tmp_path / "genai_config.json").write_text(json.dumps(config))
    onnx.save(model, tmp_path / "model.onnx")
    vocabulary = {f"w{number}": number for number in range(decoders.WORDS)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "w0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.add_special_tokens([tokenizers.AddedToken(end, single_word=True)])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    monkeypatch.setattr(sys, "argv", ["generate.py", str(tmp_path), "w3 w1 w4"])
    runpy.run_path(str(EXAMPLES / "generate.py"), run_name="__main__")
    assert capsys.readouterr().out.split() == ["w3", "w1", "w4", *words[: words.index(end)]]
