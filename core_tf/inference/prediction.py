"""What the predictor of a run and that of an export have in common."""

from __future__ import annotations

import dataclasses
import logging
from typing import NamedTuple

import numpy as np

from core_tf.evaluation.decision import Decision

log = logging.getLogger(__name__)


class Prediction(NamedTuple):
    scores: np.ndarray  # Probabilities, `[texts, labels]`.
    predicted: np.ndarray  # Booleans of the same shape.


def callers_rule(threshold: float | None, top_k: int | None, label_count: int) -> Decision | None:
    """Makes the rule that takes the place of a model's own, if either is given."""
    if threshold is None and top_k is None:
        return None
    return dataclasses.replace(Decision.shared(threshold or 0.0, label_count), max_labels=top_k)


def warn_of_cut_texts(count: int, kept_tokens: int, max_length: int) -> None:
    if count:
        log.warning(
            "%d texts were truncated to %d tokens (the run's length is %d). More --windows would read on.",
            count,
            kept_tokens,
            max_length,
        )
