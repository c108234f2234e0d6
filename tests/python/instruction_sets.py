"""Chooses the kernels that sessions get, and compares the fast ones with their portable twins."""

import platform
from contextlib import contextmanager

import pytest

from one_node import assert_same, check_model, run

# A processor that lacks one of these takes the next.
X86_SETS = ("avx512", "avx2", "sse4", "generic")
INSTRUCTION_SETS = ("neon",) if platform.machine() == "aarch64" else X86_SETS


@contextmanager
def using_instruction_set(name):
    """It holds for the sessions that are made meanwhile, for as long as they live."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TIERCEL_ISA", name)
        yield


def run_portable(model, feeds):
    with using_instruction_set("portable"):
        return run(model, feeds)


def check_against_portable(model, feeds):
    """On each instruction set, with run-time and constant weights, and on one and three threads."""
    expected = run_portable(model, feeds)
    for name in INSTRUCTION_SETS:
        with using_instruction_set(name):
            check_model(model, feeds, expected, variants=("fixed", "weights"))
            assert_same(run(model, feeds, threads=3), run(model, feeds), rtol=0, atol=0)
