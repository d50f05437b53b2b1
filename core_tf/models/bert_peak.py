"""Peak pooling: the head of the recipes for one's own texts."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from core_tf.models.head import Encoded, Head, Tensors, built, masked_softmax

# With `--label_words`, a token's logit starts as the product of these lengths and its cosine with the label's words.
# The longer a label's vector, the more slowly training turns it.
_STATE_LENGTH, _LABEL_LENGTH = 4.0, 2.0
_LEAST_COSINE = 0.23  # What earns a label when there are no rows to learn from; chosen on three validation sets.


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
        states = encoded.states
        if self.options.label_words:  # A state's length varies threefold, and says little about its meaning.
            states = _STATE_LENGTH * tf.math.l2_normalize(states, axis=-1)
        own = tf.matmul(self.dropout(states), self.classifier.kernel)
        shares = own * masked_softmax(own + guide, mask)
        return {"logits": tf.reduce_sum(shares, axis=1) + self.classifier.bias, "shares": shares}

    def start_labels(self, labels: list[int], vectors: np.ndarray) -> None:
        """Points the column of W of each of `labels` along its unit vector, from `[labels, hidden]`."""
        kernel = self.classifier.kernel.numpy()
        kernel[:, labels] = _LABEL_LENGTH * vectors.T
        self.classifier.kernel.assign(kernel)

    def start_bias_for_words_alone(self) -> None:
        """Gives a score of 0.5 to a text that is just near enough to a label's words."""
        least_logit = _STATE_LENGTH * _LABEL_LENGTH * _LEAST_COSINE
        self.output_bias.assign(np.full(self.label_count, -least_logit, np.float32))


HEAD = BertPeak
