from __future__ import annotations

import tensorflow as tf

from core_tf.models import sequence
from core_tf.models.bert_peak import BertPeak
from core_tf.models.head import Tensors


class CorePeak(BertPeak):
    """CORE's joint sequence and its G, with one attention for each label in place of Eq. 2 to 4.

    A label attends to the words that are near its own token's state, and to those that score it highly.
    """

    def call(self, tensors: Tensors) -> Tensors:
        unit_states = tf.math.l2_normalize(tensors["sequence_output"], axis=-1)
        unit_labels = tf.gather(unit_states, sequence.label_positions(tensors, self.label_count), batch_dims=1)
        return self.pool(tensors, guide=tf.matmul(unit_states, unit_labels, transpose_b=True))


HEAD = CorePeak
