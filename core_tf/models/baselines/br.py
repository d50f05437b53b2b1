"""Binary relevance: one SVM for each label."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from scipy import sparse

from core_tf.data.labels.targets import Targets
from core_tf.models.head import Encoded, Head, Tensors
from core_tf.models.words.blend import tf_idf


class BinaryRelevance(Head):
    """One linear SVM a label, on TF-IDF. scikit-learn fits the weights; the graph only applies them.

    A label is given where its margin is positive. Its score is a sigmoid of the margin, fitted on validation.
    It is solved once for each value of `--svm_c`, and beside `logits` gives the `margins` that `calibrate` takes.
    """

    def build(self, input_shape: Any) -> None:
        self.idf = self.fitted("idf", rank=1)
        self.kernel = self.fitted("kernel", rank=2)
        self.bias = self.fitted("bias", rank=1)
        self.slope, self.shift = self.fitted("slope", rank=0), self.fitted("shift", rank=0)

    @property
    def output_bias(self) -> tf.Tensor:
        return tf.zeros([self.label_count])

    def start_bias_at_log_odds(self, positives: np.ndarray, judged: np.ndarray) -> None:
        """Does nothing: a solver needs no start."""

    def fitted(self, name: str, rank: int) -> tf.Variable:
        """Makes a weight whose size follows from the data."""
        return tf.Variable(tf.zeros([1] * rank), shape=[None] * rank, name=name)

    def call(self, encoded: Encoded) -> Tensors:
        margins = tf.reshape(self.margins(encoded), [-1, self.label_count])
        return {"margins": margins, "logits": margins * self.slope + self.shift, "decoded": margins > 0}

    def margins(self, encoded: Encoded) -> tf.Tensor:
        """Computes each SVM's margin, `[batch, SVMs]`."""
        ids = encoded.sequence.token_ids[:, 1:]
        features = tf_idf(ids, encoded.sequence.text_lengths, self.idf)
        return tf.matmul(features[:, None], tf.gather(self.kernel, ids))[:, 0] + self.bias

    def solve(self, texts: Sequence[np.ndarray], targets: Targets, vocabulary_size: int, c: float) -> None:
        from core_tf.models.words.svms import fit_tf_idf  # scikit-learn's import is slow, and scoring does without.

        features, tf_idf = fit_tf_idf(texts, vocabulary_size)
        self.idf.assign(tf_idf.idf_.astype(np.float32))
        self.fit(features, targets, c)

    def fit(self, features: sparse.csr_matrix, targets: Targets, c: float) -> None:
        """Fits the SVMs to TF-IDF `features`, `[texts, vocabulary]`."""
        from core_tf.models.words.svms import fit_svms

        kernel, bias = fit_svms(features, targets, c)
        self.kernel.assign(kernel)
        self.bias.assign(bias)

    def calibrate(self, margins: np.ndarray, targets: Targets) -> None:
        from core_tf.models.words.svms import fit_sigmoid

        slope, shift = fit_sigmoid(margins[targets.judged], targets.truth[targets.judged])
        self.slope.assign(slope)
        self.shift.assign(shift)


HEAD = BinaryRelevance
