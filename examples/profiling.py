"""Times a model's steps and an interval of the program's own: profiling.py MODEL [PAGE.html]

The model's inputs are float32. Each free size is taken as 1.
"""

import sys

import numpy as np

import tiercel

profiler = tiercel.Profiler()
session = tiercel.InferenceSession(sys.argv[1], tiercel.SessionOptions(profiler=profiler))
shapes = {
    value.name: [size if isinstance(size, int) else 1 for size in value.shape]
    for value in session.get_inputs()
}

for _ in range(10):
    with profiler.interval("prepare"):
        feed = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    session.run(None, feed)

print(profiler.report())
slowest = max(profiler.steps(), key=lambda step: step["wall_ms"]["mean"])
print(f"slowest: {slowest['op']} for {slowest['nodes']}")
if len(sys.argv) > 2:
    profiler.save(sys.argv[2], "html")
