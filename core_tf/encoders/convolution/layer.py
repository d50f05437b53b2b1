"""The encoder of the fastest students: a narrow word table, and one convolution."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from core_tf.encoders.convolution.config import MODEL_TYPE, ConvolutionConfig
from core_tf.encoders.weights import WORD_TABLE
from core_tf.nn.backend import keras
from core_tf.nn.dropout import SeededDropout

KERNEL, MEAN_KERNEL, BIAS = (f"transformer/layer_0/{name}" for name in ("kernel", "mean_kernel", "bias"))


class ConvolutionEncoder(keras.layers.Layer):
    """Adds to each token's vector a ReLU of it, of its two neighbours and of the text's mean vector.

    It has the interface of a TF-Hub BERT, and `pooled_output` is that mean. It is too small to gain from 16 bits.
    """

    def __init__(self, config: ConvolutionConfig, freeze_word_table: bool = False) -> None:
        super().__init__(name=MODEL_TYPE, dtype=tf.float32)
        self.config, self._is_frozen = config, freeze_word_table
        self.dropout = SeededDropout(config.hidden_dropout, dtype=tf.float32)

    def build(self, input_shape: Any) -> None:
        width = self.config.hidden_size
        shape = [self.config.vocab_size, width]
        self.table = self.add_weight(WORD_TABLE, shape, initializer="zeros", trainable=not self._is_frozen)
        self.kernel = self.add_weight(KERNEL, [3 * width, width])
        self.mean_kernel = self.add_weight(MEAN_KERNEL, [width, width])
        self.bias = self.add_weight(BIAS, [width], initializer="zeros")

    def get_embedding_table(self) -> tf.Variable:
        return self.table

    def call(self, inputs: dict[str, tf.Tensor], training: bool = False) -> dict[str, tf.Tensor]:
        mask = tf.cast(inputs["input_mask"], tf.float32)[:, :, None]
        vectors = self.dropout(tf.gather(self.table, inputs["input_word_ids"]), training=training) * mask
        mean = tf.reduce_sum(vectors, axis=1) / tf.reduce_sum(mask, axis=1)
        padded = tf.pad(vectors, [[0, 0], [1, 1], [0, 0]])
        windows = tf.concat([padded[:, :-2], vectors, padded[:, 2:]], axis=2)
        mixed = tf.matmul(windows, self.kernel) + (tf.matmul(mean, self.mean_kernel) + self.bias)[:, None]
        return {"sequence_output": vectors + tf.nn.relu(mixed), "pooled_output": mean}


LAYER = ConvolutionEncoder
