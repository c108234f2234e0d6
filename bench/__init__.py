"""Times Tiercel beside ONNX Runtime and OpenVINO. `make bench ARGS=--help` lists the options."""

import os

# ONNX Runtime reads this when it is imported, so it must be set before any module here is.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
