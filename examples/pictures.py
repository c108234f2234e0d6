"""Classifies a picture, and saves what the model saw.

python pictures.py demo/model.onnx demo/sample.png seen.png
"""

import sys

import numpy as np

import tiercel

model, source, target = sys.argv[1:]
session = tiercel.InferenceSession(model)
name = session.get_inputs()[0].name

# A camera's frame would be wrapped in the same way: rows of BGRA pixels, here with padding.
photo = tiercel.Picture.load(source).to("bgra")
memory = np.zeros((photo.height, photo.width + 8, 4), np.uint8)
frame = tiercel.Picture(memory[:, : photo.width], "bgra")

binding = session.io_binding()
binding.bind_picture_input(name, frame, fit="letterbox")

# Each run converts the pixels that the frame then has.
frame.numpy()[:] = photo.numpy()
session.run_with_iobinding(binding)
scores = binding.get_output(session.get_outputs()[0].name).numpy()
print("class", scores.argmax())

[seen] = tiercel.to_pictures(session.picture_to_tensor(name, frame, range=(0, 255)))
seen.save(target)
