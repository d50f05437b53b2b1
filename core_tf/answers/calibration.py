"""Calibration: a rising curve from a network's scores to true probabilities, and how far scores are from those."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:  # The light install applies a calibration, and has neither SciPy nor scikit-learn.
    from core_tf.evaluation.pairs import Pairs

LEAST_COUNTED = 0.1  # The mass of scores near 0 would hide any fault.
_BINS = 10
_KNOTS = 1 / (1 + np.exp(-np.linspace(-8, 8, 65)))
_LEAST_TRUE_PAIRS = 30
# By chance alone, the curve's three parameters gain 1.4 standard errors one time in twenty, and √0.75 on average.
_LEAST_ERRORS, _CHANCE_SQUARED = 1.4, 0.75


@dataclass(frozen=True)
class Calibration:
    """Straight lines through points from (0, 0) to (1, 1). It keeps the scores' order; by default, their values too."""

    raw: tuple[float, ...] = (0.0, 1.0)
    calibrated: tuple[float, ...] = (0.0, 1.0)

    def __post_init__(self) -> None:
        points = np.array([self.raw, self.calibrated])
        if not ((np.diff(points) >= 0).all() and (points[:, [0, -1]] == (0, 1)).all()):
            raise ValueError("the calibration does not rise from 0 to 1")

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return np.interp(scores, self.raw, self.calibrated).astype(np.float32) if self.changes_scores else scores

    @property
    def changes_scores(self) -> bool:
        return self.raw != self.calibrated

    def undone(self, score: float) -> float:
        """Gives the network's own score that becomes this one."""
        return float(np.interp(score, self.calibrated, self.raw))

    def after(self, earlier: Calibration) -> Calibration:
        """Gives the curve that turns scores which had the `earlier` calibration into those of this one."""
        return Calibration(tuple(np.interp(self.raw, earlier.raw, earlier.calibrated).tolist()), self.calibrated)


def fit_calibration(pairs: Pairs, earlier: Calibration | None = None, is_out_of_fold: bool = False) -> Calibration:
    """Fits beta calibration (Kull et al., 2017), one curve for all labels, and follows it as far as its gain is sure.

    The scores of `pairs` have had the `earlier` calibration. The result takes its place. Out-of-fold scores give
    the curve no shift: a fold's fit has learnt from fewer rows than the model, and scores true labels lower than it.
    """
    from scipy.special import expit

    from core_tf.evaluation.metrics import cross_entropies, standard_errors_of

    earlier = earlier or Calibration()
    scores, truth, judged = (values[:, : pairs.scored] for values in (pairs.scores, pairs.truth, pairs.judged))
    if min(truth.sum(), (judged & ~truth).sum()) < _LEAST_TRUE_PAIRS or len(pairs) < 2:
        return earlier
    unchanged, fitted = np.array([1.0, 1.0, 0.0]), _fit_beta(scores[judged], truth[judged], not is_out_of_fold)
    before, after = (cross_entropies(truth, _beta_logits(scores, own), judged) for own in (unchanged, fitted))
    if (errors := standard_errors_of(before - after)) < _LEAST_ERRORS:
        return earlier
    trusted = fitted + (unchanged - fitted) * _CHANCE_SQUARED / errors**2
    values = expit(_beta_logits(np.interp(_KNOTS, earlier.raw, earlier.calibrated), trusted))
    return Calibration((0.0, *_KNOTS.tolist(), 1.0), (0.0, *values.tolist(), 1.0))


def _beta_features(scores: np.ndarray) -> list[np.ndarray]:
    scores = scores.clip(1e-7, 1 - 1e-7)
    return [np.log(scores), -np.log1p(-scores)]


def _beta_logits(scores: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    low, high = _beta_features(scores)
    return low * float(parameters[0]) + high * float(parameters[1]) + float(parameters[2])


def _fit_beta(scores: np.ndarray, truth: np.ndarray, shifts: bool) -> np.ndarray:
    """Fits two slopes and a shift by logistic regression. A slope that would fall is left out, so the curve rises."""
    from sklearn.linear_model import LogisticRegression

    # Pairs with nearly one score count as one weighted row, so that millions of them cost little.
    steps, counts = np.unique(np.round(sum(_beta_features(scores)) * 50).astype(int) * 2 + truth, return_counts=True)
    features, parameters = np.stack(_beta_features(1 / (1 + np.exp(-(steps // 2) / 50))), axis=1), np.zeros(3)
    for used in ([0, 1], [0], [1]):
        model = LogisticRegression(fit_intercept=shifts, max_iter=1000, tol=1e-7)
        model.fit(features[:, used], steps % 2, sample_weight=counts)
        if model.coef_.min() > 0:
            parameters[used], parameters[2] = model.coef_[0], model.intercept_[0]
            return parameters
    return np.array([1.0, 1.0, 0.0])


def reliability(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Sorts pairs into tenths of the score. Gives their count, mean score and true share in each that has any."""
    bins = np.minimum((scores.astype(float) * _BINS).astype(int), _BINS - 1)
    counts, *sums = (np.bincount(bins, values) for values in (None, scores, truth))
    return np.stack([counts, *(each / np.maximum(counts, 1) for each in sums)], axis=1)[counts > 0]


def calibration_error(pairs: Pairs) -> float | None:
    """Computes the expected calibration error of the judged pairs that score 0.1 or more; None if none does."""
    counted = pairs.judged & (pairs.scores >= LEAST_COUNTED)
    counts, scores, shares = reliability(pairs.truth[counted], pairs.scores[counted]).T
    return float(np.average(np.abs(scores - shares), weights=counts)) if counted.any() else None
