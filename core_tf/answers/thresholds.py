"""Fits a decision rule to validation scores."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from core_tf.answers.decision import Decision
from core_tf.answers.options import ThresholdOptions
from core_tf.answers.promises import CONFIDENCE, fewest_answers, widest_promise
from core_tf.data.labels.targets import Targets
from core_tf.errors import UserError
from core_tf.evaluation.pairs import Pairs

# Even in log-odds, so that it is as fine near 0 and 1 as in the middle; it includes 0.5.
_LOG_ODDS = np.linspace(-9, 9, 361)
_GRID = 1 / (1 + np.exp(-_LOG_ODDS))
_MOST_MIN_LABELS = 3
_PARTS = 5


def fit_decision(pairs: Pairs, options: ThresholdOptions) -> Decision:
    """Finds the rule that best meets `options` on the judged pairs.

    A least number of labels is only tried if every row has that many.
    """
    fewest = 0 if options.target_precision else fewest_labels(pairs.targets)
    tried = range(fewest + 1) if options.min_labels is None else [options.min_labels]
    curves = {min_labels: _Curves(pairs, min_labels) for min_labels in tried}
    min_labels = max(tried, key=lambda count: curves[count].shared_values(options).max())
    shared, offsets = curves[min_labels].best(options)
    if options.target_precision:
        shared = _promised(pairs, min_labels, options)
    return _decision(shared + offsets, min_labels)


def _promised(pairs: Pairs, min_labels: int, options: ThresholdOptions) -> float:
    """Finds the lowest shared threshold, in log-odds, that surely holds the target precision on new rows."""
    assert options.target_precision
    target, confidence = options.target_precision, options.precision_confidence or CONFIDENCE
    if target == 1:
        raise UserError("No number of rows can promise a precision of 1. Lower the target.")
    counts = np.zeros((len(_GRID), 3))
    for own, offsets in _with_others_offsets(pairs, min_labels, options):
        for place, shared in enumerate(_LOG_ODDS[::-1]):
            given = own.given_by(_decision(shared + offsets, min_labels))
            counts[place] += (given & own.truth).sum(), given.sum(), np.square(given.sum(axis=1)).sum()
    hits, chosen, squares = counts.T
    # A row's labels may all be wrong together, so they are worth no more than one (Kish's effective sample size).
    worth = chosen / np.maximum(squares, 1)
    widest = widest_promise(hits * worth, chosen * worth, pairs.truth.any(axis=1).sum(), target, confidence)
    if widest is None:
        raise UserError(
            f"{len(pairs):,} different rows cannot promise a precision of {target:g} with {confidence:.0%} confidence. "
            f"That takes at least {fewest_answers(target, confidence):,} that get a label, and more if any is wrong. "
            "Give more rows that the model never trained on with --data, or lower the target."
        )
    return _LOG_ODDS[::-1][(chosen == chosen[widest]).argmax()]  # Of equal rules, the highest is the safest.


def _with_others_offsets(pairs: Pairs, min_labels: int, options: ThresholdOptions) -> list[tuple[Pairs, np.ndarray]]:
    """Cuts the rows into parts, each with the labels' offsets that the others give. Their own would flatter them."""
    if not options.per_label or len(pairs) < _PARTS:
        return [(pairs, np.zeros(pairs.label_count))]
    marks = (np.arange(len(pairs)) % _PARTS == part for part in range(_PARTS))
    return [
        (pairs[np.flatnonzero(own)], _Curves(pairs[np.flatnonzero(~own)], min_labels).best(options)[1]) for own in marks
    ]


def fewest_labels(targets: Targets) -> int:
    """Counts the labels that every row has, up to 3. A partly judged row may have more than it shows, so it has no say.

    If all rows are partly judged, only what they show counts.
    """
    counts, is_whole = (targets.matrix == 1).getnnz(axis=1), targets.row_sizes() == targets.label_count
    return min(int(counts[is_whole].min() if is_whole.any() else counts.min()), _MOST_MIN_LABELS)


def _decision(log_odds: np.ndarray, min_labels: int) -> Decision:
    return Decision(tuple((1 / (1 + np.exp(-log_odds))).astype(np.float32).tolist()), min_labels)


class _Curves:
    """Counts the hits and the choices at every threshold of the grid: of all labels, or of each that a row has."""

    def __init__(self, pairs: Pairs, min_labels: int) -> None:
        forced, possible = (pairs.given_by(Decision.shared(at, pairs.label_count, min_labels)) for at in (np.inf, 0))
        scores, grid = np.where(forced, np.inf, pairs.scores).astype(np.float32), _GRID.astype(np.float32)
        counted = possible & (scores >= grid[0])
        self._passed = np.searchsorted(grid, scores[counted], side="right") - 1  # The highest threshold of each pair.
        self._is_true, self._label = pairs.truth[counted], pairs.labels[counted]
        self._label_count = pairs.label_count
        self.labels, self.wanted = np.unique(pairs.labels[pairs.truth], return_counts=True)

    def best(self, options: ThresholdOptions) -> tuple[float, np.ndarray]:
        """Gives the best shared threshold, and how far each label's own lies above it, in log-odds."""
        shared, offsets = _best(self.shared_values(options)), np.zeros(self._label_count)
        if options.per_label:
            trust = self.wanted / (self.wanted + options.shrinkage)
            offsets[self.labels] = trust * (_LOG_ODDS[self.best_for_each(shared, options)] - _LOG_ODDS[shared])
        return _LOG_ODDS[shared], offsets

    def shared_values(self, options: ThresholdOptions) -> np.ndarray:
        """Computes the objective at each threshold of the grid, when all labels share it."""
        if options.objective == "macro_f1":
            hits, chosen = self._by_label
            return _value(hits, chosen, self.wanted, options).sum(axis=1) / self._label_count
        return _value(*self.totals, self.wanted.sum(), options)

    @cached_property
    def totals(self) -> tuple[np.ndarray, np.ndarray]:
        """The hits and the choices of all labels, each `[grid]`."""
        hits, chosen = self._counts(np.zeros_like(self._passed), 1)
        return hits[:, 0], chosen[:, 0]

    def best_for_each(self, shared: int, options: ThresholdOptions) -> list[int]:
        """Finds the best place on the grid for each of `labels`, given the `shared` one."""
        hits, chosen = self._by_label
        if options.target_precision or options.objective == "macro_f1":
            values = _value(hits, chosen, self.wanted, options)
        else:  # Micro-F1 gains from exactly the choices that are right more often than half of itself.
            values = hits - chosen * self.shared_values(options)[shared] / 2
        return [_best(column, near=shared) for column in values.T]

    @cached_property
    def _by_label(self) -> list[np.ndarray]:
        columns = np.full(self._label_count, len(self.labels))  # The labels that no row has share a last one.
        columns[self.labels] = np.arange(len(self.labels))
        return [counts[:, :-1] for counts in self._counts(columns[self._label], len(self.labels) + 1)]

    def _counts(self, columns: np.ndarray, width: int) -> list[np.ndarray]:
        """Gives the hits and the choices, each `[grid, width]`, with every pair counted in its column."""
        cells = self._passed * width + columns
        counts = (np.bincount(own, minlength=len(_GRID) * width) for own in (cells[self._is_true], cells))
        return [each.reshape(len(_GRID), width)[::-1].cumsum(axis=0)[::-1] for each in counts]


def _value(hits: np.ndarray, chosen: np.ndarray, wanted: np.ndarray, options: ThresholdOptions) -> np.ndarray:
    if options.target_precision:  # The most hits; between equals, the fewest mistakes.
        return np.where(hits >= options.target_precision * chosen, hits + hits / (chosen + 1), -1.0)
    return 2 * hits / np.maximum(chosen + wanted, 1)


def _best(values: np.ndarray, near: int = len(_GRID) // 2) -> int:
    """Finds the grid's best threshold; of equally good ones, the one nearest to `near`."""
    ties = np.flatnonzero(values == values.max())
    return int(ties[np.abs(ties - near).argmin()])
