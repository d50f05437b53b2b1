"""Cross-validation: gives training rows the scores of weights that had not learnt them."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from core_tf.answers.one_standard_error import DEFAULT_THRESHOLD
from core_tf.answers.thresholds import fewest_labels
from core_tf.runs.validation import OutOfFold, OutOfFoldRecord, Validation
from core_tf.training.fit.checkpoints import Progress
from core_tf.training.fit.feed import Tokenized
from core_tf.training.fit.monitor import Monitor
from core_tf.training.fit.trainer import Trainer
from core_tf.training.publish import Selection
from core_tf.training.resolve.schedule import Schedule


class CrossValidation:
    """Scores each of the `folds`, and keeps the scores in the run. The model carries on from the last one's fit."""

    def __init__(
        self, trainer: Trainer, train: Tokenized, folds: Sequence[Sequence[int]], selection: Selection, is_new: bool
    ) -> None:
        self._trainer, self._train, self._folds, self._selection = trainer, train, folds, selection
        self._path = selection.run.held_out_file(OutOfFold.file_name(trainer.options))
        if is_new:
            none = np.zeros(0, np.int64)
            OutOfFold(none, none, np.zeros((0, train.targets.label_count), np.float32)).write(self._path)

    def fit_all_but_last(self, start: Callable[[Sequence[int]], Tokenized], monitor: Monitor) -> None:
        """Fits and scores those folds. `start` starts the labels for a fit without some rows, and gives all rows."""
        trainer = self._trainer
        for number, fold in enumerate(self._folds[:-1]):
            with trainer.on_trial():
                rows, progress = start(fold), Progress()
                schedule = Schedule(rows.lengths, trainer.options, fold)
                for _ in trainer.steps(rows, schedule, progress, monitor):
                    trainer.stop_if_asked()
                    if progress.step == schedule.fold_steps:
                        break
                self.score(progress.step, number)

    def score(self, step: int, number: int = -1) -> None:
        """Scores a fold with the present weights, unless that was done before the run was resumed."""
        number, scores = number % len(self._folds), OutOfFold.read(self._path)
        if number not in scores.folds:
            rows = np.array(self._folds[number], np.int64)
            with self._trainer.update.average.in_place_of_weights():
                logits = self._trainer.outputs(self._train.take(rows), step)["logits"]
            OutOfFold(*map(np.concatenate, zip(scores, (rows, np.full_like(rows, number), logits)))).write(self._path)

    def estimate(self) -> Validation:
        """Gives the figures that stand in for those of validation rows."""
        scores, targets, options = OutOfFold.read(self._path), self._train.targets, self._trainer.options
        if len(scores.rows):
            figures = Validation.of(
                {"logits": scores.logits}, targets[scores.rows], options, self._selection.constraints
            )
            record = OutOfFoldRecord(len(scores.rows), len(set(scores.folds)), self._path.name)
            return dataclasses.replace(figures, out_of_fold=record)
        if options.fit_threshold:  # A text gets a label if every training text has one.
            return Validation(threshold=DEFAULT_THRESHOLD, min_labels=min(fewest_labels(targets), 1))
        return Validation(by_decoder=self._trainer.network.kind.decodes)
