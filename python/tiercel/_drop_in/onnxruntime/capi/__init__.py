"""Private in onnxruntime, and yet the place from which programs import its exceptions."""
