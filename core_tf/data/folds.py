"""Folds: with few rows, each part in turn is left out of a trial fit, so that all of them can train the model."""

from __future__ import annotations

import random
from collections.abc import Sequence

import numpy as np

from core_tf.data.examples import Example
from core_tf.data.splits import linked_rows

_ENOUGH_ROWS = 200  # Once so many have been left out, a further fit would cost more than it tells.


def deal_folds(examples: Sequence[Example], seen: np.ndarray, count: int, seed: int) -> list[list[int]]:
    """Gives the rows that each trial fit leaves out. Duplicates, and the rows of a group, stay together.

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
        if sum(map(len, folds)) < _ENOUGH_ROWS:
            folds.append(sorted(part))
    return folds
