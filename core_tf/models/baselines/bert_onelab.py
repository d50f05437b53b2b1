"""BERT_onelab: `[CLS] text [SEP] one label [SEP]`, so a text takes one pass of the encoder for each label."""

from __future__ import annotations

import math

import numpy as np
import tensorflow as tf

from core_tf.data.labels.targets import UNJUDGED
from core_tf.models.head import Tensors
from core_tf.models.heads.bert import Bert
from core_tf.models.network import Network


class PairNetwork(Network):
    """Scores each pair of a text and a label, by that label's column of BERT's head.

    One column for all pairs would have to tell the labels by their unused tokens, which start almost alike.
    """

    one_label_at_a_time = True
    rows_at_once = 1

    def outputs(self, text_ids: tf.Tensor, lengths: tf.Tensor) -> Tensors:
        count = len(self.labels)
        labels = tf.tile(tf.range(count), tf.shape(lengths))
        pairs = self.sequence.join(tf.repeat(text_ids, count, axis=0), tf.repeat(lengths, count), labels)
        logits = tf.gather(self.model(pairs._asdict(), training=False)["logits"], labels, batch_dims=1)
        return {"logits": tf.reshape(logits, [-1, count])}

    def training_rows(self, targets: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Makes a row for each judged pair, so that one text's pairs can be spread over micro-batches.

        A pair's target is 1 or -1 in its label's column, and 0 elsewhere.
        """
        draws = np.where(targets == 1, 0, random.random(targets.shape))
        draws[targets == UNJUDGED] = np.inf
        rows, labels = np.nonzero((draws < self.head.options.negative_share) | (draws == draws.min()))
        signs = np.zeros((len(rows), targets.shape[1]), np.float32)
        signs[np.arange(len(rows)), labels] = np.select(
            [targets[rows, labels] == 1, targets[rows, labels] == 0], [1, -1]
        )
        return rows, signs

    def row_losses(self, text_ids: tf.Tensor, lengths: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        pairs = self.sequence.join(text_ids, lengths, tf.argmax(tf.abs(targets), axis=1, output_type=tf.int32))
        logits = self.model(pairs._asdict(), training=True)["logits"]
        logits -= math.log(self.head.options.negative_share)  # Sampling raises the odds by just this much.
        weights = tf.reduce_sum(tf.abs(targets) * self.head.loss_weights, axis=1)
        return weights * tf.nn.softplus(-tf.reduce_sum(targets * logits, axis=1))


HEAD, NETWORK = Bert, PairNetwork
