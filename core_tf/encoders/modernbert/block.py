"""ModernBERT's block (Warner et al., 2024): the norm first, rotary positions, a gated GELU, and no biases."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from core_tf.encoders.modernbert.architecture import ModernBertConfig
from core_tf.nn import ops
from core_tf.nn.backend import keras
from core_tf.nn.dropout import dropout_mask
from core_tf.nn.ops import MASKED

LOCAL_QUERIES = 128  # In a stretch of local attention, once a text is too long to be one stretch.


class Reach(NamedTuple):
    """What all global layers share, or all local ones: the rotation of each position, and whom it may attend to."""

    cos: tf.Tensor  # [length, 1, 2, head_dim / 2]
    sin: tf.Tensor
    bias: tf.Tensor  # Global: [batch, 1, 1, length]. Local: [batch × stretches, 1, queries, keys].
    # Local attention cuts the text into stretches, so that its memory grows with the length, and not with its square.
    queries: tf.Tensor | None = None  # The positions of each stretch, [stretches, queries].
    keys: tf.Tensor | None = None  # The same, with a margin on either side, [stretches, keys].


def rotary_frequencies(config: ModernBertConfig, is_local: bool) -> np.ndarray:
    """Gives the angle by which each pair of a head's features turns from one position to the next."""
    theta, size = config.local_theta if is_local else config.global_theta, config.hidden_size // config.num_heads
    exponents = np.arange(0, size, 2, dtype=np.float32) / size  # Rounded at the steps at which Transformers rounds.
    return 1 / (theta ** exponents.astype(float)).astype(np.float32)


def reach_of(padding_mask: tf.Tensor, config: ModernBertConfig, is_local: bool, dtype: tf.DType) -> Reach:
    length, is_token = tf.shape(padding_mask)[1], padding_mask > 0
    angles = tf.cast(tf.range(length), tf.float32)[:, None, None, None] * rotary_frequencies(config, is_local)
    cos, sin = tf.cast(tf.cos(angles), dtype), tf.cast(tf.sin(angles) * [[-1.0], [1.0]], dtype)
    if not is_local:
        return Reach(cos, sin, tf.cast(~is_token[:, None, None], dtype) * MASKED)
    is_long = tf.cast(length > LOCAL_QUERIES + 2 * config.local_reach, tf.int32)
    size, margin = length + is_long * (LOCAL_QUERIES - length), is_long * config.local_reach
    starts = tf.range(0, length, size)[:, None]
    queries, keys = starts + tf.range(size), starts + tf.range(-margin, size + margin)
    own_keys = tf.clip_by_value(keys, 0, length - 1)
    distances = tf.abs(queries[:, :, None] - keys[:, None])
    is_key = (tf.gather(is_token, own_keys, axis=1) & (keys == own_keys))[:, :, None]
    seen = (is_key & (distances <= config.local_reach)) | (distances == 0)  # Padding may have only itself in reach.
    bias = tf.reshape(tf.cast(~seen, dtype) * MASKED, [-1, 1, size, size + 2 * margin])
    return Reach(cos, sin, bias, tf.minimum(queries, length - 1), own_keys)


class Norm(keras.layers.Layer):
    """A layer norm without a shift, in float32, for states `[tokens, hidden]`."""

    def __init__(self, epsilon: float, **kwargs: Any) -> None:
        super().__init__(dtype=tf.float32, **kwargs)
        self.epsilon = epsilon

    def build(self, input_shape: tf.TensorShape) -> None:
        self.gamma = self.add_weight("gamma", input_shape[-1:], initializer="ones")

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        normalise = ops.layer_norm_for_training if training else ops.layer_norm
        return normalise(x, tf.convert_to_tensor(self.gamma), tf.zeros(self.gamma.shape), epsilon=self.epsilon)


class ModernBlock(keras.layers.Layer):
    """Takes and gives float32 states, `[batch × length, hidden]`. Their largest features would overflow float16."""

    def __init__(self, config: ModernBertConfig, is_first: bool, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.config = config
        # The first block reads the embeddings, which have a norm of their own.
        self.attention_norm = None if is_first else Norm(config.layer_norm_epsilon, name="attention_norm")
        self.mlp_norm = Norm(config.layer_norm_epsilon, name="mlp_norm")

    def build(self, input_shape: Any) -> None:
        hidden, inner = self.config.hidden_size, self.config.intermediate_size
        shapes = {
            "qkv": [hidden, 3 * hidden],
            "attention_output": [hidden, hidden],
            "intermediate": [hidden, 2 * inner],
            "output": [inner, hidden],
        }
        self.qkv, self.attention_output, self.expand, self.contract = (
            self.add_weight(f"{name}/kernel", shape, initializer="zeros") for name, shape in shapes.items()
        )

    def call(self, x: tf.Tensor, reach: Reach, training: bool = False) -> tf.Tensor:
        def product(inputs: tf.Tensor, kernel: tf.Variable) -> tf.Tensor:
            return tf.matmul(tf.cast(inputs, self.compute_dtype), kernel)

        normal = self.attention_norm(x, training=training) if self.attention_norm else x
        context = self._attend(product(normal, self.qkv), reach, training)
        x += tf.cast(product(context, self.attention_output), tf.float32)
        signal, gate = tf.split(product(self.mlp_norm(x, training=training), self.expand), 2, axis=1)
        inner = (ops.gelu_for_training(signal) if training else tf.nn.gelu(signal)) * gate
        if training and self.config.hidden_dropout:
            inner *= dropout_mask(inner, self.config.hidden_dropout, group="hidden")
        return x + tf.cast(product(inner, self.contract), tf.float32)

    def _attend(self, projected: tf.Tensor, reach: Reach, training: bool) -> tf.Tensor:
        hidden, heads, rate = self.config.hidden_size, self.config.num_heads, self.config.attention_dropout
        length, is_local = tf.shape(reach.cos)[0], reach.keys is not None

        def by_head(values: tf.Tensor, positions: tf.Tensor | None, rotated: bool) -> tf.Tensor:
            values = tf.reshape(values, [-1, length, heads, 2, hidden // heads // 2])
            if rotated:
                values = values * reach.cos + tf.reverse(values, [3]) * reach.sin
            if positions is not None:
                values = tf.gather(tf.reshape(values, [-1, length, hidden]), positions, axis=1)
            count = length if positions is None else tf.shape(positions)[1]
            return tf.transpose(tf.reshape(values, [-1, count, heads, hidden // heads]), [0, 2, 1, 3])

        parts = zip(tf.split(projected, 3, axis=1), (reach.queries, reach.keys, reach.keys), (True, True, False))
        query, key, value = (by_head(*part) for part in parts)
        if training and rate:
            weights = ops.attention_weights(query, key, reach.bias)
            context = tf.matmul(weights * dropout_mask(weights, rate, group=("attention", is_local)), value)
        elif is_local:
            context = tf.matmul(ops.attention_weights(query, key, reach.bias), value)
        else:
            context = ops.attention_in_pieces(query, key, value, bias=reach.bias)
        context = tf.transpose(context, [0, 2, 1, 3])
        if is_local:  # The last stretch may run past the end.
            context = tf.reshape(context, [-1, tf.size(reach.queries), hidden])[:, :length]
        return tf.reshape(context, [-1, hidden])
