"""The list of supported operators, and the page made from it."""

import os

from operator_table import render, standard_operators, supported_operators
from places import ROOT


def test_few_operators_are_missing():
    missing = standard_operators().keys() - supported_operators(os.environ["TIERCEL_COMMAND"])
    for_inference = [name for name in missing if not name.startswith("ai.onnx.preview.training.")]
    assert for_inference == ["DequantizePacked"]


def test_the_page_is_current():
    page = ROOT / "docs/operator-table.md"
    current = render(supported_operators(os.environ["TIERCEL_COMMAND"]), standard_operators())
    assert page.read_text() == current, "run 'make operator-table'"
