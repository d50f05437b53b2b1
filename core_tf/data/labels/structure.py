"""How labels depend on each other: a child implies its parent, and a group gives at most one of its labels."""

from __future__ import annotations

import dataclasses
import graphlib
import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from core_tf.data.examples import Example, unjudged_sets, with_names
from core_tf.errors import UserError

log = logging.getLogger(__name__)
_MOST_CONTRADICTING = 0.1  # Of the rows that have a label of a group. With more, the group is wrong, and not the rows.


@dataclass(frozen=True)
class Structure:
    """Names each label's parent and group, if it has one."""

    parents: dict[str, str] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)
    required: Sequence[str] = ()  # The groups of which every training row has a label, and so every answer.
    is_evident: bool = False  # Nobody declared the groups: the rows showed them.

    def __bool__(self) -> bool:
        return bool(self.parents or self.groups)

    def ancestors(self, label: str) -> list[str]:
        """Lists the label's parent, that one's parent, and so on."""
        line = [label]
        while parent := self.parents.get(line[-1]):
            if parent in line:
                cycle = " has the parent ".join(map(repr, [*line[line.index(parent) :], parent]))
                raise UserError(f"The parents in --labels form a cycle: {cycle}. Remove one of those parents.")
            line.append(parent)
        return line[1:]

    def rounds(self) -> dict[str, int]:
        """Numbers the groups, so that each comes after the groups of its labels' ancestors."""
        before: dict[str, set[str]] = defaultdict(set)
        for label, group in self.groups.items():
            before[group].update(self.groups[other] for other in self.ancestors(label) if other in self.groups)
        rounds: dict[str, int] = {}
        try:
            for group in graphlib.TopologicalSorter(before).static_order():
                rounds[group] = max((rounds[other] + 1 for other in before[group]), default=0)
        except graphlib.CycleError as error:
            raise UserError(
                f"In --labels, the group {error.args[1][0]!r} lies both above and below itself in the tree. A child "
                "implies its ancestors, and a group gives only one label, so move the ancestor or the child out of it."
            ) from error
        return rounds

    def check(self, labels: Collection[str]) -> None:
        """Refuses a cycle, a parent that is not among `labels`, and groups that the tree contradicts."""
        for child, parent in self.parents.items():
            if parent not in labels:
                raise UserError(
                    f"{child!r} has the parent {parent!r}, which is neither in --labels nor on any row. Correct that "
                    "name, or add it to --labels."
                )
            self.ancestors(child)
        self.rounds()

    def renamed(self, label_map: Mapping[str, str | None]) -> Structure:
        """Follows a label map. A dropped label's children go to its parent. New rows must show evident groups anew."""

        def new(name: str) -> str | None:
            return label_map.get(name, name)

        def by_new_name(values: Mapping[str, str | None], kind: str) -> dict[str, str]:
            found = defaultdict(set)
            for label, value in values.items():
                if value and (name := new(label)) and (name == label or name not in values or new(name) != name):
                    found[name].add(value)
            for name in (name for name, own in found.items() if len(own) > 1):
                log.warning(
                    "The labels merged into %r differ in their %s, so it has none. --labels sets it.", name, kind
                )
            return {name: own.pop() for name, own in found.items() if len(own) == 1}

        parents = {
            child: next((name for name in map(new, self.ancestors(child)) if name not in (None, new(child))), None)
            for child in self.parents
        }
        return Structure(by_new_name(parents, "parent"), by_new_name({} if self.is_evident else self.groups, "group"))

    def overridden(self, other: Structure, labels: Collection[str]) -> Structure:
        """Takes from `other` what it says of `labels`, also where that is nothing."""
        parents, groups = (
            {**{name: value for name, value in own.items() if name not in labels}, **new}
            for own, new in ((self.parents, other.parents), (self.groups, other.groups))
        )
        return Structure(parents, groups)

    def with_ancestors(self, labels: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for label in labels for name in (label, *self.ancestors(label))))

    def possible_part(self, labels: Iterable[str]) -> tuple[str, ...]:
        """Takes labels with their ancestors, in the given order, but for those that would share a group."""
        kept: tuple[str, ...] = ()
        for label in labels:
            tried = self.with_ancestors([*kept, label])
            groups = [self.groups[name] for name in tried if name in self.groups]
            kept = tried if len(set(groups)) == len(groups) else kept
        return kept

    def completed(self, examples: Sequence[Example]) -> Sequence[Example]:
        """Gives each row its labels' ancestors. Those of an unjudged label are unjudged too, unless they are a yes."""
        return with_names(examples, self.with_ancestors) if self.parents else examples

    def settled(self, examples: Sequence[Example], split: str) -> Sequence[Example]:
        """Completes the rows, and says what contradicts the structure. Labels that share a group become unjudged."""
        rows = list(self.completed(examples))
        if count := sum(len(row.labels) > len(set(given.labels)) for row, given in zip(rows, examples)):
            log.info("%d %s rows have a label without its parent, and get that too.", count, split)
        by_group: dict[str, dict[int, list[str]]] = defaultdict(lambda: defaultdict(list))
        for index, row in enumerate(rows):
            for label in filter(self.groups.__contains__, row.labels):
                by_group[self.groups[label]][index].append(label)
        for group, having in by_group.items():
            if not (several := {index: labels for index, labels in having.items() if len(labels) > 1}):
                continue
            problem = (
                f"{len(several):,} {split} rows have more than one label of the group {group!r}, such as "
                + ", ".join(f"row {rows[index].id} ({' and '.join(several[index])})" for index in list(several)[:3])
            )
            if len(several) > _MOST_CONTRADICTING * len(having):
                raise UserError(f"{problem}. Correct the rows, or take those labels out of the group in --labels.")
            log.warning("%s. Those labels count as unjudged there.", problem)
            for index, labels in several.items():
                row = rows[index]
                doubtful = [name for name in row.labels if set(labels) & {name, *self.ancestors(name)}]
                kept = tuple(name for name in row.labels if name not in doubtful)
                rows[index] = row._replace(labels=kept, unjudged=(*row.unjudged, *doubtful))
        return rows

    def with_required_groups(self, examples: Sequence[Example]) -> Structure:
        """Finds the groups of which every row has a label. A row that leaves that open has no say."""
        shown = {self.groups.get(label) for example in examples for label in example.labels}
        required = shown & set(self.groups.values())
        sets, numbers = unjudged_sets(examples)
        left_open = [set(map(self.groups.get, own)) for own in sets]
        for example, number in zip(examples, numbers):
            required &= left_open[number].union(map(self.groups.get, example.labels))
        return dataclasses.replace(self, required=sorted(filter(None, required)))
