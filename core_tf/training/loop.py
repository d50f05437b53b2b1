"""The training loop."""

from __future__ import annotations

import dataclasses
import logging
import math
import time
from collections.abc import Iterator
from contextlib import closing

import numpy as np

from core_tf.compute.devices import Compute
from core_tf.errors import Stopped, UserError
from core_tf.files import write_json
from core_tf.inference.scorer import Scorer
from core_tf.models.network import Network
from core_tf.runs.settings import TrainingOptions
from core_tf.training.average import STEPS_BETWEEN_UPDATES, WeightAverage
from core_tf.training.checkpoints import Checkpoints
from core_tf.training.feed import Part, Tokenized, feed
from core_tf.training.monitor import Monitor
from core_tf.training.optimizer import scheduled_rate
from core_tf.training.plan import Plan
from core_tf.training.progress import Progress
from core_tf.training.selection import Selection
from core_tf.training.step import Step
from core_tf.training.stopping import deferring_signals
from core_tf.training.validation import validation_record

log = logging.getLogger(__name__)
_SECONDS_BETWEEN_CHECKPOINTS = 600
_STEPS_BETWEEN_DOUBLINGS = 2000


class Loop:
    """Steps, validates, keeps the best weights, and saves enough to carry on from any step."""

    def __init__(
        self,
        network: Network,
        train: Tokenized,
        val: Tokenized,
        selection: Selection,
        options: TrainingOptions,
        compute: Compute,
    ) -> None:
        self._network, self._train, self._val = network, train, val
        self._selection, self._options, self._compute = selection, options, compute
        self._run = run = selection.run
        self._plan = Plan([len(ids) for ids in train.ids], options)
        self._step = Step(network, options, compute)
        self._scorer = Scorer(network, compute)
        self._average = WeightAverage(network.weights if options.average_weights else {})
        state = {**network.weights, **self._step.optimizer.moments, **self._average.variables}
        self._checkpoints = Checkpoints(run.checkpoints, state)
        self.progress = Progress(**(self._checkpoints.restore() or {}))
        self._saved_at = time.monotonic()
        if len(set(compute.from_each_replica(self.progress.step))) > 1:
            raise UserError(f"The workers see different checkpoints. Put {run.path} on a file system that all share.")

    @property
    def finished(self) -> bool:
        return self.progress.is_finished(self._plan.total_steps, self._options.patience)

    def run(self) -> float:
        """Trains to the end, and returns the seconds that a step took."""
        first, total = self.progress.step, self._plan.total_steps
        if self.finished:
            log.info("Training already finished at step %d. More --epochs would carry on.", first)
            return 0.0
        start = f"Resuming from step {first} of {total}" if first else f"Training for {total} steps"
        log.info("%s (%d an epoch) on %s.", start, self._plan.steps_per_epoch, self._compute.describe())
        self._monitor = Monitor(first, total, self._run.tensorboard if self._compute.is_chief else None)
        with deferring_signals() as self._stop, closing(self._monitor):
            try:
                self._run_steps()
            except Stopped:
                self._save()
                self._monitor.say(f"Saved at step {self.progress.step}. The same command resumes.")
                raise
        if self.progress.step < total:
            log.info("Stopped early: no gain in %d validations.", self._options.patience)
        return self._monitor.seconds_per_step

    def _run_steps(self) -> None:
        network, batches = self._network, self._batches(self.progress.step)
        steps = feed(batches, len(network.labels), self._options.batch_size, network.sequence, self._compute)
        while not self.finished:
            if signal_number := max(self._compute.from_each_replica(self._stop.signal_number)):
                raise Stopped(signal_number)
            if self._validation_is_due():
                with self._average.in_place_of_weights():
                    self._validate()
                self._save()
            else:
                self._take_step(next(steps))
                if self._checkpoint_is_due() and not self._validation_is_due():
                    self._save()

    def _batches(self, first_step: int) -> Iterator[Tokenized]:
        crop, seed = self._options.crop, self._options.seed
        for step, rows in enumerate(self._plan.batches(first_step), first_step):
            batch, random = self._train.take(rows), np.random.default_rng([seed, step, crop or 0])
            batch = batch.cropped(crop, random) if crop else batch
            rows, targets = self._network.training_rows(batch.targets, random)
            yield Tokenized(batch.take(rows).ids, targets)

    def _take_step(self, parts: list[Part]) -> None:
        progress, scaling = self.progress, self._compute.precision == "float16"
        rate = scheduled_rate(progress.step, self._plan.total_steps, self._options)
        started = time.monotonic()
        while True:
            scale = progress.loss_scale if scaling else 1.0
            sums = self._step.accumulate(parts, progress.step, scale, between=self._stop_if_asked)
            loss, norm = self._step.update(sums, rate, scale)
            if math.isfinite(loss + norm):
                break
            if scale <= 1 or not math.isfinite(loss):
                raise self._diverged()
            progress.loss_scale /= 2  # The scaled gradient overflowed: take the same step again.
        progress.step += 1
        progress.loss_sum += loss
        if progress.step % STEPS_BETWEEN_UPDATES == 1 or self._validation_is_due():
            self._average.update(progress.step)
        if scaling and progress.step % _STEPS_BETWEEN_DOUBLINGS == 0:
            progress.loss_scale *= 2
        self._monitor.step_done(progress.step, loss, rate, norm, time.monotonic() - started)

    def _validate(self) -> None:
        progress = self.progress
        outputs = self._scorer.label_outputs(self._val.ids, between=self._stop_if_asked)
        if not np.isfinite(outputs["logits"]).all():
            raise self._diverged()
        record = {
            "step": progress.step,
            "epoch": progress.step / self._plan.steps_per_epoch,
            "train_loss": progress.loss_sum / (progress.step - progress.validated_step),
            **validation_record(outputs, self._val.targets, self._options.fit_threshold),
        }
        progress.history.append(record)
        progress.loss_sum = 0.0
        if self._compute.is_chief:
            self._selection.offer(self._network, record)
            write_json(self._run.history, progress.history)
        self._monitor.validated(record, is_best=progress.validations_since_best == 0)

    def _validation_is_due(self) -> bool:
        step = self.progress.step
        due = self._plan.validates_after(step) or step > self._plan.total_steps
        return due and self.progress.validated_step < step

    def _checkpoint_is_due(self) -> bool:
        if self._options.checkpoint_steps:
            return self.progress.step % self._options.checkpoint_steps == 0
        return time.monotonic() - self._saved_at > _SECONDS_BETWEEN_CHECKPOINTS

    def _save(self) -> None:
        if self._compute.is_chief:
            self._checkpoints.save(self.progress.step, dataclasses.asdict(self.progress))
        self._saved_at = time.monotonic()

    def _stop_if_asked(self) -> None:
        if self._stop.signal_number and not self._compute.has_workers:  # Workers only stop together.
            raise Stopped(self._stop.signal_number)

    def _diverged(self) -> UserError:
        return UserError(
            f"The loss or its gradient is not finite after step {self.progress.step}. What was saved before is "
            "kept. Train into a new --run_dir with a lower --learning_rate, or in --precision=float32."
        )
