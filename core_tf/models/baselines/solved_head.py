"""Heads whose weights a solver finds, with no gradient steps."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from core_tf.data.labels.targets import Targets
from core_tf.models.head import Head


class SolvedHead(Head):
    """Is solved once for each value of `--svm_c`, of which validation keeps one.

    Beside `logits` it gives `margins`: the uncalibrated scores that `calibrate` takes.
    """

    def solve(self, texts: Sequence[np.ndarray], targets: Targets, vocabulary_size: int, c: float) -> None:
        """Sets the weights from the token ids of the training texts, and their `targets`."""
        raise NotImplementedError

    def calibrate(self, margins: np.ndarray, targets: Targets) -> None:
        """Fits the map from margins to probabilities, on the validation rows."""
        raise NotImplementedError

    def start_bias_at_log_odds(self, positives: np.ndarray, judged: np.ndarray) -> None:
        """Does nothing: a solver needs no start."""

    @property
    def output_bias(self) -> tf.Tensor:
        return tf.zeros([self.label_count])
