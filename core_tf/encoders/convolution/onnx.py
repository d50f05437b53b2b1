"""A student's encoder as ONNX nodes."""

from __future__ import annotations

import numpy as np

from core_tf.encoders.convolution.layer import weight_names
from core_tf.encoders.encoder import Encoder
from core_tf.encoders.weights import WORD_TABLE
from core_tf.nn.onnx_builder import Graph


class OnnxConvolution:
    """Adds to `graph` what `ConvolutionEncoder` computes, for rows without padding."""

    def __init__(self, encoder: Encoder, graph: Graph) -> None:
        self._graph, self._layers = graph, encoder.config.num_layers
        self._weights = encoder.weight_values()

    def __call__(self, token_ids: str, segment_ids: str, lengths: str | None) -> tuple[str, str]:
        graph, op, weights, tokens = self._graph, self._graph.op, self._weights, np.array([1])
        vectors = graph.look_up(weights[WORD_TABLE], token_ids)
        positions = op("Range", np.int64(0), op("Gather", op("Shape", token_ids), np.int64(1)), np.int64(1))
        neighbours, shape = op("Add", op("Unsqueeze", positions, tokens), np.arange(3)), op("Shape", vectors)
        for layer in range(self._layers):
            kernel, mean_kernel, bias = (weights[name] for name in weight_names(layer))
            if layer:
                windows = op("Gather", op("Pad", vectors, np.array([0, 1, 0, 0, 1, 0])), neighbours, axis=1)
                (local,) = graph.products(op("Reshape", windows, np.array([-1, len(kernel)])), kernel)
            else:  # Its inputs are rows of the table, which need no rounding. One more stands for a missing neighbour.
                table = np.pad(weights[WORD_TABLE], [(0, 1), (0, 0)])
                padded = op("Pad", token_ids, np.array([0, 1, 0, 1]), np.int32(len(table) - 1))
                local = graph.product_of_rows(table, op("Gather", padded, neighbours, axis=1), kernel)
            mean = op("ReduceMean", vectors, tokens, keepdims=0)
            whole = op("Unsqueeze", op("Gemm", mean, mean_kernel, bias), tokens)
            vectors = op("Add", vectors, op("Relu", op("Add", op("Reshape", local, shape), whole)))
        return vectors, mean


NODES = OnnxConvolution
