"""Times Tiercel on a GPU, beside PyTorch and ONNX Runtime. Run it as `python -m bench.gpu`."""
