"""The HTTP server of an ONNX export."""
