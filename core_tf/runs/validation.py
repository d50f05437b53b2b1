"""The record of a validation: the figures by which weights are compared, and the rule that gave them."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from core_tf.answers.constraints import FLAT, Constraints
from core_tf.answers.decision import Decision
from core_tf.answers.one_standard_error import one_standard_error_rule
from core_tf.answers.options import ThresholdOptions
from core_tf.answers.thresholds import fit_decision
from core_tf.data.labels.targets import Targets
from core_tf.errors import UserError
from core_tf.evaluation.metrics import cross_entropies, micro_f1
from core_tf.evaluation.pairs import Pairs
from core_tf.runs import tensors
from core_tf.runs.settings import TrainingOptions


class OutOfFold(NamedTuple):
    """Scores of training rows, each from a fold of the cross-validation that did not train on it."""

    rows: np.ndarray  # `[scored]`: indexes into the training rows.
    folds: np.ndarray  # `[scored]`: the fold that left each out.
    logits: np.ndarray  # `[scored, labels]`

    @staticmethod
    def file_name(options: TrainingOptions) -> str:
        """Names the scores by the length of training, since a longer one may or may not take a model's place."""
        length = options.epochs, options.min_steps, options.max_epochs, options.max_steps
        return f"scores-{'-'.join(str(value or 0) for value in length)}.safetensors"

    @classmethod
    def read(cls, path: Path) -> OutOfFold:
        if not path.is_file():
            raise UserError(f"{path} is missing. Restore it from a good copy.")
        return cls(**tensors.read_values(path))

    def write(self, path: Path) -> None:
        tensors.save(path, self._asdict(), {})


@dataclass(frozen=True)
class OutOfFoldRecord:
    """Names the file of a model's `OutOfFold` scores, so that the model and its scores change by one rename."""

    rows: int
    folds: int
    file: str


@dataclass(frozen=True)
class BlendRecord:
    """What finishing mixed into a model. A shortlist's sources have a small network in place of the two factors."""

    network_factor: float | None
    words_factor: float | None
    val_micro_f1: float  # With the blend.
    kernel_rows: int | None = None  # None if there is one for each token.


@dataclass(frozen=True)
class Validation:
    """The figures of one set of weights. The two that start with `val_` are None if no row could score them."""

    step: int = 0
    epoch: float | None = None
    svm_c: float | None = None  # An SVM has this in place of an epoch.
    train_loss: float | None = None
    val_loss: float | None = None
    val_micro_f1: float | None = None  # Without the blend.
    threshold: float = 0.5
    min_labels: int = 0
    by_decoder: bool = False
    out_of_fold: OutOfFoldRecord | None = None  # The figures are those of a cross-validation.
    blend: BlendRecord | None = None

    @classmethod
    def of(
        cls,
        outputs: Mapping[str, np.ndarray],
        targets: Targets,
        options: TrainingOptions,
        constraints: Constraints = FLAT,
    ) -> Validation:
        """Scores validation rows. `outputs` holds `logits`, and `decoded` or `shortlist` if the model has that."""
        pairs = answered_pairs(outputs, targets, constraints)
        rule = Decision.shared(0.5, targets.label_count, by_decoder="decoded" in outputs)
        if options.fit_threshold:
            rule = fit_training_rule(pairs, options)
        given = pairs.given(pairs.predicted_by(rule, outputs.get("decoded")))
        own = answered_pairs(outputs, targets, FLAT) if constraints else pairs
        # A true label that is off the shortlist costs as much as the last one on it would.
        logits = np.pad(outputs["logits"], [(0, 0), (0, own.truth.shape[1] - own.scored)], "minimum")
        return cls(
            val_loss=float(cross_entropies(own.truth, logits, own.judged).mean()),
            val_micro_f1=micro_f1(pairs.truth, given),
            threshold=rule.thresholds[0],
            min_labels=rule.min_labels,
            by_decoder=rule.by_decoder,
        )

    @property
    def micro_f1(self) -> float | None:
        """The score with the blend, if there is one."""
        return self.blend.val_micro_f1 if self.blend else self.val_micro_f1

    def to_json(self) -> dict[str, Any]:
        """Gives the record as `history.json`, a model's notes and the output of `train` have it."""
        optional = ("epoch", "svm_c", "out_of_fold", "blend")
        values = dataclasses.asdict(self)
        return {name: value for name, value in values.items() if value is not None or name not in optional}


def answered_pairs(outputs: Mapping[str, np.ndarray], targets: Targets, constraints: Constraints) -> Pairs:
    """Sets a network's `outputs` beside the truth, with the scores that a rule gets if there is no calibration."""
    return Pairs.of(targets, *constraints.consistent(expit(outputs["logits"]), outputs.get("shortlist")), constraints)


def fit_training_rule(pairs: Pairs, options: TrainingOptions) -> Decision:
    """Fits the rule that `--fit_threshold` stores."""
    return one_standard_error_rule(pairs) if options.cautious else fit_decision(pairs, ThresholdOptions())


def selection_score(record: Mapping[str, Any]) -> tuple[float, float]:
    """Ranks a record of the history: larger is better. The loss breaks ties, since micro-F1 can stay at 0 a while."""
    return record["val_micro_f1"] or 0.0, -(record["val_loss"] or 0.0)


def validations_since_best(history: Sequence[Mapping[str, Any]]) -> int:
    scores = [selection_score(record) for record in history]
    return len(scores) - 1 - scores.index(max(scores)) if scores else 0
