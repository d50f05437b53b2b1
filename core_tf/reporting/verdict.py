"""What a team can do with each label: apply it, suggest it, tag more rows for it, or leave it to people."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from core_tf.answers.automation import automated_labels
from core_tf.answers.options import ThresholdOptions
from core_tf.answers.scored import Scored
from core_tf.answers.thresholds import fit_decision
from core_tf.errors import UserError
from core_tf.evaluation.ranking import average_precisions

TARGET = 0.9  # For a run that `tune` has not given one.
GROUPS = APPLY, SUGGEST, NEEDS_ROWS, NOT_TOLD = "apply", "suggest", "needs_rows", "not_told"
_LEAST_GAIN = 0.25  # The share of the way from a guess's average precision to a perfect one.
_LEAST_TRUE_ROWS = 3
_ENOUGH_TRAINING_ROWS, _ENOUGH_TRUE_ROWS = 40, 8  # With these, a label that the text told would show it.
_TIMES_A_GUESS, _PLENTY_OF_ROWS = 10, 500  # The text tells of a rare label that is found so much better than by chance.


def verdict(scored: Scored, training_rows: Sequence[int]) -> dict[str, Any]:
    """Gives the names in each of `GROUPS`, and the `automation` of the run's rule, or of one for `TARGET`."""
    automated = _if_tuned(scored) if scored.prediction.suggested is None else scored
    applied = automated_labels(automated.model.decision, scored.model.constraints) if automated else np.zeros(0)
    true, judged = scored.targets.counts()
    share = true / np.maximum(judged, 1)
    precision, trained = average_precisions(scored.pairs), np.array(training_rows)
    gain = (precision - share) / np.maximum(1 - share, 1e-9)
    shows_promise = (precision >= _TIMES_A_GUESS * share) & (trained < _PLENTY_OF_ROWS)
    conditions = [
        np.isin(np.arange(len(true)), applied),
        (gain >= _LEAST_GAIN) & (true >= _LEAST_TRUE_ROWS),
        (trained < _ENOUGH_TRAINING_ROWS) | (true < _ENOUGH_TRUE_ROWS) | shows_promise,
    ]
    groups = np.select(conditions, GROUPS[:-1], NOT_TOLD)
    return {
        "groups": {group: list(compress(scored.model.labels, groups == group)) for group in GROUPS},
        "automation": automated and automated.automation(),
        "is_tuned": automated is scored,
    }


def _if_tuned(scored: Scored) -> Scored | None:
    try:
        pairs = scored.pairs[np.flatnonzero(scored.is_first)]
        return scored.decided_by(fit_decision(pairs, ThresholdOptions(target_precision=TARGET)))
    except UserError:
        return None
