"""Takes the steps of a schedule, and takes one again if it overflowed, did not fit in memory or did not compile."""

from __future__ import annotations

import logging
import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType

import numpy as np
import tensorflow as tf

from core_tf.compute.devices import Compute
from core_tf.compute.failures import last_line
from core_tf.errors import Diverged, Stopped
from core_tf.inference.batches import Shapes, shrink_after
from core_tf.inference.scorer import NetworkScorer
from core_tf.models.network import Network
from core_tf.runs.settings import TrainingOptions
from core_tf.training.fit.checkpoints import Progress
from core_tf.training.fit.feed import StepRows, Tokenized, TrainingBatch, feed
from core_tf.training.fit.monitor import Monitor
from core_tf.training.fit.optimizer import average_share, scheduled_rate
from core_tf.training.fit.shapes import compiles, plan_shapes
from core_tf.training.fit.step import OutOfMemory, TrainStep
from core_tf.training.fit.update import Figures, Step, Update
from core_tf.training.resolve.schedule import Schedule

log = logging.getLogger(__name__)
_STEPS_BETWEEN_READS = 20  # A GPU idles from the end of a read until the next step reaches it.
_SMALL_ENCODER_WEIGHTS = 25_000_000  # In the blocks. `english` has 11 million there, and `multilingual` 21.


@dataclass
class StopRequest:
    """Notes SIGTERM or Ctrl-C, so that the loop can stop at its next safe point."""

    signal_number: int = 0

    @contextmanager
    def deferring_signals(self) -> Iterator[None]:
        """Notes a signal that comes during the block, in place of acting on it."""

        def note(number: int, frame: FrameType | None) -> None:
            self.signal_number = number

        in_main_thread = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
        before = {number: signal.signal(number, note) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)


class Trainer:
    """Holds a network's traced graphs and its optimiser, which `fits` fits of about that `schedule` use in turn."""

    def __init__(
        self, network: Network, options: TrainingOptions, compute: Compute, schedule: Schedule, fits: int = 1
    ) -> None:
        self.network, self.options, self.compute = network, options, compute
        self.scorer = NetworkScorer(network, compute)
        self.update = Update(network, options, compute)
        self.stop = StopRequest()
        self.is_compiled = compiles(fits * schedule.total_steps, network.head.options.model, compute)
        self._planned, self._fits = schedule, fits
        self._traced: dict[tuple[bool, bool], TrainStep] = {}
        self._has_stepped = False

    @property
    def state(self) -> dict[str, tf.Variable]:
        """The weights, their moments and their averages, by name."""
        return {**self.network.weights, **self.update.optimizer.moments, **self.update.average.variables}

    @property
    def runs_ahead(self) -> bool:
        """Whether the host carries on while steps are computed. A CPU's plain graph would gain nothing from that."""
        return self.is_compiled or bool(self.compute.gpus)

    @property
    def is_large_for_cpu(self) -> bool:
        """Whether there is no GPU, and the encoder is larger than those of the recipes for a CPU."""
        blocks = [weight for name, weight in self.network.encoder.weights.items() if name.startswith("transformer/")]
        return not self.compute.gpus and sum(math.prod(weight.shape) for weight in blocks) > _SMALL_ENCODER_WEIGHTS

    def steps(self, train: Tokenized, schedule: Schedule, progress: Progress, monitor: Monitor) -> Iterator[None]:
        """Takes the steps that `progress` has not reached, and yields whenever it is up to date with the weights.

        That is after each step at which a validation or a checkpoint is due, and after some others.
        """
        while progress.step < schedule.total_steps:
            self.update.start_at(progress.step, progress.loss_scale)
            yield from self._steps_until_setback(train, schedule, progress, monitor)

    @contextmanager
    def on_trial(self) -> Iterator[None]:
        """Undoes the steps that are taken in the block, which must be the first. A signal ends it between two."""
        first = {name: weight.numpy() for name, weight in self.network.weights.items()}
        with self.stop.deferring_signals():
            yield
        self.stop_if_asked()
        for name, variable in self.state.items():
            variable.assign(first[name] if name in first else np.zeros(variable.shape, np.float32))

    def outputs(self, rows: Tokenized, step: int) -> dict[str, np.ndarray]:
        """Scores rows as `NetworkScorer.label_outputs` does, with the weights that `step` steps have left."""
        outputs = self.scorer.label_outputs(rows.ids, between=self.stop_if_asked)
        if not np.isfinite(outputs["logits"]).all():
            raise _diverged(step)
        return outputs

    def stop_if_asked(self) -> None:
        if self.stop.signal_number and not self.compute.has_workers:  # Workers only stop together.
            raise Stopped(self.stop.signal_number)

    def _steps_until_setback(
        self, train: Tokenized, schedule: Schedule, progress: Progress, monitor: Monitor
    ) -> Iterator[None]:
        shapes = plan_shapes(self._planned, self._fits, self.network, self.compute) if self.is_compiled else None
        function, batches = self._function_for(shapes), self._batches(train, schedule, progress.step, shapes)
        while progress.step < schedule.total_steps:
            end, started = self._next_read(schedule, progress.step), time.monotonic()
            unread: list[tf.Tensor] = []
            try:
                for number, parts in zip(range(progress.step, end), batches):
                    unread.append(function.take(parts, self._step(number, schedule), between=self.stop_if_asked))
                    self._has_stepped = True
            except Stopped:
                self._count(function.read(unread), schedule, progress, monitor, started)
                raise
            except OutOfMemory:
                if not shrink_after(parts[0].batch, self.network.sequence, self.compute):
                    raise
            except tf.errors.OpError as error:
                if self._has_stepped or not self.is_compiled or self.compute.has_workers:
                    raise
                log.warning("Training goes on without XLA, which failed: %s", last_line(error))
                self.is_compiled = False
            self._count(function.read(unread), schedule, progress, monitor, started)
            if progress.step < end:
                return
            yield

    def _function_for(self, shapes: Shapes | None) -> TrainStep:
        has_one_part = shapes is not None and shapes.rows >= self.options.batch_size
        kind = self.is_compiled, has_one_part and self.compute.replicas == 1 and not self.network.one_label_at_a_time
        if kind not in self._traced:
            self._traced[kind] = TrainStep(self.network, self.update, self.options, self.compute, *kind)
        return self._traced[kind]

    def _batches(
        self, train: Tokenized, schedule: Schedule, first_step: int, shapes: Shapes | None
    ) -> Iterator[list[TrainingBatch]]:
        """Yields the micro-batches of each step, from that one on."""
        network, crop, seed = self.network, self.options.crop, self.options.seed

        def rows_of_steps() -> Iterator[StepRows]:
            for step, rows in enumerate(schedule.batches(first_step), first_step):
                batch, random = train.take(rows), np.random.default_rng([seed, step, crop or 0])
                batch = batch.cropped(crop, random) if crop else batch
                rows, targets = network.training_rows(batch.targets.to_array(), random)
                yield StepRows([batch.ids[row] for row in rows], targets, len(batch.ids))

        return feed(rows_of_steps(), network, self.options.batch_size, self.compute, shapes)

    def _step(self, number: int, schedule: Schedule) -> Step:
        place, length = schedule.stage(number)
        share = average_share(number + 1, place + 1 == length or schedule.validates_after(number + 1))
        return Step(number, scheduled_rate(place, length, self.options), share)

    def _next_read(self, schedule: Schedule, step: int) -> int:
        periods = (
            _STEPS_BETWEEN_READS if self.runs_ahead else 1,
            schedule.validation_steps,
            self.options.checkpoint_steps,
        )
        place, length = schedule.stage(step)
        return min(step - place + length, *(step - step % period + period for period in periods if period))

    def _count(
        self, latest: list[Figures], schedule: Schedule, progress: Progress, monitor: Monitor, started: float
    ) -> None:
        """Counts those of the latest steps that were taken, which are all before any that overflowed."""
        taken, scales_loss = [], self.update.scales_loss
        for figures in latest:
            if not figures.is_finite and not (scales_loss and figures.loss_scale >= 1 and math.isfinite(figures.loss)):
                raise _diverged(progress.step)
            if scales_loss:
                progress.loss_scale = figures.loss_scale
            if not figures.is_finite:
                break
            taken.append(figures)
            progress.step += 1
            progress.loss_sum += figures.loss
        if taken:
            rate = self._step(progress.step - 1, schedule).rate
            monitor.steps_done(taken, rate, (time.monotonic() - started) / len(latest))


def _diverged(step: int) -> Diverged:
    return Diverged(
        f"The loss or its gradient is not finite after step {step}. What was saved before is "
        "kept. Train into a new --run_dir with a lower --learning_rate, or in --precision=float32."
    )
