"""Dropout, fused ops and ONNX's nodes. They know nothing of labels or files."""
