"""The second stage: which rows train the weights, and which are kept from them to score the model."""

from __future__ import annotations

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, ClassVar

import numpy as np

from core_tf.data.examples import Example, unjudged_sets, with_names
from core_tf.data.labels.inheritance import new_renames
from core_tf.data.labels.label_set import LabelSet, count_labels, listed, relabel
from core_tf.data.splitting.splits import latest_rows, split_into_folds, split_rows, text_keys
from core_tf.errors import UserError
from core_tf.runs.folder import RunFolder
from core_tf.training.resolve.plan import Plan

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Holdout:
    """The training rows and their labels. Each of the three subclasses is one way of scoring the model."""

    name: ClassVar[str]
    train: Sequence[Example]
    labels: LabelSet

    @property
    def folds(self) -> Sequence[Sequence[int]]:
        return ()

    def stored_rows(self) -> dict[str, Sequence[Example]]:
        """Gives the rows that the run keeps, by the name of their file."""
        return {"folds": self.train} if self.train else {}

    @cached_property
    def fingerprints(self) -> dict[str, dict[str, Any]]:
        """Each split's size and hash. They are of the rows as read, so that a file may move or be saved again."""
        splits = {"train": self.train, **self.stored_rows()}
        return {name: {"rows": len(rows), "sha256": _hash(rows)} for name, rows in splits.items()}


@dataclass(frozen=True)
class HeldOut(Holdout):
    """Validation rows choose the weights, and fit the blend and the rule. Test rows only grade."""

    name = "held out"
    val: Sequence[Example]
    test: Sequence[Example] = ()

    @property
    def rows_to_finish(self) -> int:
        return len(self.val) + len(self.test)

    def stored_rows(self) -> dict[str, Sequence[Example]]:
        return {"val": self.val, "test": self.test} if self.test else {"val": self.val}


@dataclass(frozen=True)
class CrossValidated(Holdout):
    """All rows train. Weights that have not learnt a fold give the scores that fit the blend and the rule."""

    name = "cross-validated"
    left_out: Sequence[Sequence[int]]  # Indexes into `train`.

    @property
    def folds(self) -> Sequence[Sequence[int]]:
        return self.left_out


@dataclass(frozen=True)
class Unscored(Holdout):
    """All rows train, if there are any, and nothing tells how good the model is."""

    name = "unscored"


def hold_out(plan: Plan) -> Holdout:
    """Takes the rows of `--val`, or else holds some out; few rows are cross-validated instead."""
    data, training = plan.data, plan.settings.training
    seen = plan.seen.among(data.rows) if plan.seen else np.zeros(len(data.rows), bool)

    def labels_of(train: Sequence[Example]) -> LabelSet:
        labels = data.labels.counted_on(train)
        _report_labels(labels, len(train))
        return labels

    if plan.teacher and not data.val:
        return Unscored(data.rows, labels_of(data.rows))
    if plan.is_dated:
        log.info(
            "The rows have dates in %r, so the latest grade. --date_column=none ignores them.", data.reading.date_column
        )
    if not data.val and (plan.is_few or plan.is_dated) and not (plan.must_hold_out and data.rows):
        if data.rows:
            log.info("No --val: all %d rows train%s.", len(data.rows), ", since they are few" * plan.is_few)
        if seen.any():
            log.info("The cross-validation leaves out the %d rows that the earlier run trained on.", seen.sum())
        if plan.is_dated:
            folds = list(filter(None, [latest_rows(data.rows, seen)] * bool(training.folds)))
        else:
            folds = split_into_folds(data.rows, seen, training.folds, training.seed)
        return (
            CrossValidated(data.rows, labels_of(data.rows), folds)
            if folds
            else Unscored(data.rows, labels_of(data.rows))
        )
    if data.val:
        train, val, test = data.rows, _unseen_validation_rows(plan), data.test
    else:
        train, val, test = _as_stored(plan) or split_rows(data.rows, seen, plan.splitting, training.seed, plan.is_dated)
    if is_borrowed := not val:
        train, (val, test) = data.rows, _held_out_by_earlier_run(plan)
    if not val:
        log.warning(
            "The earlier run trained on nearly all of these rows, so there is no fair figure, and nothing to fit a "
            "blend or a threshold on. Give --val rows that are new to it, or leave out --init_from."
        )
        return Unscored(data.rows, labels_of(data.rows))
    if is_borrowed:
        log.info("Too few rows are new to the earlier run, so its own %d validation rows serve again.", len(val))
    elif not data.val:
        column = data.reading.date_column if plan.is_dated else plan.splitting.group_column
        log.info(
            "No --val: held out %d validation and %d test rows, %s. %d rows train.",
            *(len(val), len(test), f"by {column!r}" if column else "stratified by label", len(train)),
        )
    holdout = HeldOut(train, labels_of(train), val, test)
    _warn_of_unfair_rows(holdout, plan)
    return holdout


def _unseen_validation_rows(plan: Plan) -> Sequence[Example]:
    """Leaves out of `--val` what trains, now or in the earlier run. A resumed run keeps the rows that it began with."""
    val, keys = plan.data.val, text_keys(plan.data.val)
    trains = np.isin(keys, text_keys(plan.data.rows))
    is_unfair = trains & (not (trains.all() or plan.splitting.as_written)) | (
        plan.seen.among(val) if plan.seen else False
    )
    kept = ~is_unfair | np.isin(keys, text_keys(plan.run.held_out("val") if plan.resumes else ()))
    if not kept.all():
        log.info(
            "Left out %d of the %d validation rows: they are also in the training file, or the earlier run trained "
            "on them.",
            *((~kept).sum(), len(val)),
        )
    return list(compress(val, kept))


def _held_out_by_earlier_run(plan: Plan) -> list[Sequence[Example]]:
    """Gives those of its validation and test rows that do not train now. Nobody judged them for a new label."""
    if plan.resumes:
        return [plan.run.held_out("val"), plan.run.held_out("test")]
    if not (plan.start_from and plan.seen):
        return [[], []]
    training_texts = text_keys(plan.data.rows)
    earlier, labels, splits = RunFolder(plan.start_from), plan.data.labels, []
    new = () if plan.kind.learns_label_sets else tuple(name for name in labels.names if name not in labels.inherited)
    for rows in map(earlier.held_out, ("val", "test")):
        is_fair = ~np.isin(text_keys(rows), training_texts) & ~plan.seen.among(rows)
        renamed = relabel(list(compress(rows, is_fair)), new_renames(earlier.labels, labels.label_map))
        splits.append(labels.structure.completed(with_names(renamed, unjudged=new)))
    return splits


def _as_stored(plan: Plan) -> list[list[Example]]:
    """Splits a resumed run's rows as they were split when it began, if they still hold its validation rows."""
    if not plan.resumes:
        return []
    keys = text_keys(plan.data.rows)
    is_val, is_test = (np.isin(keys, text_keys(plan.run.held_out(split))) for split in ("val", "test"))
    splits = [list(compress(plan.data.rows, marks)) for marks in (~is_val & ~is_test, is_val, is_test)]
    return splits if splits[0] and splits[1] else []


def fingerprints(plan: Plan, holdout: Holdout) -> dict[str, dict[str, Any]]:
    """Identifies all that a run learns from: its splits, and for a student its untagged texts and its teacher."""
    if not plan.teacher:
        return holdout.fingerprints
    return {
        **holdout.fingerprints,
        "untagged": {"rows": len(plan.data.untagged), "sha256": _hash(plan.data.untagged)},
        "teacher": {"crc32": plan.teacher.open_model().weights.checksum},
    }


def _report_labels(labels: LabelSet, rows: int) -> None:
    if not labels.names:
        raise UserError("No training row has a label. Check --label_columns, --min_label_count and --label_map.")
    absent = set(labels.absent)
    if unjudged := {name: count for name, count in labels.unjudged_counts.items() if name not in absent}:
        most = sorted(unjudged, key=lambda name: -unjudged[name])[:8]
        log.info(
            "%d labels are unjudged on some of the %d training rows, and count as neither yes nor no there: %s%s.",
            *(len(unjudged), rows, ", ".join(f"{name!r} on {unjudged[name]:,}" for name in most)),
            f" and {len(unjudged) - len(most)} more" * (len(unjudged) > len(most)),
        )
    if without_no := [name for name, count in unjudged.items() if labels.counts[name] + count == rows]:
        log.warning("No row says no to %s, so the model may give them to any text. Judge some.", listed(without_no))


def _warn_of_unfair_rows(holdout: HeldOut, plan: Plan) -> None:
    val, held_out = holdout.val, [*holdout.val, *holdout.test]
    if not any(example.labels for example in val):
        log.warning(
            "No held-out validation row has a label, so its scores will be 0. Raise --val_share, or give --val."
        )
    if unknown := count_labels(held_out).keys() - set(holdout.labels.names):
        log.warning(
            "Held-out rows have labels that no training row has, which the model will miss: %s.", listed(unknown)
        )
    if leaked := np.isin(text_keys(val), text_keys(holdout.train)).sum():
        log.warning(
            "%d of %d validation texts are also in the training file, which flatters the validation scores.",
            *(leaked, len(val)),
        )
    if plan.seen and (note := plan.seen.describe(held_out)):
        log.warning("Of the held-out rows: %s", note)


def _hash(examples: Sequence[Example]) -> str:
    digest = hashlib.sha256()
    sets, numbers = unjudged_sets(examples)
    ends = [(f", {json.dumps(sorted(own))}]" if own else "]").encode() for own in sets]
    for example, number in zip(examples, numbers):
        digest.update(json.dumps([example.text, sorted(example.labels)])[:-1].encode() + ends[number])
    return digest.hexdigest()
