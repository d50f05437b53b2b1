"""What every block adds to its attention scores."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from core_tf.encoders.bert.architecture import BertConfig
from core_tf.nn.backend import keras
from core_tf.nn.ops import MASKED

FARTHEST = 128  # All distances from here on share the last bucket.


class AttentionBias(keras.layers.Layer):
    """Hides the padding, and with `config.relative_buckets` adds each head's learned bias for each distance.

    Takes states `[batch, length, hidden]` and a padding mask `[batch, length]`. The result is `[batch, 1, 1, length]`,
    or `[batch, heads, length, length]` with the learned bias.
    """

    def __init__(self, config: BertConfig, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.config = config

    def build(self, input_shape: Any) -> None:
        if self.config.relative_buckets:
            shape = [self.config.relative_buckets, self.config.num_heads]
            self.by_bucket = self.add_weight("bias", shape, initializer="zeros", experimental_autocast=False)

    def call(self, states: tf.Tensor, padding_mask: tf.Tensor) -> tf.Tensor:
        bias = (1 - tf.cast(padding_mask[:, None, None, :], states.dtype)) * MASKED
        if not self.config.relative_buckets:
            return bias
        # A product in place of a lookup, so that the gradient is dense.
        buckets = tf.one_hot(offset_buckets(self.config.relative_buckets), self.config.relative_buckets)
        by_offset = tf.matmul(buckets, self.by_bucket)
        positions = tf.range(tf.shape(states)[1])
        offsets = tf.clip_by_value(positions[None, :] - positions[:, None], -FARTHEST, FARTHEST)
        return bias + tf.cast(tf.transpose(tf.gather(by_offset, offsets + FARTHEST), [2, 0, 1]), states.dtype)


def offset_buckets(count: int) -> np.ndarray:
    """The bucket of each offset from a query to a key, from -128 to 128, as in T5 (Raffel et al., 2020).

    Each direction has half of the buckets. Half of those hold one distance each, and the rest widen geometrically.
    """
    offsets, one_way = np.arange(-FARTHEST, FARTHEST + 1), count // 2
    distances, exact = np.abs(offsets), one_way // 2
    widening = np.log2(np.maximum(distances, exact) / exact) / np.log2(FARTHEST / exact) * (one_way - exact)
    far = np.minimum(exact + widening.astype(int), one_way - 1)
    return np.where(distances < exact, distances, far) + one_way * (offsets > 0)
