"""The decision rule, and the answers that it gives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from core_tf.answers.constraints import Choices
from core_tf.evaluation.selection import highest


class Prediction(NamedTuple):
    """Answers for some texts. Each array is `[texts, labels]`, or `[texts, shortlist]` if the model has one."""

    scores: np.ndarray  # Probabilities.
    predicted: np.ndarray  # Marks the labels that were chosen.
    shortlist: np.ndarray | None = None  # The index of each score's label. Every other label scores 0.
    sure: np.ndarray | None = None  # `[texts]`, if the rule has a promise of accuracy.
    suggested: np.ndarray | None = None  # With a promise of precision: the likely labels that are not safe to apply.

    @classmethod
    def stack(cls, parts: Sequence[Prediction]) -> Prediction:
        fields: list[Any] = [None if arrays[0] is None else np.concatenate(arrays) for arrays in zip(*parts)]
        return cls(*fields)

    @property
    def labels(self) -> np.ndarray:
        """The index of each score's label, with or without a shortlist."""
        every = np.broadcast_to(np.arange(self.scores.shape[1]), self.scores.shape)
        return every if self.shortlist is None else self.shortlist

    def rows(self, rows: np.ndarray | slice) -> Prediction:
        fields: list[Any] = [None if array is None else array[rows] for array in self]
        return Prediction(*fields)

    def likely(self) -> Prediction:
        """Gives the answers that a person would leave by confirming every suggestion."""
        return (
            self if self.suggested is None else self._replace(predicted=self.predicted | self.suggested, suggested=None)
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

    def further_keys(self, labels: Sequence[str]) -> list[dict[str, Any]]:
        """Gives each text's `suggested` labels, best first, and whether it is `sure`, as far as the rule says that."""
        columns: dict[str, list[Any]] = {}
        if self.suggested is not None:
            columns["suggested"] = self._replace(predicted=self.suggested).names(labels, best_first=True)
        if self.sure is not None:
            columns["sure"] = self.sure.tolist()
        return [{key: values[row] for key, values in columns.items()} for row in range(len(self.scores))]

    def records(self, labels: Sequence[str]) -> list[dict[str, Any]]:
        """Gives each text's `labels`, best first, their `scores`, and the `further_keys`."""
        records: list[dict[str, Any]] = []
        for row, (names, further) in enumerate(zip(self.names(labels, best_first=True), self.further_keys(labels))):
            scores = sorted(self.scores[row, self.predicted[row]].tolist(), reverse=True)
            records.append({"labels": names, "scores": dict(zip(names, scores)), **further})
        return records

    def for_all_labels(self, label_count: int) -> Prediction:
        """Gives the same answers with a column for every label."""
        if self.shortlist is None:
            return self

        def spread(values: np.ndarray) -> np.ndarray:
            every = np.zeros((len(values), label_count), values.dtype)
            np.put_along_axis(every, self.labels, values, axis=1)
            return every

        suggested = None if self.suggested is None else spread(self.suggested)
        return Prediction(spread(self.scores), spread(self.predicted), None, self.sure, suggested)


@dataclass(frozen=True)
class SureRule:
    """Calls a row sure if its `row_confidence` is high enough."""

    least: float
    # A text of which the model understands nothing scores low on every label, and so looks like a clear "none".
    empty_trust: float = 1.0

    def confidence(self, scores: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return row_confidence(scores, predicted) * np.where(predicted.any(axis=1), 1, self.empty_trust)

    def __call__(self, scores: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return self.confidence(scores, predicted) >= self.least


@dataclass(frozen=True)
class Decision:
    """From scores to labels: those at or above their threshold, made up to `min_labels` with the next best."""

    thresholds: tuple[float, ...]
    min_labels: int = 0
    max_labels: int | None = None
    by_decoder: bool = False  # The model's own rule chooses instead: a margin's sign, a beam, Viterbi.
    sure: SureRule | None = None
    precision: float | None = None  # What its labels promise. No group then forces one on a text.
    suggests: Decision | None = None  # With that promise, the rule for the labels that are likely.

    @classmethod
    def shared(cls, threshold: float, label_count: int, min_labels: int = 0, by_decoder: bool = False) -> Decision:
        return cls((threshold,) * label_count, min_labels, by_decoder=by_decoder)

    def __call__(
        self,
        scores: np.ndarray,
        decoded: np.ndarray | None = None,
        shortlist: np.ndarray | None = None,
        choices: Choices | None = None,
        allowed: np.ndarray | None = None,
    ) -> np.ndarray:
        """Chooses labels: booleans in the shape of `scores`, whose columns are all labels or the `shortlist`.

        `allowed` marks the labels that may be given. No other label takes the place of one that may not, but among
        the `max_labels` best.
        """
        scores, columns = scores.astype(np.float32, copy=False), slice(None) if shortlist is None else shortlist
        passed = decoded if self.by_decoder else scores >= self._thresholds[columns]  # In float32, as in the export.
        assert passed is not None
        if choices:
            passed = choices.applied(passed, forces=not self.suggests)
        if self.min_labels and not self.by_decoder:
            rows = np.flatnonzero(passed.sum(axis=1) < self.min_labels)
            possible = choices.possible[rows] if choices else np.True_
            passed[rows] = highest(scores[rows] + 2.0 * passed[rows] + 2.0 * possible, self.min_labels) & possible
        if allowed is not None:
            passed = passed & allowed[columns]
        return passed & highest(np.where(passed, scores, -1), self.max_labels) if self.max_labels else passed

    @property
    def further_keys(self) -> list[str]:
        return ["suggested"] * bool(self.suggests) + ["sure"] * bool(self.sure)

    @cached_property
    def _thresholds(self) -> np.ndarray:
        return np.array(self.thresholds, np.float32)


def row_confidence(scores: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """Computes the chance that all of a row's labels are right, as if they were independent, `[rows]`."""
    return np.where(predicted, scores, 1 - scores).prod(axis=1, dtype=float)
