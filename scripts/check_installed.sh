#!/usr/bin/env bash
# Checks that the Python environment in $1 has a module, a command and two libraries that work away
# from the checkout.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
venv=$(realpath "$1")
scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT

unset PYTHONPATH TIERCEL_CUDA_LIBRARY
cp "$root"/examples/demo/{model.onnx,sample.png,labels.txt} "$scratch"
cd "$scratch"

"$venv/bin/tiercel" run model.onnx sample.png --labels labels.txt
"$venv/bin/python" - << 'PYTHON'
import ctypes
from importlib import metadata, resources

import numpy
import tiercel

assert tiercel.__version__ == metadata.version("tiercel")
assert (resources.files("tiercel") / "py.typed").is_file()
assert (resources.files("tiercel") / "_core.pyi").is_file()
dlr = ctypes.CDLL(str(resources.files("tiercel") / "dlr/libdlr.so"))
assert dlr.CreateDLRModel(ctypes.byref(ctypes.c_void_p()), b"model.onnx", 1, 0) == 0

session = tiercel.InferenceSession("model.onnx")
[picture] = session.get_inputs()
shape = [size if isinstance(size, int) else 32 for size in picture.shape]
scores = session.run(None, {picture.name: numpy.ones(shape, numpy.float32)})[0]
assert scores.size > 0 and numpy.isfinite(scores).all()
print(f"tiercel {tiercel.__version__} runs from {tiercel.__file__}")
PYTHON

"$venv/bin/python" -m tiercel.as_onnxruntime -c 'import onnxruntime; print(onnxruntime.get_build_info())' |
  grep Tiercel
"$venv/bin/python" -c 'import ctypes, sys; ctypes.CDLL(sys.argv[1]).OrtGetApiBase' \
  "$("$venv/bin/python" -m tiercel.as_onnxruntime --library)"

# Only the CUDA library speaks of the driver, so both have found it and what it needs.
if [[ ${WITH_CUDA:-} == ON ]]; then
  export CUDA_VISIBLE_DEVICES=-1
  program="import tiercel; tiercel.InferenceSession('model.onnx', None, ['CUDAExecutionProvider'])"
  ("$venv/bin/tiercel" run model.onnx sample.png --device cuda 2>&1 || true) | tee command.txt
  ("$venv/bin/python" -c "$program" 2>&1 || true) | tail --lines 1 | tee module.txt
  grep --quiet 'NVIDIA driver' command.txt
  grep --quiet 'NVIDIA driver' module.txt
fi
