"""Opens models through compiled folders, and makes sure that their caches are what is used."""

import re

import numpy as np

import tiercel
from one_node import assert_same


def open_cached(folder, capfd, threads=1):
    options = tiercel.SessionOptions(intra_op_num_threads=threads, log_severity_level=1)
    capfd.readouterr()
    session = tiercel.InferenceSession(folder, options)
    session.get_steps()
    log = capfd.readouterr().err
    assert re.search(r"from its cache: .* bytes of weights made anew\n$", log), log
    return session, int(re.search(r"(\d+) bytes of weights", log)[1])


def assert_same_bits(actual, expected):
    assert_same(actual, expected, rtol=0, atol=0)
    for found, wanted in zip(actual, expected, strict=True):
        if isinstance(wanted, np.ndarray) and wanted.dtype != object:
            assert found.tobytes() == wanted.tobytes()


def check_folder(model, feeds, folder, capfd):
    """`model` is a path or bytes. Returns how many bytes of weights opening had to make."""
    tiercel.compile(model, folder)
    session, made = open_cached(folder, capfd)
    source = tiercel.InferenceSession(model, tiercel.SessionOptions(intra_op_num_threads=1))
    assert session.get_steps() == source.get_steps()
    for feed in feeds:
        assert_same_bits(session.run(None, feed), source.run(None, feed))
    return made
