"""The fastest students' encoder as ONNX nodes."""

from __future__ import annotations

import numpy as np

from core_tf.encoders.convolution.layer import BIAS, KERNEL, MEAN_KERNEL
from core_tf.encoders.encoder import Encoder
from core_tf.encoders.weights import WORD_TABLE
from core_tf.nn.onnx_builder import Graph


class OnnxConvolution:
    """Adds to `graph` what `ConvolutionEncoder` computes, for rows without padding."""

    def __init__(self, encoder: Encoder, graph: Graph) -> None:
        self._graph = graph
        self._weights = encoder.weight_values()

    def __call__(self, token_ids: str, segment_ids: str, lengths: str | None) -> tuple[str, str]:
        graph, op, weights, tokens = self._graph, self._graph.op, self._weights, np.array([1])
        vectors = graph.look_up(weights[WORD_TABLE], token_ids)
        mean = op("ReduceMean", vectors, tokens, keepdims=0)
        table = np.pad(weights[WORD_TABLE], [(0, 1), (0, 0)])  # Its last row stands for a missing neighbour.
        padded = op("Pad", token_ids, np.array([0, 1, 0, 1]), np.int32(len(table) - 1))
        positions = op("Range", np.int64(0), op("Gather", op("Shape", token_ids), np.int64(1)), np.int64(1))
        windows = op("Gather", padded, op("Add", op("Unsqueeze", positions, tokens), np.arange(3)), axis=1)
        local = op("Reshape", graph.product_of_rows(table, windows, weights[KERNEL]), op("Shape", vectors))
        whole = op("Unsqueeze", op("Gemm", mean, weights[MEAN_KERNEL], weights[BIAS]), tokens)
        return op("Add", vectors, op("Relu", op("Add", local, whole))), mean


NODES = OnnxConvolution
