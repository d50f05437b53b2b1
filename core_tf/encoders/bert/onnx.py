"""BERT's blocks as ONNX nodes. They name the fused kernels outright, so no optimiser has to recognise a pattern."""

from __future__ import annotations

import numpy as np

from core_tf.encoders.bert.architecture import BertConfig
from core_tf.encoders.bert.attention_bias import FARTHEST, offset_buckets
from core_tf.encoders.encoder import Encoder
from core_tf.encoders.weights import ADDED_ROWS, WORD_TABLE
from core_tf.nn.onnx_builder import Graph

_ATTENTION_INPUTS = ("query", "key", "value")


class OnnxBert:
    """Adds to `graph` what `encoder.layer` computes. Inside, states are `[batch × length, hidden]`."""

    def __init__(self, encoder: Encoder, graph: Graph) -> None:
        assert isinstance(encoder.config, BertConfig)
        self._graph, self._config = graph, encoder.config
        self._weights = encoder.weight_values()

    def __call__(self, token_ids: str, segment_ids: str, lengths: str | None) -> tuple[str, str]:
        """Gives the states, `[batch, length, hidden]`, and the pooled state, `[batch, hidden]`.

        The ids are `[batch, length]`. `lengths`, `[batch]`, is for rows with padding: attention is faster without.
        """
        op, hidden = self._graph.op, self._config.hidden_size
        shape = op("Shape", token_ids)
        positions = op("Range", np.int64(0), op("Gather", shape, np.int64(1)), np.int64(1))
        by_row = op("Concat", shape, np.array([hidden]), axis=0)
        bias = self._relative_bias(token_ids, positions) if self._config.relative_buckets else ""
        x = self._flat(self._embed(token_ids, segment_ids, positions))
        for index in range(self._config.num_layers):
            x = self._block(f"transformer/layer_{index}", x, by_row, lengths or "", bias)
        states = op("Reshape", x, by_row)
        first = op("Gather", states, np.int64(0), axis=1)
        return states, op("Tanh", op("Gemm", first, *self._named("pooler_transform", "kernel", "bias")))

    def _embed(self, token_ids: str, segment_ids: str, positions: str) -> str:
        op, weights = self._graph.op, self._weights
        table = np.concatenate([weights[name] for name in (WORD_TABLE, ADDED_ROWS) if name in weights])
        x = self._graph.look_up(table, token_ids)
        x = op("Add", x, op("Gather", weights["position_embedding/embeddings"], positions))
        if self._config.type_vocab_size:
            types = weights["type_embeddings/embeddings"]
            x = op("Add", x, op("Gather", types, segment_ids) if len(types) > 1 else types)
        return self._normalised(x, "embeddings/layer_norm")

    def _relative_bias(self, token_ids: str, positions: str) -> str:
        """Each head's bias for the distance from a query to a key, `[batch, heads, length, length]`."""
        op = self._graph.op
        by_offset = self._weights["relative_positions/bias"][offset_buckets(self._config.relative_buckets)]
        offsets = op("Sub", positions, op("Unsqueeze", positions, np.array([1])))
        indices = op("Add", op("Clip", offsets, np.int64(-FARTHEST), np.int64(FARTHEST)), np.int64(FARTHEST))
        # ONNX Runtime 1.19 does not repeat one row's bias for the others: it reads past its end.
        for_each_row = op("Concat", op("Shape", token_ids, end=1), np.array([1, 1, 1]), axis=0)
        return op("Expand", op("Gather", by_offset.T, indices, axis=1), for_each_row)

    def _block(self, block: str, x: str, by_row: str, lengths: str, attention_bias: str) -> str:
        graph, attention = self._graph, f"{block}/self_attention"
        kernels, biases = zip(*(self._named(f"{attention}/{part}", "kernel", "bias") for part in _ATTENTION_INPUTS))
        projected = [graph.op("Reshape", product, by_row) for product in graph.products(x, *kernels)]
        others = np.concatenate(biases), lengths, attention_bias
        context = graph.fused("MultiHeadAttention", *projected, *others, num_heads=self._config.num_heads)
        x = self._add_and_norm(x, self._flat(context), f"{attention}/attention_output", f"{attention}_layer_norm")

        kernel, bias = self._named(f"{block}/intermediate", "kernel", "bias")
        gelu = "FastGelu" if self._config.approximate_gelu else "BiasGelu"
        inner = graph.fused(gelu, *graph.products(x, kernel), bias)
        return self._add_and_norm(x, inner, f"{block}/output", f"{block}/output_layer_norm")

    def _add_and_norm(self, x: str, inputs: str, dense: str, norm: str) -> str:
        """Adds to `x` what the layer `dense` makes of `inputs`, and normalises the sum."""
        kernel, bias = self._named(dense, "kernel", "bias")
        (update,) = self._graph.products(inputs, kernel)
        # Not SkipLayerNormalization: its kernel for the CPU is slower than these three.
        return self._normalised(self._graph.op("Add", self._graph.op("Add", update, bias), x), norm)

    def _normalised(self, x: str, norm: str) -> str:
        weights = self._named(norm, "gamma", "beta")
        return self._graph.op("LayerNormalization", x, *weights, epsilon=self._config.layer_norm_epsilon)

    def _flat(self, states: str) -> str:
        return self._graph.op("Reshape", states, np.array([-1, self._config.hidden_size]))

    def _named(self, layer: str, *parts: str) -> list[np.ndarray]:
        return [self._weights[f"{layer}/{part}"] for part in parts]


NODES = OnnxBert
