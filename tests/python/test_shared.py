"""The trained models and the pitfalls that may lie in ../shared, beside the repository."""

import runpy

import pytest

from command import tiercel
from one_node import assert_same, run
from places import SHARED, TRAINED_MODELS

if not SHARED.is_dir():
    pytest.skip(f"needs the models and pitfalls in {SHARED}", allow_module_level=True)

PITFALLS = runpy.run_path(str(SHARED / "pitfalls.py"))


def test_there_is_something_to_run():
    assert TRAINED_MODELS
    assert PITFALLS["CASES"]


# Unoptimised, a QDQ model has float convolutions, which sum in an order of their own. One
# activation can then round the other way, and later layers amplify that.
@pytest.mark.parametrize(
    ("name", "optimization"),
    [(name, "all") for name in TRAINED_MODELS]
    + [(name, "none") for name in TRAINED_MODELS if "qdq" not in name],
)
def test_model(name, optimization):
    done = tiercel("test", SHARED / "models" / name, "--optimization", optimization)
    assert done.stdout.startswith("PASS"), done.stdout + done.stderr


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("name", PITFALLS["CASES"])
def test_pitfall(name, optimize):
    model, feeds, expected = PITFALLS["CASES"][name]()
    actual = run(model, feeds, optimize=optimize)
    assert_same(actual, expected, PITFALLS["RTOL"], PITFALLS["ATOL"])
