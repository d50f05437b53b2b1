"""Decides whether a command may carry on the run that is in its folder, and what is left to do there."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Iterator
from typing import Any

from core_tf.data.labels.texts import label_text_rows
from core_tf.errors import UserError
from core_tf.runs.folder import RunFolder
from core_tf.training.holdout import Holdout, fingerprints
from core_tf.training.resolve.plan import Plan
from core_tf.training.resolve.schedule import Schedule

log = logging.getLogger(__name__)
_LENGTH = {"epochs", "min_steps", "max_epochs", "max_steps", "policy_epochs"}
_MAY_CHANGE = _LENGTH | {"minutes", "patience", "checkpoint_steps", "keep_checkpoint", "deterministic"}
_MAY_CHANGE |= {"precision", "xla", "micro_batch_tokens", "independent_dropout", "teacher"}  # Its folder may move.
_MAY_CHANGE |= {"untagged", "unjudged", "as_written"}  # The rows' hashes tell whether that made a difference.
_MAY_BE_ADDED = {"blend_words", "calibrate"}
_SPLIT_NAMES = {"train": "training", "val": "validation", "test": "test", "untagged": "untagged"}


def check_resumable(plan: Plan, holdout: Holdout) -> None:
    """Refuses settings or data that differ from those that the run began with, and names the differences."""
    if not plan.resumes:
        return
    run, labels = plan.run, holdout.labels
    now = plan.stored_settings
    before = now | run.manifest.settings | run.settings.values()  # A flag that the run did not note has not changed.
    changed = [name for name in now if now[name] != before[name] and not (name in _MAY_BE_ADDED and now[name])]
    differences = [f"--{name} was {before[name]}, now {now[name]}" for name in changed if name not in _MAY_CHANGE]
    stored, given = run.manifest.data, fingerprints(plan, holdout)
    differences += [
        f"the {name} data differs ({_rows(stored.get(split))} rows then, {_rows(given.get(split))} now)"
        for split, name in _SPLIT_NAMES.items()
        if stored.get(split) != given.get(split)
    ]
    if stored.get("teacher") != given.get("teacher"):
        differences.append("the teacher's weights differ")
    if set(labels.names) != set(run.labels.names) and stored["train"] == given["train"]:
        differences.append("the labels differ")
    elif any(words != labels.descriptions.get(label, "") for label, words in run.labels.descriptions.items()):
        differences.append("the labels' descriptions differ")
    if (labels.structure.parents, labels.structure.groups) != (
        run.labels.structure.parents,
        run.labels.structure.groups,
    ):
        differences.append("the labels' parents or groups differ")
    if differences:
        raise UserError(
            f"{run.path} holds another run: {'; '.join(differences)}. Repeat its command to resume it, or give "
            f"a new --run_dir (with --init_from={run.path} to start from its weights)."
        )
    if _LENGTH.intersection(changed):
        log.warning("The length of training has changed: the rate follows the new schedule from here.")


def has_ended_without_checkpoint(plan: Plan, holdout: Holdout) -> bool:
    """Says whether the run took all its steps, and then dropped its checkpoint."""
    run = plan.run
    if not plan.resumes or run.has_checkpoint or plan.kind.is_solved:
        return False
    rows = len(holdout.train) + len(label_text_rows(run.manifest.label_words)) + plan.added_texts
    return not (holdout.train or plan.teacher) or Schedule([0] * rows, plan.options).is_finished(run.read_history())


def remaining_stages(plan: Plan, holdout: Holdout) -> Iterator[Plan]:
    """Yields the plan, after that of the model's first stage if its weights are still needed."""
    stage, settings = plan.kind.first_stage, plan.settings
    if not stage or plan.run.has_checkpoint or has_ended_without_checkpoint(plan, holdout):
        yield plan
        return
    if plan.start_from and RunFolder.trained(plan.start_from).settings.model.model == stage.model:
        yield plan
        return
    folder = RunFolder(plan.run.path / stage.folder)
    model = dataclasses.replace(settings.model, model=stage.model)
    training = dataclasses.replace(settings.training, blend_words=False, calibrate=False, keep_checkpoint=False)
    settings = dataclasses.replace(settings, model=model, training=training)
    first = dataclasses.replace(plan, run=folder, settings=settings, resumes=folder.has_progress)
    check_resumable(first, holdout)
    log.info("Training stage 1 of 2: %s.", stage.titles[0])
    yield first
    log.info("Training stage 2 of 2: %s.", stage.titles[1])
    yield dataclasses.replace(plan, start_from=folder.path)


def _rows(fingerprint: dict[str, Any] | None) -> int:
    return fingerprint["rows"] if fingerprint else 0
