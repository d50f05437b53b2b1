"""Metrics of the order of the scores, which need no threshold. A pair that nobody judged takes no place in an order."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from core_tf.evaluation.pairs import Pairs
from core_tf.evaluation.selection import highest


class _Places(NamedTuple):
    """Where each true pair stands within its group, which is its row or its label."""

    group: np.ndarray  # `[true pairs]`, as are the next three.
    true_ahead: np.ndarray  # The group's true pairs that score at least as high, itself included.
    false_ahead: np.ndarray  # The same of its false pairs.
    false_level: np.ndarray  # Those of them that score the same.
    true: np.ndarray  # `[groups]`: their true pairs.
    false: np.ndarray  # `[groups]`

    def summed(self, values: np.ndarray) -> np.ndarray:
        """Adds up values of the true pairs, `[groups]`."""
        return np.bincount(self.group, values, len(self.true))


def ranking_metrics(pairs: Pairs) -> dict[str, float | None]:
    """Computes the paper's three metrics of the order. One is None where no row or label defines it."""
    labels = _places(pairs, pairs.labels, pairs.targets.counts()[1])
    rows = _places(
        pairs, np.broadcast_to(np.arange(len(pairs))[:, None], pairs.labels.shape), pairs.targets.row_sizes()
    )
    compared = labels.true * labels.false
    areas = 1 - labels.summed(labels.false_ahead - labels.false_level / 2)[compared > 0] / compared[compared > 0]
    worst, tagged = np.zeros(len(pairs)), rows.true > 0  # A row without labels has no worst-ranked true label.
    np.maximum.at(worst, rows.group, rows.true_ahead + rows.false_ahead)
    return {
        "macro_auc": float(areas.mean()) if len(areas) else None,
        "ranking_loss": float((rows.summed(rows.false_ahead) / np.maximum(rows.true * rows.false, 1)).mean()),
        "coverage": float(((worst - 1)[tagged] / (rows.true + rows.false)[tagged]).mean()) if tagged.any() else None,
    }


def average_precisions(pairs: Pairs) -> np.ndarray:
    """Computes each label's average precision, `[labels]`; 0 if no row has the label."""
    places = _places(pairs, pairs.labels, pairs.targets.counts()[1])
    return places.summed(places.true_ahead / (places.true_ahead + places.false_ahead)) / np.maximum(places.true, 1)


def best_pairs(pairs: Pairs, count: int) -> np.ndarray:
    """Marks each row's `count` best pairs among those that the model scored, `[rows, width]`."""
    return pairs.given(highest(np.where(pairs.judged, pairs.scores, -1)[:, : pairs.scored], count))


def top_k_metrics(pairs: Pairs, lacking: np.ndarray | int = 0) -> dict[str, float]:
    """Computes the usual metrics of each row's five best labels, as means over the rows.

    `lacking` counts each row's further true labels, which the model does not know. They count as missed.
    """
    hits = np.stack([(best_pairs(pairs, k) & pairs.truth).sum(axis=1) for k in range(1, 6)], axis=1)
    wanted, discounts = pairs.truth.sum(axis=1) + lacking, 1 / np.log2(np.arange(2, 7))
    ideal = discounts.cumsum()[np.clip(wanted, 1, 5) - 1]
    by_row = {
        **{f"precision_at_{k}": hits[:, k - 1] / k for k in (1, 3, 5)},
        **{f"recall_at_{k}": hits[:, k - 1] / np.maximum(wanted, 1) for k in (1, 3, 5)},
        "f1_at_5": 2 * hits[:, 4] / (5 + wanted),
        "ndcg_at_5": np.diff(hits, prepend=0) @ discounts / ideal,
    }
    return {name: float(values.mean()) for name, values in by_row.items()}


def _places(pairs: Pairs, groups: np.ndarray, sizes: np.ndarray) -> _Places:
    """Ranks the pairs within their `groups`, `[rows, width]`. `sizes` counts each group's judged pairs."""

    def keys(marks: np.ndarray) -> np.ndarray:
        """Orders pairs by group, then by score: the bits of a float that is not negative are in its order."""
        bits = pairs.scores[marks].astype(np.float32).view(np.uint32)
        return np.sort(groups[marks].astype(np.int64) << 32 | bits)

    true, false = keys(pairs.truth), keys(pairs.judged & ~pairs.truth)
    group = true >> 32
    true_counts, false_counts = (np.bincount(each >> 32, minlength=len(sizes)) for each in (true, false))
    # The false pairs that are off the shortlists tie with a true one that scores 0.
    unlisted = (sizes - true_counts - false_counts)[group] * (true == group << 32)
    first = np.searchsorted(false, true)
    return _Places(
        group,
        true_ahead=true_counts.cumsum()[group] - np.searchsorted(true, true),
        false_ahead=false_counts.cumsum()[group] - first + unlisted,
        false_level=np.searchsorted(false, true, side="right") - first + unlisted,
        true=true_counts,
        false=sizes - true_counts,
    )
