"""The decision rule, and the answers that it gives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np


class Prediction(NamedTuple):
    """Answers for some texts. Each array is `[texts, labels]`, or `[texts, shortlist]` if the model has one."""

    scores: np.ndarray  # Probabilities.
    predicted: np.ndarray  # Marks the labels that were chosen.
    shortlist: np.ndarray | None = None  # The index of each score's label. Every other label scores 0.

    @classmethod
    def stack(cls, parts: Sequence[Prediction]) -> Prediction:
        scores, predicted, shortlists = zip(*parts)
        shortlist = None if shortlists[0] is None else np.concatenate(shortlists)
        return cls(np.concatenate(scores), np.concatenate(predicted), shortlist)

    @property
    def labels(self) -> np.ndarray:
        """The index of each score's label, with or without a shortlist."""
        every = np.broadcast_to(np.arange(self.scores.shape[1]), self.scores.shape)
        return every if self.shortlist is None else self.shortlist

    def rows(self, rows: np.ndarray | slice) -> Prediction:
        return Prediction(
            self.scores[rows], self.predicted[rows], None if self.shortlist is None else self.labels[rows]
        )

    def chosen(self, row: int) -> list[int]:
        """Lists the indexes of a text's labels, best first."""
        places = np.flatnonzero(self.predicted[row])
        return self.labels[row, places[np.argsort(-self.scores[row, places], kind="stable")]].tolist()

    def names(self, labels: Sequence[str], best_first: bool) -> list[list[str]]:
        """Gives the names of each text's labels: best first, or else sorted."""
        rows, places = np.nonzero(self.predicted)
        order = np.lexsort((-self.scores[rows, places], rows))
        names: list[list[str]] = [[] for _ in self.scores]
        for row, label in zip(rows.tolist(), self.labels[rows, places][order].tolist()):
            names[row].append(labels[label])
        return names if best_first else list(map(sorted, names))

    def for_all_labels(self, label_count: int) -> Prediction:
        """Gives the same answers with a column for every label."""
        if self.shortlist is None:
            return self
        scores, predicted = (np.zeros((len(self.scores), label_count), dtype) for dtype in (self.scores.dtype, bool))
        np.put_along_axis(scores, self.shortlist, self.scores, axis=1)
        np.put_along_axis(predicted, self.shortlist, self.predicted, axis=1)
        return Prediction(scores, predicted)


@dataclass(frozen=True)
class Decision:
    """From scores to labels: those at or above their threshold, made up to `min_labels` with the next best."""

    thresholds: tuple[float, ...]
    min_labels: int = 0
    max_labels: int | None = None
    by_decoder: bool = False  # The model's own rule chooses instead: a margin's sign, a beam, Viterbi.

    @classmethod
    def shared(cls, threshold: float, label_count: int, min_labels: int = 0, by_decoder: bool = False) -> Decision:
        return cls((threshold,) * label_count, min_labels, by_decoder=by_decoder)

    def __call__(
        self, scores: np.ndarray, decoded: np.ndarray | None = None, shortlist: np.ndarray | None = None
    ) -> np.ndarray:
        """Chooses labels: booleans in the shape of `scores`, whose columns are all labels or the `shortlist`."""
        if self.by_decoder:
            assert decoded is not None
            return decoded
        scores = scores.astype(np.float32, copy=False)  # As in the export.
        passed = scores >= (self._thresholds if shortlist is None else self._thresholds[shortlist])
        counts = passed.sum(axis=1)
        wanted = np.clip(counts, self.min_labels, self.max_labels)
        for count in np.unique(wanted[counts != wanted]):
            rows = np.flatnonzero((counts != wanted) & (wanted == count))
            passed[rows] = highest(scores[rows] + 2.0 * passed[rows], count)
        return passed

    @cached_property
    def _thresholds(self) -> np.ndarray:
        return np.array(self.thresholds, np.float32)


def highest(values: np.ndarray, count: int) -> np.ndarray:
    """Marks each row's `count` highest values. Of equal ones, the first wins."""
    if not 0 < count < values.shape[1]:
        return np.full(values.shape, count > 0)
    lowest = np.partition(values, -count, axis=1)[:, -count, None]
    marks = values >= lowest
    tied = np.flatnonzero(marks.sum(axis=1) > count)
    above, level = values[tied] > lowest[tied], values[tied] == lowest[tied]
    marks[tied] = above | (level & (level.cumsum(axis=1) <= count - above.sum(axis=1, keepdims=True)))
    return marks
