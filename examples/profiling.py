"""Times a model's steps and an interval of the program's own: profiling.py MODEL [PAGE.html]

The model's inputs are float32, with fixed shapes.
"""

import sys

import numpy as np

import tiercel

profiler = tiercel.Profiler()
session = tiercel.InferenceSession(sys.argv[1], tiercel.SessionOptions(profiler=profiler))

for _ in range(10):
    with profiler.interval("prepare"):
        feed = {value.name: np.zeros(value.shape, np.float32) for value in session.get_inputs()}
    session.run(None, feed)

print(profiler.report())
slowest = max(profiler.steps(), key=lambda step: step["wall_ms"]["mean"])
print(f"slowest: {slowest['op']} for {slowest['nodes']}")
if len(sys.argv) > 2:
    profiler.save(sys.argv[2], "html")
