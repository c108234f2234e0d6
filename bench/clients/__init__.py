"""Runs packages that were written for ONNX Runtime, unmodified, on it and on Tiercel."""
