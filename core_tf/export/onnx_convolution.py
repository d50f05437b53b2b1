"""The fastest students' encoder as ONNX nodes."""

from __future__ import annotations

import numpy as np

from core_tf.encoders.convolution import BIAS, KERNEL, MEAN_KERNEL
from core_tf.encoders.encoder import Encoder
from core_tf.encoders.weights import WORD_TABLE
from core_tf.export.onnx_builder import Graph


class OnnxConvolution:
    """Adds to `graph` what `ConvolutionEncoder` computes, for rows without padding."""

    def __init__(self, encoder: Encoder, graph: Graph) -> None:
        self._graph, self._width = graph, encoder.config.hidden_size
        self._weights = {name: value.numpy() for name, value in {**encoder.weights, **encoder.frozen_weights}.items()}

    def __call__(self, token_ids: str, segment_ids: str, lengths: str | None) -> tuple[str, str]:
        graph, op, weights, tokens = self._graph, self._graph.op, self._weights, np.array([1])
        vectors = graph.look_up(weights[WORD_TABLE], token_ids)
        mean = op("ReduceMean", vectors, tokens, keepdims=0)
        padded = op("Pad", vectors, np.array([0, 1, 0, 0, 1, 0]))
        before = op("Slice", padded, np.array([0]), np.array([-2]), tokens)
        after = op("Slice", padded, np.array([2]), np.array([2**31]), tokens)
        windows = op("Reshape", op("Concat", before, vectors, after, axis=2), np.array([-1, 3 * self._width]))
        local = op("Reshape", *graph.products(windows, weights[KERNEL]), op("Shape", vectors))
        whole = op("Unsqueeze", op("Gemm", mean, weights[MEAN_KERNEL], weights[BIAS]), tokens)
        return op("Add", vectors, op("Relu", op("Add", local, whole))), mean
