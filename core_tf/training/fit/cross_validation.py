"""Cross-validation: gives each training row the scores of a fit that left it out."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Callable, Sequence
from contextlib import closing

import numpy as np

from core_tf.runs.settings import TrainingOptions
from core_tf.runs.validation import OutOfFold
from core_tf.training.fit.checkpoints import Progress
from core_tf.training.fit.feed import Tokenized
from core_tf.training.fit.monitor import Monitor
from core_tf.training.fit.trainer import Trainer
from core_tf.training.resolve.schedule import Schedule

log = logging.getLogger(__name__)
StartWithout = Callable[[Sequence[int]], Tokenized]  # Starts the labels for a fit without some rows; gives its rows.


def schedule_without_validation(train: Tokenized, options: TrainingOptions) -> Schedule:
    """Schedules a fit whose only record is at its end."""
    lengths = [len(ids) for ids in train.ids]
    return Schedule(lengths, dataclasses.replace(options, validation_steps=Schedule(lengths, options).total_steps))


def cross_validate(
    trainer: Trainer, train: Tokenized, folds: Sequence[Sequence[int]], start: StartWithout
) -> OutOfFold:
    """Fits the network without each fold in turn, scores that fold, and puts the starting weights back."""
    rows = np.array([row for fold in folds for row in fold], np.int64)
    numbers = np.repeat(np.arange(len(folds), dtype=np.int64), list(map(len, folds)))
    logits = np.zeros((len(rows), train.targets.label_count), np.float32)
    first = {name: weight.numpy() for name, weight in trainer.network.weights.items()} if folds else {}
    for number, fold in enumerate(folds):
        kept, progress = start(fold), Progress()
        schedule = schedule_without_validation(kept, trainer.options)
        log.info(
            "Cross-validation fold %d of %d, which leaves out %d rows%s.",
            number + 1,
            len(folds),
            len(fold),
            " to estimate the score (--folds=0 skips that)" * (number == 0),
        )
        monitor = Monitor(
            0,
            schedule.total_steps,
            steps_after=(len(folds) - number) * schedule.total_steps,
            estimates=not number,
            is_large_for_cpu=trainer.is_large_for_cpu,
        )
        with trainer.stop.deferring_signals(), closing(monitor):
            for _ in trainer.steps(kept, schedule, progress, monitor):
                trainer.stop_if_asked()
            with trainer.update.average.in_place_of_weights():
                logits[numbers == number] = trainer.outputs(train.take(np.array(fold)), progress.step)["logits"]
        trainer.stop_if_asked()
        for name, variable in trainer.state.items():
            variable.assign(first[name] if name in first else np.zeros(variable.shape, np.float32))
    return OutOfFold(rows, numbers, logits)
