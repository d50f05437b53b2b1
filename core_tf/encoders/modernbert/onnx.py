"""ModernBERT as ONNX nodes. It follows `block.py` step by step."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import onnx

from core_tf.encoders.encoder import Encoder
from core_tf.encoders.modernbert.architecture import ModernBertConfig
from core_tf.encoders.modernbert.block import LOCAL_QUERIES, rotary_frequencies
from core_tf.encoders.weights import ADDED_ROWS, WORD_TABLE
from core_tf.nn.onnx_builder import Graph
from core_tf.nn.ops import MASKED

_ZERO, _ONE = np.int64(0), np.int64(1)


class _Stretches(NamedTuple):
    """The tensors of local attention, as `Reach` has them."""

    queries: str
    keys: str
    bias: str


class OnnxModernBert:
    """Adds to `graph` what `encoder.layer` computes. Inside, states are `[batch × length, hidden]`."""

    def __init__(self, encoder: Encoder, graph: Graph) -> None:
        assert isinstance(encoder.config, ModernBertConfig)
        self._graph, self._config = graph, encoder.config
        self._weights = encoder.weight_values()

    def __call__(self, token_ids: str, segment_ids: str, lengths: str | None) -> tuple[str, str]:
        """Takes and gives what `OnnxBert` does."""
        op, config = self._graph.op, self._config
        self._batch, self._length = (op("Gather", op("Shape", token_ids), np.int64(axis)) for axis in (0, 1))
        self._lengths, self._stretches = lengths or "", self._stretches_of(lengths)
        self._rotations = {is_local: self._rotation(is_local) for is_local in (False, True)}
        table = np.concatenate([self._weights[name] for name in (WORD_TABLE, ADDED_ROWS) if name in self._weights])
        x = self._shaped(self._graph.look_up(table, token_ids), -1, config.hidden_size)
        x = self._normalised(x, "embeddings/layer_norm")
        for index in range(config.num_layers):
            x = self._block(x, f"transformer/layer_{index}", not index, config.is_local(index))
        states = self._shaped(self._normalised(x, "final_norm"), -1, self._length, config.hidden_size)
        return states, op("Gather", states, _ZERO, axis=1)

    def _block(self, x: str, block: str, is_first: bool, is_local: bool) -> str:
        graph = self._graph

        def products(inputs: str, layer: str, parts: int = 1) -> list[str]:
            return graph.products(inputs, *np.split(self._weights[f"{block}/{layer}/kernel"], parts, axis=1))

        normal = x if is_first else self._normalised(x, f"{block}/attention_norm")
        context = self._attend(products(normal, "qkv", 3), is_local)
        x = graph.op("Add", x, *products(context, "attention_output"))
        signal, gate = products(self._normalised(x, f"{block}/mlp_norm"), "intermediate", 2)
        return graph.op("Add", x, *products(graph.op("Mul", graph.fused("Gelu", signal), gate), "output"))

    def _attend(self, projected: list[str], is_local: bool) -> str:
        op, hidden, heads = self._graph.op, self._config.hidden_size, self._config.num_heads
        cos, sin = self._rotations[is_local]

        def rotated(values: str) -> str:
            halves = self._shaped(values, -1, self._length, heads, 2, hidden // heads // 2)
            return op("Add", op("Mul", halves, cos), op("Mul", op("Gather", halves, np.array([1, 0]), axis=3), sin))

        inputs = [self._shaped(each, -1, self._length, hidden) for each in (*map(rotated, projected[:2]), projected[2])]
        if not is_local:
            context = self._graph.fused("MultiHeadAttention", *inputs, "", self._lengths, num_heads=heads)
            return self._shaped(context, -1, hidden)
        queries, keys, bias = self._stretches
        inputs = [
            self._shaped(op("Gather", values, own, axis=1), -1, op("Gather", op("Shape", own), _ONE), hidden)
            for values, own in zip(inputs, (queries, keys, keys))
        ]
        context = self._graph.fused("MultiHeadAttention", *inputs, "", "", bias, num_heads=heads)
        context = self._shaped(context, self._batch, -1, hidden)
        return self._shaped(op("Slice", context, np.array([0]), self._vector(self._length), np.array([1])), -1, hidden)

    def _rotation(self, is_local: bool) -> tuple[str, str]:
        op = self._graph.op
        positions = op("Cast", op("Range", _ZERO, self._length, _ONE), to=onnx.TensorProto.FLOAT)
        angles = op("Mul", self._shaped(positions, -1, 1, 1, 1), rotary_frequencies(self._config, is_local))
        return op("Cos", angles), op("Mul", op("Sin", angles), np.array([[-1], [1]], np.float32))

    def _stretches_of(self, lengths: str | None) -> _Stretches:
        op, length, reach = self._graph.op, self._length, np.int64(self._config.local_reach)
        is_long = op("Greater", length, np.int64(LOCAL_QUERIES + 2 * reach))
        size, margin = op("Where", is_long, np.int64(LOCAL_QUERIES), length), op("Where", is_long, reach, _ZERO)
        starts, last = self._shaped(op("Range", _ZERO, length, size), -1, 1), op("Sub", length, _ONE)
        queries = op("Add", starts, op("Range", _ZERO, size, _ONE))
        keys = op("Add", starts, op("Range", op("Neg", margin), op("Add", size, margin), _ONE))
        by_key = op("Unsqueeze", keys, np.array([1]))
        distances = op("Abs", op("Sub", op("Unsqueeze", queries, np.array([2])), by_key))
        ends = (
            op("Cast", lengths, to=onnx.TensorProto.INT64)
            if lengths
            else op("Expand", length, self._vector(self._batch))
        )
        is_key = op("And", op("Less", by_key, self._shaped(ends, -1, 1, 1, 1)), op("GreaterOrEqual", by_key, _ZERO))
        seen = op("Or", op("And", is_key, op("LessOrEqual", distances, reach)), op("Equal", distances, _ZERO))
        bias = op("Where", seen, np.float32(0), np.float32(MASKED))
        bias = self._shaped(bias, -1, 1, size, op("Gather", op("Shape", keys), _ONE))
        # ONNX Runtime 1.19 needs a bias for each head.
        bias = op("Expand", bias, np.array([1, self._config.num_heads, 1, 1]))
        return _Stretches(op("Min", queries, last), op("Clip", keys, _ZERO, last), bias)

    def _normalised(self, x: str, norm: str) -> str:
        gamma = self._weights[f"{norm}/gamma"]
        return self._graph.op("LayerNormalization", x, gamma, epsilon=self._config.layer_norm_epsilon)

    def _shaped(self, x: str, *sizes: int | str) -> str:
        return self._graph.op("Reshape", x, self._vector(*sizes))

    def _vector(self, *sizes: int | str) -> str:
        """Makes a shape of numbers and of scalar tensors."""
        op = self._graph.op
        parts = [op("Unsqueeze", size, np.array([0])) if isinstance(size, str) else np.array([size]) for size in sizes]
        return op("Concat", *parts, axis=0)


NODES = OnnxModernBert
