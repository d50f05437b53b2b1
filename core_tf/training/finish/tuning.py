"""Fits the decision rule for a user's objective: when `tune` asks, and again whenever the weights change."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from core_tf.data.examples import Example
from core_tf.data.labels.label_set import relabel
from core_tf.data.labels.targets import Targets
from core_tf.data.reading.reader import read_examples
from core_tf.errors import UserError
from core_tf.evaluation.metrics import ENOUGH_ROWS, decision_metrics
from core_tf.evaluation.pairs import Pairs
from core_tf.evaluation.thresholds import ThresholdOptions
from core_tf.inference.held_out import Scored, cross_fitted, fit_rule, score_rows
from core_tf.inference.predictor import Predictor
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
    run, examples, pairs = predictor.run, scored.examples, scored.pairs
    decision = fit_rule(pairs, options)
    _warn_if_few(len(examples))
    result: dict[str, Any] = {
        "thresholds": dict(zip(predictor.labels, decision.thresholds)),
        "min_labels": decision.min_labels,
        "fitted_on": _comparison(scored, pairs.predicted_by(decision), "Of the rows to fit on"),
    }
    if scored.is_out_of_fold:
        result["fitted_on"]["source"] = scored.source
        predicted = cross_fitted(examples, pairs, partial(fit_rule, options=options))
        result["cross_fitted"] = _comparison(scored, predicted, "")
    if test_rows := run.held_out("test"):
        test = score_rows(predictor, test_rows, "the test rows")
        result["held_out_test"] = _comparison(test, test.pairs.predicted_by(decision), "Of the test rows")
        if count := int(predictor.row_uses.are_test_rows(examples).sum()):
            log.warning("These rows include %d of the run's test rows, which thus no longer give a fair figure.", count)
            result["held_out_test"]["fitted_rows"] = count
    objective = TuningObjective(options, predictor.windows, rows)
    run.publish(predictor.model.tuned(decision, objective, examples if rows else ()), predictor.weights)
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
        scores, _, shortlist = predictor.predict([example.text for example in examples])
    elif out_of_fold and objective.windows == 1:
        (examples, scores), shortlist = out_of_fold, None
        source = f"the out-of-fold scores of {len(examples)} rows"
    else:
        raise UserError("The run has no rows for that. Give some to `core-tf tune --data`.")
    if len(examples) < _LEAST_ROWS and not (users_rows or run.open_model().model.is_tuned):
        raise UserError(f"Only {len(examples)} rows could fit the rule. Give more to `core-tf tune --data`.")
    decision = fit_rule(Pairs.of(Targets.of(examples, model.labels), scores, shortlist), objective.options)
    log.info("Tuned again for %s, on %s.", objective.describe(), source)
    _warn_if_few(len(examples))
    return model.tuned(decision, objective, users_rows)


def _comparison(scored: Scored, predicted: np.ndarray, title: str) -> dict[str, Any]:
    """Sets the metrics of the new rule's labels beside those of the old rule's."""
    before, after = (decision_metrics(scored.pairs, given) for given in (scored.given, scored.pairs.given(predicted)))
    comparison = {"rows": len(predicted), "before": before, "after": after}
    if "trained_rows" in scored.caveats:
        log.warning("%s: %s", title, scored.caveats["trained_rows_note"])
        comparison["trained_rows"] = scored.caveats["trained_rows"]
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
        examples = relabel(_read_again(rows, model), run.labels.label_map)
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
