"""Fits the decision rule for a user's objective: when `tune` asks, and again whenever the weights change."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Sequence
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from core_tf.data.examples import Example
from core_tf.data.reading.reader import read_examples
from core_tf.errors import UserError
from core_tf.evaluation.calibration import Calibration, fit_calibration
from core_tf.evaluation.metrics import ENOUGH_ROWS, decision_metrics
from core_tf.evaluation.options import ThresholdOptions
from core_tf.evaluation.promises import share_interval
from core_tf.evaluation.sureness import CONFIDENCE, fit_sure_rule
from core_tf.inference.held_out import Scored, cross_fitted, fit_rule, predict_all, score_rows
from core_tf.inference.predictor import Predictor, Scores
from core_tf.inference.run_predictor import RunPredictor
from core_tf.runs.folder import RunFolder
from core_tf.runs.objective import TuningObjective, TuningRows
from core_tf.runs.published import PublishedModel
from core_tf.runs.row_uses import RowUses

log = logging.getLogger(__name__)
_LEAST_ROWS = 10  # For a rule that nobody asked to fit on so few.


def tune(predictor: RunPredictor, scored: Scored, options: ThresholdOptions, rows: TuningRows | None) -> dict[str, Any]:
    """Fits a rule on the `scored` rows, publishes the model with it, and compares the two rules.

    `rows` says where the examples came from, unless they are the run's own. The run must have been `claimed` before
    `predictor` was made.
    """
    run, before, examples = predictor.run, predictor.model, scored.examples
    is_fair = np.ones(len(examples), bool) if scored.is_out_of_fold else ~predictor.row_uses.trained.among(examples)
    objective = TuningObjective(options, predictor.windows, rows)
    model = _fit(run, scored, objective, is_fair, examples if rows else ())
    if before.decision.sure and not options.sure_accuracy:
        log.warning("Answers are no longer marked as sure, since their rule has changed. Add --sure_accuracy for that.")
    after = _answered_by(model, scored)
    never = ~np.isin(np.arange(len(model.labels)), after.prediction.labels[after.prediction.predicted])
    result: dict[str, Any] = {
        "thresholds": dict(zip(model.labels, model.decision.thresholds)),
        "min_labels": model.decision.min_labels,
        "never_given": list(compress(model.labels, never)),
        "fitted_on": _comparison(scored, after, "Of the rows to fit on"),
    }
    if options.sure_accuracy and (sure := model.decision.sure):
        whole, promise = after.whole_rows(is_fair), {"target": options.sure_accuracy, "confidence": CONFIDENCE}
        result["sure"] = {
            **promise,
            **whole.figures(sure),
            "targets": whole.coverage(sure).table(options.sure_accuracy),
        }
    if scored.is_out_of_fold:
        result["fitted_on"]["source"] = scored.source
        predicted = cross_fitted(examples, after.pairs, partial(fit_rule, options=options))
        result["cross_fitted"] = _comparison(scored, after.answered(predicted=predicted), "")
    if test_rows := run.held_out("test"):
        test = score_rows(predictor, test_rows, "the test rows")
        test_after = _answered_by(model, test)
        result["held_out_test"] = _comparison(test, test_after, "Of the test rows")
        if model.decision.sure:
            result["held_out_test"]["sure"] = test_after.whole_rows().figures(model.decision.sure)
        if count := int(predictor.row_uses.are_test_rows(examples).sum()):
            log.warning("These rows include %d of the run's test rows, which thus no longer give a fair figure.", count)
            result["held_out_test"]["fitted_rows"] = count
    run.publish(model, predictor.weights)
    return result


def retune(
    run: RunFolder,
    predictor: Predictor[PublishedModel, Any],
    out_of_fold: tuple[Sequence[Example], np.ndarray] | None,
) -> PublishedModel:
    """Fits the rule for the model's objective to new weights, on rows that may fit it.

    Those are the user's own, if enough of them are neither training nor test rows. Otherwise they are the validation
    rows, or the rows and scores of `out_of_fold`.
    """
    model, objective = predictor.model, predictor.model.objective
    assert objective
    users_rows, source = _usable_tuning_rows(run, model, objective)
    examples, source = (users_rows, source) if users_rows else (run.held_out("val"), "the validation rows")
    if examples:
        prediction, is_fair = predict_all(predictor, examples), ~run.trained_rows().among(examples)
    elif out_of_fold and objective.windows == 1:
        examples, prediction = out_of_fold[0], predictor.answer(Scores(out_of_fold[1]))
        source, is_fair = f"the out-of-fold scores of {len(examples)} rows", np.ones(len(examples), bool)
    else:
        raise UserError("The run has no rows for that. Give some to `core-tf tune --data`.")
    if len(examples) < _LEAST_ROWS and not (users_rows or run.open_model().model.is_tuned):
        raise UserError(f"Only {len(examples)} rows could fit the rule. Give more to `core-tf tune --data`.")
    model = _fit(run, Scored(examples, model, prediction, source), objective, is_fair, users_rows)
    log.info("Tuned again for %s, on %s.", objective.describe(), source)
    return model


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
    decision = fit_rule(_answered_by(model, scored, decides=False).pairs, options)
    model = model.tuned(decision, objective, users_rows)
    if options.sure_accuracy:
        whole = _answered_by(model, scored).whole_rows(is_fair)
        if left_out := len(is_fair) - len(whole.is_right):
            log.warning(
                "%d rows cannot vouch for sure answers: they trained the model, or are partly judged.", left_out
            )
        sure = fit_sure_rule(whole, options.sure_accuracy)
        model = dataclasses.replace(model, decision=dataclasses.replace(decision, sure=sure))
    _warn_if_few(len(scored.examples))
    return model


def _answered_by(model: PublishedModel, scored: Scored, decides: bool = True) -> Scored:
    """Gives the rows the scores and the labels of `model`, which has the weights of the model that scored them."""
    if model.calibration and model.calibration != scored.model.calibration:
        change = model.calibration.after(scored.model.calibration or Calibration())
        scored = scored.answered(scores=change(scored.prediction.scores))
    return scored.answered(predicted=scored.pairs.predicted_by(model.decision)) if decides else scored


def _comparison(old: Scored, new: Scored, title: str) -> dict[str, Any]:
    """Sets the metrics of the new rule's labels beside those of the old rule's."""
    before, after = (decision_metrics(each.pairs, each.given) for each in (old, new))
    interval = share_interval(int((new.given & new.pairs.truth).sum()), int(new.given.sum()))
    comparison = {"rows": len(old.examples), "before": before, "after": after, "precision_interval": list(interval)}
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
    examples = read_examples(Path(rows.path), rows.reading, remembered=model.reading)
    if TuningRows.of(examples, None, rows.reading).sha256 != rows.sha256:
        raise UserError(f"{rows.path} now holds other texts.")
    return examples
