"""Binds two arrays once, and runs a model on them again and again.

python binding.py doubling.onnx
"""

import sys

import numpy as np

import tiercel

session = tiercel.InferenceSession(sys.argv[1])
[source], [target] = session.get_inputs(), session.get_outputs()
numbers = np.array([[1, 2], [3, 4], [5, 6]], np.float32)
doubled = np.zeros_like(numbers)

binding = session.io_binding()
binding.bind_cpu_input(source.name, numbers)
binding.bind_cpu_output(target.name, doubled)
session.run_with_iobinding(binding)
print(doubled.ravel())

# Each run reads the input anew. This one is on another thread; `options.terminate` would end it.
numbers += 10
options = tiercel.RunOptions()
session.run_with_iobinding_async(binding, options).result()
print(doubled.ravel())

# An empty output takes the shape that a run gives it, and can be fed back.
result = tiercel.OrtValue.empty(np.float32)
binding.bind_ortvalue_output(target.name, result)
session.run_with_iobinding(binding)
binding.bind_ortvalue_input(source.name, result)
session.run_with_iobinding(binding)
print(np.from_dlpack(result).ravel())
