"""The unit of data that every reader gives."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple


class Example(NamedTuple):
    """One row of a data file."""

    id: str | int  # The file's own id, else the row's number, from 1.
    text: str
    labels: tuple[str, ...] = ()
    split_key: str | None = None  # The cell of the group column, when rows are held out by one.
    cells: tuple[Any, ...] = ()  # The row as the file has it, when the output is to repeat it.
    unjudged: tuple[str, ...] = ()  # Labels that nobody judged for this row. Any other label that it lacks is a "no".
    date: str | None = None  # Of its creation, in UTC and ISO 8601, so that dates sort as texts do.


def unjudged_sets(examples: Iterable[Example]) -> tuple[list[tuple[str, ...]], list[int]]:
    """Gives the tuples of unjudged labels, and each row's index among them.

    The rows of a file share one tuple, which may hold thousands of names. So it is known by its identity, and
    whatever changes such tuples keeps them shared.
    """
    found: dict[int, tuple[int, tuple[str, ...]]] = {}
    numbers = [found.setdefault(id(row.unjudged), (len(found), row.unjudged))[0] for row in examples]
    return [own for _, own in found.values()], numbers


def with_names(
    examples: Sequence[Example], change: Callable[[Sequence[str]], Iterable[str]] = tuple, unjudged: Iterable[str] = ()
) -> list[Example]:
    """Changes the names of each row's labels and unjudged labels, and adds further `unjudged` ones. A yes wins."""
    sets, numbers = unjudged_sets(examples)
    changed = [dict.fromkeys([*change(own), *unjudged]) for own in sets]
    rows, shared = [], list(map(tuple, changed))
    for row, number in zip(examples, numbers):
        labels, own = tuple(dict.fromkeys(change(row.labels))), shared[number]
        if any(name in changed[number] for name in labels):
            own = tuple(name for name in own if name not in labels)
        rows.append(row._replace(labels=labels, unjudged=own))
    return rows


def count_unjudged(examples: Sequence[Example]) -> Counter[str]:
    sets, numbers = unjudged_sets(examples)
    counts: Counter[str] = Counter()
    for number, rows in Counter(numbers).items():
        counts.update(dict.fromkeys(sets[number], rows))
    return counts
