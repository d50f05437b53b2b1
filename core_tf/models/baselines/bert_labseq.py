"""BERT_labseq: the labels as a sequence to tag."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from core_tf.models.baselines import crf
from core_tf.models.baselines.lstm import BiLstm
from core_tf.models.head import Encoded, Tensors, TrainedApart, built


class BertLabseq(TrainedApart):
    """CORE's input; a BiLSTM reads the labels' states, and a CRF tags each label as absent or present.

    The labels are Viterbi's, and the scores are the marginals.
    """

    def build(self, input_shape: Any) -> None:
        self.lstm = BiLstm(self.options.hidden_size, "lstm")
        self.transitions = self.add_weight("transitions", [2, 2], initializer="zeros")
        built(self.classifier, 2 * self.options.hidden_size)

    def call(self, encoded: Encoded) -> Tensors:
        potentials = self.potentials(encoded, training=False)
        absent, present = tf.unstack(crf.log_marginals(potentials, self.transitions), 2, axis=-1)
        return {"logits": present - absent, "decoded": crf.decode(potentials, self.transitions) > 0}

    def row_losses(self, encoded: Encoded, targets: tf.Tensor) -> tf.Tensor:
        potentials = self.potentials(encoded, training=True)
        return -crf.log_likelihood(potentials, self.transitions, tf.cast(targets, tf.int32))

    def potentials(self, encoded: Encoded, training: bool) -> tf.Tensor:
        """Scores each label's two tags, `[batch, labels, 2]`. Only their difference matters, so absence scores 0."""
        positions = encoded.sequence.label_positions
        lengths = tf.fill(tf.shape(positions)[:1], self.label_count)
        states = self.lstm(tf.gather(encoded.states, positions, batch_dims=1), lengths)
        states = self.dropout(states, training=training)
        present = tf.reduce_sum(states * tf.transpose(self.classifier.kernel), axis=-1) + self.classifier.bias
        return tf.stack([tf.zeros_like(present), present], axis=-1)


HEAD = BertLabseq
