"""Compares a model's fast kernels with their portable twins."""

import platform

import pytest

from one_node import assert_same, check_model, run

# A processor that lacks one of these takes the next.
X86_SETS = ("avx512", "avx2", "sse4", "generic")
INSTRUCTION_SETS = ("neon",) if platform.machine() == "aarch64" else X86_SETS


def check_against_portable(model, feeds):
    """On each instruction set, with run-time and constant weights, and on one and three threads."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TIERCEL_ISA", "portable")
        expected = run(model, feeds)
        for name in INSTRUCTION_SETS:
            patch.setenv("TIERCEL_ISA", name)
            check_model(model, feeds, expected, variants=("fixed", "weights"))
            assert_same(run(model, feeds, threads=3), run(model, feeds), rtol=0, atol=0)
