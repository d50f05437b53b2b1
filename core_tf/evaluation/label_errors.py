"""Finds given labels that are likely to be wrong. `given` is booleans and `logits` floats, both `[rows, labels]`."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import log_expit, logit
from sklearn.linear_model import LogisticRegression

from core_tf.evaluation.similarity import MOST_TEXTS, text_similarity

_RIDGE = 0.5
_ROWS_TO_COMBINE = 50
_SURE_ENOUGH_TO_CHANGE = 0.75
_LEAST_SCORE = 1e-6  # float32 rounds a surer score to 1.


def leave_one_out_logits(texts: Sequence[str], given: np.ndarray) -> np.ndarray:
    """Scores each row by a linear model of the other rows. Many rows are dealt into blocks, each with its own model."""
    logits = np.empty(given.shape, np.float32)
    order = np.random.default_rng(0).permutation(len(texts))
    for block in np.array_split(order, math.ceil(len(texts) / MOST_TEXTS)):
        truth = given[block]
        margins = leave_one_out_margins(text_similarity([texts[row] for row in block]), truth)
        # Ridge regression shrinks a rare label's margins more than a common one's.
        prior = logit((truth.sum(axis=0) - truth + 1) / (len(block) + 1))
        logits[block] = _calibrated([margins, prior, margins * prior], truth)
    return logits


def leave_one_out_margins(similarity: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Gives what kernel ridge regression on all other rows predicts for each row. One inverse gives them all."""
    inverse = np.linalg.inv(similarity + 1 + _RIDGE * np.eye(len(given)))  # The 1 is an intercept.
    return given - inverse @ given / np.diag(inverse)[:, None]


def combined_logits(scores: np.ndarray, logits: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Joins a network's `scores` of rows that it has not seen with their leave-one-out `logits`, on the same scale."""
    network = logit(scores.astype(float).clip(_LEAST_SCORE, 1 - _LEAST_SCORE))
    return _calibrated([network, logits], given) if len(given) >= _ROWS_TO_COMBINE else network


def suspicion(logits: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Adds the losses of each row's least likely label and of its likeliest missing one, `[rows]`.

    The sum over all labels would favour rows with many.
    """
    losses = -log_expit(np.where(given, logits, -logits))
    return np.where(given, losses, 0).max(axis=1) + np.where(given, 0, losses).max(axis=1)


def corrected(logits: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Changes the given labels only where the logits clearly disagree: a person chose them, and is mostly right."""
    return np.where(np.abs(logits) > logit(_SURE_ENOUGH_TO_CHANGE), logits > 0, given)


def _calibrated(features: Sequence[np.ndarray], given: np.ndarray) -> np.ndarray:
    """Turns features into logits by a logistic regression. All labels share its few weights, so it recalls no row."""
    if given.all() or not given.any():
        return np.zeros(given.shape)
    cells = 10 * np.stack([feature.ravel() for feature in features], axis=1)  # Larger features are penalised less.
    fitted = LogisticRegression(max_iter=1000).fit(cells, given.ravel())
    return fitted.decision_function(cells).reshape(given.shape)
