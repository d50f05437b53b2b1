"""Mean pooling: the control for CORE's label tokens and attention."""

from __future__ import annotations

import tensorflow as tf

from core_tf.models.head import Encoded, Head, Tensors


class BertMean(Head):
    """The mean of the text's states: CORE without its label tokens and its attention."""

    def call(self, encoded: Encoded) -> Tensors:
        mask = encoded.sequence.text_mask
        weights = mask / tf.maximum(tf.reduce_sum(mask, axis=1, keepdims=True), 1)
        return self.classify_weighted_sum(weights, encoded.states)


HEAD = BertMean
