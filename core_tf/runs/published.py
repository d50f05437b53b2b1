"""A published model: all that decides an answer. It is one file, so it changes by one rename."""

from __future__ import annotations

import base64
import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from core_tf.answers.calibration import Calibration
from core_tf.answers.constraints import FLAT, Constraints
from core_tf.answers.decision import Decision
from core_tf.data.examples import Example
from core_tf.data.labels.label_set import LabelSet
from core_tf.data.reading.options import Schema
from core_tf.data.splitting.splits import text_keys
from core_tf.files import as_record
from core_tf.runs import tensors
from core_tf.runs.objective import TuningObjective
from core_tf.runs.validation import Validation

NOTES_KEY = "published"


@dataclass(frozen=True)
class PublishedModel:
    """What stands beside the weights in their file."""

    labels: tuple[str, ...]
    validation: Validation  # The one that chose the weights.
    decision: Decision
    reading: Schema  # The columns that training read.
    objective: TuningObjective | None = None  # What the user asked of `tune`.
    is_tuned: bool = False  # `decision` was fitted for `objective`, with these weights.
    # The `text_keys` of the rows that it was then fitted on. Empty if they were the validation rows or the out-of-fold
    # scores, and None if that is not known.
    tuned_on: bytes | None = b""
    constraints: Constraints = FLAT
    calibration: Calibration | None = None  # None until rows have had their say on one.

    @classmethod
    def validated(
        cls, labels: LabelSet, validation: Validation, reading: Schema, objective: TuningObjective | None = None
    ) -> PublishedModel:
        """Makes a model that decides by the rule with which it was validated."""
        rule = Decision.shared(validation.threshold, len(labels.names), validation.min_labels, validation.by_decoder)
        constraints = Constraints.of(labels)
        return cls(labels.names, validation, rule, reading, objective, constraints=constraints)

    def calibrated(self, calibration: Calibration) -> PublishedModel:
        """Gives a model without a calibration this one. Its thresholds move along, so it gives the same labels."""
        threshold, *thresholds = calibration(np.array([self.validation.threshold, *self.decision.thresholds])).tolist()
        return dataclasses.replace(
            self,
            validation=dataclasses.replace(self.validation, threshold=threshold),
            decision=dataclasses.replace(self.decision, thresholds=tuple(thresholds)),
            calibration=calibration,
        )

    @property
    def is_finished(self) -> bool:
        """Whether it has something that the next weights of its training lack at first."""
        return bool(self.validation.blend or self.calibration or self.is_tuned)

    def tuned(self, decision: Decision, objective: TuningObjective, rows: Sequence[Example] = ()) -> PublishedModel:
        """Gives the model with a rule that was fitted on `rows`, or else on those that validated it."""
        keys = np.unique(text_keys(rows)).astype("<u8").tobytes()
        return dataclasses.replace(self, decision=decision, objective=objective, is_tuned=True, tuned_on=keys)

    @property
    def windows(self) -> int:
        """The number of windows whose scores the rule was fitted to."""
        return self.objective.windows if self.objective and self.is_tuned else 1

    def write(self, path: Path, weights: Mapping[str, Any]) -> None:
        own = {
            "labels": self.labels,
            "decision": dataclasses.asdict(self.decision),
            "reading": dataclasses.asdict(self.reading),
            "aim": self.objective and dataclasses.asdict(self.objective),
            "is_tuned": self.is_tuned,
            "tuned_on": None if self.tuned_on is None else base64.b64encode(self.tuned_on).decode(),
            "constraints": dataclasses.asdict(self.constraints),
            "calibration": self.calibration and dataclasses.asdict(self.calibration),
        }
        tensors.save(path, weights, {**self.validation.to_json(), NOTES_KEY: own})

    @classmethod
    def from_notes(cls, notes: Mapping[str, Any]) -> PublishedModel:
        own, keys = notes[NOTES_KEY], notes[NOTES_KEY]["tuned_on"]
        renamed = {"validation": notes, "objective": own["aim"], "tuned_on": keys and base64.b64decode(keys)}
        return as_record(cls, {**own, **renamed})


class StoredModel(NamedTuple):
    """A published model with its weights, both from one opening of their file."""

    model: PublishedModel
    weights: tensors.TensorFile
