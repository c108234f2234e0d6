"""An encoder as a service meets it: every run has another number of tokens."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bench import cases
from bench.check import Case, Series
from bench.engines import EXACT_PEER, Feed, Run, loaders, open_request, open_session, read_network

LENGTHS = range(8, 65)


def cut_sentences(feed: Feed) -> list[Feed]:
    """One of each length, in a shuffled order."""
    order = np.random.default_rng(0).permutation(LENGTHS)
    return [{name: array[:, :length].copy() for name, array in feed.items()} for length in order]


def load_session(engine: str, model: Path, feed: Feed, threads: int) -> Run:
    session = open_session(engine, model, threads)
    names = [session.get_outputs()[0].name]
    sentences = cut_sentences(feed)
    return lambda: [session.run(names, sentence)[0] for sentence in sentences]


def load_openvino(model: Path, feed: Feed, threads: int) -> Run:
    network = read_network(model)
    network.reshape({name: [1, -1] for name in feed})
    request = open_request(network, threads)
    sentences = cut_sentences(feed)
    return lambda: [request.infer(sentence, share_inputs=True)[0] for sentence in sentences]


def read_case(folder: Path) -> Case:
    whole = cases.read_case(folder)
    for name, array in whole.feed.items():
        if array.ndim != 2 or array.shape[0] != 1 or array.shape[1] < LENGTHS[-1]:
            raise cases.BenchError(
                f"expected one row of at least {LENGTHS[-1]} tokens; '{name}' is {[*array.shape]}"
            )
    results = load_session(EXACT_PEER, whole.model, whole.feed, 1)()
    expected = {f"sentence {index}": result for index, result in enumerate(results)}
    series = Series(loaders(load_session, load_openvino), len(LENGTHS))
    return replace(whole, expected=expected, series=series)
