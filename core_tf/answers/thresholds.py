"""Fits a decision rule to validation scores."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from core_tf.answers.automation import fit_automation
from core_tf.answers.decision import Decision
from core_tf.answers.options import ThresholdOptions
from core_tf.data.labels.targets import Targets
from core_tf.evaluation.pairs import Pairs

# Even in log-odds, so that it is as fine near 0 and 1 as in the middle; it includes 0.5.
_LOG_ODDS = np.linspace(-9, 9, 361)
_GRID = 1 / (1 + np.exp(-_LOG_ODDS))
_MOST_MIN_LABELS = 3


def fit_decision(pairs: Pairs, options: ThresholdOptions) -> Decision:
    """Finds the rule that best meets `options` on the judged pairs.

    A least number of labels is only tried if every row has that many.
    """
    goal = options.objective
    tried = range(fewest_labels(pairs.targets) + 1) if options.min_labels is None else [options.min_labels]
    curves = {min_labels: _Curves(pairs, min_labels) for min_labels in tried}
    min_labels = max(tried, key=lambda count: curves[count].shared_values(goal).max())
    thresholds = 1 / (1 + np.exp(-curves[min_labels].best(options)))
    rule = Decision(tuple(thresholds.astype(np.float32).tolist()), min_labels)
    return fit_automation(pairs, options.target_precision, rule) if options.target_precision else rule


def fewest_labels(targets: Targets) -> int:
    """Counts the labels that every row has, up to 3. A partly judged row may have more than it shows, so it has no say.

    If all rows are partly judged, only what they show counts.
    """
    counts, is_whole = (targets.matrix == 1).getnnz(axis=1), targets.row_sizes() == targets.label_count
    return min(int(counts[is_whole].min() if is_whole.any() else counts.min()), _MOST_MIN_LABELS)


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

    def best(self, options: ThresholdOptions) -> np.ndarray:
        """Gives each label's threshold in log-odds: the best shared one, or with `per_label` one nearer to its own."""
        shared = _best(self.shared_values(options.objective))
        log_odds = np.full(self._label_count, _LOG_ODDS[shared])
        if options.per_label:
            trust = self.wanted / (self.wanted + options.shrinkage)
            log_odds[self.labels] += trust * (
                _LOG_ODDS[self.best_for_each(shared, options.objective)] - _LOG_ODDS[shared]
            )
        return log_odds

    def shared_values(self, objective: str | None) -> np.ndarray:
        """Computes the objective at each threshold of the grid, when all labels share it."""
        if objective == "macro_f1":
            hits, chosen = self._by_label
            return _f1(hits, chosen, self.wanted).sum(axis=1) / self._label_count
        return _f1(*self.totals, self.wanted.sum())

    @cached_property
    def totals(self) -> tuple[np.ndarray, np.ndarray]:
        """The hits and the choices of all labels, each `[grid]`."""
        hits, chosen = self._counts(np.zeros_like(self._passed), 1)
        return hits[:, 0], chosen[:, 0]

    def best_for_each(self, shared: int, objective: str | None) -> list[int]:
        """Finds the best place on the grid for each of `labels`, given the `shared` one."""
        hits, chosen = self._by_label
        if objective == "macro_f1":
            values = _f1(hits, chosen, self.wanted)
        else:  # Micro-F1 gains from exactly the choices that are right more often than half of itself.
            values = hits - chosen * self.shared_values(objective)[shared] / 2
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


def _f1(hits: np.ndarray, chosen: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return 2 * hits / np.maximum(chosen + wanted, 1)


def _best(values: np.ndarray, near: int = len(_GRID) // 2) -> int:
    """Finds the grid's best threshold; of equally good ones, the one nearest to `near`."""
    ties = np.flatnonzero(values == values.max())
    return int(ties[np.abs(ties - near).argmin()])
