"""Holds out validation and test rows: stratified, by group or by date, with duplicates on one side."""

from __future__ import annotations

import hashlib
import logging
import math
import random
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from core_tf.data.examples import Example
from core_tf.data.labels.label_set import count_labels
from core_tf.data.splitting.options import PrepareOptions
from core_tf.errors import UserError

log = logging.getLogger(__name__)
_TRAIN, _VAL, _TEST = range(3)
_MOST_HELD_OUT = 10_000  # More rows would cost time at each validation, and tell little more.
_LEAST_UNSEEN_HELD_OUT = 30
_ENOUGH_IN_FOLDS = 200  # Once the folds hold so many, a further fit would cost more than it tells.
Group = list[int]


def text_key(text: str) -> int:
    """Hashes a text to an unsigned 64-bit number, equal for texts that differ only in case and spacing.

    Runs store these numbers, so the function must never change.
    """
    plain = text.lower().encode(errors="replace").translate(None, b" \t\r\n")
    return int.from_bytes(hashlib.blake2b(plain, digest_size=8).digest(), "little")


def text_keys(examples: Sequence[Example]) -> np.ndarray:
    return np.fromiter((text_key(example.text) for example in examples), np.uint64, len(examples))


def first_of_each_text(examples: Sequence[Example]) -> np.ndarray:
    """Marks the rows whose text no earlier row has."""
    return np.isin(np.arange(len(examples)), np.unique(text_keys(examples), return_index=True)[1])


def new_texts(examples: Sequence[Example], seen: set[int]) -> list[int]:
    """Finds the rows whose text is not `seen` yet, and notes them."""
    places = []
    for place, example in enumerate(examples):
        if (key := text_key(example.text)) not in seen:
            seen.add(key)
            places.append(place)
    return places


def split_rows(
    examples: Sequence[Example], seen: np.ndarray, options: PrepareOptions, seed: int, by_date: bool = False
) -> list[list[Example]]:
    """Gives the training, validation and test rows.

    `seen` marks the rows that the starting weights were trained on, which are never held out. If too few others are
    left for a fair figure, all rows train.
    """
    groups = linked_rows(examples, by_key=bool(options.group_column))
    if len(groups) < 2:
        cause = "duplicates or of one group" if len(examples) > 1 else "a single one"
        raise UserError(f"No validation rows can be held out: the rows are {cause}. Add rows, or give --val.")
    val, test = (min(share, _MOST_HELD_OUT / len(examples)) for share in (options.val_share, options.test_share))
    shares = [1 - val - test, val, test]
    dates = [row.date or "" for row in examples] if by_date else []  # A row without one trains.
    sides = _by_date(groups, dates, shares) if dates else _stratified(groups, examples, shares, seed)
    if not sides[_VAL]:
        sides[_VAL].append(sides[_TEST].pop(0) if sides[_TEST] else sides[_TRAIN].pop())
    if any(seen[group].any() for group in [*sides[_VAL], *sides[_TEST]]):
        sides = _among_unseen(groups, examples, seen, shares, seed, dates)
    return [[examples[row] for row in sorted(row for group in side for row in group)] for side in sides]


def split_into_folds(examples: Sequence[Example], seen: np.ndarray, count: int, seed: int) -> list[list[int]]:
    """Gives the rows of each fold of a cross-validation. Duplicates, and the rows of a group, stay together.

    `seen` marks the rows that the starting weights were trained on, which no fit can leave out.
    """
    groups = linked_rows(examples, by_key=True)
    if len(groups) < 2 or not count:
        return []
    groups = [group for group in groups if not seen[group].any()]
    random.Random(seed).shuffle(groups)
    parts: list[list[int]] = [[] for _ in range(count)]
    for group in groups:
        min(parts, key=len).extend(group)
    folds: list[list[int]] = []
    for part in filter(None, parts):
        if sum(map(len, folds)) < _ENOUGH_IN_FOLDS:
            folds.append(sorted(part))
    return folds


def latest_rows(examples: Sequence[Example], seen: np.ndarray) -> list[int]:
    """Gives the fold of dated rows: the latest fifth, or up to a third if that is under 200 rows. None is `seen`."""
    dates = [row.date or "" for row in examples]
    wanted = min(max(len(examples) // 5, _ENOUGH_IN_FOLDS), len(examples) // 3, _MOST_HELD_OUT)
    groups = [group for group in linked_rows(examples, by_key=False) if not seen[group].any()]
    fold: list[int] = []
    for group in sorted(groups, key=lambda group: (min(dates[row] for row in group), group), reverse=True):
        if len(fold) < wanted and len(fold) + len(group) < len(examples) and dates[group[0]]:
            fold += group
    return sorted(fold)


def linked_rows(examples: Sequence[Example], by_key: bool) -> list[Group]:
    """Finds the rows that must stay together: those linked by a shared text or group."""
    from scipy.cluster.hierarchy import DisjointSet

    linked = DisjointSet(range(len(examples)))
    first: dict[object, int] = {}
    for row, example in enumerate(examples):
        linked.merge(first.setdefault(text_key(example.text), row), row)
        if by_key and example.split_key:
            linked.merge(first.setdefault(example.split_key, row), row)
    return sorted(sorted(group) for group in linked.subsets())


def _among_unseen(
    groups: list[Group],
    examples: Sequence[Example],
    seen: np.ndarray,
    shares: list[float],
    seed: int,
    dates: list[str],
) -> list[list[Group]]:
    """Holds out only groups without a `seen` row, and at most half of those, since the new rows must also train."""
    trained, unseen = ([group for group in groups if seen[group].any() == is_seen] for is_seen in (True, False))
    wanted, available = (1 - shares[_TRAIN]) * len(examples), sum(map(len, unseen))
    held = min(wanted, available / 2)
    if held < min(wanted, _LEAST_UNSEEN_HELD_OUT):
        return [groups, [], []]
    val, test = (share * len(examples) * held / wanted / available for share in shares[_VAL:])
    if not dates:
        return _stratified(unseen, examples, [1 - val - test, val, test], seed, trained)
    sides = _by_date(unseen, dates, [1 - val - test, val, test])
    return [trained + sides[_TRAIN], *sides[_VAL:]]


def _stratified(
    groups: list[Group], examples: Sequence[Example], shares: list[float], seed: int, training: Sequence[Group] = ()
) -> list[list[Group]]:
    """Sorts groups by their rarest label, then deals each to the side that is furthest below its share.

    The groups in `training` are not dealt: they train in any case.
    """
    rank = {label: index for index, label in enumerate(count_labels(examples))}
    random.Random(seed).shuffle(groups)
    strata = defaultdict(list)
    for group in groups:
        strata[max((rank[label] for row in group for label in examples[row].labels), default=-1)].append(group)
    sides: list[list[Group]] = [list(training), [], []]
    sizes: Counter[int] = Counter()
    trained = {label for group in training for row in group for label in examples[row].labels}
    groups_with = Counter(
        label for group in groups for label in {name for row in group for name in examples[row].labels}
    )
    dealt = 0
    for stratum in sorted(strata, reverse=True):
        for group in strata[stratum]:
            dealt += len(group)
            labels = {label for row in group for label in examples[row].labels}
            side = max(range(3), key=lambda side: shares[side] * dealt - sizes[side])
            # A label trains before it is held out. But new texts bring new labels, so the test gets its share of those
            # that stand in one group alone.
            if new := labels - trained:
                is_test_due = shares[_TEST] * dealt - sizes[_TEST] >= len(group)
                side = _TEST if is_test_due and all(groups_with[label] == 1 for label in new) else _TRAIN
            trained |= labels
            sides[side].append(group)
            sizes[side] += len(group)
    return sides


def _by_date(groups: list[Group], dates: list[str], shares: list[float]) -> list[list[Group]]:
    """Deals groups by date: the latest test, and those before them validate. Duplicates go with their earliest."""
    groups.sort(key=lambda group: min(dates[row] for row in group))
    rows = sum(map(len, groups))
    ends = [math.floor(share * rows + 0.5) for share in (shares[_TRAIN], 1 - shares[_TEST])]
    sides: list[list[Group]] = [[], [], []]
    dealt = 0
    for group in groups:
        sides[sum(dealt >= max(end, 1) for end in ends)].append(group)
        dealt += len(group)
    return sides
