"""What a person sees of a running loop: a progress bar, an early estimate, and TensorBoard."""

from __future__ import annotations

import logging
import statistics
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from core_tf.runs.validation import Validation
from core_tf.terminal import describe_duration, progress_bar
from core_tf.training.fit.update import Figures

log = logging.getLogger(__name__)
_READS_BEFORE_ESTIMATE = 3
_BAR = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
_LONG_SECONDS = 3600
_QUICKER = (
    "On a CPU, --recipe=english, or multilingual for other languages, is several times quicker. Ctrl-C stops this."
)


class Monitor:
    """Follows a whole command with one bar: its folds, its own fit, and its finishing."""

    def __init__(self, tensorboard: Path | None = None) -> None:
        self.finishing_steps = 0  # The steps that take about as long as finishing will.
        self._tensorboard, self._writer = tensorboard, tf.summary.create_noop_writer()
        self._bar: Any = None
        self._step, self._patience_steps, self._is_large_for_cpu = 0, 0, False
        self._step_seconds: list[float] = []

    def expect(self, steps: int, done: int = 0) -> None:
        """Shows the bar, unless it is there."""
        if self._bar is None:
            self._total, self._done = steps + self.finishing_steps, done
            form = _BAR + "\n" * (not sys.stderr.isatty())  # In a log file, each update is a line.
            self._bar = progress_bar(total=self._total, initial=done, smoothing=0.02, bar_format=form)

    def start(self, first_step: int, total_steps: int, is_large_for_cpu: bool, patience_steps: int) -> None:
        """Begins the model's own fit, whose steps alone go to TensorBoard."""
        self.expect(total_steps, first_step)
        self._step, self._is_large_for_cpu, self._patience_steps = first_step, is_large_for_cpu, patience_steps
        if self._tensorboard:
            self._writer = tf.summary.create_file_writer(str(self._tensorboard))

    def steps_done(self, steps: Sequence[Figures], rate: float, seconds_each: float) -> None:
        """Reports the steps of one read as one point, at their mean."""
        self._step_seconds.append(seconds_each)
        if self._bar is None:
            return
        self._step, self._done = self._step + len(steps), self._done + len(steps)
        loss, norm = statistics.fmean(each.loss for each in steps), statistics.fmean(each.norm for each in steps)
        self._bar.set_postfix(step=self._done, loss=f"{loss:.3f}", refresh=False)
        self._bar.update(min(len(steps), self._total - self._bar.n))
        self._write(self._step, {"train/loss": loss, "train/learning_rate": rate, "train/gradient_norm": norm})
        if len(self._step_seconds) == _READS_BEFORE_ESTIMATE and (left := self._total - self._done) > 0:
            log.info("Time estimate: about %s more, plus validation.", describe_duration(self.seconds_per_step * left))
            if 0 < self._patience_steps < left:
                patience = describe_duration(self.seconds_per_step * self._patience_steps)
                log.info("It ends sooner once validation has not risen for about %s.", patience)
            if self._is_large_for_cpu and self.seconds_per_step * left > _LONG_SECONDS:
                log.info(_QUICKER)

    @property
    def seconds_per_step(self) -> float:
        """The median time. The first steps also optimise or compile the graph, so they only count if they are all."""
        return statistics.median_low(self._step_seconds[1:] or self._step_seconds or [0.0])

    def validated(self, validation: Validation, is_best: bool, has_figures: bool) -> None:
        """Reports a validation. Without `has_figures`, no rows scored these very weights."""
        line = f"Step {validation.step}, epoch {validation.epoch:.1f}: training loss {validation.train_loss:.3f}"
        if has_figures:
            self._write(validation.step, {"val/loss": validation.val_loss, "val/micro_f1": validation.val_micro_f1})
            line += f", validation loss {validation.val_loss:.3f}, micro-F1 {validation.val_micro_f1:.4f}"
        log.info("%s", line + (" (best so far)." if is_best and has_figures else "."))

    def __enter__(self) -> Monitor:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if self._bar is not None:
            self._bar.update((self._total - self._bar.n) * (error is None))
            self._bar.close()
        self._writer.close()

    def _write(self, step: int, scalars: Mapping[str, float | None]) -> None:
        with self._writer.as_default(step):
            for name, value in scalars.items():
                tf.summary.scalar(name, value)
