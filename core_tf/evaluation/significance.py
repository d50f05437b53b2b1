"""How far micro-F1, or its difference between two systems, depends on the choice of test rows and of seeds."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_RESAMPLES = 10_000


class Difference(NamedTuple):
    mean: float
    low: float  # The ends of a 95% interval.
    high: float
    p: float  # Two-sided.


def micro_f1_interval(
    truth: np.ndarray, predicted: np.ndarray, lacking: np.ndarray | int = 0, texts: np.ndarray | None = None
) -> tuple[float, float]:
    """Gives the ends of a 95% interval for micro-F1, by resampling the rows of `[rows, labels]`.

    `lacking` counts each row's further true labels. Rows with the same key in `texts` are drawn as one.
    """
    (kinds,), sizes = _kinds_of_rows(truth, [predicted], texts, lacking)
    weights = np.random.default_rng(0).multinomial(sizes.sum(), sizes / sizes.sum(), size=_RESAMPLES)
    twice_hits, total = kinds @ weights.T
    low, high = np.percentile(twice_hits / np.maximum(total, 1), [2.5, 97.5])
    return float(low), float(high)


def paired_bootstrap(
    truth: np.ndarray, first: Sequence[np.ndarray], second: Sequence[np.ndarray], texts: np.ndarray | None = None
) -> Difference:
    """Compares two systems, each given as its seeds' predictions, `[rows, labels]`.

    Each resample draws the same test rows for both, and the seeds of each on their own.
    """
    random = np.random.default_rng(0)
    kinds, sizes = _kinds_of_rows(truth, [*first, *second], texts)

    def f1_of_runs(weights: np.ndarray) -> np.ndarray:
        twice_hits, total = (kinds @ weights).T
        return twice_hits / np.maximum(total, 1)

    differences = np.empty(_RESAMPLES)
    for index in range(_RESAMPLES):
        scores = np.split(f1_of_runs(random.multinomial(sizes.sum(), sizes / sizes.sum())), [len(first)])
        differences[index] = np.subtract(*(side[random.integers(len(side), size=len(side))].mean() for side in scores))
    observed = np.subtract(*(side.mean() for side in np.split(f1_of_runs(sizes), [len(first)])))
    rarer_side = min((differences <= 1e-12).sum(), (differences >= -1e-12).sum())
    low, high = np.percentile(differences, [2.5, 97.5])
    return Difference(observed, low, high, min(2 * (rarer_side + 1) / (_RESAMPLES + 1), 1.0))


def _kinds_of_rows(
    truth: np.ndarray, runs: Sequence[np.ndarray], texts: np.ndarray | None, lacking: np.ndarray | int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Gives the distinct rows' shares in F1's numerator and denominator, `[runs, 2, kinds]`, and how many each has.

    Rows with the same counts in every run are drawn as one, which keeps a large test split quick.
    """
    wanted = truth.sum(axis=1) + lacking
    counts = np.stack([[2 * (run * truth).sum(axis=1), run.sum(axis=1) + wanted] for run in runs])
    if texts is not None:
        text_of_row = np.unique(texts, return_inverse=True)[1]
        counts = np.apply_along_axis(lambda own: np.bincount(text_of_row, own), 2, counts)
    return np.unique(counts, axis=2, return_counts=True)
