"""The trainer and the schedule of a fit, which `--minutes` cuts to this machine's measured speed."""

from __future__ import annotations

import dataclasses
import itertools
import logging
import time
from collections.abc import Sequence

import numpy as np

from core_tf.compute.devices import Compute
from core_tf.models.network import Network
from core_tf.training.fit.checkpoints import Progress
from core_tf.training.fit.feed import Tokenized
from core_tf.training.fit.monitor import Monitor
from core_tf.training.fit.trainer import Trainer
from core_tf.training.holdout import HeldOut, Holdout
from core_tf.training.resolve.plan import Plan
from core_tf.training.resolve.schedule import Schedule

log = logging.getLogger(__name__)

_TIMED_STEPS, _TIMED_ROWS = 8, 64
_SECONDS_TO_PUBLISH = 6  # Loading the network again, and writing it.
_FLOAT32_FACTOR = 2  # Finishing scores in float32, where training may have had half precision.
_SVM_SECONDS_PER_TOKEN, _SVM_SECONDS_PER_SHORTLISTED_LABEL = 3e-8, 0.015  # The first is for each label.


def planned(
    plan: Plan, holdout: Holdout, network: Network, train: Tokenized, compute: Compute
) -> tuple[Trainer, Schedule]:
    """Gives both. A run notes the steps that `--minutes` left, and keeps them when it is resumed."""
    run, options, folds = plan.run, plan.options, holdout.folds
    fold = None if isinstance(holdout, HeldOut) else folds[-1] if folds else ()
    schedule = Schedule(train.lengths, options, fold)
    trainer = Trainer(network, options, compute, schedule, fits=max(len(folds), 1))
    if not options.minutes or run.has_checkpoint:
        return trainer, schedule
    scored = (len(holdout.val), holdout.rows_to_finish) if isinstance(holdout, HeldOut) else (sum(map(len, folds)), 0)
    steps = _steps_within(plan.seconds_left, trainer, train, schedule, len(folds), scored)
    if steps < schedule.total_steps:
        trainer.options = dataclasses.replace(options, max_steps=steps)
        if compute.is_chief:
            cut = plan.cut_to(max_steps=steps)
            run.store_manifest(dataclasses.replace(run.manifest, settings=cut.stored_settings, sources=cut.sources))
    return trainer, Schedule(train.lengths, trainer.options, fold)


def _steps_within(
    seconds: float, trainer: Trainer, train: Tokenized, schedule: Schedule, folds: int, scored_rows: Sequence[int]
) -> int:
    """Times a few steps and some scoring, and undoes them. Gives the steps that leave time for all else.

    `scored_rows` counts the rows that each validation scores, and those that are scored once, at the end.
    """
    started, monitor, progress = time.monotonic(), Monitor(), Progress()
    sample = train.take(np.arange(len(train.ids))[:: len(train.ids) // _TIMED_ROWS + 1])
    with trainer.on_trial():
        for _ in itertools.islice(trainer.steps(train, schedule, progress, monitor), _TIMED_STEPS):
            trainer.stop_if_asked()
        trainer.outputs(sample.take(np.arange(1)), 0)  # The first call traces the graph.
        before = time.monotonic()
        trainer.outputs(sample, 0)
        row_seconds = (time.monotonic() - before) / len(sample.ids)
    labels, in_half = len(trainer.network.labels), trainer.compute.precision != "float32"
    per_label = _SVM_SECONDS_PER_TOKEN * sum(train.lengths) * (1 + folds)
    words = labels * (_SVM_SECONDS_PER_SHORTLISTED_LABEL if trainer.network.kind.shortlists else per_label)
    validation, finishing = (row_seconds * rows for rows in scored_rows)
    rest = _SECONDS_TO_PUBLISH + validation + finishing * _FLOAT32_FACTOR**in_half + words * trainer.options.blend_words
    step = monitor.seconds_per_step * schedule.steps_with_folds(folds) / schedule.total_steps
    step += validation / schedule.validation_steps * (schedule.validation_steps < schedule.total_steps)
    steps = int((seconds - (time.monotonic() - started) - rest) / step)
    if steps < min(schedule.total_steps, _TIMED_STEPS):
        log.warning("--minutes leaves no time to train: reading, scoring and finishing take it all.")
    elif steps < schedule.total_steps:
        log.info("--minutes leaves time for %d of the %d steps.", steps, schedule.total_steps)
    # Workers must agree on it.
    return min(trainer.compute.from_each_replica(min(max(steps, _TIMED_STEPS), schedule.total_steps)))
