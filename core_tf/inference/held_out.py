"""Scores labelled rows for grading, and keeps with the scores what may make their figures unfair."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import expit
from tqdm import tqdm

from core_tf.data.examples import Example
from core_tf.data.labels.targets import Targets
from core_tf.data.splitting.splits import text_keys
from core_tf.errors import UserError
from core_tf.evaluation.decision import Decision, Prediction
from core_tf.evaluation.pairs import Pairs
from core_tf.evaluation.thresholds import ThresholdOptions, fit_decision
from core_tf.inference.predictor import Predictor
from core_tf.inference.run_predictor import RunPredictor
from core_tf.inference.streaming import chunks
from core_tf.runs.validation import fit_training_rule

log = logging.getLogger(__name__)
_CROSS_FIT_PARTS = 5
FitRule = Callable[[Pairs], Decision]


@dataclass(frozen=True)
class Scored:
    """Labelled rows, and a model's answers for them."""

    examples: Sequence[Example]
    targets: Targets
    prediction: Prediction
    source: str  # A phrase that says which rows they are.
    caveats: dict[str, Any]  # From `RowUses.caveats`.
    is_out_of_fold: bool = False  # The scores are those of the cross-validation, and not the model's own.

    @cached_property
    def pairs(self) -> Pairs:
        return Pairs.of(self.targets, self.prediction.scores, self.prediction.shortlist)

    @cached_property
    def given(self) -> np.ndarray:
        """Marks the judged `pairs` that the model chose."""
        return self.pairs.given(self.prediction.predicted)


def score_rows(predictor: RunPredictor, examples: Sequence[Example], source: str) -> Scored:
    targets, caveats = Targets.of(examples, predictor.labels), predictor.row_uses.caveats(examples)
    return Scored(examples, targets, predict_all(predictor, examples), source, caveats)


def predict_all(predictor: Predictor[Any, Any], examples: Sequence[Example]) -> Prediction:
    """Answers for any number of rows, and shows the progress if that takes long."""
    parts = []
    with tqdm(total=len(examples), unit="text", delay=5, mininterval=2, disable=None) as progress:
        for chunk in chunks(iter(examples)):
            parts.append(predictor.predict([example.text for example in chunk]))
            progress.update(len(chunk))
    return Prediction.stack(parts or [predictor.predict([])])


def score_own_rows(predictor: RunPredictor, prefer: str) -> Scored:
    """Scores the run's `test` or `val` rows, as preferred. A run that held none out has out-of-fold scores."""
    run = predictor.run
    if "val" not in run.manifest.data:
        scored = score_out_of_fold(predictor)
    elif prefer == "test" and "test" in run.manifest.data:
        scored = score_rows(predictor, run.held_out("test"), "the run's held-out test rows")
    else:
        scored = score_rows(predictor, run.held_out("val"), "the run's validation rows")
    log.info("No --data: using %s (%d).", scored.source, len(scored.examples))
    return scored


def score_out_of_fold(predictor: RunPredictor) -> Scored:
    """Gives the training rows with their out-of-fold scores. A rule that those scores fitted is cross-fitted."""
    model, uses = predictor.model, predictor.row_uses
    examples, stored = predictor.run.out_of_fold(model.validation)
    if predictor.windows > 1:
        raise UserError(f"Out-of-fold scores read one window, not {predictor.windows}. Give labelled rows with --data.")
    targets, scores = Targets.of(examples, model.labels), expit(stored.logits)
    pairs = Pairs.of(targets, scores)
    if not uses.validation_fitted_rule:
        predicted = predictor.decision(scores)
    elif model.objective and model.is_tuned:
        predicted = cross_fitted(examples, pairs, partial(fit_rule, options=model.objective.options))
    else:
        fit = partial(fit_training_rule, options=predictor.run.settings.training)
        predicted = cross_fitted(examples, pairs, fit)
    source = "out-of-fold scores of the run's training rows"
    return Scored(examples, targets, Prediction(scores, predicted), source, uses.caveats(examples, True), True)


def cross_fitted(examples: Sequence[Example], pairs: Pairs, fit: FitRule) -> np.ndarray:
    """Chooses each row's labels by a rule that was fitted without that row, or any other with its text."""
    parts = np.unique(text_keys(examples), return_inverse=True)[1] % _CROSS_FIT_PARTS
    predicted = np.zeros((len(pairs), pairs.scored), bool)
    for part in np.unique(parts) if parts.any() else ():
        own, others = np.flatnonzero(parts == part), np.flatnonzero(parts != part)
        with suppress(UserError):  # No rule meets the objective on the other rows, so these get no label.
            predicted[own] = pairs[own].predicted_by(fit(pairs[others]))
    return predicted


def fit_rule(pairs: Pairs, options: ThresholdOptions) -> Decision:
    """Fits the rule that `tune` stores."""
    if not pairs.truth.any():
        raise UserError("No row to tune on has a label that the model knows. Check them with `core-tf inspect`.")
    return fit_decision(pairs, options)
