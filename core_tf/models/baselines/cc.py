"""The classifier chain."""

from __future__ import annotations

from typing import Any

import tensorflow as tf
from scipy import sparse

from core_tf.data.labels.targets import Targets
from core_tf.models.baselines.br import BinaryRelevance
from core_tf.models.head import Encoded


class ClassifierChain(BinaryRelevance):
    """Read et al. 2011: each SVM also reads the more frequent labels; the true ones in training, else those given."""

    def build(self, input_shape: Any) -> None:
        super().build(input_shape)
        self.links = self.fitted("links", rank=2)  # What a given label, by row, adds to each later one's margin.

    def margins(self, encoded: Encoded) -> tf.Tensor:
        def decide(margins: tf.Tensor, label: tf.Tensor) -> tf.Tensor:
            given = tf.cast(margins[:, label] > 0, tf.float32)
            return margins + given[:, None] * self.links[label]

        return tf.foldl(decide, tf.range(self.label_count), super().margins(encoded))

    def fit(self, features: sparse.csr_matrix, targets: Targets, c: float) -> None:
        from core_tf.models.words.svms import fit_svms

        kernel, bias = fit_svms(features, targets, c, chained=True)
        self.kernel.assign(kernel[: features.shape[1]])
        self.links.assign(kernel[features.shape[1] :])
        self.bias.assign(bias)


HEAD = ClassifierChain
