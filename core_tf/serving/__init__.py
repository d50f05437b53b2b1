"""Reads and serves an ONNX export, without TensorFlow."""
