"""The length of training, and the order of its rows."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from core_tf.runs.settings import TrainingOptions
from core_tf.runs.validation import validations_since_best

_DEFAULT_EPOCHS = 3
_STEPS_TO_LEARN_ANYTHING = 110
_SHARE_BEFORE_THE_FOLD = 0.7
_BATCHES_SORTED_TOGETHER = 50
_VALIDATIONS_ON_SMALL_DATA = 6  # Or up to twice as many. One after each tiny epoch would cost more than training.


class Schedule:
    """The rows of every step. It follows from the seed alone, so a resumed run finds its place by the step.

    Without validation rows it has a `fold`, which may be empty. The first `fold_steps` leave out those rows, which are
    then scored. The other steps carry on from there, and half of their rows are the fold's, so that those catch up.
    """

    def __init__(self, lengths: Sequence[int], options: TrainingOptions, fold: Sequence[int] | None = None) -> None:
        self.lengths = np.minimum(lengths, options.crop) if options.crop else np.asarray(lengths)
        self.batch_size, self._options = options.batch_size, options
        self.steps_per_epoch = math.ceil(len(lengths) / options.batch_size)
        epochs_for_min_steps = math.ceil(options.min_steps / self.steps_per_epoch)
        if options.max_epochs:
            most = max(options.max_epochs, math.ceil(_STEPS_TO_LEARN_ANYTHING / self.steps_per_epoch))
            epochs_for_min_steps = min(epochs_for_min_steps, most)
        epochs = max(options.epochs or _DEFAULT_EPOCHS, epochs_for_min_steps)
        self.total_steps = epochs * self.steps_per_epoch
        if options.max_steps:
            self.total_steps = min(options.max_steps, self.total_steps) if options.epochs else options.max_steps
        epochs_between = max(epochs_for_min_steps // _VALIDATIONS_ON_SMALL_DATA, 1)
        self.validation_steps = options.validation_steps or epochs_between * self.steps_per_epoch
        self.fold = np.array([] if fold is None else fold, int)
        self.fold_steps = max(int(self.total_steps * _SHARE_BEFORE_THE_FOLD), 1) if len(self.fold) else 0
        if fold is not None:
            self.validation_steps = self.total_steps

    def steps_with_folds(self, folds: int) -> int:
        """Counts the steps of a cross-validation's other fits too."""
        return self.total_steps + self.fold_steps * max(folds - 1, 0)

    def stage(self, step: int) -> tuple[int, int]:
        """Gives a step's number within its stage, and that stage's length. The rate rises and falls in each."""
        is_first = step < self.fold_steps
        return (step, self.fold_steps) if is_first else (step - self.fold_steps, self.total_steps - self.fold_steps)

    def validates_after(self, step: int) -> bool:
        return step > 0 and (step % self.validation_steps == 0 or step == self.total_steps)

    def is_finished(self, history: Sequence[Mapping[str, Any]]) -> bool:
        """Says whether the last validation was after the last step, or the patience has run out."""
        is_at_end = bool(history) and history[-1]["step"] >= self.total_steps
        return is_at_end or 0 < self._options.patience <= validations_since_best(history)

    def batches(self, first_step: int = 0) -> Iterator[np.ndarray]:
        """Yields the indexes of each step's rows, from that step on."""

        def stage(catches_up: bool) -> Iterator[np.ndarray]:
            return itertools.chain.from_iterable(self._epoch(epoch, catches_up) for epoch in itertools.count())

        batches = itertools.chain(itertools.islice(stage(False), self.fold_steps), stage(bool(self.fold_steps)))
        return itertools.islice(batches, first_step, max(self.total_steps, first_step))

    def _epoch(self, epoch: int, catches_up: bool) -> list[np.ndarray]:
        random, size = np.random.default_rng([self._options.seed, epoch, *[1] * catches_up]), self.batch_size
        rows = random.permutation(np.setdiff1d(np.arange(len(self.lengths)), self.fold))
        if catches_up:
            rows = random.permutation(np.concatenate([self.fold, rows[: len(self.fold)]]))
        if self._options.length_buckets:
            pools = np.arange(len(rows)) // (size * _BATCHES_SORTED_TOGETHER)
            rows = rows[np.lexsort((self.lengths[rows], pools))]
        return [rows[index * size : (index + 1) * size] for index in random.permutation(math.ceil(len(rows) / size))]
