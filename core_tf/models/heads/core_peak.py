"""Peak pooling on CORE's input."""

from __future__ import annotations

import tensorflow as tf

from core_tf.models.head import Encoded, Tensors
from core_tf.models.heads.bert_peak import BertPeak


class CorePeak(BertPeak):
    """CORE's joint sequence and its G, with one attention for each label in place of Eq. 2 to 4.

    A label attends to the words that are near its own token's state, and to those that score it highly.
    """

    def call(self, encoded: Encoded) -> Tensors:
        unit_states = tf.math.l2_normalize(encoded.states, axis=-1)
        unit_labels = tf.gather(unit_states, encoded.sequence.label_positions, batch_dims=1)
        return self.pool(encoded, guide=tf.matmul(unit_states, unit_labels, transpose_b=True))


HEAD = CorePeak
