"""The structure that rows show: what is sure enough for training to take, and what `inspect` only points out."""

from __future__ import annotations

import dataclasses
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import permutations
from typing import Any

from core_tf.data.examples import Example, count_unjudged
from core_tf.data.labels.structure import Structure
from core_tf.data.reading.label_cells import SQL_NULLS, clean_name
from core_tf.data.reading.table import as_text

_PATH = re.compile(r"(.*\w)\s*(?:/|::?|>|\.(?=[^\W\d]))\s*[^/:>.]+")  # `area/ui`, `Billing > Refund`, `cs.AI`.
_MOST_LABELS = 200  # The most frequent; the others have too few rows to show anything.
_LEAST_EXPECTED = 8  # Were two labels independent, this many expected meetings would all fail 3 times in 10,000.
_LEAST_ROWS = 10
_LEAST_SHARE = 0.2  # Of the rows, in a group. Among many labels, some two rare ones always stay apart.
_ARROW = re.compile(r"(.*?[^\s>-])\s*(?:-?>+|»|›|→)\s*(?![\s\d=$])[^>»›→]+")  # Not `age > 50`.
_STEP = re.compile(r"(.*\w)\s*(?:::|/)\s*[^/:]+")
_LEVEL_NAME = re.compile(r"(?i)sub(?!ject)|level|tier|^l\d|child")
_ROWS_FOR_ONE_CHOICE = 20


def with_evident(
    structure: Structure, examples: Sequence[Example], names: Collection[str], may_group: bool = True
) -> Structure:
    """Adds the parents that names such as `Billing > Refund` spell out, and a group for each level with one choice."""
    paths = {name: parent for name, parent in path_parents(examples, names).items() if name not in structure.parents}
    structure = dataclasses.replace(structure, parents={**structure.parents, **paths})
    levels = {name: f"level {len(structure.ancestors(name)) + 1}" for name in [*names, *structure.parents.values()]}
    rows = [[levels.get(name) for name in row.labels] for row in structure.completed(examples)]
    has_one_each = all(0 < len(own) == len(set(own)) for own in rows) and len(rows) >= _ROWS_FOR_ONE_CHOICE
    # Where rows leave labels unjudged, a second one may be among those.
    if structure.groups or not (may_group and has_one_each) or len(levels) < 2 or all(row.unjudged for row in examples):
        return structure
    return dataclasses.replace(structure, groups=levels, is_evident=True)


def path_parents(examples: Sequence[Example], names: Collection[str]) -> dict[str, str]:
    """Reads names as paths. A slash is common within names, so it only counts where each row has one such path."""

    def parents_by(pattern: re.Pattern[str]) -> dict[str, str]:
        found = {}
        for name in names:
            while "://" not in name and len(name) < 1000 and (match := pattern.fullmatch(name)):
                found[name] = match[1].strip()
                name = found[name]
        return found

    steps = parents_by(_STEP)
    are_paths = all(name.startswith("/") for name in set(names) - {*steps, *steps.values()})
    is_sure = all("::" in name for name in steps) or all(len(set(row.labels) & steps.keys()) < 2 for row in examples)
    return parents_by(_ARROW) or (steps if are_paths and is_sure and len(set(steps.values())) < len(steps) else {})


def are_levels(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> bool:
    """Whether columns of single names are a tree: by their names, or since each name fixes the one before it."""
    if not 1 < len(set(columns)) == len(columns):
        return False
    paths = {tuple(as_text(cell).strip() for cell in cells) for cells in rows}
    if any(re.search(r"[|;]|^\[", name) or name in ("0", "1") for path in paths for name in path):
        return False
    pairs = {path[:2] for path in paths if all(path[:2])}
    parents, children = ({pair[side] for pair in pairs} for side in (0, 1))
    fixes = 1.5 * len(parents) <= len(pairs) <= min(1.5 * len(children), len(rows) / 3) and not parents & children
    return all(map(_LEVEL_NAME.search, columns[1:])) or (bool(pairs) and fixes)


def as_path(cells: Sequence[Any]) -> str:
    """Names a label by all its levels, so that an `Other` under each parent stays apart."""
    return " > ".join(name for cell in cells if (name := clean_name(as_text(cell))) and name not in SQL_NULLS)


def evident_structure(examples: Sequence[Example], counts: Mapping[str, int]) -> dict[str, Any]:
    """Lists names that share a prefix, labels that always come with another, and labels that never meet."""
    frequent = dict(list(counts.items())[:_MOST_LABELS])
    rows = [{label for label in example.labels if label in frequent} for example in examples]
    meetings = Counter(pair for labels in rows for pair in permutations(labels, 2))
    return {
        "prefixes": _prefixes(counts),
        "parents": _parents(frequent, meetings, len(rows)),
        "groups": [
            {"labels": group, "on_every_row": sum(map(counts.__getitem__, group)) == len(rows)}
            for group in _groups(frequent, meetings, examples)
        ],
    }


def _prefixes(labels: Mapping[str, int]) -> dict[str, list[str]]:
    below = defaultdict(list)
    for label in labels:
        if match := _PATH.fullmatch(label):
            below[match[1]].append(label)
    return {prefix: names for prefix, names in below.items() if len(names) > 1 or prefix in labels}


def _parents(counts: Mapping[str, int], meetings: Counter[tuple[str, str]], rows: int) -> dict[str, str]:
    """Gives a label the rarest other one that is on all its rows, if chance would hardly have done that."""
    return {
        child: parent
        for parent, size in counts.items()  # The rarest comes last, and wins.
        for child, count in counts.items()
        if _LEAST_ROWS <= count == meetings[child, parent] < size and count * (1 - size / rows) >= _LEAST_EXPECTED
    }


def _groups(
    counts: Mapping[str, int], meetings: Counter[tuple[str, str]], examples: Sequence[Example]
) -> list[list[str]]:
    """Gathers labels that never meet, the most frequent first. Each must have been expected to meet the others."""
    groups: list[list[str]] = []
    partly_judged = count_unjudged(examples)
    left = [label for label in counts if label not in partly_judged]
    while left:
        group = [left.pop(0)]
        for label in left:
            expected = counts[label] * sum(map(counts.__getitem__, group)) / len(examples)
            is_apart = not any(meetings[label, member] for member in group)
            # Once a group is evident, a label that fills its gaps exactly belongs to it, however rare.
            fills = len(group) > 1 and counts[label] + sum(map(counts.__getitem__, group)) == len(examples)
            if is_apart and (expected >= _LEAST_EXPECTED or fills):
                group.append(label)
        left = [label for label in left if label not in group]
        groups += [group] * (len(group) > 1 and sum(map(counts.__getitem__, group)) >= _LEAST_SHARE * len(examples))
    return groups
