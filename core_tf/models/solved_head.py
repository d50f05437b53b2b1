"""Heads whose weights a solver finds, with no gradient steps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from core_tf.models.head import Head


class SolvedHead(Head):
    """Is solved once for each of its `candidates`, of which validation keeps one.

    Beside `logits` it gives `margins`: the uncalibrated scores that `calibrate` takes.
    """

    def candidates(self, flags: Mapping[str, Any]) -> list[dict[str, float]]:
        """Lists the settings to try, from the run's flags. Each becomes part of its validation's record."""
        raise NotImplementedError

    def solve(
        self, texts: Sequence[np.ndarray], targets: np.ndarray, vocabulary_size: int, candidate: Mapping[str, float]
    ) -> None:
        """Sets the weights from the token ids of the training texts, and their `targets`, `[texts, labels]`."""
        raise NotImplementedError

    def calibrate(self, margins: np.ndarray, truth: np.ndarray) -> None:
        """Fits the map from margins to probabilities, on the validation rows."""
        raise NotImplementedError

    def start_bias_at_log_odds(self, targets: np.ndarray) -> None:
        """Does nothing: a solver needs no start."""

    @property
    def output_bias(self) -> tf.Tensor:
        return tf.zeros([self.label_count])
