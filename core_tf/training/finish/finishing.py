"""Finishing: one list of steps, each of which gives the best weights something more. It writes nothing."""

from __future__ import annotations

import logging
from collections.abc import Callable

import numpy as np

from core_tf.answers.calibration import fit_calibration
from core_tf.data.labels.targets import Targets
from core_tf.runs.validation import answered_pairs
from core_tf.training.finish.draft import Draft
from core_tf.training.finish.tuning import tune_again
from core_tf.training.finish.words import add_words

log = logging.getLogger(__name__)


def calibrate(draft: Draft) -> None:
    if not (draft.plan.settings.training.calibrate and draft.rows) or draft.model.calibration:
        return
    draft.start_again_from(draft.model.validation)
    pairs = answered_pairs(draft.outputs, Targets.of(draft.rows, draft.model.labels), draft.model.constraints)
    calibration = fit_calibration(pairs, is_out_of_fold=bool(draft.out_of_fold))
    if calibration.changes_scores:
        low, high = calibration(np.array([0.2, 0.8]))
        log.info("Calibrated on %d rows: a score of 0.2 becomes %.2f, and 0.8 becomes %.2f.", len(pairs), low, high)
    else:
        log.info("The scores stay as they are: the %d validation rows do not justify a calibration.", len(pairs))
    draft.model = draft.model.calibrated(calibration)


def score_held_out_rows(draft: Draft) -> None:
    """Keeps the network's outputs if an earlier step has loaded it, so that `evaluate` and `tune` need not."""
    if draft.out_of_fold or "outputs" not in vars(draft):
        return
    outputs, test = {"val": draft.outputs}, draft.plan.run.held_out("test")
    if test:
        outputs["test"] = draft.blended_scorer.label_outputs(draft.token_ids([row.text for row in test]))
    draft.stored_scores = {f"{split}/{name}": value for split, own in outputs.items() for name, value in own.items()}


# A step leaves the draft alone if that has its part already, or is not to have it.
STEPS: tuple[Callable[[Draft], None], ...] = (add_words, calibrate, tune_again, score_held_out_rows)


def finish(draft: Draft) -> Draft:
    for step in STEPS:
        step(draft)
    return draft
