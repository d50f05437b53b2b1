"""Holds scores and answers to the labels' structure. `export/graph_rule.py` says the same in TensorFlow's ops."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from core_tf.data.labels.structure import Structure

NO_GROUP = -1


class Choices(NamedTuple):
    """What the structure leaves to a rule, for some texts. The arrays have the shape of their scores."""

    forced: np.ndarray  # The best label of each group that always gives one.
    possible: np.ndarray  # Every label but a group's others, and their descendants.
    parent_cells: np.ndarray  # The flat index of each label's parent, or of itself if it has none.
    depth: int

    def applied(self, passed: np.ndarray) -> np.ndarray:
        """Turns the labels that passed a rule into an answer that keeps the structure."""
        given = (passed | self.forced) & self.possible
        for _ in range(self.depth):
            given.put(self.parent_cells[given], True)
        return given


@dataclass(frozen=True)
class Constraints:
    """A `Structure` by the labels' indexes. It is empty for a flat list of labels."""

    parents: tuple[int, ...] = ()  # For each label: a lower index, or its own if it has no parent.
    groups: tuple[int, ...] = ()  # For each label: the index of its group, or `NO_GROUP`.
    rounds: tuple[int, ...] = ()  # For each group: when it is decided. Ancestors' groups come first.
    required: tuple[bool, ...] = ()  # For each group: whether it always gives a label.

    def __post_init__(self) -> None:
        is_tree = all(0 <= parent <= label for label, parent in enumerate(self.parents))
        has_groups = all(NO_GROUP <= group < len(self.rounds) for group in self.groups)
        if not (is_tree and has_groups and len(self.parents) == len(self.groups)):
            raise ValueError("the labels' structure is impossible")

    @classmethod
    def of(cls, structure: Structure, labels: Sequence[str]) -> Constraints:
        if not structure:
            return cls()
        rounds, places = structure.rounds(), {label: index for index, label in enumerate(labels)}
        groups = {group: index for index, group in enumerate(rounds)}
        return cls(
            parents=tuple(places[structure.parents.get(label, label)] for label in labels),
            groups=tuple(groups.get(structure.groups.get(label, ""), NO_GROUP) for label in labels),
            rounds=tuple(rounds.values()),
            required=tuple(group in structure.required for group in groups),
        )

    def __bool__(self) -> bool:
        return bool(self.parents)

    @cached_property
    def lineages(self) -> np.ndarray:
        """Each label, its parent, and so on up to its root, which then repeats: `[labels, depth + 1]`."""
        parents, lines = np.array(self.parents, int), [np.arange(len(self.parents))]
        while (parents[lines[-1]] != lines[-1]).any():
            lines.append(parents[lines[-1]])
        return np.stack(lines, axis=1)

    @property
    def depth(self) -> int:
        return self.lineages.shape[1] - 1

    @property
    def levels(self) -> np.ndarray:
        """The number of each label's ancestors."""
        return (self.lineages[:, 1:] != self.lineages[:, :-1]).sum(axis=1)

    @cached_property
    def members_by_round(self) -> list[np.ndarray]:
        """Marks, for each round, the labels whose groups it decides."""
        rounds = np.array([*self.rounds, -1])[np.array(self.groups, int)]
        return [rounds == number for number in range(max(self.rounds, default=-1) + 1)]

    def raised(self, scores: np.ndarray, shortlist: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray | None]:
        """Lifts each label's score to that of its best descendant. A shortlist makes room for ancestors."""
        if not self:
            return scores, shortlist
        if shortlist is None:
            by_label = scores.T.copy()
            for child, parent in reversed(list(enumerate(self.parents))):
                np.maximum(by_label[parent], by_label[child], out=by_label[parent])
            return by_label.T.copy(), None
        labels = self.lineages[shortlist].reshape(len(scores), -1)
        return best_distinct(np.repeat(scores, self.depth + 1, axis=1), labels, shortlist.shape[1])

    def choices(self, scores: np.ndarray, shortlist: np.ndarray | None = None) -> Choices | None:
        """Picks each group's best label, from scores that were `raised`. Gives None for a flat list of labels."""
        if not self:
            return None
        labels = np.broadcast_to(np.arange(scores.shape[1]), scores.shape) if shortlist is None else shortlist
        parent_cells, groups = self._parent_cells(labels), np.array(self.groups)
        forced, possible = np.zeros(scores.shape, bool), np.ones(scores.shape, bool)
        for members in self.members_by_round:
            rows, places = np.nonzero(members[labels] & possible)
            own = labels[rows, places]
            order = np.lexsort((own, -scores[rows, places]))
            best = order[np.unique((rows * len(self.rounds) + groups[own])[order], return_index=True)[1]]
            possible[rows, places] = False
            possible[rows[best], places[best]] = True
            forced[rows[best], places[best]] = np.array(self.required)[groups[own[best]]]
            for _ in range(self.depth):
                possible &= possible.take(parent_cells)
        return Choices(forced, possible, parent_cells, self.depth)

    def _parent_cells(self, labels: np.ndarray) -> np.ndarray:
        starts = np.arange(len(labels))[:, None] * len(self.parents)
        keys = (starts + labels).ravel()
        order = np.argsort(keys, kind="stable")
        return order[np.searchsorted(keys[order], starts + self.lineages[labels, min(self.depth, 1)])]


FLAT = Constraints()


def best_distinct(scores: np.ndarray, labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Keeps each row's `count` best labels, each once and with its highest score. Of equal ones, the lowest wins."""

    def in_order(*keys: np.ndarray) -> list[np.ndarray]:
        order = np.lexsort(keys[::-1])
        return [np.take_along_axis(values, order, axis=1) for values in (scores, labels)]

    scores, labels = in_order(labels, -scores)
    scores, labels = in_order(np.diff(labels, prepend=-1) == 0, -scores)
    return scores[:, :count], labels[:, :count].astype(np.int32)
