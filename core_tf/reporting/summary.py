from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from core_tf.data.examples import Example
from core_tf.data.labels import count_labels, label_matrix
from core_tf.data.prepare import listed
from core_tf.evaluation.decision import Decision
from core_tf.evaluation.metrics import decision_metrics, ranking_metrics

log = logging.getLogger(__name__)
UNKNOWN_LABELS_RULE = "Labels that the model does not know are left out of every metric; their rows still count."


def summarise(
    examples: Sequence[Example],
    labels: Sequence[str],
    scores: np.ndarray,
    decision: Decision,
    decoded: np.ndarray | None = None,
) -> dict[str, Any]:
    """What `evaluate` prints."""
    truth, predicted = label_matrix(examples, labels), decision(scores, decoded)
    empty = float((~predicted.any(axis=1)).mean())
    threshold = decision.thresholds[0] if len(set(decision.thresholds)) == 1 else "per label"
    summary: dict[str, Any] = {
        "rows": len(examples),
        **decision_metrics(truth, predicted),
        **ranking_metrics(truth, scores),
        "threshold": "the model's own rule" if decision.by_decoder else threshold,
        "min_labels": decision.min_labels,
        "empty_predictions": empty,
    }
    if empty > 0.2 + np.mean([not example.labels for example in examples]):
        log.warning("%.0f%% of the rows get no label. `core-tf tune` fits a threshold to the scores.", 100 * empty)
    if unknown := {name: count for name, count in count_labels(examples).items() if name not in labels}:
        log.warning("%s In this data: %s.", UNKNOWN_LABELS_RULE, listed(unknown))
        summary.update(unknown_labels=unknown, unknown_labels_note=UNKNOWN_LABELS_RULE)
    return summary
