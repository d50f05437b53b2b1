"""Picks the best labels of each row, with one rule for ties."""

from __future__ import annotations

import numpy as np


def highest(values: np.ndarray, count: int) -> np.ndarray:
    """Marks each row's `count` highest values. Of equal ones, the first wins."""
    if not 0 < count < values.shape[1]:
        return np.full(values.shape, count > 0)
    lowest = np.partition(values, -count, axis=1)[:, -count, None]
    marks = values >= lowest
    tied = np.flatnonzero(marks.sum(axis=1) > count)
    above, level = values[tied] > lowest[tied], values[tied] == lowest[tied]
    marks[tied] = above | (level & (level.cumsum(axis=1) <= count - above.sum(axis=1, keepdims=True)))
    return marks


def best_distinct(scores: np.ndarray, labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Keeps each row's `count` best labels, each once and with its highest score. Of equal ones, the lowest wins."""

    def in_order(*keys: np.ndarray) -> list[np.ndarray]:
        order = np.lexsort(keys[::-1])
        return [np.take_along_axis(values, order, axis=1) for values in (scores, labels)]

    scores, labels = in_order(labels, -scores)
    scores, labels = in_order(np.diff(labels, prepend=-1) == 0, -scores)
    return scores[:, :count], labels[:, :count].astype(np.int32)
