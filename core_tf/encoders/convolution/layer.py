"""The encoder of a student: a narrow word table, and a few convolutions."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from core_tf.encoders.convolution.config import MODEL_TYPE, ConvolutionConfig
from core_tf.encoders.weights import WORD_TABLE
from core_tf.nn.backend import keras
from core_tf.nn.dropout import SeededDropout


def weight_names(layer: int) -> list[str]:
    return [f"transformer/layer_{layer}/{name}" for name in ("kernel", "mean_kernel", "bias")]


class ConvolutionEncoder(keras.layers.Layer):
    """Each layer adds to each token's vector a ReLU of it, of its two neighbours and of the text's mean vector.

    It has the interface of a TF-Hub BERT, and `pooled_output` is the last such mean.
    """

    def __init__(self, config: ConvolutionConfig, freeze_word_table: bool = False) -> None:
        super().__init__(name=MODEL_TYPE)
        self.config, self._is_frozen = config, freeze_word_table
        self.dropout = SeededDropout(config.hidden_dropout)

    def build(self, input_shape: Any) -> None:
        width = self.config.hidden_size
        shape = [self.config.vocab_size, width]
        self.table = self.add_weight(WORD_TABLE, shape, initializer="zeros", trainable=not self._is_frozen)
        starts = ([3 * width, width], "glorot_uniform"), ([width, width], "glorot_uniform"), ([width], "zeros")
        self.convolutions = [
            [
                self.add_weight(name, shape, initializer=start)
                for name, (shape, start) in zip(weight_names(layer), starts)
            ]
            for layer in range(self.config.num_layers)
        ]

    def get_embedding_table(self) -> tf.Variable:
        return self.table

    def call(self, inputs: dict[str, tf.Tensor], training: bool = False) -> dict[str, tf.Tensor]:
        mask = tf.cast(inputs["input_mask"], self.compute_dtype)[:, :, None]
        vectors = self.dropout(tf.gather(self.table, inputs["input_word_ids"]), training=training)
        for kernel, mean_kernel, bias in self.convolutions:
            vectors *= mask
            mean = tf.reduce_sum(vectors, axis=1) / tf.reduce_sum(mask, axis=1)
            padded = tf.pad(vectors, [[0, 0], [1, 1], [0, 0]])
            windows = tf.concat([padded[:, :-2], vectors, padded[:, 2:]], axis=2)
            vectors += tf.nn.relu(tf.matmul(windows, kernel) + (tf.matmul(mean, mean_kernel) + bias)[:, None])
        return {"sequence_output": vectors, "pooled_output": mean}


LAYER = ConvolutionEncoder
