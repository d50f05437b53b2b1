from __future__ import annotations

from typing import Any

import tensorflow as tf
from tensorflow_addons.text import crf

from core_tf.models import sequence
from core_tf.models.head import Head, Tensors, built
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
        potentials, lengths = self.potentials(tensors, training=False)
        tags, _ = crf.crf_decode(potentials, tf.convert_to_tensor(self.transitions), lengths)
        return {"logits": marginal_log_odds(potentials, self.transitions), "decoded": tags > 0}

    def row_losses(self, tensors: Tensors, targets: tf.Tensor) -> tf.Tensor:
        potentials, lengths = self.potentials(tensors, training=True)
        return -crf.crf_log_likelihood(potentials, tf.cast(targets, tf.int32), lengths, self.transitions)[0]

    def potentials(self, tensors: Tensors, training: bool) -> tuple[tf.Tensor, tf.Tensor]:
        """`[batch, labels, 2]`, and each row's length. Only the two tags' difference matters, so absence scores 0."""
        positions = sequence.label_positions(tensors, self.label_count)
        lengths = tf.fill(tf.shape(positions)[:1], self.label_count)
        states = self.lstm(tf.gather(tensors["sequence_output"], positions, batch_dims=1), lengths)
        states = self.dropout(states, training=training)
        present = tf.reduce_sum(states * tf.transpose(self.classifier.kernel), axis=-1) + self.classifier.bias
        return tf.stack([tf.zeros_like(present), present], axis=-1), lengths


def marginal_log_odds(potentials: tf.Tensor, transitions: tf.Tensor) -> tf.Tensor:
    """The forward-backward algorithm, which Addons lacks."""
    steps = tf.transpose(potentials, [1, 0, 2])

    def messages(steps: tf.Tensor, transitions: tf.Tensor) -> tf.Tensor:
        """What reaches each position from those before it."""

        def onward(arrived: tf.Tensor, own: tf.Tensor) -> tf.Tensor:
            return tf.nn.log_softmax(tf.reduce_logsumexp((arrived + own)[:, :, None] + transitions, axis=1))

        nothing = tf.zeros_like(steps[0])
        return tf.concat([nothing[None], tf.scan(onward, steps, nothing)[:-1]], axis=0)

    beliefs = steps + messages(steps, transitions) + messages(steps[::-1], tf.transpose(transitions))[::-1]
    return tf.transpose(beliefs[:, :, 1] - beliefs[:, :, 0])


HEAD = BertLabseq
