"""Where the tests find the repository, the build, and the files that may lie beside them."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "examples"
DEMO = EXAMPLES / "demo"
# Trained models, pictures and pitfalls. The folder may be absent.
SHARED = ROOT.parent / "shared"
# The names of the models in it that come with inputs and recorded outputs.
TRAINED_MODELS = sorted({path.parent.name for path in SHARED.glob("models/*/test_data_set_*")})


def built(name):
    """A file of the build that TIERCEL_COMMAND belongs to."""
    return Path(os.environ["TIERCEL_COMMAND"]).resolve().parents[1] / name
