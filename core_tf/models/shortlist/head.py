"""The classifier for hundreds to tens of thousands of labels: it shortlists some, and then looks at those closely."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from core_tf.data.labels.targets import UNJUDGED
from core_tf.models.head import Encoded, Tensors, TrainedApart, log_odds, masked_softmax
from core_tf.nn.backend import keras

SHORTLIST = 64
_TRAINING_SHORTLIST = 128
_VECTOR_LENGTH = 4.0  # Longer vectors keep more of their start, since Adam's steps have one size.
# Each logit is a cosine times its factor, while the vectors have their first length.
_ROUGH, _MEAN, _PEAK = (factor / _VECTOR_LENGTH for factor in (15.0, 5.0, 10.0))
_ROUGH_LOSS_WEIGHT = 0.3


class BertShortlist(TrainedApart):
    """Gives each label a vector. The text's mean state picks the shortlist, and peak pooling scores that.

    So nothing has the size of the tokens times the labels. The loss sets each true label against the false ones in a
    softmax, which learns rare labels far sooner than a sigmoid for each does.
    """

    label_weights = {"vectors": (-2,), "bias": (-1,)}

    def build(self, input_shape: Any) -> None:
        start = keras.initializers.TruncatedNormal(stddev=0.02)
        self.vectors = self.add_weight("vectors", [self.label_count, input_shape.states[-1]], initializer=start)
        self.bias = self.add_weight("bias", [self.label_count], initializer="zeros")

    @property
    def output_bias(self) -> tf.Variable:
        return self.bias

    def call(self, encoded: Encoded) -> Tensors:
        """Gives the `shortlist` and its `logits`, each `[batch, shortlist]`, and what `pool` needs for other labels."""
        read = self.read(encoded, training=False)
        shortlist = self._best(self._rough_logits(read), SHORTLIST)
        pooled = self.pool(read, shortlist)["pooled"]
        read["total"] = tf.reduce_logsumexp(pooled, axis=1, keepdims=True)
        return {"shortlist": shortlist, "logits": log_odds(tf.exp(pooled - read["total"])), **read}

    def pool(self, read: Tensors, labels: tf.Tensor) -> Tensors:
        """Scores each text's own `labels`, `[batch, count]`. `pooled` is the sum of `mean`, `peak` and the bias."""
        own = tf.matmul(read["states"], tf.gather(self.vectors, labels), transpose_b=True) * _PEAK
        peak = tf.reduce_sum(own * masked_softmax(own, read["mask"]), axis=1)
        mean = tf.gather(read["cosines"], labels, batch_dims=1) * _MEAN
        return {"mean": mean, "peak": peak, "pooled": mean + peak + tf.gather(self.bias, labels)}

    def row_losses(self, encoded: Encoded, targets: tf.Tensor) -> tf.Tensor:
        read, weights = self.read(encoded, training=True), tf.constant(self.loss_weights)
        rough = self._rough_logits(read)
        # The true labels, and the false ones that the model finds likeliest.
        labels = self._best(rough + 1e4 * targets, _TRAINING_SHORTLIST)
        own_targets = tf.gather(targets, labels, batch_dims=1)
        close = softmax_loss(own_targets, self.pool(read, labels)["pooled"], tf.gather(weights, labels))
        return close + _ROUGH_LOSS_WEIGHT * softmax_loss(targets, rough, weights)

    def start_labels(self, labels: list[int], vectors: np.ndarray) -> None:
        """Points each of `labels` along its unit vector, from `[labels, hidden]`."""
        values = self.vectors.numpy()
        values[labels] = vectors * _VECTOR_LENGTH
        self.vectors.assign(values)

    def start_for_words_alone(self) -> None:
        """Readies a head that will not train, so that a label without words is near to no text."""
        self.vectors.assign(tf.zeros_like(self.vectors))

    def read(self, encoded: Encoded, training: bool) -> Tensors:
        """Gives the unit `states`, their `mask`, and the mean state's `cosines` with all labels, `[batch, labels]`."""
        mask = encoded.sequence.text_mask[:, :, None]
        mean = tf.math.l2_normalize(tf.reduce_sum(encoded.states * mask, axis=1), axis=-1)
        states = self.dropout(tf.math.l2_normalize(encoded.states, axis=-1), training=training)
        cosines = tf.matmul(self.dropout(mean, training=training), self.vectors, transpose_b=True)
        return {"states": states, "mask": mask, "cosines": cosines}

    def _rough_logits(self, read: Tensors) -> tf.Tensor:
        return read["cosines"] * _ROUGH + self.bias

    def _best(self, values: tf.Tensor, count: int) -> tf.Tensor:
        return tf.math.top_k(values, min(count, self.label_count)).indices


def softmax_loss(targets: tf.Tensor, logits: tf.Tensor, weights: tf.Tensor | float) -> tf.Tensor:
    """Sets each true label against all the false ones, `[batch]`.

    An `UNJUDGED` label is neither, and one with a teacher's probability is partly each.
    """
    truth, falsity = tf.maximum(targets, 0.0), tf.where(targets == UNJUDGED, 0.0, 1 - targets)
    false_logits = tf.where(falsity > 0, logits + tf.math.log(tf.maximum(falsity, 1e-9)), -1e4)
    false_total = tf.reduce_logsumexp(false_logits, axis=1, keepdims=True)
    return tf.reduce_sum(tf.nn.softplus(false_total - logits) * truth * weights, axis=1)
