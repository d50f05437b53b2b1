"""What a student takes from its teacher before any training: its labels, its held-out rows and its way of reading."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from core_tf.data.examples import Example
from core_tf.data.labels.inheritance import inherited_labels
from core_tf.data.labels.label_set import count_labels, listed, relabel
from core_tf.data.reading.options import ReadOptions, Schema
from core_tf.data.reading.reader import read_examples
from core_tf.data.reading.training_files import read_training_files
from core_tf.data.splitting.options import PrepareOptions
from core_tf.data.splitting.prepare import Dataset, handle_untagged, read_untagged
from core_tf.data.splitting.splits import text_keys
from core_tf.errors import UserError
from core_tf.models import MODELS
from core_tf.runs.folder import RunFolder

log = logging.getLogger(__name__)
_DECIDED_BY_THE_TEACHER = (
    *("init_from", "labels", "label_map", "min_label_count"),
    *("val_share", "test_share", "group_column"),
)


class Teacher:
    """The run that `--teacher` names. `flags` are those that the student was given."""

    def __init__(self, flags: Mapping[str, Any]) -> None:
        self.run, self._options = RunFolder.trained(flags["teacher"]), PrepareOptions.from_values(flags)
        kind = MODELS[model := self.run.settings.model.model]
        if not kind.is_pretrained or kind.decodes:
            raise UserError(
                f"{self.run.path} holds --model={model}, and a teacher needs a pretrained encoder and a score for "
                "each label. Train one with --recipe=english or --recipe=multilingual."
            )
        if self.run.settings.training.teacher:
            raise UserError(f"{self.run.path} is a student itself. Give its own --teacher, which knows more.")
        if given := [f"--{name}" for name in _DECIDED_BY_THE_TEACHER if flags.get(name)]:
            raise UserError(
                f"A student takes its start, its labels and its held-out rows from --teacher. Leave out "
                f"{', '.join(given)}."
            )

    def read_files(self, train: Sequence[Path], val: Path | None, reading: ReadOptions) -> Dataset:
        """Reads the student's files as the teacher's were read, unless `reading` says otherwise."""
        labels, remembered = self.run.labels, self.run.open_model().model.reading
        untagged = self._options.untagged or self.run.untagged
        rows, schema = read_training_files(
            train,
            reading,
            None,
            unjudged=self._options.unjudged or self.run.manifest.settings["unjudged"],
            untagged=untagged,
            declared=labels.names,
            label_map=labels.label_map,
            remembered=remembered,
        )
        return self.prepare(rows, read_examples(val, reading, schema, untagged) if val else None, schema, reading)

    def prepare(
        self, train: Sequence[Example], val: Sequence[Example] | None, schema: Schema, reading: ReadOptions
    ) -> Dataset:
        """Gives the rows that the student learns from, and those that grade it, which neither run trains on."""
        run, path = self.run, self._options.untagged_data
        rows = self._as_taught(train, "training") if train else run.held_out("folds")
        untagged = read_untagged(path, reading, schema) if path else []
        own_val, own_test = run.held_out("val"), run.held_out("test")
        val = self._unseen(own_val if val is None else self._as_taught(val, "validation"), "validation")
        test = self._unseen(own_test, "test") if val else []
        held_out = text_keys([*val, *test, *own_val, *own_test])
        rows, untagged = (list(compress(own, ~np.isin(text_keys(own), held_out))) for own in (rows, untagged))
        if not (rows or untagged):
            raise UserError(
                f"The student has no texts to learn from, and {run.path} keeps only its held-out rows. Give the "
                "--train that the teacher had, or other texts with --untagged_data."
            )
        if not val:
            log.warning(
                "The teacher held out no rows, so nothing can grade the student, or fit its blend and its calibration. "
                "It takes the teacher's threshold. For all those, give --val rows that the teacher has not trained on."
            )
        labels = dataclasses.replace(run.labels, inherited=inherited_labels(run.labels, {})).counted_on(rows)
        if rows and not labels.unjudged_counts and run.labels.unjudged_counts.keys() - set(run.labels.absent):
            log.warning(
                "The teacher's rows left %s unjudged, and these rows leave none. If the teacher had "
                "--unjudged=by_file, give that too, or the student's blend takes a missing label for a no.",
                listed(run.labels.unjudged_counts),
            )
        return Dataset(rows, val, labels, schema, untagged, test)

    def _as_taught(self, rows: Sequence[Example], split: str) -> Sequence[Example]:
        """Gives rows the teacher's labels: mapped, with their ancestors, and without any that it does not know."""
        labels = self.run.labels
        rows = handle_untagged(labels.renamed(rows), self._options, split)
        if unknown := count_labels(rows).keys() - labels.counts.keys():
            log.warning("The teacher does not know %s of the %s rows, so the student will not.", listed(unknown), split)
        return labels.structure.settled(relabel(rows, dict.fromkeys(unknown)) if split == "training" else rows, split)

    def _unseen(self, rows: Sequence[Example], split: str) -> list[Example]:
        seen = self.run.trained_rows().among(rows)
        if seen.any():
            log.warning("Left out %d of the %d %s rows: the teacher trained on them.", seen.sum(), len(rows), split)
        return list(compress(rows, ~seen))
