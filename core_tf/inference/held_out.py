"""Scores labelled rows for grading, and keeps with the scores what may make their figures unfair."""

from __future__ import annotations

import dataclasses
import logging
from collections import ChainMap
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, cast

import numpy as np
from scipy.special import expit

from core_tf.answers.decision import Decision
from core_tf.answers.options import ThresholdOptions
from core_tf.answers.predictor import Predictor, Scores
from core_tf.answers.scored import Scored, decided, predict_all
from core_tf.answers.sureness import WholeRows, fit_sure_rule
from core_tf.answers.thresholds import fit_decision
from core_tf.data.dates import date_range
from core_tf.data.examples import Example
from core_tf.data.splitting.splits import text_keys
from core_tf.drift import NO_REFERENCE, Reference, check_drift
from core_tf.errors import UserError
from core_tf.evaluation.metrics import decision_metrics
from core_tf.evaluation.pairs import Pairs
from core_tf.inference.run_predictor import RunPredictor
from core_tf.models.words.alone import WordModel
from core_tf.runs import tensors
from core_tf.runs.validation import answered_pairs, fit_training_rule

log = logging.getLogger(__name__)
_CROSS_FIT_PARTS = 5
_MOST_SAMPLED = 2000
_SOURCES = {"test": "the run's held-out test rows", "val": "the run's validation rows"}
FitRule = Callable[[Pairs], Decision]


def score_rows(predictor: RunPredictor, examples: Sequence[Example], source: str) -> Scored:
    caveats = predictor.row_uses.caveats(examples)
    return Scored(examples, predictor.model, predict_all(predictor, examples), source, caveats)


def score_held_out(predictor: RunPredictor, split: str) -> Scored:
    """Gives the `val` or `test` rows the scores that training stored, if it did. That takes no TensorFlow."""
    rows, outputs = predictor.run.held_out(split), predictor.stored_outputs(split)
    if not outputs:
        return score_rows(predictor, rows, _SOURCES[split])
    answers = predictor.answer(Scores(expit(outputs["logits"]), outputs.get("decoded"), outputs.get("shortlist")))
    return Scored(rows, predictor.model, answers, _SOURCES[split], predictor.row_uses.caveats(rows))


def words_alone(predictor: RunPredictor, scored: Scored) -> float | None:
    """Computes the micro-F1 of the run's word model on the same rows, if the run has one."""
    run, model = predictor.run, predictor.model
    if not run.word_model.exists():
        return None
    words = WordModel(ChainMap(tensors.read_values(run.word_model), cast(Any, run.open_model().weights)))
    outputs = words.out_of_fold() if scored.is_out_of_fold else words.outputs(run.tokenizer(), scored.examples)
    pairs = answered_pairs(outputs, scored.targets, model.constraints)
    return decision_metrics(pairs, pairs.given_by(words.rule), scored.lacking.sum())["micro_f1"]


def score_own_rows(predictor: RunPredictor, prefer: str) -> Scored:
    """Scores the run's `test` or `val` rows, as preferred. A run that held none out has out-of-fold scores."""
    run = predictor.run
    if "val" not in run.manifest.data:
        scored = score_out_of_fold(predictor)
    else:
        split = prefer if prefer in run.manifest.data else "val"
        scored = score_held_out(predictor, split)
    log.info("No --data: using %s (%d).", scored.source, len(scored.examples))
    return scored


def score_out_of_fold(predictor: RunPredictor) -> Scored:
    """Gives the training rows with their out-of-fold scores. A rule that those scores fitted is cross-fitted."""
    model, uses = predictor.model, predictor.row_uses
    examples, stored = predictor.run.out_of_fold(model.validation)
    if predictor.windows > 1:
        raise UserError(f"Out-of-fold scores read one window, not {predictor.windows}. Give labelled rows with --data.")
    source, raw = "out-of-fold scores of the run's training rows", expit(stored.logits)
    if dates := date_range(examples):
        source = "the latest rows, from {first_row} to {last_row}, scored before the model learnt them".format(**dates)
    scored = Scored(examples, model, predictor.answer(Scores(raw)), source, uses.caveats(examples, True), True)
    if not uses.validation_fitted_rule:
        return scored
    if model.objective and model.is_tuned:
        return cross_fitted_for(scored, model.objective.options)
    pairs = answered_pairs({"logits": stored.logits}, scored.targets, model.constraints)  # Before the calibration.
    fit = partial(fit_training_rule, options=predictor.run.settings.training)
    return scored.answered(predicted=cross_fitted(examples, pairs, fit)["predicted"])


def sample_own_rows(run: RunPredictor, prefer: str, answering: Predictor[Any, Any]) -> Scored | None:
    """Does what `score_own_rows` does for up to 2,000 rows, quietly, and with the answers of `answering`.

    Gives None if the run has no rows that can grade it.
    """
    split = next((name for name in (prefer, "val") if name in run.run.manifest.data), None)
    if not split:
        return score_out_of_fold(run) if run.model.validation.out_of_fold and run.windows == 1 else None
    rows = even_sample(run.run.held_out(split))
    return Scored(rows, run.model, predict_all(answering, rows), _SOURCES[split], run.row_uses.caveats(rows))


def drift_reference(run: RunPredictor, answering: Predictor[Any, Any]) -> Reference | None:
    """Sums up the validation rows for `drift`. A run that nothing scored has its training texts, and no answers."""
    if scored := sample_own_rows(run, "val", answering):
        return Reference.of(answering, scored.examples, scored.prediction)
    rows = even_sample(run.run.held_out("folds"))
    return Reference.of(answering, rows, None) if rows else None


def drift_of_run(run: RunPredictor, examples: Iterable[Example]) -> dict[str, Any]:
    if not (reference := drift_reference(run, run)):
        raise UserError(NO_REFERENCE)
    return check_drift(run, reference, examples)


def even_sample(rows: Sequence[Example]) -> Sequence[Example]:
    return rows[:: (len(rows) - 1) // _MOST_SAMPLED + 1 or 1]


def cross_fitted_for(scored: Scored, options: ThresholdOptions) -> Scored:
    """Gives training rows the labels and the sure marks that `tune` would, had it fitted its rule without each."""

    def fit(pairs: Pairs) -> Decision:
        rule, sure = fit_rule(pairs, options), None
        if options.sure_accuracy:
            with suppress(UserError):  # The other rows cannot make the promise, so none of these is sure.
                whole = WholeRows.of(pairs, pairs.predicted_by(rule), np.zeros(len(pairs)))
                sure = fit_sure_rule(whole, options.sure_accuracy)
        return dataclasses.replace(rule, sure=sure)

    fields = cross_fitted(scored.examples, scored.pairs, fit, scored.is_first if options.promises else True)
    if options.target_precision:
        fields["suggested"] = scored.prediction.likely().predicted & ~fields["predicted"]
    return scored.answered(**{**fields, "sure": fields["sure"] if options.sure_accuracy else None})


def cross_fitted(
    examples: Sequence[Example], pairs: Pairs, fit: FitRule, usable: np.ndarray | bool = True
) -> dict[str, np.ndarray]:
    """Gives each row its `predicted` labels and `sure` mark, by a rule fitted on `usable` rows with other texts."""
    parts = np.unique(text_keys(examples), return_inverse=True)[1] % _CROSS_FIT_PARTS
    predicted, sure = np.zeros((len(pairs), pairs.scored), bool), np.zeros(len(pairs), bool)
    for part in np.unique(parts) if parts.any() else ():
        own, others = np.flatnonzero(parts == part), np.flatnonzero((parts != part) & usable)
        with suppress(UserError):  # No rule meets the objective on the other rows, so these get no label.
            fields = decided(pairs[own], fit(pairs[others]))
            predicted[own], sure[own] = fields["predicted"], False if fields["sure"] is None else fields["sure"]
    return {"predicted": predicted, "sure": sure}


def fit_rule(pairs: Pairs, options: ThresholdOptions) -> Decision:
    """Fits the rule that `tune` stores."""
    if len(pairs) and not pairs.truth.any():
        raise UserError("No row to tune on has a label that the model knows. Check them with `core-tf inspect`.")
    return fit_decision(pairs, options)
