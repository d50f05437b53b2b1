"""Overlapping windows, in which a text is read that is too long for an encoder."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Windows:
    """Cuts rows of token ids into windows of at most `size` tokens."""

    size: int

    @property
    def stride(self) -> int:
        """The step between windows. They overlap by a quarter, so that a phrase cut by one is whole in the next."""
        return self.size - self.size // 4

    def span(self, count: int) -> int:
        """Counts the tokens that this many windows cover."""
        return self.size + (count - 1) * self.stride

    def cut(self, ids: np.ndarray) -> list[np.ndarray]:
        """Cuts `ids` into windows that cover it. The last window ends with the text, so each one is full."""
        last = max(len(ids) - self.size, 0)
        return [ids[start : start + self.size] for start in [*range(0, last, self.stride), last]]

    def cut_all(self, rows: Sequence[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray]:
        """Gives the windows of one or more rows, and the index of each row's first, as `reduceat` takes them."""
        if max(map(len, rows), default=0) <= self.size:  # As a rule they all fit.
            return list(rows), np.arange(len(rows))
        by_row = [self.cut(row) for row in rows]
        return [window for windows in by_row for window in windows], np.cumsum([0, *map(len, by_row[:-1])])
