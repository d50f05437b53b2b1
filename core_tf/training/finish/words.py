"""The finishing step of `--blend_words`: models of the texts' words join the network."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from core_tf.answers.options import ThresholdOptions
from core_tf.answers.thresholds import fit_decision
from core_tf.data.examples import Example
from core_tf.data.labels.targets import Targets
from core_tf.data.labels.texts import as_within_a_text, label_text_rows
from core_tf.models.shortlist.terms import Terms
from core_tf.models.words.alone import WordModel
from core_tf.runs.validation import BlendRecord, Validation, answered_pairs
from core_tf.training.finish.draft import Arrays, Draft

log = logging.getLogger(__name__)


class _Blended(NamedTuple):
    weights: Arrays
    outputs: Arrays  # For the draft's rows.
    record: BlendRecord


def add_words(draft: Draft) -> None:
    plan, model, before = draft.plan, draft.model, draft.model.validation
    if not (plan.settings.training.blend_words and draft.rows and draft.holdout.train) or before.blend:
        return
    targets = Targets.of(draft.rows, model.labels)
    if not (blended := _sources_of_a_shortlist(draft, targets) if plan.kind.shortlists else _svms(draft)):
        return
    after = Validation.of(blended.outputs, targets, plan.settings.training, model.constraints)
    log.info("Validation micro-F1 is %.4f with the blend, and %.4f without.", after.micro_f1, before.micro_f1)
    changes = {name: getattr(after, name) for name in ("threshold", "min_labels", "by_decoder")}
    changes["blend"] = dataclasses.replace(blended.record, val_micro_f1=after.micro_f1 or 0.0)
    if draft.out_of_fold and before.out_of_fold:
        changes["out_of_fold"] = dataclasses.replace(before.out_of_fold, file=f"blended-{before.out_of_fold.file}")
        draft.out_of_fold = draft.out_of_fold._replace(logits=blended.outputs["logits"])
    draft.start_again_from(dataclasses.replace(before, **changes))
    draft.blend, draft.outputs = blended.weights, blended.outputs


def _svms(draft: Draft) -> _Blended | None:
    """Fits an SVM for each label, and mixes them in if the draft's rows favour that."""
    from core_tf.training.finish import svm_blend as blending  # scikit-learn's import is slow.

    def tokenized(examples: Sequence[Example]) -> blending.Rows:
        ids = draft.token_ids([example.text for example in examples])
        return blending.Rows(ids, Targets.of(examples, draft.model.labels))

    train = [*draft.holdout.train, *label_text_rows(draft.plan.run.manifest.label_words, draft.holdout.labels)]
    vocabulary = blending.Vocabulary(draft.scorer.vocabulary_size, draft.scorer.tokenizer.vocabulary.pad_id)
    if draft.out_of_fold:
        fitted = blending.fit_out_of_fold(tokenized(train), draft.out_of_fold, vocabulary)
    else:
        fitted = blending.fit_held_out(tokenized(blending.sample(train)), tokenized(draft.rows), vocabulary)
    if not fitted:
        return None
    svms, margins = fitted
    own = {"idf": svms.tfidf.idf_, "used": svms.used, "kernel": svms.kernel, "bias": svms.bias}
    _keep_alone(draft, {**own, "out_of_fold": margins} if draft.out_of_fold else own, {})
    logits = draft.outputs["logits"]
    if not (blend := blending.favoured(svms, vocabulary, logits, margins, Targets.of(draft.rows, draft.model.labels))):
        return None
    record = BlendRecord(blend.network_factor, blend.words_factor, 0.0, len(blend.svms.used))
    return _Blended(blend.weights(), {"logits": blend.mixed(logits, margins)}, record)


def _sources_of_a_shortlist(draft: Draft, targets: Targets) -> _Blended | None:
    """Fits the words, the names and their combiner, if the draft's rows are enough for that."""
    from core_tf.training.finish import shortlist

    labels, train = draft.holdout.labels, draft.holdout.train
    if (count := int(targets.counts()[0].sum())) < shortlist.LEAST_TRUE_PAIRS:
        log.warning(
            "The encoder answers alone: to weigh words and names against it, the validation rows must hold %d labels "
            "in all, and they hold %d. Add rows, or raise --val_share.",
            *(shortlist.LEAST_TRUE_PAIRS, count),
        )
        return None
    log.info("Fitting a linear model on the words of all %d rows, and matching the labels' names.", len(train))
    scorer = draft.scorer
    texts, val = (draft.token_ids([row.text for row in rows]) for rows in (train, draft.rows))
    terms = Terms.of(scorer.tokenizer.vocabulary, scorer.vocabulary_size, sum(map(len, texts)))
    names = draft.token_ids(as_within_a_text(shortlist.names_to_match(labels)))
    sources = shortlist.fit_sources(terms, texts, Targets.of(train, labels.names), names)

    log.info("Combining them with the encoder, on the %d validation rows.", len(val))
    scorer.add_blend(sources)
    outputs = scorer.stacked(shortlist.COMBINER_INPUTS, val)
    combiner, ranked = shortlist.fit_combiner(outputs, targets, draft.plan.settings.training.seed)
    _keep_alone(draft, {}, sources)
    return _Blended({**sources, **combiner}, ranked, BlendRecord(None, None, 0.0))


def _keep_alone(draft: Draft, own: Arrays, among_weights: Arrays) -> None:
    """Gives the word model a rule of its own, the best on the draft's rows."""
    own = {**own, "read_tokens": np.array([draft.scorer.text_windows.size])}
    words = WordModel({**own, **among_weights})
    outputs = words.out_of_fold() if draft.out_of_fold else words.outputs(draft.scorer.tokenizer, draft.rows)
    pairs = answered_pairs(outputs, Targets.of(draft.rows, draft.model.labels), draft.model.constraints)
    rule = fit_decision(pairs, ThresholdOptions())
    draft.words = {**own, "thresholds": np.array(rule.thresholds), "min_labels": np.array([rule.min_labels])}
