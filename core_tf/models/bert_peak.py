"""Peak pooling: the head of the recipes for one's own texts."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from core_tf.models.head import Encoded, Head, Tensors, built, masked_softmax


class BertPeak(Head):
    """Every word scores every label, and each label attends to the words that score it highest.

    A mean lets the rest of a text drown the one phrase that earns a label. There are no label tokens.
    """

    def build(self, input_shape: Any) -> None:
        built(self.classifier, input_shape.states[-1])

    def call(self, encoded: Encoded) -> Tensors:
        return self.pool(encoded, guide=0.0)

    def pool(self, encoded: Encoded, guide: tf.Tensor | float) -> Tensors:
        """Weighs the tokens' own logits W hₜ, `[batch, length, labels]`, by a softmax of themselves plus `guide`."""
        mask = encoded.sequence.text_mask[:, :, None]
        own = tf.matmul(self.dropout(encoded.states), self.classifier.kernel)
        shares = own * masked_softmax(own + guide, mask)
        return {"logits": tf.reduce_sum(shares, axis=1) + self.classifier.bias, "shares": shares}


HEAD = BertPeak
