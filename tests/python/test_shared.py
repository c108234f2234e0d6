"""The trained models and the pitfalls that may lie in ../shared, beside the repository."""

import os
import runpy
import subprocess
from pathlib import Path

import pytest

from one_node import assert_same, run

SHARED = Path(__file__).resolve().parents[3] / "shared"
if not SHARED.is_dir():
    pytest.skip(f"needs the models and pitfalls in {SHARED}", allow_module_level=True)

MODELS = sorted({path.parent.name for path in SHARED.glob("models/*/test_data_set_*")})
PITFALLS = runpy.run_path(str(SHARED / "pitfalls.py"))


def test_there_is_something_to_run():
    assert MODELS
    assert PITFALLS["CASES"]


# Unoptimised, a QDQ model has float convolutions, which sum in an order of their own. One
# activation can then round the other way, and later layers amplify that.
@pytest.mark.parametrize(
    ("name", "optimization"),
    [(name, "all") for name in MODELS] + [(name, "none") for name in MODELS if "qdq" not in name],
)
def test_model(name, optimization):
    folder = SHARED / "models" / name
    command = [os.environ["TIERCEL_COMMAND"], "test", folder, "--optimization", optimization]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300, check=False)
    assert (done.returncode, done.stdout[:4]) == (0, "PASS"), done.stdout + done.stderr


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("name", PITFALLS["CASES"])
def test_pitfall(name, optimize):
    model, feeds, expected = PITFALLS["CASES"][name]()
    actual = run(model, feeds, optimize=optimize)
    assert_same(actual, expected, PITFALLS["RTOL"], PITFALLS["ATOL"])
