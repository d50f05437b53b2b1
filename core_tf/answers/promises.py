"""Promises about new rows, such as "90% of these are right", which must hold with a stated confidence."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import betaincinv

CONFIDENCE = 0.9
# Where each search begins, as a share of the expected number of answers, and its share of the risk. The first has most
# of it: it begins where the answers are still surer than most, and already many enough to pass a test.
_SEARCHES = {0.3: 0.8, 0.6: 0.1, 0.05: 0.1}


def share_interval(right: int, total: int) -> tuple[float, float]:
    """Gives the exact (Clopper-Pearson) 95% interval of a share."""
    return float(_lower_bound(right, total, 0.025)), 1 - float(_lower_bound(total - right, total, 0.025))


def fewest_answers(target: float, confidence: float) -> int:
    """Counts the answers that a promise takes even if all of them are right."""
    return _fewest(target, (1 - confidence) * max(_SEARCHES.values()))


def widest_promise(right: np.ndarray, given: np.ndarray, expected: int, target: float, confidence: float) -> int | None:
    """Finds the widest of some ever wider rules for which the share of right answers is surely at least `target`.

    `given` counts each rule's answers, and `right` the right ones. To take the widest rule that passes a test would
    give chance many tries. So this is fixed-sequence testing (Learn then Test, Angelopoulos et al., 2021): a few
    searches share the risk, and each widens the rule until its first failure.
    """
    widest = -1
    for share, weight in _SEARCHES.items():
        risk = (1 - confidence) * weight
        start = int(np.append(given[:-1] >= max(share * expected, _fewest(target, risk)), True).argmax())
        passes = np.append(_lower_bound(right[start:], given[start:], risk) >= target, False)
        widest = max(widest, start + int(passes.argmin()) - 1) if passes[0] else widest
    return None if widest < 0 else widest


def _fewest(target: float, risk: float) -> int:
    return math.ceil(math.log(risk) / math.log(target))


def _lower_bound(right: np.ndarray | int, total: np.ndarray | int, risk: float) -> np.ndarray:
    return np.nan_to_num(betaincinv(right, np.subtract(total, right) + 1, risk))
