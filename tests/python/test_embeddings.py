"""Sentence embeddings with a small encoder, in the nodes that PyTorch's exporter writes."""

import os
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

from bench.encoder import INPUTS, EncoderSizes, build_encoder
from one_node import assert_same, make_session, run_onnxruntime

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "embed.py"
WORDS = ["[PAD]", "a", "cat", "dog", "sleeps", "barks"]


@pytest.fixture(scope="module")
def model():
    return build_encoder(EncoderSizes(layers=2, heads=2, words=len(WORDS)))


def make_tokens(random, batch, length):
    return {name: random.integers(0, 2, (batch, length)) for name in INPUTS}


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def test_embeddings_are_those_of_onnxruntime(model):
    session = make_session(model)
    random = np.random.default_rng(0)
    for batch, length in [(1, 9), (3, 40), (2, 1)]:
        tokens = make_tokens(random, batch, length)
        assert_same(session.run(None, tokens), run_onnxruntime(model, tokens), rtol=0, atol=1e-4)


def test_a_layer_is_seven_steps(model):
    ops = [step.op for step in make_session(model).get_steps()]
    first = ops.index("Attention")
    product, norm = "MatMul", "LayerNormalization"
    layer = ["Attention", product, norm, product, product, norm, product]
    assert ops[first : ops.index("Attention", first + 1)] == layer


@pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="the sanitizer holds on to freed memory")
def test_memory_stays_flat_over_runs_of_random_lengths():
    session = make_session(build_encoder(EncoderSizes(layers=1, heads=1, words=2)))
    random = np.random.default_rng(0)
    tokens = [make_tokens(random, 1, length) for length in range(1, 41)]

    def run_many(count):
        for index in random.integers(0, len(tokens), count):
            session.run(None, tokens[index])
        return resident_bytes()

    warm = run_many(500)
    # Even 32 bytes that each run lost would come to more.
    assert run_many(10_000) - warm < 300_000


def test_the_example(model, tmp_path, monkeypatch, capsys):
    tokenizers = pytest.importorskip("tokenizers")
    vocabulary = {word: index for index, word in enumerate(WORDS)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, WORDS[0]))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    sentences = ["a cat sleeps", "dog barks", "a dog"]
    monkeypatch.setattr(sys, "argv", ["embed.py", str(tmp_path), *sentences])
    runpy.run_path(str(EXAMPLE), run_name="__main__")

    def embed_alone(sentence):
        ids = np.array([[vocabulary[word] for word in sentence.split()]])
        tokens = dict(zip(INPUTS, (ids, ids * 0 + 1, ids * 0), strict=True))
        mean = run_onnxruntime(model, tokens)[0][0].mean(axis=0)
        return mean / np.linalg.norm(mean)

    vectors = np.array([embed_alone(sentence) for sentence in sentences])
    printed = [float(line.split()[0]) for line in capsys.readouterr().out.splitlines()]
    np.testing.assert_allclose(printed, vectors @ vectors[0], atol=6e-4)
