"""Takes the steps of a schedule: their batches, their rate, the loss scale of float16, and the weights' average."""

from __future__ import annotations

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
from core_tf.errors import Diverged, Stopped
from core_tf.inference.scorer import NetworkScorer
from core_tf.models.network import Network
from core_tf.runs.settings import TrainingOptions
from core_tf.training.fit.checkpoints import Progress
from core_tf.training.fit.feed import StepRows, Tokenized, TrainingBatch, feed
from core_tf.training.fit.monitor import Monitor
from core_tf.training.fit.optimizer import STEPS_BETWEEN_UPDATES, WeightAverage, scheduled_rate
from core_tf.training.fit.step import TrainStep
from core_tf.training.resolve.schedule import Schedule

_STEPS_BETWEEN_DOUBLINGS = 2000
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
    """Holds a network's traced graphs and its optimiser, which several fits may use in turn."""

    def __init__(self, network: Network, options: TrainingOptions, compute: Compute) -> None:
        self.network, self.options, self.compute = network, options, compute
        self.scorer = NetworkScorer(network, compute)
        self.average = WeightAverage(network.weights if options.average_weights else {})
        self.stop = StopRequest()
        self._step = TrainStep(network, options, compute)

    @property
    def state(self) -> dict[str, tf.Variable]:
        """Every variable that a step changes, by name."""
        return {**self.network.weights, **self._step.optimizer.moments, **self.average.variables}

    @property
    def is_large_for_cpu(self) -> bool:
        """Whether there is no GPU, and the encoder is larger than those of the recipes for a CPU."""
        blocks = [weight for name, weight in self.network.encoder.weights.items() if name.startswith("transformer/")]
        return not self.compute.gpus and sum(math.prod(weight.shape) for weight in blocks) > _SMALL_ENCODER_WEIGHTS

    def batches(self, train: Tokenized, schedule: Schedule, first_step: int) -> Iterator[list[TrainingBatch]]:
        """Yields the micro-batches of each step, from that one on."""
        network, crop, seed = self.network, self.options.crop, self.options.seed

        def rows_of_steps() -> Iterator[StepRows]:
            for step, rows in enumerate(schedule.batches(first_step), first_step):
                batch, random = train.take(rows), np.random.default_rng([seed, step, crop or 0])
                batch = batch.cropped(crop, random) if crop else batch
                rows, targets = network.training_rows(batch.targets.to_array(), random)
                yield StepRows([batch.ids[row] for row in rows], targets, len(batch.ids))

        return feed(rows_of_steps(), len(network.labels), self.options.batch_size, network.sequence, self.compute)

    def take_step(self, parts: list[TrainingBatch], schedule: Schedule, progress: Progress, monitor: Monitor) -> None:
        """Updates the weights from one step's micro-batches, and counts the step in `progress`."""
        scaling = self.compute.precision == "float16"
        rate = scheduled_rate(progress.step, schedule.total_steps, self.options)
        started = time.monotonic()
        while True:
            scale = progress.loss_scale if scaling else 1.0
            sums = self._step.accumulate(parts, progress.step, scale, between=self.stop_if_asked)
            loss, norm = self._step.update(sums, rate, scale)
            if math.isfinite(loss + norm):
                break
            if scale <= 1 or not math.isfinite(loss):
                raise _diverged(progress.step)
            progress.loss_scale /= 2  # The scaled gradient overflowed: take the same step again.
        progress.step += 1
        progress.loss_sum += loss
        if progress.step % STEPS_BETWEEN_UPDATES == 1 or schedule.validates_after(progress.step):
            self.average.update(progress.step)
        if scaling and progress.step % _STEPS_BETWEEN_DOUBLINGS == 0:
            progress.loss_scale *= 2
        monitor.step_done(loss, rate, norm, time.monotonic() - started)

    def outputs(self, rows: Tokenized, step: int) -> dict[str, np.ndarray]:
        """Scores rows as `NetworkScorer.label_outputs` does, with the weights that `step` steps have left."""
        outputs = self.scorer.label_outputs(rows.ids, between=self.stop_if_asked)
        if not np.isfinite(outputs["logits"]).all():
            raise _diverged(step)
        return outputs

    def stop_if_asked(self) -> None:
        if self.stop.signal_number and not self.compute.has_workers:  # Workers only stop together.
            raise Stopped(self.stop.signal_number)


def _diverged(step: int) -> Diverged:
    return Diverged(
        f"The loss or its gradient is not finite after step {step}. What was saved before is "
        "kept. Train into a new --run_dir with a lower --learning_rate, or in --precision=float32."
    )
