"""How the peers turn scores into labels. It needs only NumPy, so that it runs in their environments."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Rule(NamedTuple):
    threshold: float
    at_least_one: bool  # Whether a text gets its best label even below the threshold.

    def given(self, scores: np.ndarray) -> np.ndarray:
        """Decides on `[texts, labels]`."""
        given = scores >= self.threshold
        given[np.arange(len(scores)), scores.argmax(axis=1)] |= self.at_least_one
        return given


def rules(thresholds: Iterable[float]) -> list[Rule]:
    return [Rule(*each) for each in itertools.product(map(float, thresholds), (False, True))]


def best_rule(scores: np.ndarray, truth: np.ndarray, thresholds: Iterable[float]) -> tuple[float, Rule]:
    """Gives the highest micro-F1 on these rows, and the rule that reaches it."""
    return max((micro_f1(rule.given(scores), truth), rule) for rule in rules(thresholds))


def micro_f1(given: np.ndarray, truth: np.ndarray, unknown: int = 0) -> float:
    """Scores decisions. `unknown` counts the true labels that have no column, which are all missed."""
    return float(2 * truth[given].sum() / (given.sum() + truth.sum() + unknown))
