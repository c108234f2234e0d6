"""Sentence embeddings with a small encoder, in the nodes that PyTorch's exporter writes."""

import os
import runpy
import sys

import numpy as np
import pytest

from bench.encoder import INPUTS, EncoderSizes, build_encoder
from one_node import assert_same, make_session, run_onnxruntime
from places import EXAMPLES
from process_memory import run_probe

WORDS = ["[PAD]", "a", "cat", "dog", "sleeps", "barks"]


@pytest.fixture(scope="module")
def model():
    return build_encoder(EncoderSizes(layers=2, heads=2, words=len(WORDS)))


def make_tokens(random, batch, length):
    return {name: random.integers(0, 2, (batch, length)) for name in INPUTS}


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


# A process of its own, without huge pages: the system merges pages into those whenever it likes.
MANY_RUNS = """
import ctypes, sys
PR_SET_THP_DISABLE = 41
ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)
import numpy as np, tiercel
from process_memory import private_bytes
session = tiercel.InferenceSession(sys.stdin.buffer.read())
names = [argument.name for argument in session.get_inputs()]
tokens = [dict.fromkeys(names, np.ones((1, length), np.int64)) for length in range(1, 41)]
for order in np.split(np.random.default_rng(0).integers(0, len(tokens), 10_500), [500]):
    for index in order:
        session.run(None, tokens[index])
    print(private_bytes())
"""


@pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="the sanitizer holds on to freed memory")
def test_memory_stays_flat_over_runs_of_random_lengths():
    model = build_encoder(EncoderSizes(layers=1, heads=1, words=2)).SerializeToString()
    warm, last = run_probe(MANY_RUNS, model=model)
    # Even 32 bytes that each run lost would come to more.
    assert last - warm < 300_000


def test_the_example(model, tmp_path, monkeypatch, capsys):
    tokenizers = pytest.importorskip("tokenizers")
    vocabulary = {word: index for index, word in enumerate(WORDS)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, WORDS[0]))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    sentences = ["a cat sleeps", "dog barks", "a dog"]
    monkeypatch.setattr(sys, "argv", ["embed.py", str(tmp_path), *sentences])
    runpy.run_path(str(EXAMPLES / "embed.py"), run_name="__main__")

    def embed_alone(sentence):
        ids = np.array([[vocabulary[word] for word in sentence.split()]])
        tokens = dict(zip(INPUTS, (ids, ids * 0 + 1, ids * 0), strict=True))
        mean = run_onnxruntime(model, tokens)[0][0].mean(axis=0)
        return mean / np.linalg.norm(mean)

    vectors = np.array([embed_alone(sentence) for sentence in sentences])
    printed = [float(line.split()[0]) for line in capsys.readouterr().out.splitlines()]
    np.testing.assert_allclose(printed, vectors @ vectors[0], atol=6e-4)
