"""Holds scores and answers to the labels' structure. `export/graph_rule.py` says the same in TensorFlow's ops."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from core_tf.data.labels.label_set import LabelSet
from core_tf.evaluation.selection import best_distinct, highest

NO_GROUP = -1
_SCORES_AT_ONCE = 2_000_000
Scores = tuple[np.ndarray, "np.ndarray | None"]  # With their shortlist, if there is one.


class Choices(NamedTuple):
    """What the structure leaves to a rule, for some texts. The arrays have the shape of their scores."""

    forced: np.ndarray  # The best label of each group that always gives one.
    possible: np.ndarray  # Every label but a group's others, and their descendants.
    parent_cells: np.ndarray  # The flat index of each label's parent, or of itself if it has none.
    depth: int

    def applied(self, passed: np.ndarray, forces: bool = True) -> np.ndarray:
        """Turns the labels that passed a rule into an answer that keeps the structure."""
        given = (passed | (self.forced & forces)) & self.possible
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
    ancestors_weight: float = 0.5  # See `consistent`.
    are_groups_evident: bool = False  # Nobody declared them, so they yield to a caller's own rule.

    def __post_init__(self) -> None:
        is_tree = all(0 <= parent <= label for label, parent in enumerate(self.parents))
        has_groups = all(NO_GROUP <= group < len(self.rounds) for group in self.groups)
        if not (is_tree and has_groups and len(self.parents) == len(self.groups)):
            raise ValueError("the labels' structure is impossible")

    @classmethod
    def of(cls, label_set: LabelSet) -> Constraints:
        structure, labels = label_set.structure, label_set.names
        if not structure:
            return cls()
        rounds, places = structure.rounds(), {label: index for index, label in enumerate(labels)}
        groups = {group: index for index, group in enumerate(rounds)}
        return cls(
            parents=tuple(places[structure.parents.get(label, label)] for label in labels),
            groups=tuple(groups.get(structure.groups.get(label, ""), NO_GROUP) for label in labels),
            rounds=tuple(rounds.values()),
            required=tuple(group in structure.required for group in groups),
            are_groups_evident=structure.is_evident,
            # By its name alone, a broad parent scores low where its child is evident, and must not pull that down.
            ancestors_weight=cls.ancestors_weight if any(label_set.counts.values()) else 0.0,
        )

    @cached_property
    def for_callers_rule(self) -> Constraints:
        """The constraints under `top_k` or a given threshold."""
        if not self.are_groups_evident:
            return self
        return dataclasses.replace(self, groups=(NO_GROUP,) * len(self.groups), rounds=(), required=())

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

    def consistent(self, scores: np.ndarray, shortlist: np.ndarray | None = None) -> Scores:
        """Moves scores so that no child is above its parent. A shortlist makes room for ancestors.

        A label's score lies between the highest of its own and its descendants', and the lowest of its own and its
        ancestors'. Either would do, but their mean is nearer to the truth.
        """
        if not self.depth or not len(scores):
            return scores, shortlist
        if shortlist is None:
            return self._between(scores), None
        parts, step = [], max(_SCORES_AT_ONCE // len(self.parents), 1)
        for rows in (slice(start, start + step) for start in range(0, len(scores), step)):
            dense = np.zeros((len(scores[rows]), len(self.parents)), np.float32)
            np.put_along_axis(dense, shortlist[rows], scores[rows], axis=1)
            dense = self._between(dense)
            labels = np.nonzero(highest(dense, shortlist.shape[1]))[1].reshape(len(dense), -1)
            parts.append(best_distinct(np.take_along_axis(dense, labels, axis=1), labels, shortlist.shape[1]))
        return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])

    def _between(self, scores: np.ndarray) -> np.ndarray:
        high, low = scores.astype(np.float32), scores.astype(np.float32)
        for children, parents in self._children_by_level:
            low[:, children] = np.minimum(low[:, children], low[:, parents])
        for children, parents in reversed(self._children_by_level):
            own, starts = np.unique(parents, return_index=True)
            high[:, own] = np.maximum(high[:, own], np.maximum.reduceat(high[:, children], starts, axis=1))
        return high * (1 - self.ancestors_weight) + low * self.ancestors_weight

    @cached_property
    def _children_by_level(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Gives each level's labels below the roots, with siblings side by side, and their parents."""
        parents = np.array(self.parents)
        order = np.argsort(parents, kind="stable")
        levels = (order[self.levels[order] == level] for level in range(1, self.depth + 1))
        return [(children, parents[children]) for children in levels]

    def choices(self, scores: np.ndarray, shortlist: np.ndarray | None = None) -> Choices | None:
        """Picks each group's best label, from scores that are `consistent`. Gives None for a flat list of labels."""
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
