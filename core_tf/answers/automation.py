"""`--target_precision`: which labels can be applied without a person, and from which score on.

A label may be right more or less often than its score says, so each gets an offset. Pairs are then applied from one
chance of being right on, which gives the most labels for a precision. A label that falls far short is left out whole.
The promise is tested on rows that had no say in those choices.
"""

from __future__ import annotations

import itertools
import math

import numpy as np
from scipy.special import expit, logit

from core_tf.answers.constraints import Constraints
from core_tf.answers.decision import Decision
from core_tf.answers.promises import fewest_answers, widest_promise
from core_tf.errors import UserError
from core_tf.evaluation.pairs import Pairs

NEVER = 2.0  # The threshold of a label that is not applied.
_CONFIDENCE = 0.96  # Above the promised 0.9, since the rows on which a user checks it are a sample too.
_PARTS = 5
_CUTS = np.arange(8, -0.05, -0.1)  # Log-odds of being right. No label is applied that is more likely wrong.
_OFFSET_PENALTY = 10.0  # The labels' offsets spread by about 0.3.
_NEWTON_STEPS = 20
_ERRORS_OF_ONE_LABEL = 2.0  # It may be wrong this many times as often as all together.
_LEAST_RECALL = 0.05  # Of one label. Below that, applying it saves nobody any work.
_PRIOR_ROWS = 3
_ERRORS_TO_SHOW_CORRELATION = 5


class _Chances:
    """Each label's chance of being right at a score, fitted on the highest scoring of some pairs."""

    def __init__(self, pairs: Pairs) -> None:
        possible = pairs.given_by(Decision.shared(0.0, pairs.label_count))
        best = np.argsort(-pairs.scores[possible], kind="stable")[: 3 * pairs.truth.sum() // 2]
        scores, self._labels, self._truth = (each[possible][best] for each in (pairs.scores, pairs.labels, pairs.truth))
        inputs = np.stack([logit(scores.astype(float).clip(1e-6, 1 - 1e-6)), np.ones(len(scores))], axis=1)
        # Logistic regression by Newton's method. The line is drawn towards the scores as they are.
        start = np.array([1.0, 0.0])
        self._line, self._offsets = start.copy(), np.zeros(pairs.label_count)
        for _ in range(_NEWTON_STEPS):
            chances = expit(inputs @ self._line + self._offsets[self._labels])
            curvature = inputs.T * (chances * (1 - chances)) @ inputs + np.eye(2)
            self._line += np.linalg.solve(curvature, inputs.T @ (self._truth - chances) + start - self._line).clip(
                -0.5, 0.5
            )
            chances = expit(inputs @ self._line + self._offsets[self._labels])
            slope = self._by_label(self._truth - chances) - _OFFSET_PENALTY * self._offsets
            self._offsets += (slope / (self._by_label(chances * (1 - chances)) + _OFFSET_PENALTY)).clip(-0.5, 0.5)
        self._least_hits = _LEAST_RECALL * pairs.by_label(pairs.truth)
        self._log_odds = inputs @ self._line + self._offsets[self._labels]
        self._lowest = float(scores.min(initial=1))  # No pair vouches for a lower one.

    def rule(self, cut: float, target: float, suggests: Decision) -> Decision:
        """Applies the pairs whose log-odds reach `cut`, of the labels that are good enough there."""
        applied = self._log_odds >= cut
        given, hits, expected = (self._by_label(applied * each) for each in (1, self._truth, expit(self._log_odds)))
        precision = (hits + _PRIOR_ROWS * expected / np.maximum(given, 1)) / (given + _PRIOR_ROWS)
        is_good = (
            (hits > self._least_hits) & (precision >= 1 - _ERRORS_OF_ONE_LABEL * (1 - target)) & (self._line[0] > 0)
        )
        own = expit((cut - self._line[1] - self._offsets) / max(self._line[0], 1e-9)).clip(0.999 * self._lowest)
        thresholds = np.where(is_good, own, NEVER).astype(np.float32)
        return Decision(tuple(thresholds.tolist()), precision=target, suggests=suggests)

    def _by_label(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._labels, values, len(self._offsets))


def fit_automation(pairs: Pairs, target: float, suggests: Decision) -> Decision:
    """Finds the widest rule that surely holds `target` on new rows, or names the best target that these rows allow."""
    if target == 1:
        raise UserError("No number of rows can promise a precision of 1. Lower the target.")
    parts = [np.arange(len(pairs)) % _PARTS == part for part in range(_PARTS) if len(pairs) >= _PARTS]
    tests = [(pairs[np.flatnonzero(own)], _Chances(pairs[np.flatnonzero(~own)])) for own in parts]

    def widest_cut(target: float) -> float | None:
        counts = np.zeros((len(_CUTS), 5))
        for (own, chances), (place, cut) in itertools.product(tests, enumerate(_CUTS)):
            applied = own.given_by(chances.rule(cut, target, suggests))
            given, wrong = applied.sum(axis=1), (applied & ~own.truth).sum(axis=1)
            counts[place] += given.sum(), wrong.sum(), given @ given, given @ wrong, wrong @ wrong
        given, wrong = counts.T[:2] / _design_effect(*counts.T)
        widest = widest_promise(given - wrong, given, round(given.max()), target, _CONFIDENCE)
        return None if widest is None else _CUTS[widest]

    if (cut := widest_cut(target)) is not None:
        return _Chances(pairs).rule(cut, target, suggests)
    best, refused = 0, math.ceil(100 * target)
    while refused - best > 1:
        middle = (best + refused) // 2
        best, refused = (best, middle) if widest_cut(middle / 100) is None else (middle, refused)
    lower = f"The best that they can promise is --target_precision={best / 100:g}" if best else "They can promise none"
    raise UserError(
        f"{len(pairs):,} different rows cannot promise a precision of {target:g}. That takes at least "
        f"{fewest_answers(target, _CONFIDENCE):,} that get a label, and more if any is wrong. {lower}. For more, give "
        "rows that the model never trained on with --data."
    )


def _design_effect(
    given: np.ndarray, wrong: np.ndarray, given_squares: np.ndarray, products: np.ndarray, wrong_squares: np.ndarray
) -> np.ndarray:
    """Computes how many labels count as one piece of evidence, from sums over the rows.

    A row's labels may all be wrong together. That is assumed until there are enough mistakes to show otherwise.
    """
    share, worst = wrong / np.maximum(given, 1), given_squares / np.maximum(given, 1)
    seen = (wrong_squares - 2 * share * products + share**2 * given_squares) / np.maximum(wrong * (1 - share), 1e-9)
    trust = wrong / (wrong + _ERRORS_TO_SHOW_CORRELATION * np.maximum(worst, 1))
    return np.maximum(trust * seen + (1 - trust) * worst, 1)


def automated_labels(rule: Decision, constraints: Constraints) -> np.ndarray:
    """Gives the indexes of the labels that a rule can apply, with their ancestors."""
    own = np.flatnonzero(np.array(rule.thresholds) <= 1)
    return np.unique(constraints.lineages[own]) if constraints else own
