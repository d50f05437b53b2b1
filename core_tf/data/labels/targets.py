"""What is known of each row's labels: yes, no, or unjudged."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from core_tf.data.examples import Example, unjudged_sets

UNJUDGED = -1
_MOST_WEIGHT = 10  # More would let a handful of rows decide each step.


@dataclass(frozen=True, eq=False)
class Targets:
    """Holds each yes in a sparse `[rows, labels]` matrix. A student's holds its teacher's probabilities.

    Any other pair is a no, unless the row's set in `unjudged` has that label. The rows of a file share one set, so
    memory does not grow with the rows times the labels.
    """

    matrix: sparse.csr_matrix
    unjudged: sparse.csr_matrix  # `[sets, labels]`
    sets: np.ndarray  # `[rows]`: each row's set, which has none of its yeses.

    @classmethod
    def of(cls, examples: Sequence[Example], names: Sequence[str]) -> Targets:
        """Gives a column to each of `names`. Any other label is left out."""
        columns = {name: column for column, name in enumerate(names)}

        def marks(rows: Iterable[Iterable[str]]) -> sparse.csr_matrix:
            places = [sorted({columns[name] for name in row if name in columns}) for row in rows]
            flat, ends = np.fromiter(itertools.chain(*places), np.int64), np.cumsum([0, *map(len, places)])
            return sparse.csr_matrix((np.ones(len(flat), np.int8), flat, ends), (len(places), len(names)))

        sets, numbers = unjudged_sets(examples)
        return cls(marks(row.labels for row in examples), marks(sets), np.array(numbers, int))

    @classmethod
    def all_judged(cls, matrix: sparse.csr_matrix) -> Targets:
        return cls(matrix, sparse.csr_matrix((1, matrix.shape[1]), dtype=np.int8), np.zeros(matrix.shape[0], int))

    @classmethod
    def from_array(cls, values: np.ndarray) -> Targets:
        """Undoes `to_array`."""
        yes, unjudged = (sparse.csr_matrix(np.equal(values, mark), dtype=np.int8) for mark in (1, UNJUDGED))
        return cls(yes, unjudged, np.arange(len(values)))

    @classmethod
    def stack(cls, parts: Sequence[Targets]) -> Targets:
        starts = np.cumsum([0, *(part.unjudged.shape[0] for part in parts)])
        return cls(
            sparse.vstack([part.matrix for part in parts], "csr"),
            sparse.vstack([part.unjudged for part in parts], "csr"),
            np.concatenate([part.sets + start for part, start in zip(parts, starts)]),
        )

    def __len__(self) -> int:
        return self.matrix.shape[0]

    def __getitem__(self, rows: np.ndarray | slice) -> Targets:
        return Targets(self.matrix[rows], self.unjudged, self.sets[rows])

    def columns(self, labels: np.ndarray) -> Targets:
        return Targets(self.matrix[:, labels], self.unjudged[:, labels], self.sets)

    @property
    def label_count(self) -> int:
        return self.matrix.shape[1]

    def to_array(self) -> np.ndarray:
        """Makes the rows dense, with 1, 0 and `UNJUDGED`, as a loss takes them one batch at a time."""
        return self.matrix.toarray() + UNJUDGED * self.unjudged[self.sets].toarray()

    @property
    def truth(self) -> np.ndarray:
        """Marks each yes, `[rows, labels]`. This and `judged` are dense, so they are for few labels or few rows."""
        return self.to_array() == 1

    @property
    def judged(self) -> np.ndarray:
        """Marks each yes and each no, `[rows, labels]`."""
        return self.to_array() != UNJUDGED

    def at(self, labels: np.ndarray) -> np.ndarray:
        """Gives each row's values for its own `labels`, `[rows, width]`."""
        yes = self.matrix[np.arange(len(self))[:, None], labels].toarray()
        return yes + UNJUDGED * self.unjudged[self.sets[:, None], labels].toarray()

    def judged_among(self, marks: sparse.spmatrix) -> sparse.csr_array:
        """Keeps those marked pairs, `[rows, labels]`, that were judged."""
        rows, labels = marks.nonzero()
        is_open = np.ravel(self.unjudged[self.sets[rows], labels]) > 0 if len(rows) else rows > 0
        return sparse.csr_array((~is_open[~is_open], (rows[~is_open], labels[~is_open])), marks.shape)

    def rows_of_labels(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields, for each label, the rows that have it, and those together with the rows that leave it unjudged."""
        for yes, sets in zip(self.matrix.T.tocsr(), self.unjudged.T.tocsr()):
            left_open = np.flatnonzero(np.isin(self.sets, sets.indices)) if sets.nnz else sets.indices
            yield yes.indices, np.concatenate([yes.indices, left_open])

    def true_labels(self, without: np.ndarray) -> np.ndarray:
        """Lists each row's true labels but those in its row of `without`: `[rows, most]`, padded with -1."""
        rows, labels = (self.matrix == 1).nonzero()
        kept = (without[rows] != labels[:, None]).all(axis=1)
        rows, labels = rows[kept], labels[kept]
        places = np.arange(len(rows)) - np.searchsorted(rows, rows)
        listed = np.full((len(self), places.max(initial=-1) + 1), -1)
        listed[rows, places] = labels
        return listed

    def row_sizes(self) -> np.ndarray:
        """Counts each row's judged labels."""
        return self.label_count - self.unjudged.getnnz(axis=1).astype(np.int64)[self.sets]

    def counts(self) -> tuple[np.ndarray, np.ndarray]:
        """Counts, for each label, the rows that have it and the rows on which it was judged."""
        unjudged = np.bincount(self.sets, minlength=self.unjudged.shape[0]) @ self.unjudged
        return (self.matrix == 1).getnnz(axis=0).astype(np.int64), len(self) - unjudged


def judged_weights(judged: np.ndarray | int, rows: int) -> np.ndarray:
    """Weighs the `judged` rows of each label up, so that it has the say in a loss that all `rows` would give it."""
    return np.clip(rows / np.maximum(judged, 1), 1, _MOST_WEIGHT).astype(np.float32)
