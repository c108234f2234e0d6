#!/usr/bin/env bash
# Checks that `pip install .` gives a module and a command that work away from the checkout.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT

unset PYTHONPATH
python3 -m venv "$scratch/venv"
"$scratch/venv/bin/python" -m pip install --quiet --disable-pip-version-check "$root"
cp "$root"/examples/demo/{model.onnx,sample.png,labels.txt} "$scratch"
cd "$scratch"

venv/bin/tiercel run model.onnx sample.png --labels labels.txt
venv/bin/python - << 'PYTHON'
from importlib import metadata, resources

import numpy
import tiercel

assert tiercel.__version__ == metadata.version("tiercel")
assert (resources.files("tiercel") / "py.typed").is_file()
assert (resources.files("tiercel") / "_core.pyi").is_file()

session = tiercel.InferenceSession("model.onnx")
[picture] = session.get_inputs()
shape = [size if isinstance(size, int) else 32 for size in picture.shape]
scores = session.run(None, {picture.name: numpy.ones(shape, numpy.float32)})[0]
assert scores.size > 0 and numpy.isfinite(scores).all()
print(f"tiercel {tiercel.__version__} runs from {tiercel.__file__}")
PYTHON
