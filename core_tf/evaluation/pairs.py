"""Scores beside the truth, in a form whose size does not depend on the number of labels."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from core_tf.data.labels.targets import UNJUDGED, Targets

if TYPE_CHECKING:
    from core_tf.answers.constraints import Choices, Constraints
    from core_tf.answers.decision import Decision


@dataclass(frozen=True, eq=False)
class Pairs:
    """Pairs of a row and a label, which every metric and rule reads. Each array is `[rows, width]`.

    Without a shortlist there is a column for each label. With one, a row's shortlist comes first, then its true labels
    that the shortlist missed, which score 0, then padding, which is not judged. A pair that is not here scores 0 too,
    and is not true.
    """

    targets: Targets
    labels: np.ndarray  # The index of each pair's label.
    scores: np.ndarray
    truth: np.ndarray
    judged: np.ndarray  # Where this is False, so is `truth`.
    scored: int  # The number of columns that the model scored.
    constraints: Constraints | None = None  # The scores are `consistent` with them already.

    @classmethod
    def of(
        cls,
        targets: Targets,
        scores: np.ndarray,
        shortlist: np.ndarray | None = None,
        constraints: Constraints | None = None,
    ) -> Pairs:
        scored = scores.shape[1]
        if shortlist is None:
            labels, values = np.broadcast_to(np.arange(scored), scores.shape), targets.to_array()
        else:
            missed = targets.true_labels(without=shortlist)
            labels = np.hstack([shortlist, missed.clip(0)])
            values = np.hstack([targets.at(shortlist), np.where(missed < 0, UNJUDGED, 1)])
            scores = np.pad(scores, [(0, 0), (0, missed.shape[1])])
        return cls(targets, labels, scores, values == 1, values != UNJUDGED, scored, constraints)

    @classmethod
    def from_arrays(cls, truth: np.ndarray, scores: np.ndarray, judged: np.ndarray | bool = True) -> Pairs:
        """Takes `[rows, labels]`."""
        return cls.of(Targets.from_array(np.where(judged, truth, UNJUDGED)), scores)

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: np.ndarray) -> Pairs:
        arrays = self.labels[rows], self.scores[rows], self.truth[rows], self.judged[rows]
        return Pairs(self.targets[rows], *arrays, self.scored, self.constraints)

    @property
    def label_count(self) -> int:
        return self.targets.label_count

    @property
    def is_padding(self) -> np.ndarray:
        return ~self.judged & (np.arange(self.judged.shape[1]) >= self.scored)

    def given(self, predicted: np.ndarray) -> np.ndarray:
        """Marks the judged pairs among those that a model `predicted`, `[rows, scored]`."""
        return np.pad(predicted, [(0, 0), (0, self.labels.shape[1] - self.scored)]) & self.judged

    def predicted_by(self, rule: Decision, decoded: np.ndarray | None = None) -> np.ndarray:
        """Gives what a model with that rule would answer, `[rows, scored]`."""
        return rule(self.scores[:, : self.scored], decoded, self.labels[:, : self.scored], self.choices)

    @cached_property
    def choices(self) -> Choices | None:
        if not self.constraints:
            return None
        return self.constraints.choices(self.scores[:, : self.scored], self.labels[:, : self.scored])

    def given_by(self, rule: Decision) -> np.ndarray:
        return self.given(self.predicted_by(rule))

    def as_matrix(self, values: np.ndarray) -> sparse.csr_array:
        return as_matrix(values, self.labels, self.label_count)

    def by_label(self, marks: np.ndarray) -> np.ndarray:
        """Counts each label's marked pairs, `[labels]`."""
        return np.bincount(self.labels[marks], minlength=self.label_count)


def as_matrix(values: np.ndarray, labels: np.ndarray, label_count: int) -> sparse.csr_array:
    """Puts values, `[rows, width]`, in the columns of their `labels` in a sparse `[rows, label_count]`."""
    rows, places = np.nonzero(values)
    return sparse.csr_array((values[rows, places], (rows, labels[rows, places])), (len(values), label_count))
