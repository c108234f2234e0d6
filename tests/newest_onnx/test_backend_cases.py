"""The cases of the newest onnx, which has later opsets and corrects some earlier cases."""

from pathlib import Path

import pytest

from conformance import EXCLUSIONS, cases_of_each_way, check_case, expecting, read_exclusions

CASES = cases_of_each_way()
ALL_EXCLUSIONS = EXCLUSIONS | read_exclusions(Path(__file__).with_name("exclusions.txt"))
AS_WRITTEN_ONLY = {
    "test_attention_4d_causal_fp16_expanded": "the expected result is rounded at every node"
}


@pytest.mark.parametrize("name", expecting(ALL_EXCLUSIONS, CASES["optimized"]))
def test_optimized(name):
    check_case(CASES["optimized"], name)


@pytest.mark.parametrize("name", expecting(ALL_EXCLUSIONS | AS_WRITTEN_ONLY, CASES["as_written"]))
def test_as_written(name):
    check_case(CASES["as_written"], name)


def test_all_cases_run():
    assert len(CASES["optimized"]) == 2251
    assert ALL_EXCLUSIONS.keys() <= CASES["optimized"].keys()
