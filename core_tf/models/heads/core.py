"""CORE: section 2 of Zhang et al., "Correlation-Guided Representation for Multi-Label Text Classification"."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from core_tf.models.head import Encoded, Head, Tensors, masked_softmax
from core_tf.models.options import ModelOptions
from core_tf.nn.backend import keras


class Core(Head):
    """Weighs each word by how well its phrase matches any label, and classifies the weighted sum.

    The encoder has read `[CLS] text [SEP] labels [SEP]`. Text states stay at their positions, and a mask
    zeroes the rest, so a row's result does not depend on its padding. `conv2d` is the exception.
    """

    def __init__(self, label_count: int, options: ModelOptions) -> None:
        super().__init__(label_count, options)
        self.form, self.window = options.attention, options.window
        self.needs_fixed_length = self.form == "conv2d"
        kernel_axes = {"conv1d": (-2, -1), "conv2d": (-1,), "shared": ()}[self.form]
        self.label_weights = {"convolution/kernel": kernel_axes, "convolution/bias": (-1,)}

    def build(self, input_shape: Any) -> None:
        common = {"padding": "same", "name": "convolution", "dtype": tf.float32}
        if self.form == "conv1d":
            self.convolution = keras.layers.Conv1D(self.label_count, self.window, **common)
        elif self.form == "conv2d":
            self.convolution = keras.layers.Conv2D(self.label_count, self.window, **common)
        else:
            self.convolution = SharedConvolution(self.window, name="convolution", dtype=tf.float32)

    def call(self, encoded: Encoded) -> Tensors:
        states = encoded.states
        unit_states = tf.math.l2_normalize(states, axis=-1)
        unit_labels = tf.gather(unit_states, encoded.sequence.label_positions, batch_dims=1)
        if self.form == "conv2d":
            return self._as_in_authors_code(encoded, unit_states, unit_labels)

        mask = encoded.sequence.text_mask
        g = tf.matmul(unit_states, unit_labels, transpose_b=True) * mask[:, :, None]  # Eq. 1
        m = tf.nn.relu(self.convolution(g))  # Eq. 2
        alpha = tf.tanh(masked_softmax(tf.reduce_max(m, axis=-1), mask))  # Eq. 3
        return {"attention": alpha, **self.classify_weighted_sum(alpha, states)}  # Eq. 4 and 5

    def _as_in_authors_code(self, encoded: Encoded, unit_states: tf.Tensor, unit_labels: tf.Tensor) -> Tensors:
        """Does Eq. 1 to 5 with G as an image, no softmax, and a sum of unit states at all positions but the labels'."""
        positions = encoded.sequence.other_positions
        unit_text = tf.gather(unit_states, positions, batch_dims=1)
        g = tf.matmul(unit_text, unit_labels, transpose_b=True)
        alpha = tf.tanh(tf.nn.relu(tf.reduce_max(self.convolution(g[..., None]), axis=[2, 3])))
        return {"attention": alpha, **self.classify_weighted_sum(alpha, unit_text)}


class SharedConvolution(keras.layers.Layer):
    """Eq. 2 to the letter: one kernel along the text for all labels, and a bias for each label."""

    def __init__(self, window: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.window = window

    def build(self, input_shape: tf.TensorShape) -> None:
        self.kernel = self.add_weight("kernel", [self.window, 1, 1, 1], initializer="glorot_uniform")
        self.bias = self.add_weight("bias", [input_shape[-1]], initializer="zeros")

    def call(self, g: tf.Tensor) -> tf.Tensor:
        return tf.nn.conv2d(g[..., None], self.kernel, strides=1, padding="SAME")[..., 0] + self.bias


HEAD = Core
