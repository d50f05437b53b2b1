"""The label powerset."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf
from scipy import sparse, special

from core_tf.data.labels.targets import Targets
from core_tf.models.baselines.br import BinaryRelevance
from core_tf.models.head import Encoded, Tensors, log_odds

_SLOPES = np.geomspace(1, 32, 21)


class LabelPowerset(BinaryRelevance):
    """One multi-class SVM, one against the rest, whose classes are the label sets seen in training.

    The labels are the best set's. A label's score is the sum, over the sets that hold it, of a softmax of the margins.
    """

    def build(self, input_shape: Any) -> None:
        super().build(input_shape)
        self.sets = self.fitted("sets", rank=2)

    def call(self, encoded: Encoded) -> Tensors:
        margins, sets = self.margins(encoded), tf.reshape(self.sets, [-1, self.label_count])
        scores = tf.matmul(tf.nn.softmax(margins * self.slope), sets)
        return {"margins": margins, "logits": log_odds(scores), "decoded": tf.gather(sets, tf.argmax(margins, 1)) > 0}

    def fit(self, features: sparse.csr_matrix, targets: Targets, c: float) -> None:
        sets, classes = np.unique(targets.truth, axis=0, return_inverse=True)
        self.sets.assign(sets.astype(np.float32))
        super().fit(features, Targets.all_judged(sparse.identity(len(sets), np.int8, "csr")[classes]), c)

    def calibrate(self, margins: np.ndarray, targets: Targets) -> None:
        sets, truth = self.sets.numpy(), targets.truth

        def squared_error(slope: float) -> float:
            return np.square(special.softmax(margins * np.float32(slope), axis=1) @ sets - truth).sum()

        self.slope.assign(min(_SLOPES, key=squared_error))


HEAD = LabelPowerset
