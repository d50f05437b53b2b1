from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf
from scipy import sparse

from core_tf.models import sequence
from core_tf.models.head import Head, Tensors
from core_tf.models.word_scores import tf_idf


class BinaryRelevance(Head):
    """One linear SVM a label, on TF-IDF. scikit-learn fits the weights; the graph only applies them.

    A label is given where its margin is positive. Its score is a sigmoid of the margin, fitted on validation.
    """

    def build(self, input_shape: Any) -> None:
        self.idf = self.fitted("idf", rank=1)
        self.kernel = self.fitted("kernel", rank=2)
        self.bias = self.fitted("bias", rank=1)
        self.slope, self.shift = self.fitted("slope", rank=0), self.fitted("shift", rank=0)

    def fitted(self, name: str, rank: int) -> tf.Variable:
        """A weight whose size follows from the data."""
        return tf.Variable(tf.zeros([1] * rank), shape=[None] * rank, name=name)

    def call(self, tensors: Tensors) -> Tensors:
        margins = tf.reshape(self.margins(tensors), [-1, self.label_count])
        return {"margins": margins, "logits": margins * self.slope + self.shift, "decoded": margins > 0}

    def margins(self, tensors: Tensors) -> tf.Tensor:
        ids = tensors["input_word_ids"][:, 1:]
        features = tf_idf(ids, sequence.text_lengths(tensors), self.idf)
        return tf.matmul(features[:, None], tf.gather(self.kernel, ids))[:, 0] + self.bias

    def fit(self, features: sparse.csr_matrix, targets: np.ndarray, c: float) -> None:
        from core_tf.models.svm_fitting import fit_svms  # scikit-learn's import is slow.

        kernel, bias = fit_svms(features, targets, c)
        self.kernel.assign(kernel)
        self.bias.assign(bias)

    def calibrate(self, margins: np.ndarray, truth: np.ndarray) -> None:
        from core_tf.models.svm_fitting import fit_sigmoid

        slope, shift = fit_sigmoid(margins, truth)
        self.slope.assign(slope)
        self.shift.assign(shift)

    @property
    def output_bias(self) -> tf.Tensor:
        return tf.zeros([self.label_count])


HEAD = BinaryRelevance
