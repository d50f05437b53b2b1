"""What every head has in common."""

from __future__ import annotations

from typing import Any, ClassVar, NamedTuple

import numpy as np
import tensorflow as tf

from core_tf.data.labels.targets import UNJUDGED
from core_tf.models.options import ModelOptions
from core_tf.models.sequence import Joined
from core_tf.nn.backend import keras
from core_tf.nn.dropout import SeededDropout

Tensors = dict[str, tf.Tensor]


class Encoded(NamedTuple):
    """What a head reads: the joined sequences, and the encoder's states for them."""

    sequence: Joined
    states: tf.Tensor  # [batch, length, hidden]
    pooled: tf.Tensor  # [batch, hidden]


class Head(keras.layers.Layer):
    """Turns an `Encoded` batch into `logits`, `[batch, labels]`. Always runs in float32.

    A head may add `attention`, `[batch, length]`, and `shares`, `[batch, length, labels]`: each token's
    part of each logit, which with the bias sums to the logit. `explain` uses occlusion without them.
    A head with a decision rule of its own adds `decoded`: booleans in the shape of the logits.
    """

    reads_pooler: ClassVar[bool] = False
    # For `--init_from`: the weights with axes that run over the labels, and those axes, counted from the end.
    label_weights: dict[str, tuple[int, ...]] = {}

    def __init__(self, label_count: int, options: ModelOptions) -> None:
        super().__init__(name="head", dtype=tf.float32)
        self.label_count, self.options = label_count, options
        self.needs_fixed_length = False
        self.loss_weights = np.ones(label_count, np.float32)  # Training raises those of partly judged labels.
        self.dropout = SeededDropout(options.dropout, dtype=tf.float32)
        start = keras.initializers.TruncatedNormal(stddev=0.02)
        self.classifier = keras.layers.Dense(label_count, kernel_initializer=start, name="classifier", dtype=tf.float32)

    def loss(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """Computes what training minimises, `[batch]`, for `targets` of 1, 0 and `UNJUDGED`, `[batch, labels]`."""
        return cross_entropy(targets, logits, self.loss_weights)

    def classify_weighted_sum(self, weights: tf.Tensor, states: tf.Tensor) -> Tensors:
        """Computes the logits W c + b of c = `weights` · `states`, and each token's share of them.

        `weights` is `[batch, length]`, and `states` is `[batch, length, hidden]`.
        """
        pooled = tf.matmul(weights[:, None], states)[:, 0]
        logits = self.classifier(self.dropout(pooled))
        return {"logits": logits, "shares": weights[:, :, None] * tf.matmul(states, self.classifier.kernel)}

    @property
    def output_bias(self) -> tf.Variable:
        return self.classifier.bias

    def start_bias_at_log_odds(self, positives: np.ndarray, judged: np.ndarray) -> None:
        """Sets each label's bias from its share of the rows, so that no steps go on learning that labels are rare.

        The two counts are given for each label, or once for all.
        """
        log_odds = np.log((positives + 0.5) / (judged - positives + 0.5))
        self.output_bias.assign(np.broadcast_to(log_odds, self.output_bias.shape))

    def label_axes(self, weight_name: str) -> tuple[int, ...]:
        """Gives the axes of one of the head's weights that run over the labels, counted from the end."""
        named = {"classifier/kernel": (-1,), "classifier/bias": (-1,), **self.label_weights}
        return named.get(weight_name.removeprefix("head/"), ())

    def describe_labels(self, vectors: np.ndarray) -> None:
        """Takes the mean word vector of each label's description, if the model reads `--label_descriptions`."""
        raise NotImplementedError

    def dense(self, name: str, inputs: int, outputs: int, **options: Any) -> keras.layers.Dense:
        """Makes a float32 dense layer, with its weights."""
        return built(keras.layers.Dense(outputs, name=name, dtype=tf.float32, **options), inputs)


class TrainedApart(Head):
    """A head that answers by a search, such as a beam or a shortlist, and so has no logits to train on."""

    def row_losses(self, encoded: Encoded, targets: tf.Tensor) -> tf.Tensor:
        """Takes the place of `loss`, and starts from the encoder's states."""
        raise NotImplementedError


def built(layer: keras.layers.Layer, width: int) -> keras.layers.Layer:
    """Makes a layer's weights now, for one that is first called in a loop, or never as a whole."""
    with tf.name_scope(layer.name):
        layer.build(tf.TensorShape([None, width]))
    return layer


def cross_entropy(targets: tf.Tensor, logits: tf.Tensor, weights: np.ndarray | float = 1.0) -> tf.Tensor:
    """Sums the binary cross-entropy over the judged labels: from `[batch, labels]` to `[batch]`."""
    losses = tf.nn.sigmoid_cross_entropy_with_logits(targets, logits)
    return tf.reduce_sum(losses * weights * tf.cast(targets != UNJUDGED, losses.dtype), axis=1)  # Eq. 6


def masked_softmax(scores: tf.Tensor, mask: tf.Tensor, axis: int = 1) -> tf.Tensor:
    """Takes the softmax over the places where `mask` is 1. The rest are zero, and so is all of an empty text."""
    return tf.nn.softmax(scores - 1e9 * (1 - mask), axis=axis) * mask


def log_odds(probabilities: tf.Tensor) -> tf.Tensor:
    """Turns probabilities into finite logits."""
    probabilities = tf.clip_by_value(probabilities, 1e-20, 1 - 1e-7)
    return tf.math.log(probabilities) - tf.math.log(1 - probabilities)  # ONNX has no log1p.
