"""Labelled rows with a model's answers for them, and the figures that follow."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from tqdm import tqdm

from core_tf.answers.decision import Decision, Prediction
from core_tf.answers.predictor import Predictor
from core_tf.answers.promises import share_interval
from core_tf.answers.sureness import WholeRows
from core_tf.data.examples import Example
from core_tf.data.labels.targets import Targets
from core_tf.data.splitting.splits import first_of_each_text, text_keys
from core_tf.data.streaming import chunks
from core_tf.evaluation.metrics import decision_metrics
from core_tf.evaluation.pairs import Pairs
from core_tf.evaluation.significance import micro_f1_interval


@dataclass(frozen=True)
class Scored:
    """Labelled rows, and a model's answers for them."""

    examples: Sequence[Example]
    model: Any  # A `Model`: a run's or an export's.
    prediction: Prediction
    source: str  # A phrase that says which rows they are.
    caveats: dict[str, Any] = field(default_factory=dict)  # From `RowUses.caveats`.
    is_out_of_fold: bool = False  # The scores are those of the cross-validation, and not the model's own.

    @cached_property
    def targets(self) -> Targets:
        return Targets.of(self.examples, self.model.labels)

    @cached_property
    def pairs(self) -> Pairs:
        return Pairs.of(self.targets, self.prediction.scores, self.prediction.shortlist, self.model.constraints)

    @cached_property
    def given(self) -> np.ndarray:
        """Marks the judged `pairs` that the model chose."""
        return self.pairs.given(self.prediction.predicted)

    @cached_property
    def lacking(self) -> np.ndarray:
        """Counts each row's true labels that the model does not know."""
        known = set(self.model.labels)
        return np.array([len(set(example.labels) - known) for example in self.examples])

    @cached_property
    def is_first(self) -> np.ndarray:
        """Marks the first row of each text. A repeat is no further evidence, so only these vouch for a promise."""
        return first_of_each_text(self.examples)

    def metrics(self) -> dict[str, float]:
        return decision_metrics(self.pairs, self.given, self.lacking.sum())

    def micro_f1_interval(self) -> tuple[float, float]:
        return micro_f1_interval(self.pairs.truth, self.given, self.lacking, text_keys(self.examples))

    def precision_and_recall_intervals(self) -> list[tuple[float, float]]:
        given, truth = self.given[self.is_first], self.pairs.truth[self.is_first]
        hits, wanted = (given & truth).sum(), truth.sum() + self.lacking[self.is_first].sum()
        return [share_interval(hits, given.sum()), share_interval(hits, wanted)]

    def automation(self) -> dict[str, Any]:
        """Says how right the applied labels are, and how much work they save. The rule must promise a precision."""
        rule, answers, metrics = self.model.decision, self.prediction, self.metrics()
        assert answers.suggested is not None
        return {
            "target_precision": rule.precision,
            "precision": metrics["micro_precision"] if self.given.any() else None,
            "precision_interval": list(self.precision_and_recall_intervals()[0]),
            "true_labels_applied": metrics["micro_recall"],
            "rows_without_a_person": float((answers.predicted.any(axis=1) & ~answers.suggested.any(axis=1)).mean()),
            "micro_f1_with_suggested": self.likely().metrics()["micro_f1"],
        }

    def likely(self) -> Scored:
        """Counts the suggested labels as given."""
        return dataclasses.replace(self, prediction=self.prediction.likely())

    def decided_by(self, rule: Decision) -> Scored:
        """Gives the same scores the answers of another rule."""
        model = dataclasses.replace(self.model, decision=rule)
        return dataclasses.replace(self, model=model).answered(**decided(self.pairs, rule))

    def answered(self, **changes: Any) -> Scored:
        """Gives the same rows with those fields of the prediction changed."""
        return dataclasses.replace(self, prediction=self.prediction._replace(**changes))

    def whole_rows(self, usable: np.ndarray | bool = True) -> WholeRows:
        answers = self.prediction
        return WholeRows.of(self.pairs, answers.predicted, self.lacking, self.is_first & usable, answers.sure)


def decided(pairs: Pairs, rule: Decision) -> dict[str, Any]:
    """Gives those fields of a `Prediction` that a rule decides."""
    predicted = pairs.predicted_by(rule)
    return {
        "predicted": predicted,
        "sure": rule.sure and rule.sure(pairs.scores[:, : pairs.scored], predicted),
        "suggested": rule.suggests and pairs.predicted_by(rule.suggests) & ~predicted,
    }


def predict_all(predictor: Predictor[Any, Any], examples: Sequence[Example]) -> Prediction:
    """Answers for any number of rows, and shows the progress if that takes long."""
    parts = []
    with tqdm(total=len(examples), unit="text", delay=5, mininterval=2, disable=None) as progress:
        for chunk in chunks(iter(examples)):
            parts.append(predictor.predict([example.text for example in chunk]))
            progress.update(len(chunk))
    return Prediction.stack(parts or [predictor.predict([])])
