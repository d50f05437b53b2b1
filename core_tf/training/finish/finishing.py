"""Gives the best weights their blend and their rule. It reads scores, and writes nothing."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.special import expit

from core_tf.data.examples import Example
from core_tf.data.labels.targets import Targets
from core_tf.data.labels.texts import label_text_rows
from core_tf.errors import UserError
from core_tf.inference.predictor import Predictor, Scorer
from core_tf.models.terms import Terms
from core_tf.runs.published import PublishedModel, StoredModel
from core_tf.runs.validation import BlendRecord, OutOfFold, Validation
from core_tf.training.finish.tuning import retune
from core_tf.training.holdout import HeldOut, Holdout
from core_tf.training.resolve.plan import Plan

log = logging.getLogger(__name__)
Weights = dict[str, np.ndarray]


class LogitScorer(Scorer, Protocol):
    """What finishing needs of a network."""

    vocabulary_size: int

    def logits(self, ids: Sequence[np.ndarray]) -> np.ndarray: ...

    def stacked(self, names: Sequence[str], ids: Sequence[np.ndarray]) -> dict[str, np.ndarray]: ...

    def add_blend(self, weights: Mapping[str, np.ndarray]) -> None: ...


class Finished(NamedTuple):
    model: PublishedModel
    weights: Mapping[str, Any]
    out_of_fold: OutOfFold | None  # The scores that the model's record names.


def finish(plan: Plan, holdout: Holdout, load_scorer: Callable[[StoredModel], LogitScorer]) -> Finished | None:
    """Finishes the run's candidate, or else its published model. Gives None if that has all that it can have."""
    run = plan.run
    published, has_candidate = run.open_model().model, run.candidate.exists()
    stored = run.open_model(run.candidate if has_candidate else None)
    validation, objective = stored.model.validation, published.objective
    wants_blend = plan.settings.training.blend_words and validation.micro_f1 is not None and not validation.blend
    wants_rule = objective is not None and not stored.model.is_tuned
    if not (has_candidate or wants_blend or wants_rule):
        return None

    scorer = load_scorer(stored)  # This also checks the weights.
    rows, out_of_fold = run.out_of_fold(validation) if validation.out_of_fold else ([], None)
    blend: Weights = {}
    if wants_blend and plan.kind.shortlists:
        assert isinstance(holdout, HeldOut)
        blend, validation = _with_sources(plan, holdout, scorer, validation)
    elif wants_blend:
        blend, validation, out_of_fold = _with_blend(plan, holdout, scorer, validation, out_of_fold)
    if not (has_candidate or blend or wants_rule):
        return None
    model = PublishedModel.validated(stored.model.labels, validation, plan.data.reading, objective)
    if objective:
        if blend:
            scorer.add_blend(blend)
        predictor = Predictor(model, lambda: scorer, windows=objective.windows)
        try:
            model = retune(run, predictor, (rows, expit(out_of_fold.logits)) if out_of_fold else None)
        except UserError as error:
            outcome = "" if published.is_tuned else " They keep the rule of their validation."
            log.warning("The new weights cannot be tuned for %s. %s%s", objective.describe(), error, outcome)
    return Finished(model, {**stored.weights, **blend}, out_of_fold)


def _with_blend(
    plan: Plan, holdout: Holdout, scorer: LogitScorer, validation: Validation, out_of_fold: OutOfFold | None
) -> tuple[Weights, Validation, OutOfFold | None]:
    """Fits a blend, if the rows that the network did not see favour one, and gives the record and scores with it."""
    from core_tf.training.finish import blend as blending  # scikit-learn's import is slow.

    def tokenized(examples: Sequence[Example]) -> blending.Rows:
        ids = _token_ids(scorer, [example.text for example in examples])
        return blending.Rows(ids, Targets.of(examples, holdout.labels.names))

    train = [*holdout.train, *label_text_rows(plan.run.label_words)]
    vocabulary = blending.Vocabulary(scorer.vocabulary_size, scorer.tokenizer.vocabulary.pad_id)
    if isinstance(holdout, HeldOut):
        val = tokenized(holdout.val)
        fitted = blending.fit_held_out(tokenized(blending.sample(train)), val, scorer.logits(val.ids), vocabulary)
    else:
        assert out_of_fold
        val = tokenized([train[row] for row in out_of_fold.rows])
        fitted = blending.fit_out_of_fold(tokenized(train), out_of_fold, vocabulary)
    if not fitted:
        return {}, validation, out_of_fold

    blend, logits = fitted
    record = BlendRecord(blend.network_factor, blend.words_factor, 0.0, len(blend.svms.used))
    validation = _blended(validation, Validation.of({"logits": logits}, val.targets, plan.settings.training), record)
    if scores := validation.out_of_fold:
        scores = dataclasses.replace(scores, file=f"blended-{scores.file}")
        validation = dataclasses.replace(validation, out_of_fold=scores)
    return blend.weights(), validation, out_of_fold and out_of_fold._replace(logits=logits)


def _with_sources(
    plan: Plan, holdout: HeldOut, scorer: LogitScorer, validation: Validation
) -> tuple[Weights, Validation]:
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
        return {}, validation
    log.info("Fitting a linear model on the words of all %d rows, and matching the labels' names.", len(holdout.train))
    texts, val = (_token_ids(scorer, [row.text for row in rows]) for rows in (holdout.train, holdout.val))
    terms = Terms.of(scorer.tokenizer.vocabulary, scorer.vocabulary_size, sum(map(len, texts)))
    names = _token_ids(scorer, shortlist.names_to_match(labels))
    sources = shortlist.fit_sources(terms, texts, Targets.of(holdout.train, labels.names), names)

    log.info("Combining them with the encoder, on the %d validation rows.", len(val))
    scorer.add_blend(sources)
    outputs = scorer.stacked(["candidates", "features", "is_new"], val)
    combiner, ranked = shortlist.fit_combiner(outputs, targets, options.seed)
    after = Validation.of(ranked, targets, options)
    return {**sources, **combiner}, _blended(validation, after, BlendRecord(None, None, 0.0))


def _blended(before: Validation, after: Validation, record: BlendRecord) -> Validation:
    """Gives the record of the network's validation the blend's rule and score."""
    log.info("Validation micro-F1 is %.4f with the blend, and %.4f without.", after.micro_f1, before.micro_f1)
    rule = {name: getattr(after, name) for name in ("threshold", "min_labels", "by_decoder")}
    return dataclasses.replace(before, blend=dataclasses.replace(record, val_micro_f1=after.micro_f1 or 0.0), **rule)


def _token_ids(scorer: Scorer, texts: Sequence[str]) -> list[np.ndarray]:
    return scorer.tokenizer.encode(texts, keep=scorer.text_windows.size)[0]
