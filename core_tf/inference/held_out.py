"""Scores labelled rows for grading, and keeps with the scores what may make their figures unfair."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import expit
from tqdm import tqdm

from core_tf.answers.decision import Decision, Prediction
from core_tf.answers.options import ThresholdOptions
from core_tf.answers.predictor import Predictor, Scores
from core_tf.answers.promises import share_interval
from core_tf.answers.sureness import WholeRows, fit_sure_rule
from core_tf.answers.thresholds import fit_decision
from core_tf.data.examples import Example
from core_tf.data.labels.targets import Targets
from core_tf.data.splitting.splits import first_of_each_text, text_keys
from core_tf.data.streaming import chunks
from core_tf.drift import NO_REFERENCE, Reference, check_drift
from core_tf.errors import UserError
from core_tf.evaluation.metrics import decision_metrics
from core_tf.evaluation.pairs import Pairs
from core_tf.evaluation.significance import micro_f1_interval
from core_tf.inference.run_predictor import RunPredictor
from core_tf.runs.published import PublishedModel
from core_tf.runs.validation import answered_pairs, fit_training_rule

log = logging.getLogger(__name__)
_CROSS_FIT_PARTS = 5
_MOST_SAMPLED = 2000
_SOURCES = {"test": "the run's held-out test rows", "val": "the run's validation rows"}
FitRule = Callable[[Pairs], Decision]


@dataclass(frozen=True)
class Scored:
    """Labelled rows, and a model's answers for them."""

    examples: Sequence[Example]
    model: PublishedModel
    prediction: Prediction
    source: str  # A phrase that says which rows they are.
    caveats: dict[str, Any] = field(default_factory=dict)  # From `RowUses.caveats`.
    is_out_of_fold: bool = False  # The scores are those of the cross-validation, and not the model's own.

    @cached_property
    def targets(self) -> Targets:
        return Targets.of(self.examples, self.model.labels)

    @cached_property
    def pairs(self) -> Pairs:
        return Pairs.of(self.targets, self.prediction.scores, self.prediction.shortlist, self.model.constraints)

    @cached_property
    def given(self) -> np.ndarray:
        """Marks the judged `pairs` that the model chose."""
        return self.pairs.given(self.prediction.predicted)

    @cached_property
    def lacking(self) -> np.ndarray:
        """Counts each row's true labels that the model does not know."""
        known = set(self.model.labels)
        return np.array([len(set(example.labels) - known) for example in self.examples])

    @cached_property
    def is_first(self) -> np.ndarray:
        """Marks the first row of each text. A repeat is no further evidence, so only these vouch for a promise."""
        return first_of_each_text(self.examples)

    def metrics(self) -> dict[str, float]:
        return decision_metrics(self.pairs, self.given, self.lacking.sum())

    def micro_f1_interval(self) -> tuple[float, float]:
        return micro_f1_interval(self.pairs.truth, self.given, self.lacking, text_keys(self.examples))

    def precision_and_recall_intervals(self) -> list[tuple[float, float]]:
        given, truth = self.given[self.is_first], self.pairs.truth[self.is_first]
        hits, wanted = (given & truth).sum(), truth.sum() + self.lacking[self.is_first].sum()
        return [share_interval(hits, given.sum()), share_interval(hits, wanted)]

    def answered(self, **changes: Any) -> Scored:
        """Gives the same rows with those fields of the prediction changed."""
        return dataclasses.replace(self, prediction=self.prediction._replace(**changes))

    def whole_rows(self, usable: np.ndarray | bool = True) -> WholeRows:
        answers = self.prediction
        return WholeRows.of(self.pairs, answers.predicted, self.lacking, self.is_first & usable, answers.sure)


def score_rows(predictor: RunPredictor, examples: Sequence[Example], source: str) -> Scored:
    caveats = predictor.row_uses.caveats(examples)
    return Scored(examples, predictor.model, predict_all(predictor, examples), source, caveats)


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
    else:
        split = prefer if prefer in run.manifest.data else "val"
        scored = score_rows(predictor, run.held_out(split), _SOURCES[split])
    log.info("No --data: using %s (%d).", scored.source, len(scored.examples))
    return scored


def score_out_of_fold(predictor: RunPredictor) -> Scored:
    """Gives the training rows with their out-of-fold scores. A rule that those scores fitted is cross-fitted."""
    model, uses = predictor.model, predictor.row_uses
    examples, stored = predictor.run.out_of_fold(model.validation)
    if predictor.windows > 1:
        raise UserError(f"Out-of-fold scores read one window, not {predictor.windows}. Give labelled rows with --data.")
    source, raw = "out-of-fold scores of the run's training rows", expit(stored.logits)
    scored = Scored(examples, model, predictor.answer(Scores(raw)), source, uses.caveats(examples, True), True)
    if not uses.validation_fitted_rule:
        return scored
    if model.objective and model.is_tuned:
        return cross_fitted_for(scored, model.objective.options)
    pairs = answered_pairs({"logits": stored.logits}, scored.targets, model.constraints)  # Before the calibration.
    fit = partial(fit_training_rule, options=predictor.run.settings.training)
    return scored.answered(predicted=cross_fitted(examples, pairs, fit)[0])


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

    predicted, sure = cross_fitted(scored.examples, scored.pairs, fit, scored.is_first if options.promises else True)
    return scored.answered(predicted=predicted, sure=sure if options.sure_accuracy else None)


def cross_fitted(
    examples: Sequence[Example], pairs: Pairs, fit: FitRule, usable: np.ndarray | bool = True
) -> tuple[np.ndarray, np.ndarray]:
    """Gives each row's labels and its sure mark by a rule that was fitted on `usable` rows with other texts."""
    parts = np.unique(text_keys(examples), return_inverse=True)[1] % _CROSS_FIT_PARTS
    predicted, sure = np.zeros((len(pairs), pairs.scored), bool), np.zeros(len(pairs), bool)
    for part in np.unique(parts) if parts.any() else ():
        own, others = np.flatnonzero(parts == part), np.flatnonzero((parts != part) & usable)
        with suppress(UserError):  # No rule meets the objective on the other rows, so these get no label.
            rule = fit(pairs[others])
            predicted[own] = pairs[own].predicted_by(rule)
            sure[own] = rule.sure(pairs.scores[own, : pairs.scored], predicted[own]) if rule.sure else False
    return predicted, sure


def fit_rule(pairs: Pairs, options: ThresholdOptions) -> Decision:
    """Fits the rule that `tune` stores."""
    if len(pairs) and not pairs.truth.any():
        raise UserError("No row to tune on has a label that the model knows. Check them with `core-tf inspect`.")
    return fit_decision(pairs, options)
