"""The figures by which weights are compared."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from scipy.special import expit

from core_tf.evaluation.cautious import cautious_decision
from core_tf.evaluation.decision import Decision
from core_tf.evaluation.metrics import micro_f1


def validation_record(outputs: Mapping[str, np.ndarray], truth: np.ndarray, fit_threshold: bool) -> dict[str, float]:
    """Scores the validation rows. `outputs` holds `logits`, and `decoded` if the model has a rule of its own."""
    scores = expit(outputs["logits"])
    if fit_threshold:
        decision = cautious_decision(truth, scores)
    else:
        decision = Decision.shared(0.5, truth.shape[1], by_decoder="decoded" in outputs)
    return {
        "val_loss": cross_entropy(outputs["logits"], truth),
        "val_micro_f1": micro_f1(truth, decision(scores, outputs.get("decoded"))),
        "threshold": decision.thresholds[0],
        "min_labels": decision.min_labels,
        "by_decoder": decision.by_decoder,
    }


def cross_entropy(logits: np.ndarray, truth: np.ndarray) -> float:
    """Computes the training loss of a mean row, from `[rows, labels]`."""
    return float((np.logaddexp(0, logits) - logits * truth).sum(axis=1).mean())
