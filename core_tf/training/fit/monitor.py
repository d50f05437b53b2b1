"""What a person sees of a running loop: a progress bar, an early estimate, and TensorBoard."""

from __future__ import annotations

import logging
import statistics
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import tensorflow as tf
from tqdm import tqdm

from core_tf.runs.validation import Validation
from core_tf.terminal import describe_duration
from core_tf.training.fit.update import Figures

log = logging.getLogger(__name__)
_READS_BEFORE_ESTIMATE = 3
_LONG_SECONDS = 3600
_QUICKER = (
    "On a CPU, --recipe=english, or multilingual for other languages, is several times quicker. Ctrl-C stops this."
)


class Monitor:
    """Follows a stretch of steps. The estimate also counts `steps_after`, which another monitor will follow."""

    def __init__(
        self,
        first_step: int,
        total_steps: int,
        tensorboard: Path | None = None,
        shown: bool = True,
        steps_after: int = 0,
        estimates: bool = True,
        is_large_for_cpu: bool = False,
        patience_steps: int = 0,
    ) -> None:
        self._estimates, self._is_large_for_cpu, self._patience_steps = estimates, is_large_for_cpu, patience_steps
        self._step, self._total_steps = first_step, total_steps + steps_after
        self._step_seconds: list[float] = []
        self._writer = (
            tf.summary.create_file_writer(str(tensorboard)) if tensorboard else tf.summary.create_noop_writer()
        )
        self._bar = tqdm(
            total=total_steps,
            initial=first_step,
            unit="step",
            smoothing=0.02,
            mininterval=0.5 if sys.stderr.isatty() else 30,  # A log file needs few updates.
            dynamic_ncols=True,
            disable=not shown or not log.isEnabledFor(logging.INFO),
        )

    def steps_done(self, steps: Sequence[Figures], rate: float, seconds_each: float) -> None:
        """Reports the steps of one read as one point, at their mean."""
        step = self._step = self._step + len(steps)
        loss, norm = statistics.fmean(each.loss for each in steps), statistics.fmean(each.norm for each in steps)
        self._bar.set_postfix(loss=f"{loss:.3f}", refresh=False)
        self._bar.update(len(steps))
        self._write(step, {"train/loss": loss, "train/learning_rate": rate, "train/gradient_norm": norm})
        self._step_seconds.append(seconds_each)
        if self._estimates and len(self._step_seconds) == _READS_BEFORE_ESTIMATE and step < self._total_steps:
            remaining = self.seconds_per_step * (self._total_steps - step)
            self.say(f"Time estimate: about {describe_duration(remaining)} more of training, plus validation.")
            if self._patience_steps and self._patience_steps < self._total_steps - step:
                patience = describe_duration(self.seconds_per_step * self._patience_steps)
                self.say(f"It ends sooner once validation has not risen for about {patience}.")
            if self._is_large_for_cpu and remaining > _LONG_SECONDS:
                self.say(_QUICKER)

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
        self.say(line + (" (best so far)." if is_best and has_figures else "."))

    def say(self, message: str) -> None:
        with tqdm.external_write_mode(sys.stderr):
            log.info("%s", message)

    def close(self) -> None:
        self._bar.close()
        self._writer.close()

    def _write(self, step: int, scalars: Mapping[str, float | None]) -> None:
        with self._writer.as_default(step):
            for name, value in scalars.items():
                tf.summary.scalar(name, value)
