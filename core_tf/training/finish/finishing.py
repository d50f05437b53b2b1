"""Gives the best weights their blend, their calibration and their rule. It reads scores, and writes nothing."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.special import expit

from core_tf.data.examples import Example
from core_tf.data.labels.targets import Targets
from core_tf.data.labels.texts import as_within_a_text, label_text_rows
from core_tf.errors import UserError
from core_tf.evaluation.calibration import fit_calibration
from core_tf.evaluation.pairs import Pairs
from core_tf.inference.predictor import Predictor, Scorer
from core_tf.models.terms import Terms
from core_tf.runs.published import PublishedModel, StoredModel
from core_tf.runs.validation import BlendRecord, OutOfFold, Validation, answered_pairs
from core_tf.training.finish.tuning import retune
from core_tf.training.holdout import HeldOut, Holdout
from core_tf.training.resolve.plan import Plan

log = logging.getLogger(__name__)
Weights = dict[str, np.ndarray]


class LogitScorer(Scorer, Protocol):
    """What finishing needs of a network."""

    vocabulary_size: int

    def label_outputs(self, ids: Sequence[np.ndarray]) -> dict[str, np.ndarray]: ...

    def stacked(self, names: Sequence[str], ids: Sequence[np.ndarray]) -> dict[str, np.ndarray]: ...

    def add_blend(self, weights: Mapping[str, np.ndarray]) -> None: ...


class Finished(NamedTuple):
    model: PublishedModel
    weights: Mapping[str, Any]
    out_of_fold: OutOfFold | None  # The scores that the model's record names.


def finish(plan: Plan, holdout: Holdout, load_scorer: Callable[[StoredModel], LogitScorer]) -> Finished | None:
    """Finishes the run's candidate, or else its published model. Gives None if that has all that it can have."""
    run, options = plan.run, plan.settings.training
    published, has_candidate = run.open_model().model, run.candidate.exists()
    stored = run.open_model(run.candidate if has_candidate else None)
    model, objective = stored.model, published.objective
    validation, is_scored = model.validation, model.validation.micro_f1 is not None
    wants_blend = options.blend_words and is_scored and bool(holdout.train) and not validation.blend
    wants_calibration = options.calibrate and is_scored and not model.calibration
    wants_rule = objective is not None and not model.is_tuned
    if not (has_candidate or wants_blend or wants_calibration or wants_rule):
        return None

    scorer = load_scorer(stored)  # This also checks the weights.
    rows, out_of_fold = run.out_of_fold(validation) if validation.out_of_fold else (run.held_out("val"), None)
    blend: Weights = {}
    outputs = {"logits": out_of_fold.logits} if out_of_fold else {}
    if wants_blend and plan.kind.shortlists:
        assert isinstance(holdout, HeldOut)
        blend, validation, outputs = _with_sources(plan, holdout, scorer, model)
    elif wants_blend:
        blend, validation, outputs = _with_blend(plan, holdout, scorer, model, out_of_fold)
        out_of_fold = out_of_fold and out_of_fold._replace(logits=outputs["logits"])
    if not (has_candidate or blend or wants_calibration or wants_rule):
        return None
    if blend or model.is_tuned:
        model = PublishedModel.validated(holdout.labels, validation, plan.data.reading, objective)
    if options.calibrate and is_scored and not model.calibration:
        outputs = outputs or scorer.label_outputs(_token_ids(scorer, [row.text for row in rows]))
        model = _calibrated(model, answered_pairs(outputs, Targets.of(rows, model.labels), model.constraints))
    if objective:
        if blend:
            scorer.add_blend(blend)
        model = dataclasses.replace(model, objective=objective)
        predictor = Predictor(model, lambda: scorer, windows=objective.windows)
        try:
            model = retune(run, predictor, (rows, expit(out_of_fold.logits)) if out_of_fold else None)
        except UserError as error:
            outcome = "" if published.is_tuned else " They keep the rule of their validation."
            log.warning("The new weights cannot be tuned for %s. %s%s", objective.describe(), error, outcome)
    return Finished(model, {**stored.weights, **blend}, out_of_fold)


def _calibrated(model: PublishedModel, pairs: Pairs) -> PublishedModel:
    calibration = fit_calibration(pairs, is_out_of_fold=bool(model.validation.out_of_fold))
    if calibration.changes_scores:
        low, high = calibration(np.array([0.2, 0.8]))
        log.info("Calibrated on %d rows: a score of 0.2 becomes %.2f, and 0.8 becomes %.2f.", len(pairs), low, high)
    else:
        log.info("The scores stay as they are: the %d validation rows do not justify a calibration.", len(pairs))
    return model.calibrated(calibration)


def _with_blend(
    plan: Plan, holdout: Holdout, scorer: LogitScorer, model: PublishedModel, out_of_fold: OutOfFold | None
) -> tuple[Weights, Validation, Weights]:
    """Fits a blend, if the rows that the network did not see favour one. Gives the record and their outputs with it."""
    from core_tf.training.finish import blend as blending  # scikit-learn's import is slow.

    def tokenized(examples: Sequence[Example]) -> blending.Rows:
        ids = _token_ids(scorer, [example.text for example in examples])
        return blending.Rows(ids, Targets.of(examples, holdout.labels.names))

    train = [*holdout.train, *label_text_rows(plan.run.label_words, holdout.labels)]
    vocabulary = blending.Vocabulary(scorer.vocabulary_size, scorer.tokenizer.vocabulary.pad_id)
    if isinstance(holdout, HeldOut):
        val = tokenized(holdout.val)
        logits = scorer.label_outputs(val.ids)["logits"]
        fitted = blending.fit_held_out(tokenized(blending.sample(train)), val, logits, vocabulary)
    else:
        assert out_of_fold
        val, logits = tokenized([train[row] for row in out_of_fold.rows]), out_of_fold.logits
        fitted = blending.fit_out_of_fold(tokenized(train), out_of_fold, vocabulary)
    if not fitted:
        return {}, model.validation, {"logits": logits}

    blend, logits = fitted
    record = BlendRecord(blend.network_factor, blend.words_factor, 0.0, len(blend.svms.used))
    after = Validation.of({"logits": logits}, val.targets, plan.settings.training, model.constraints)
    validation = _blended(model.validation, after, record)
    if scores := validation.out_of_fold:
        scores = dataclasses.replace(scores, file=f"blended-{scores.file}")
        validation = dataclasses.replace(validation, out_of_fold=scores)
    return blend.weights(), validation, {"logits": logits}


def _with_sources(
    plan: Plan, holdout: HeldOut, scorer: LogitScorer, model: PublishedModel
) -> tuple[Weights, Validation, Weights]:
    """Gives a shortlist its words, its names and their combiner, if the validation rows are enough to fit that."""
    from core_tf.training.finish import shortlist

    labels, options = holdout.labels, plan.settings.training
    targets = Targets.of(holdout.val, labels.names)
    if (count := int(targets.counts()[0].sum())) < shortlist.LEAST_TRUE_PAIRS:
        log.warning(
            "The encoder answers alone: to weigh words and names against it, the validation rows must hold %d labels "
            "in all, and they hold %d. Add rows, or raise --val_share.",
            *(shortlist.LEAST_TRUE_PAIRS, count),
        )
        return {}, model.validation, {}
    log.info("Fitting a linear model on the words of all %d rows, and matching the labels' names.", len(holdout.train))
    texts, val = (_token_ids(scorer, [row.text for row in rows]) for rows in (holdout.train, holdout.val))
    terms = Terms.of(scorer.tokenizer.vocabulary, scorer.vocabulary_size, sum(map(len, texts)))
    names = _token_ids(scorer, as_within_a_text(shortlist.names_to_match(labels)))
    sources = shortlist.fit_sources(terms, texts, Targets.of(holdout.train, labels.names), names)

    log.info("Combining them with the encoder, on the %d validation rows.", len(val))
    scorer.add_blend(sources)
    outputs = scorer.stacked(["candidates", "features", "is_new"], val)
    combiner, ranked = shortlist.fit_combiner(outputs, targets, options.seed)
    after = Validation.of(ranked, targets, options, model.constraints)
    return {**sources, **combiner}, _blended(model.validation, after, BlendRecord(None, None, 0.0)), ranked


def _blended(before: Validation, after: Validation, record: BlendRecord) -> Validation:
    """Gives the record of the network's validation the blend's rule and score."""
    log.info("Validation micro-F1 is %.4f with the blend, and %.4f without.", after.micro_f1, before.micro_f1)
    rule = {name: getattr(after, name) for name in ("threshold", "min_labels", "by_decoder")}
    return dataclasses.replace(before, blend=dataclasses.replace(record, val_micro_f1=after.micro_f1 or 0.0), **rule)


def _token_ids(scorer: Scorer, texts: Sequence[str]) -> list[np.ndarray]:
    return scorer.tokenizer.encode(texts, keep=scorer.text_windows.size)[0]
