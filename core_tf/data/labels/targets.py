"""What is known of each row's labels: yes, no, or unjudged."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from core_tf.data.examples import Example

UNJUDGED = -1
_MOST_WEIGHT = 10  # More would let a handful of rows decide each step.


@dataclass(frozen=True, eq=False)
class Targets:
    """Holds a sparse `[rows, labels]` matrix: 1 is yes, `UNJUDGED` is not known, and an absent entry is no.

    A student trains on its teacher's probabilities, which lie in between.
    """

    matrix: sparse.csr_matrix

    @classmethod
    def of(cls, examples: Sequence[Example], names: Sequence[str]) -> Targets:
        """Gives a column to each of `names`. Any other label is left out."""
        columns = {name: column for column, name in enumerate(names)}
        rows = [_entries(example, columns) for example in examples]
        values = np.array([value for row in rows for value in row.values()], np.int8)
        places = np.array([column for row in rows for column in row], np.int64)
        return cls(sparse.csr_matrix((values, places, np.cumsum([0, *map(len, rows)])), (len(rows), len(names))))

    @classmethod
    def from_array(cls, values: np.ndarray) -> Targets:
        return cls(sparse.csr_matrix(np.asarray(values, np.int8)))

    @classmethod
    def stack(cls, parts: Iterable[Targets]) -> Targets:
        return cls(sparse.vstack([part.matrix for part in parts], "csr"))

    def __len__(self) -> int:
        return self.matrix.shape[0]

    def __getitem__(self, rows: np.ndarray) -> Targets:
        return Targets(self.matrix[rows])

    @property
    def label_count(self) -> int:
        return self.matrix.shape[1]

    def to_array(self) -> np.ndarray:
        """Makes the rows dense, as a loss takes them. Training does so for one batch at a time."""
        return self.matrix.toarray()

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
        return self.matrix[np.arange(len(self))[:, None], labels].toarray()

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
        return self.label_count - (self.matrix == UNJUDGED).getnnz(axis=1).astype(np.int64)

    def counts(self) -> tuple[np.ndarray, np.ndarray]:
        """Counts, for each label, the rows that have it and the rows on which it was judged."""
        yes, unjudged = ((self.matrix == value).getnnz(axis=0) for value in (1, UNJUDGED))
        return yes.astype(np.int64), len(self) - unjudged.astype(np.int64)


def judged_weights(judged: np.ndarray | int, rows: int) -> np.ndarray:
    """Weighs the `judged` rows of each label up, so that it has the say in a loss that all `rows` would give it."""
    return np.clip(rows / np.maximum(judged, 1), 1, _MOST_WEIGHT).astype(np.float32)


def _entries(example: Example, columns: Mapping[str, int]) -> dict[int, int]:
    values = {**dict.fromkeys(example.unjudged, UNJUDGED), **dict.fromkeys(example.labels, 1)}
    return {columns[name]: value for name, value in values.items() if name in columns}
