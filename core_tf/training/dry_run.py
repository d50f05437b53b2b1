"""`train --dry_run`: what training would do, and why."""

from __future__ import annotations

import logging
from typing import Any

from core_tf.data.labels.texts import label_text_rows, label_words
from core_tf.models import families
from core_tf.training.holdout import Holdout
from core_tf.training.resolve.plan import Plan, words_to_train_on
from core_tf.training.resolve.schedule import Schedule

log = logging.getLogger(__name__)


def describe(plan: Plan, holdout: Holdout) -> dict[str, Any]:
    """Gives the settings that the model uses with their sources, the labels, the rows of each split and the steps."""
    foreign, stored = families.foreign_flags(plan.settings.model.model), holdout.stored_rows()
    return {
        "settings": {
            name: {"value": value, "source": plan.sources.get(name, "default")}
            for name, value in plan.settings.values().items()
            if name not in foreign
        },
        "label_count": len(holdout.labels.counts),
        "labels": holdout.labels.counts,
        "unjudged_counts": holdout.labels.unjudged_counts,
        "parents": holdout.labels.structure.parents,
        "date_column": plan.data.reading.date_column if plan.is_dated else None,
        "holdout": holdout.name,
        "rows": {"train": len(holdout.train), **{split: len(stored.get(split, ())) for split in ("val", "test")}},
        "folds": [len(fold) for fold in holdout.folds],
        **_length(plan, holdout),
        "resumes": plan.resumes,
    }


def _length(plan: Plan, holdout: Holdout) -> dict[str, Any]:
    """Counts all the steps, those of the folds too. An SVM has one for each value of C."""
    if plan.kind.is_solved or not (holdout.train or plan.teacher):
        return {"steps": len(plan.options.svm_c) if holdout.train else 0, "epochs": None}
    labels = holdout.labels
    texts = words_to_train_on(label_words(labels.names, labels.descriptions), labels, plan.settings.model)
    noted = plan.teacher or (plan.run if plan.run.has_checkpoint else None)
    rows = len(holdout.train) + len(label_text_rows(noted.manifest.label_words if noted else texts)) + plan.added_texts
    if plan.settings.model.label_words and not (plan.kind.shortlists or plan.teacher):
        log.info("The labels' words count as rows. Training drops those that do not help, and may take fewer steps.")
    stages = [plan.settings.training] * bool(plan.kind.first_stage) + [plan.options]
    schedules = [Schedule([0] * rows, options, next(reversed(holdout.folds), None)) for options in stages]
    steps = sum(schedule.total_steps for schedule in schedules)
    all_steps = sum(schedule.steps_with_folds(len(holdout.folds)) for schedule in schedules)
    return {"steps": all_steps, "epochs": round(steps / schedules[0].steps_per_epoch, 2)}
