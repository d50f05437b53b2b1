"""LEAM on word vectors."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from core_tf.models.baselines.leam_bert import LeamBert
from core_tf.models.head import Encoded, Tensors, cross_entropy

_HIDDEN_SIZE = 300


class Leam(LeamBert):
    """Wang et al. 2018: word vectors pooled by their match with label vectors, then a hidden layer."""

    def build(self, input_shape: Any) -> None:
        super().build(input_shape)
        self.hidden = self.dense("hidden", input_shape.states[-1], _HIDDEN_SIZE, activation="relu")

    def call(self, encoded: Encoded) -> Tensors:
        beta = self.attend(encoded)
        pooled = tf.matmul(beta[:, None], encoded.states)[:, 0]
        return {"attention": beta, "logits": self.classifier(self.dropout(self.hidden(pooled)))}

    def loss(self, logits: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """Adds a loss that anchors each label's vector: read as a text, it must classify as that label."""
        anchors = cross_entropy(tf.eye(self.label_count), self.classifier(self.hidden(self.label_vectors)))
        return super().loss(logits, targets) + tf.reduce_mean(anchors)


HEAD = Leam
