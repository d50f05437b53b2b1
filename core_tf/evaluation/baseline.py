"""The best that can be done without reading the texts, which gives a score its scale."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np


def frequent_labels(counts: Sequence[int] | np.ndarray, rows: int) -> list[int]:
    """Picks the labels that, given to every row, have the highest micro-F1 on `rows` rows with these label counts."""
    order = np.argsort(-np.asarray(counts), kind="stable")
    hits = np.asarray(counts)[order].cumsum()
    f1 = 2 * hits / (rows * np.arange(1, len(order) + 1) + hits[-1])
    return order[: f1.argmax() + 1].tolist()
