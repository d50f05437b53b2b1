"""Metrics of the labels that a model gives. `truth` and `given` are booleans, `[rows, width]`, as `Pairs` has them.

Both are False on a pair that nobody judged, which thus counts in nothing. `micro_f1` also takes sparse arrays.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from core_tf.evaluation.pairs import Pairs

ENOUGH_ROWS = 30  # Fewer rows cannot even tell the size of their own error.
Figures = tuple[np.ndarray, np.ndarray, np.ndarray]


def precision_recall_f1(hits: np.ndarray, given: np.ndarray, wanted: np.ndarray) -> Figures:
    """Computes the three from counts of pairs. What is undefined counts as 0."""
    return hits / np.maximum(given, 1), hits / np.maximum(wanted, 1), 2 * hits / np.maximum(given + wanted, 1)


def micro_f1(truth: np.ndarray, given: np.ndarray) -> float:
    """Computes F1 over all pairs."""
    return float(precision_recall_f1((truth * given).sum(), given.sum(), truth.sum())[2])


def label_counts(pairs: Pairs, given: np.ndarray) -> Figures:
    """Counts each label's hits, the rows that were given it, and the rows that have it."""
    return pairs.by_label(pairs.truth & given), pairs.by_label(given), pairs.by_label(pairs.truth)


def cross_entropies(truth: np.ndarray, logits: np.ndarray, judged: np.ndarray | bool = True) -> np.ndarray:
    """Computes the training loss of each row, `[rows]`."""
    return ((np.logaddexp(0, logits) - logits * truth) * judged).sum(axis=1)


def standard_errors_of(gains: np.ndarray) -> float:
    """Measures the rows' mean gain in standard errors of itself."""
    return float(gains.mean() / max(gains.std(ddof=1) / len(gains) ** 0.5, 1e-12))


def decision_metrics(pairs: Pairs, given: np.ndarray, lacking: int = 0) -> dict[str, float]:
    """Computes the paper's seven metrics of the labels given. A label that no row judged is in no macro average.

    `lacking` counts further true pairs, whose labels the model does not know. The micro averages count them as missed.
    """
    judged, counts = pairs.targets.counts()[1], np.array(label_counts(pairs, given))
    metrics = {"hamming_loss": float((pairs.truth != given).sum() / max(judged.sum(), 1))}
    totals = counts.sum(axis=1) + np.array([0, 0, lacking])
    for average, own in (("micro", totals), ("macro", counts[:, judged > 0] if judged.any() else counts)):
        for name, values in zip(("precision", "recall", "f1"), precision_recall_f1(*own)):
            metrics[f"{average}_{name}"] = float(values.mean())
    return metrics


def frequent_labels(counts: Sequence[int] | np.ndarray, rows: int) -> list[int]:
    """Picks the labels that, given to every row, have the highest micro-F1 on `rows` rows with these label counts."""
    order = np.argsort(-np.asarray(counts), kind="stable")
    hits = np.asarray(counts)[order].cumsum()
    f1 = 2 * hits / (rows * np.arange(1, len(order) + 1) + hits[-1])
    return order[: f1.argmax() + 1].tolist()
