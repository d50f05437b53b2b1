"""Fits a decision rule to validation scores."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from core_tf.errors import UserError
from core_tf.evaluation.decision import Decision
from core_tf.options import Options, option

if TYPE_CHECKING:  # The light install imports this module for its flags, and has no SciPy.
    from core_tf.data.labels.targets import Targets
    from core_tf.evaluation.pairs import Pairs

# Even in log-odds, so that it is as fine near 0 and 1 as in the middle; it includes 0.5.
_LOG_ODDS = np.linspace(-9, 9, 361)
_GRID = 1 / (1 + np.exp(-_LOG_ODDS))
_MOST_MIN_LABELS = 3


@dataclass(frozen=True)
class ThresholdOptions(Options):
    """Fitting"""

    objective: str | None = option(
        None,
        "What to maximise; micro_f1 unless --target_precision is given.",
        choices=("micro_f1", "macro_f1", "precision"),
    )
    target_precision: float | None = option(None, "Find the most labels at this precision.", above=0, at_most=1)
    per_label: bool = option(False, "Fit a threshold for each label, instead of one for all.")
    shrinkage: float = option(
        20.0, "A label with this many validation rows goes halfway from the shared threshold to its own.", at_least=0
    )
    min_labels: int | None = option(None, "Give each text at least this many labels; fitted unless given.", at_least=0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.objective and (self.objective == "precision") != (self.target_precision is not None):
            raise UserError("--objective=precision and --target_precision go together. Give both or neither.")


def fit_decision(pairs: Pairs, options: ThresholdOptions) -> Decision:
    """Finds the rule that best meets `options` on the judged pairs.

    A least number of labels is only tried if every row has that many.
    """
    fewest = 0 if options.target_precision else fewest_labels(pairs.targets)
    tried = range(fewest + 1) if options.min_labels is None else [options.min_labels]
    curves = {min_labels: _Curves(pairs, min_labels) for min_labels in tried}
    min_labels = max(tried, key=lambda count: curves[count].shared_values(options).max())
    chosen = curves[min_labels]
    shared = _best(chosen.shared_values(options))
    if options.target_precision and chosen.shared_values(options).max() <= 0:
        raise UserError(
            f"No threshold reaches a precision of {options.target_precision:g} on these rows. Lower the target."
        )
    log_odds = np.full(pairs.label_count, _LOG_ODDS[shared])
    if options.per_label:
        trust = chosen.wanted / (chosen.wanted + options.shrinkage)
        log_odds[chosen.labels] += trust * (_LOG_ODDS[chosen.best_for_each(shared, options)] - _LOG_ODDS[shared])
        if options.target_precision:  # Pulling a threshold down may cost the target: raise all until it is met.
            rises = np.arange(0, 18, 0.05)
            answers = (pairs.given_by(_decision(log_odds + rise, min_labels)) for rise in rises)
            reached = ((pairs.truth & given).sum() / max(given.sum(), 1) for given in answers)
            met = (rise for rise, precision in zip(rises, reached) if precision >= options.target_precision)
            rise = next(met, None)
            log_odds = np.full_like(log_odds, _LOG_ODDS[shared]) if rise is None else log_odds + rise
    return _decision(log_odds, min_labels)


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
        forced = pairs.given_by(Decision.shared(np.inf, pairs.label_count, min_labels))
        scores, grid = np.where(forced, np.inf, pairs.scores).astype(np.float32), _GRID.astype(np.float32)
        counted = pairs.judged & (scores >= grid[0])
        self._passed = np.searchsorted(grid, scores[counted], side="right") - 1  # The highest threshold of each pair.
        self._is_true, self._label = pairs.truth[counted], pairs.labels[counted]
        self._label_count = pairs.label_count
        self.labels, self.wanted = np.unique(pairs.labels[pairs.truth], return_counts=True)

    def shared_values(self, options: ThresholdOptions) -> np.ndarray:
        """Computes the objective at each threshold of the grid, when all labels share it."""
        if options.objective == "macro_f1":
            hits, chosen = self._by_label
            return _value(hits, chosen, self.wanted, options).sum(axis=1) / self._label_count
        hits, chosen = self._counts(np.zeros_like(self._passed), 1)
        return _value(hits[:, 0], chosen[:, 0], self.wanted.sum(), options)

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
