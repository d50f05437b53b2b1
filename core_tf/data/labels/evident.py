"""Finds the structure that a file's labels evidently have, for `inspect` to point out."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import permutations
from typing import Any

from core_tf.data.examples import Example

_PATH = re.compile(r"(.*\w)\s*(?:/|::?|>|\.(?=[^\W\d]))\s*[^/:>.]+")  # `area/ui`, `Billing > Refund`, `cs.AI`.
_MOST_LABELS = 200  # The most frequent; the others have too few rows to show anything.
_LEAST_EXPECTED = 8  # Were two labels independent, this many expected meetings would all fail 3 times in 10,000.
_LEAST_ROWS = 10
_LEAST_SHARE = 0.2  # Of the rows, in a group. Among many labels, some two rare ones always stay apart.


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
    partly_judged = {label for example in examples for label in example.unjudged}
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
