"""A linear model on the TF-IDF of a text's word pieces, whose logits are added to a network's."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from core_tf.models.head import Tensors

PREFIX = "words/"  # Of the names of a blend's weights.


class TfidfBlend:
    """Adds each token's TF-IDF score to the logits. It knows rare words that a short fine-tuning never learns.

    `training.finish.svm_blend` fits it after the network. `rows` holds each token's row of the kernel, so that a
    vocabulary of 250,000 costs only what the training texts used of it. Without `rows`, each token has its own.
    """

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self.weights = blend_variables(weights)
        self.idf, self.kernel, self.bias, self.network_factor = (
            self.weights[PREFIX + name] for name in ("idf", "kernel", "bias", "network_factor")
        )
        self.rows = self.weights.get(PREFIX + "rows")

    def add_to(self, outputs: Tensors, text_ids: tf.Tensor, lengths: tf.Tensor) -> Tensors:
        """Blends a network's `outputs` for `text_ids`, `[batch, tokens]`."""
        rows = text_ids if self.rows is None else tf.gather(self.rows, text_ids)
        shares = tf_idf(text_ids, lengths, self.idf)[:, :, None] * tf.gather(self.kernel, rows)
        blended = {"logits": outputs["logits"] * self.network_factor + tf.reduce_sum(shares, axis=1) + self.bias}
        if "shares" in outputs:
            after = tf.shape(outputs["shares"])[1] - tf.shape(text_ids)[1] - 1  # Position 0 is [CLS].
            blended["shares"] = outputs["shares"] * self.network_factor + tf.pad(shares, [[0, 0], [1, after], [0, 0]])
        return {**outputs, **blended}


def blend_variables(weights: Mapping[str, np.ndarray]) -> dict[str, tf.Variable]:
    """Makes a variable of each of a model's weights that belongs to its blend."""
    return {name: tf.Variable(weights[name], trainable=False) for name in weights if name.startswith(PREFIX)}


def tf_idf(text_ids: tf.Tensor, lengths: tf.Tensor, idf: tf.Variable) -> tf.Tensor:
    """Computes (1 + log count) × idf at unit length, `[batch, tokens]`; a token's occurrences share its value."""
    mask = tf.sequence_mask(lengths, tf.shape(text_ids)[1], tf.float32)
    counts, _ = occurrences(tf.where(mask > 0, text_ids, -1))
    values = (1 + tf.math.log(counts)) * tf.gather(idf, text_ids) * mask
    squared_length = tf.reduce_sum(tf.square(values) / counts, axis=1, keepdims=True)
    return values / counts * tf.math.rsqrt(tf.maximum(squared_length, 1e-12))


def occurrences(ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Counts how often each of `ids`, `[batch, places]`, stands in its row, and marks its first place there.

    It sorts, since comparing all pairs would take memory by the square of a text's length.
    """
    rows, width = tf.shape(ids)[0], tf.shape(ids)[1]
    padded = tf.pad(tf.cast(ids, tf.float32), [[0, 0], [0, 1]], constant_values=-2)  # ONNX sorts no empty row.
    values, places = tf.math.top_k(padded, width + 1)  # Equal ones keep their order.
    values, cells = tf.reshape(values, [-1]), tf.reshape(places + tf.range(rows)[:, None] * (width + 1), [-1])
    starts = tf.cast(values != tf.pad(values[:-1], [[1, 0]], constant_values=-3), tf.float32)
    runs, size = tf.cumsum(tf.cast(starts, tf.int32)) - 1, rows * (width + 1)
    counts = tf.gather(tf.math.unsorted_segment_sum(tf.ones_like(starts), runs, size), runs)

    def unsorted(values: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.math.unsorted_segment_sum(values, cells, size), [rows, width + 1])[:, :-1]

    return unsorted(counts), unsorted(starts) > 0
