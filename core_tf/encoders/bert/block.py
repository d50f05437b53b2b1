"""A transformer block, and the layer norm that comes before the first one."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from core_tf.encoders.bert.architecture import BertConfig
from core_tf.nn import ops
from core_tf.nn.backend import keras
from core_tf.nn.dropout import dropout_mask


class TransformerBlock(keras.layers.Layer):
    """Stands in for Model Garden's `TransformerEncoderBlock`: the same weight names and results, faster.

    Takes states `[batch, length, hidden]` and the result of `AttentionBias`.
    Inside, states are `[batch × length, hidden]`, so that each dense layer is one plain matrix product.
    """

    def __init__(self, config: BertConfig, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.config = config

    def build(self, input_shape: Any) -> None:
        hidden, inner = self.config.hidden_size, self.config.intermediate_size
        self.query = self._add_dense("self_attention/query", hidden, hidden)
        self.key = self._add_dense("self_attention/key", hidden, hidden)
        self.value = self._add_dense("self_attention/value", hidden, hidden)
        self.attention_output = self._add_dense("self_attention/attention_output", hidden, hidden)
        self.attention_norm = self._add_norm("self_attention_layer_norm")
        self.expand = self._add_dense("intermediate", hidden, inner)
        self.contract = self._add_dense("output", inner, hidden)
        self.output_norm = self._add_norm("output_layer_norm")

    def call(self, inputs: list[tf.Tensor], output_range: None = None, training: bool = False) -> tf.Tensor:
        states, bias = inputs
        x = tf.reshape(states, [-1, self.config.hidden_size])
        attended = _dense(self._attend(x, bias, training), self.attention_output, training)
        x = self._add_and_norm(x, attended, self.attention_norm, training)
        inner = self._activate(_dense(x, self.expand, training), training)
        x = self._add_and_norm(x, _dense(inner, self.contract, training), self.output_norm, training)
        return tf.reshape(x, tf.shape(states))

    def _attend(self, x: tf.Tensor, bias: tf.Tensor, training: bool) -> tf.Tensor:
        heads, rate = self.config.num_heads, self.config.attention_dropout
        by_head = [tf.shape(bias)[0], tf.shape(bias)[3], heads, self.config.hidden_size // heads]
        query, key, value = (
            tf.transpose(tf.reshape(_dense(x, weights, training), by_head), [0, 2, 1, 3])
            for weights in (self.query, self.key, self.value)
        )
        if training and rate:
            context = ops.attention_with_dropout(
                query, key, value, bias, mask_for=lambda weights: dropout_mask(weights, rate, group="attention")
            )
        else:
            context = tf.matmul(ops.attention_weights(query, key, bias), value)
        return tf.reshape(tf.transpose(context, [0, 2, 1, 3]), [-1, self.config.hidden_size])

    def _activate(self, x: tf.Tensor, training: bool) -> tf.Tensor:
        if training and not self.config.approximate_gelu:
            return ops.gelu_for_training(x)
        return tf.nn.gelu(x, approximate=self.config.approximate_gelu)

    def _add_and_norm(self, x: tf.Tensor, update: tf.Tensor, norm: list[tf.Variable], training: bool) -> tf.Tensor:
        if training and self.config.hidden_dropout:
            update *= dropout_mask(update, self.config.hidden_dropout, group="hidden")
        normalise = ops.layer_norm_for_training if training else ops.layer_norm
        gamma, beta = map(tf.convert_to_tensor, norm)
        normal = normalise(tf.cast(x + update, tf.float32), gamma, beta, epsilon=self.config.layer_norm_epsilon)
        return tf.cast(normal, x.dtype)

    def _add_dense(self, name: str, inputs: int, outputs: int) -> list[tf.Variable]:
        # Zeros are quick to make, and every weight is then loaded.
        shapes = {"kernel": [inputs, outputs], "bias": [outputs]}
        return [self.add_weight(f"{name}/{part}", shape, initializer="zeros") for part, shape in shapes.items()]

    def _add_norm(self, name: str) -> list[tf.Variable]:
        shape = [self.config.hidden_size]
        return [
            self.add_weight(f"{name}/{part}", shape, initializer="zeros", experimental_autocast=False)
            for part in ("gamma", "beta")
        ]


class LayerNorm(keras.layers.Layer):
    """Keras's `LayerNormalization` of the last axis, in float32, and never as a fused batch norm.

    Keras makes one for an epsilon over 1.001e-5, and oneDNN's kernel corrupts the heap when two calls overlap.
    """

    def __init__(self, epsilon: float, **kwargs: Any) -> None:
        super().__init__(dtype=tf.float32, **kwargs)
        self.epsilon = epsilon

    def build(self, input_shape: tf.TensorShape) -> None:
        self.gamma = self.add_weight("gamma", input_shape[-1:], initializer="ones")
        self.beta = self.add_weight("beta", input_shape[-1:], initializer="zeros")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        mean, variance = tf.nn.moments(x, [x.shape.rank - 1], keepdims=True)
        return tf.nn.batch_normalization(x, mean, variance, self.beta, self.gamma, self.epsilon)


def _dense(x: tf.Tensor, weights: list[tf.Variable], training: bool) -> tf.Tensor:
    kernel, bias = weights
    if training:  # The check keeps Grappler from fusing the two, which in bfloat16 takes up to twice as long.
        return tf.nn.bias_add(tf.ensure_shape(tf.matmul(x, kernel), [None, kernel.shape[1]]), bias)
    # Grappler fuses the GELU into the product only if the bias does not come straight from a variable.
    return tf.nn.bias_add(tf.matmul(x, kernel), tf.ensure_shape(bias, bias.shape))
