"""Runs a model on a GPU and feeds each result back, without a copy to the host.

python gpu.py doubling.onnx
"""

import sys

import numpy as np

import tiercel

session = tiercel.InferenceSession(sys.argv[1], providers=["CUDAExecutionProvider"])
[source], [target] = session.get_inputs(), session.get_outputs()

# OrtValue.from_dlpack would share a tensor of PyTorch's or CuPy's instead.
state = tiercel.OrtValue.ortvalue_from_numpy(np.array([[1, 2], [3, 4], [5, 6]], np.float32), "cuda")
binding = session.io_binding()
binding.bind_output(target.name, "cuda")
for _ in range(3):
    binding.bind_ortvalue_input(source.name, state)
    session.run_with_iobinding(binding)
    [state] = binding.get_outputs()

print(state.device_name(), state.numpy().ravel())
