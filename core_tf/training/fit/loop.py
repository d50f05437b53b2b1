"""The training loop."""

from __future__ import annotations

import dataclasses
import logging
import math
import time
from collections.abc import Mapping
from contextlib import closing

import numpy as np
import tensorflow as tf

from core_tf.errors import Stopped, UserError
from core_tf.files import write_json
from core_tf.runs.validation import Validation, validations_since_best
from core_tf.training.fit.checkpoints import Checkpoints, Progress, Writer
from core_tf.training.fit.cross_validation import CrossValidation
from core_tf.training.fit.feed import Tokenized
from core_tf.training.fit.monitor import Monitor
from core_tf.training.fit.trainer import Trainer
from core_tf.training.publish import Selection
from core_tf.training.resolve.schedule import Schedule

log = logging.getLogger(__name__)
_SECONDS_BETWEEN_CHECKPOINTS = 600


class Loop:
    """Steps, validates, keeps the best weights, and saves enough to carry on from any step.

    `val` holds the validation rows. A fit on all rows has none, and is given the figures that stand in for theirs.
    """

    def __init__(
        self,
        trainer: Trainer,
        train: Tokenized,
        schedule: Schedule,
        val: Tokenized | Validation | CrossValidation,
        selection: Selection,
        monitor: Monitor,
    ) -> None:
        self._trainer, self._train, self._schedule = trainer, train, schedule
        self._val, self._selection, self._monitor = val, selection, monitor
        self._options, self._compute, self._run = trainer.options, trainer.compute, selection.run
        self._checkpoints = Checkpoints(self._run.checkpoints)
        self.progress = Progress(**(self._checkpoints.restore(trainer.state) or {}))
        self._saved_at = time.monotonic()
        if len(set(self._compute.from_each_replica(self.progress.step))) > 1:
            raise UserError(
                f"The workers see different checkpoints. Put {self._run.path} on a file system that all share."
            )

    @property
    def finished(self) -> bool:
        return self._schedule.is_finished(self.progress.history)

    def run(self) -> float:
        """Trains to the end, and returns the seconds that a step took."""
        first, total = self.progress.step, self._schedule.total_steps
        if self.finished:
            epochs = math.ceil(max(first, total) / self._schedule.steps_per_epoch)
            advice = f"An --epochs above {epochs}" if first >= total else "A higher --patience"
            log.info("Training already finished at step %d. %s would carry on.", first, advice)
            return 0.0
        devices = self._compute.describe(self._trainer.is_compiled)
        start = f"Resuming from step {first} of {total}" if first else f"Training for {total} steps"
        log.info("%s (%d an epoch) on %s.", start, self._schedule.steps_per_epoch, devices)
        self._monitor.start(
            first, total, self._trainer.is_large_for_cpu, self._options.patience * self._schedule.validation_steps
        )
        self._writer = Writer(in_background=self._trainer.runs_ahead)
        with self._trainer.stop.deferring_signals(), closing(self._writer):
            try:
                self._run_steps()
            except Stopped:
                self._save()
                self._writer.wait()
                log.info("Saved at step %d. The same command resumes.", self.progress.step)
                raise
        if self.progress.step < total:
            log.info("Stopped early: no gain in %d validations.", self._options.patience)
        return self._monitor.seconds_per_step

    def _run_steps(self) -> None:
        trainer = self._trainer
        steps = trainer.steps(self._train, self._schedule, self.progress, self._monitor)
        while not self.finished:
            if signal_number := max(self._compute.from_each_replica(trainer.stop.signal_number)):
                raise Stopped(signal_number)
            if isinstance(self._val, CrossValidation) and self.progress.step == self._schedule.fold_steps > 0:
                self._val.score(self.progress.step)
            if self._validation_is_due():
                with trainer.update.average.in_place_of_weights():
                    self._validate()
                self._save()
            else:
                next(steps)
                self._writer.check()
                if self._checkpoint_is_due() and not self._validation_is_due():
                    self._writer.wait()
                    self._save()

    def _validate(self) -> None:
        progress, val = self.progress, self._val
        if isinstance(val, CrossValidation):
            val = val.estimate()
        elif isinstance(val, Tokenized):
            val = Validation.of(
                self._trainer.outputs(val, progress.step), val.targets, self._options, self._selection.constraints
            )
        validation = dataclasses.replace(
            val,
            step=progress.step,
            epoch=progress.step / self._schedule.steps_per_epoch,
            train_loss=progress.loss_sum / (progress.step - progress.validated_step),
        )
        progress.history.append(validation.to_json())
        progress.loss_sum = 0.0
        if self._compute.is_chief:
            self._writer.wait()
            self._writer.do(self._selection.offer, _copies(self._trainer.network.weights), validation)
            self._writer.do(write_json, self._run.history, list(progress.history))
        is_best = validations_since_best(progress.history) == 0
        self._monitor.validated(validation, is_best, has_figures=isinstance(self._val, Tokenized))

    def _validation_is_due(self) -> bool:
        step = self.progress.step
        due = self._schedule.validates_after(step) or step > self._schedule.total_steps
        return due and self.progress.validated_step < step

    def _checkpoint_is_due(self) -> bool:
        if self._options.checkpoint_steps:
            return self.progress.step % self._options.checkpoint_steps == 0
        return time.monotonic() - self._saved_at > _SECONDS_BETWEEN_CHECKPOINTS

    def _save(self) -> None:
        if self._compute.is_chief:
            self._writer.do(self._checkpoints.save, _copies(self._trainer.state), dataclasses.asdict(self.progress))
        self._saved_at = time.monotonic()


def _copies(variables: Mapping[str, tf.Variable]) -> dict[str, np.ndarray]:
    return {name: np.asarray(variable.numpy()) for name, variable in variables.items()}
