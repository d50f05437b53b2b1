from __future__ import annotations

import tensorflow as tf

from core_tf.models import sequence
from core_tf.models.head import Head, Tensors


class BertMean(Head):
    """The mean of the text's states: CORE without its label tokens and its attention."""

    def call(self, tensors: Tensors) -> Tensors:
        mask = sequence.text_mask(tensors)
        weights = mask / tf.maximum(tf.reduce_sum(mask, axis=1, keepdims=True), 1)
        return self.classify_weighted_sum(weights, tensors["sequence_output"])


HEAD = BertMean
