"""Peak pooling: the head of the recipes for one's own texts."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from core_tf.models.head import Encoded, Head, Tensors, built, masked_softmax
from core_tf.nn.backend import keras

_SHARPNESS = 8.0  # With `--label_words`, a token's logit starts as this times its cosine with the label's words.
# A label's scale sets how fast its column of W learns: one that starts from words should keep more of its start.
_SCALE_FROM_WORDS, _SCALE_FROM_NOTHING = 4.0, 12.0


class BertPeak(Head):
    """Every word scores every label, and each label attends to the words that score it highest.

    A mean lets the rest of a text drown the one phrase that earns a label. There are no label tokens.
    With `--label_words` the states have unit length, and each label a scale, so that W can start from meanings.
    """

    label_weights = {"scales": (-1,)}

    def build(self, input_shape: Any) -> None:
        built(self.classifier, input_shape.states[-1])
        if self.options.label_words:
            start = keras.initializers.Constant(_SCALE_FROM_NOTHING)
            self.scales = self.add_weight("scales", [self.label_count], initializer=start)

    def call(self, encoded: Encoded) -> Tensors:
        return self.pool(encoded, guide=0.0)

    def pool(self, encoded: Encoded, guide: tf.Tensor | float) -> Tensors:
        """Weighs the tokens' own logits W hₜ, `[batch, length, labels]`, by a softmax of themselves plus `guide`."""
        mask = encoded.sequence.text_mask[:, :, None]
        states, kernel = encoded.states, self.classifier.kernel
        if self.options.label_words:  # A state's length varies threefold, and says little about its meaning.
            states, kernel = tf.math.l2_normalize(states, axis=-1), kernel * self.scales
        own = tf.matmul(self.dropout(states), kernel)
        shares = own * masked_softmax(own + guide, mask)
        return {"logits": tf.reduce_sum(shares, axis=1) + self.classifier.bias, "shares": shares}

    def start_labels(self, labels: list[int], vectors: np.ndarray) -> None:
        """Points the column of W of each of `labels` along its unit vector, from `[labels, hidden]`."""
        kernel, scales = self.classifier.kernel.numpy(), self.scales.numpy()
        kernel[:, labels], scales[labels] = vectors.T * _SHARPNESS / _SCALE_FROM_WORDS, _SCALE_FROM_WORDS
        self.classifier.kernel.assign(kernel)
        self.scales.assign(scales)

    def scale_labels(self, labels: list[int], state_length: float) -> None:
        """Adapts the columns of W that were trained without `--label_words`, on states of about that length."""
        scales = self.scales.numpy()
        scales[labels] = state_length
        self.scales.assign(scales)

    def start_for_words_alone(self) -> None:
        """Readies a head that will not train, so that a logit is only the nearness of a text to the label's words."""
        self.classifier.kernel.assign(tf.zeros_like(self.classifier.kernel))
        self.output_bias.assign(tf.zeros_like(self.output_bias))


HEAD = BertPeak
