from __future__ import annotations

from typing import Any

import tensorflow as tf

from core_tf.models import sequence
from core_tf.models.head import Head, Tensors, built
from core_tf.nn import crf
from core_tf.nn.lstm import BiLstm


class BertLabseq(Head):
    """CORE's input; a BiLSTM reads the labels' states, and a CRF tags each label as absent or present.

    The labels are Viterbi's, and the scores are the marginals.
    """

    def build(self, input_shape: Any) -> None:
        self.lstm = BiLstm(self.options.hidden_size, "lstm")
        self.transitions = self.add_weight("transitions", [2, 2], initializer="zeros")
        built(self.classifier, 2 * self.options.hidden_size)

    def call(self, tensors: Tensors) -> Tensors:
        potentials = self.potentials(tensors, training=False)
        absent, present = tf.unstack(crf.log_marginals(potentials, self.transitions), 2, axis=-1)
        return {"logits": present - absent, "decoded": crf.decode(potentials, self.transitions) > 0}

    def row_losses(self, tensors: Tensors, targets: tf.Tensor) -> tf.Tensor:
        potentials = self.potentials(tensors, training=True)
        return -crf.log_likelihood(potentials, self.transitions, tf.cast(targets, tf.int32))

    def potentials(self, tensors: Tensors, training: bool) -> tf.Tensor:
        """Each label's score for each tag, `[batch, labels, 2]`. Only their difference matters, so absence scores 0."""
        positions = sequence.label_positions(tensors, self.label_count)
        lengths = tf.fill(tf.shape(positions)[:1], self.label_count)
        states = self.lstm(tf.gather(tensors["sequence_output"], positions, batch_dims=1), lengths)
        states = self.dropout(states, training=training)
        present = tf.reduce_sum(states * tf.transpose(self.classifier.kernel), axis=-1) + self.classifier.bias
        return tf.stack([tf.zeros_like(present), present], axis=-1)


HEAD = BertLabseq
