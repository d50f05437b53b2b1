"""The rule that training stores: it leaves its default only as far as the validation rows justify."""

from __future__ import annotations

import numpy as np

from core_tf.answers.decision import Decision
from core_tf.answers.options import ThresholdOptions
from core_tf.answers.thresholds import fewest_labels, fit_decision
from core_tf.evaluation.metrics import ENOUGH_ROWS, micro_f1
from core_tf.evaluation.pairs import Pairs

# For calibrated scores the best threshold is half of the F1 that it reaches, so it lies below 0.5.
DEFAULT_THRESHOLD = 0.3
_HALVINGS = 7


def one_standard_error_rule(pairs: Pairs) -> Decision:
    """Chooses one threshold and `min_labels` for micro-F1, from the judged pairs."""
    if len(pairs) < ENOUGH_ROWS:
        # Among labels so many that they need a shortlist, the best of a text seldom reaches the default.
        min_labels = min(fewest_labels(pairs.targets), 1) if pairs.scored < pairs.label_count else 0
        return Decision.shared(DEFAULT_THRESHOLD, pairs.label_count, min_labels)
    rule = _nearest_good_threshold(pairs, min_labels=0)
    for min_labels in range(1, fewest_labels(pairs.targets) + 1):
        other = _nearest_good_threshold(pairs, min_labels)
        # That every row has a label is evidence enough for giving one, if it gains at all.
        if is_significantly_better(pairs.truth, pairs.given_by(other), pairs.given_by(rule), int(min_labels > 1)):
            rule = other
    return rule


def is_significantly_better(
    truth: np.ndarray, first: np.ndarray, second: np.ndarray, standard_errors: float = 1.0
) -> bool:
    """Says whether the `first` prediction's micro-F1 is ahead by more than so many standard errors of the gap."""
    gap = micro_f1(truth, first) - micro_f1(truth, second)
    return bool(gap > standard_errors * np.linalg.norm(_influence(truth, first) - _influence(truth, second)))


def _nearest_good_threshold(pairs: Pairs, min_labels: int) -> Decision:
    """Goes from the default towards the best threshold, until the best is no more than a standard error ahead."""
    best = fit_decision(pairs, ThresholdOptions(min_labels=min_labels))
    best_labels = pairs.given_by(best)

    def is_poor(rule: Decision) -> bool:
        return is_significantly_better(pairs.truth, best_labels, pairs.given_by(rule))

    default = Decision.shared(DEFAULT_THRESHOLD, pairs.label_count, min_labels)
    if not is_poor(default):
        return default
    poor, good = default, best
    for _ in range(_HALVINGS):
        middle = Decision.shared((poor.thresholds[0] + good.thresholds[0]) / 2, pairs.label_count, min_labels)
        poor, good = (middle, good) if is_poor(middle) else (poor, middle)
    return good


def _influence(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Computes how far each row moves micro-F1, `[rows]`. The length of this vector is the standard error."""
    twice_hits, total = 2 * (truth & predicted).sum(axis=1), truth.sum(axis=1) + predicted.sum(axis=1)
    return (twice_hits - micro_f1(truth, predicted) * total) / max(total.sum(), 1)
