"""`make bench`: the product beside the same model on PyTorch, and on ONNX Runtime."""
