"""Fits the decision rule for a user's objective: when `tune` asks, and again whenever the weights change."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from core_tf.answers.automation import automated_labels
from core_tf.answers.calibration import Calibration, fit_calibration
from core_tf.answers.options import ThresholdOptions
from core_tf.answers.predictor import Predictor, Scores
from core_tf.answers.promises import CONFIDENCE
from core_tf.answers.scored import Scored, predict_all
from core_tf.answers.sureness import fit_sure_rule
from core_tf.data.examples import Example
from core_tf.data.reading.reader import read_file
from core_tf.errors import UserError
from core_tf.evaluation.metrics import ENOUGH_ROWS
from core_tf.inference.held_out import cross_fitted_for, fit_rule, score_held_out
from core_tf.inference.run_predictor import RunPredictor
from core_tf.runs.folder import RunFolder
from core_tf.runs.objective import TuningObjective, TuningRows
from core_tf.runs.published import PublishedModel
from core_tf.runs.row_uses import RowUses
from core_tf.training.finish.draft import Draft

log = logging.getLogger(__name__)
_LEAST_ROWS = 10  # For a rule that nobody asked to fit on so few.


def tune(predictor: RunPredictor, scored: Scored, given: Mapping[str, Any], rows: TuningRows | None) -> dict[str, Any]:
    """Fits a rule on the `scored` rows, publishes the model with it, and compares the two rules.

    `given` holds the flags that change the run's objective. `rows` says where the examples came from, unless they are
    the run's own. The run must have been `claimed` before `predictor` was made.
    """
    run, before, examples = predictor.run, predictor.model, scored.examples
    options = (before.objective.options if before.objective else ThresholdOptions()).changed(given)
    objective = TuningObjective(options, predictor.windows, rows)
    if options != ThresholdOptions().changed(given):
        log.info(
            "With what the run keeps of its objective, this fits %s. --sure_accuracy=0, --noper_label and "
            "--objective=micro_f1 each undo a part.",
            objective.describe(),
        )
    scored = _unflattered(run, predictor, scored, options)
    is_fair = np.ones(len(examples), bool) if scored.is_out_of_fold else ~predictor.row_uses.trained.among(examples)
    model = _fit(run, scored, objective, is_fair, examples if rows else ())
    after = _answered_by(model, scored)
    never = ~np.isin(np.arange(len(model.labels)), after.prediction.labels[after.prediction.likely().predicted])
    result: dict[str, Any] = {
        "thresholds": dict(zip(model.labels, model.decision.thresholds)),
        "min_labels": model.decision.min_labels,
        "never_given": list(compress(model.labels, never)),
        "fitted_on": _comparison(scored, after, "Of the rows to fit on"),
    }
    if options.target_precision:
        result["automated_labels"] = [
            model.labels[label] for label in automated_labels(model.decision, model.constraints)
        ]
    if options.sure_accuracy and (sure := model.decision.sure):
        whole = after.whole_rows(is_fair)
        result["sure"] = {
            "target": options.sure_accuracy,
            "confidence": CONFIDENCE,
            **whole.figures(),
            "targets": whole.coverage(sure).table(options.sure_accuracy),
        }
    if scored.is_out_of_fold:
        result["fitted_on"]["source"] = scored.source
        result["cross_fitted"] = _comparison(scored, cross_fitted_for(after, options), "", with_sure=True)
    if "test" in run.manifest.data:
        test = score_held_out(predictor, "test")
        result["held_out_test"] = _comparison(test, _answered_by(model, test), "Of the test rows", with_sure=True)
        if count := int(predictor.row_uses.are_test_rows(examples).sum()):
            log.warning("These rows include %d of the run's test rows, which thus no longer give a fair figure.", count)
            result["held_out_test"]["fitted_rows"] = count
    if options.target_precision:  # From the fairest rows.
        result["automation"] = next(result[key] for key in ("held_out_test", "fitted_on") if key in result)[
            "automation"
        ]
    run.publish(model, predictor.weights)
    return result


def tune_again(draft: Draft) -> None:
    """The finishing step that fits the rule and the promise of the run's objective to new scores."""
    if not (objective := draft.model.objective) or draft.model.is_tuned:
        return
    try:
        draft.model = _retuned(draft, objective)
    except UserError as error:
        outcome = "" if draft.plan.run.open_model().model.is_tuned else " They keep the rule of their validation."
        log.warning("The new weights cannot be tuned for %s. %s%s", objective.describe(), error, outcome)


def _retuned(draft: Draft, objective: TuningObjective) -> PublishedModel:
    """Fits on the user's own rows, if enough of them are neither training nor test rows, and else on the draft's."""
    run, model = draft.plan.run, draft.model
    predictor = Predictor(model, lambda: draft.blended_scorer, windows=objective.windows)
    users_rows, source = _usable_tuning_rows(run, model, objective)
    examples, source = (users_rows, source) if users_rows else (draft.rows, "the validation rows")
    if users_rows or (examples and not draft.out_of_fold):
        prediction, is_fair = predict_all(predictor, examples), ~run.trained_rows().among(examples)
    elif examples and objective.windows == 1:
        prediction, is_fair = predictor.answer(Scores(expit(draft.outputs["logits"]))), np.ones(len(examples), bool)
        source = f"the out-of-fold scores of {len(examples)} rows"
    else:
        raise UserError("The run has no rows for that. Give some to `core-tf tune --data`.")
    if len(examples) < _LEAST_ROWS and not (users_rows or run.open_model().model.is_tuned):
        raise UserError(f"Only {len(examples)} rows could fit the rule. Give more to `core-tf tune --data`.")
    scored = _unflattered(run, predictor, Scored(examples, model, prediction, source), objective.options)
    model = _fit(run, scored, objective, is_fair, users_rows)
    log.info("Tuned again for %s, on %s.", objective.describe(), source)
    return model


def _unflattered(
    run: RunFolder, predictor: Predictor[PublishedModel, Any], scored: Scored, options: ThresholdOptions
) -> Scored:
    """Scores the rows that fitted a shortlist's combiner again, by one that did not see them, if they are to vouch."""
    has_combiner = scored.prediction.shortlist is not None and scored.model.validation.blend
    if not (has_combiner and options.promises):
        return scored
    from core_tf.training.finish.shortlist import answers_without_own_rows

    fitting_rows, seed = run.held_out("val"), run.settings.training.seed
    return dataclasses.replace(scored, prediction=answers_without_own_rows(predictor, scored, fitting_rows, seed))


def _fit(
    run: RunFolder, scored: Scored, objective: TuningObjective, is_fair: np.ndarray, users_rows: Sequence[Example]
) -> PublishedModel:
    """Gives the model of `scored` the rule for an objective. `is_fair` marks the rows that did not train it."""
    model, options = scored.model, objective.options
    if (
        run.settings.training.calibrate
        and is_fair.any()
        and (not model.calibration or objective.windows != model.windows)
    ):
        calibration = fit_calibration(scored.pairs[np.flatnonzero(is_fair)], model.calibration, scored.is_out_of_fold)
        model = dataclasses.replace(model, calibration=calibration)
    pairs, may_vouch = _answered_by(model, scored, decides=False).pairs, is_fair & scored.is_first
    if options.promises and not may_vouch.all():
        log.warning("%d rows cannot vouch for a promise: they trained the model, or repeat a text.", (~may_vouch).sum())
    usable = may_vouch if options.target_precision else is_fair | (is_fair.sum() < ENOUGH_ROWS)
    decision = fit_rule(pairs[np.flatnonzero(usable)], options)
    model = model.tuned(decision, objective, users_rows)
    if options.sure_accuracy:
        whole = _answered_by(model, scored).whole_rows(is_fair)
        if left_out := may_vouch.sum() - len(whole.is_right):
            log.warning("%d rows cannot vouch for sure answers, since they are partly judged.", left_out)
        sure = fit_sure_rule(whole, options.sure_accuracy)
        model = dataclasses.replace(model, decision=dataclasses.replace(decision, sure=sure))
    _warn_if_few(len(scored.examples))
    return model


def _answered_by(model: PublishedModel, scored: Scored, decides: bool = True) -> Scored:
    """Gives the rows the scores and the labels of `model`, which has the weights of the model that scored them."""
    if model.calibration and model.calibration != scored.model.calibration:
        change = model.calibration.after(scored.model.calibration or Calibration())
        scored = scored.answered(scores=change(scored.prediction.scores))
    if not decides:
        return scored
    return dataclasses.replace(scored, model=model).decided_by(model.decision)


def _comparison(old: Scored, new: Scored, title: str, with_sure: bool = False) -> dict[str, Any]:
    """Sets the metrics of the new rule's labels beside those of the old rule's."""
    before, after, interval = old.metrics(), new.metrics(), new.precision_and_recall_intervals()[0]
    comparison = {"rows": len(old.examples), "before": before, "after": after, "precision_interval": list(interval)}
    if with_sure and new.prediction.sure is not None:
        comparison["sure"] = new.whole_rows().figures()
    if new.prediction.suggested is not None:
        comparison["automation"] = new.automation()
    if "trained_rows" in old.caveats:
        log.warning("%s: %s", title, old.caveats["trained_rows_note"])
        comparison["trained_rows"] = old.caveats["trained_rows"]
    return comparison


def _warn_if_few(rows: int) -> None:
    if rows < ENOUGH_ROWS:
        log.warning("The rule was fitted on only %d rows, so it may miss its objective on new texts.", rows)


def _usable_tuning_rows(
    run: RunFolder, model: PublishedModel, objective: TuningObjective
) -> tuple[Sequence[Example], str]:
    """Reads again the rows that the user tuned on, and gives those that may fit a rule, with a phrase for them."""
    if not (rows := objective.rows):
        return [], ""
    try:
        examples = run.labels.applied_to(_read_again(rows, model))
    except (OSError, UserError) as error:
        log.warning(
            "The %d rows on which %s was tuned are gone, so the run's own rows take their place. To use others, run "
            "`core-tf tune` with --data. (%s)",
            *(rows.count, objective.describe(), error),
        )
        return [], ""
    usable = list(compress(examples, RowUses(run, model).may_fit(examples)))
    if len(usable) == len(examples):
        return usable, f"the rows of {rows.path}"
    if len(usable) < ENOUGH_ROWS:
        log.info(
            "Only %d rows of %s are neither training nor test rows: too few to fit a rule.", len(usable), rows.path
        )
        return [], ""
    return usable, f"the rows of {rows.path}, without {len(examples) - len(usable):,} that are training or test rows"


def _read_again(rows: TuningRows, model: PublishedModel) -> Sequence[Example]:
    if not rows.path:
        raise UserError("The run does not know of a file that holds them.")
    reading = read_file(Path(rows.path), rows.reading, remembered=model.reading)
    for examples in (reading.examples, [row for row, blank in zip(reading.examples, reading.is_blank) if not blank]):
        if TuningRows.of(examples, None, rows.reading).sha256 == rows.sha256:
            return examples
    raise UserError(f"{rows.path} now holds other texts.")
