"""A text cut into runs, each with the strength of its shade."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from core_tf.inference.explanation import Explanation

_UNREAD_SHOWN = 300


class Run(NamedTuple):
    text: str
    strength: float = 0.0  # From -1 (most against) to 1 (most for).
    weight: float = 0.0
    is_unread: bool = False


def shaded(explanation: Explanation, weights: np.ndarray) -> list[Run]:
    strongest = float(np.abs(weights).max(initial=0)) or 1.0
    runs, done = [], 0
    for (start, end), weight in zip(explanation.spans, weights.tolist()):
        runs += [Run(explanation.text[done:start]), Run(explanation.text[start:end], weight / strongest, weight)]
        done = end
    rest = explanation.text[done:].rstrip()
    runs.append(Run(rest[:_UNREAD_SHOWN] + "…" * (len(rest) > _UNREAD_SHOWN), is_unread=True))
    return [run for run in runs if run.text]
