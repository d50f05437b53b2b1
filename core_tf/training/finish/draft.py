"""What the finishing steps hand on to each other."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from core_tf.runs.published import PublishedModel, StoredModel
from core_tf.runs.validation import OutOfFold, Validation
from core_tf.training.holdout import Holdout
from core_tf.training.resolve.plan import Plan

if TYPE_CHECKING:
    from core_tf.inference.scorer import NetworkScorer

Arrays = dict[str, np.ndarray]


class Draft:
    """The run's candidate, or else its published model, with the rows that a step may fit on and their scores.

    The network is loaded only if a step needs it.
    """

    def __init__(self, plan: Plan, holdout: Holdout, load_scorer: Callable[[StoredModel], NetworkScorer]) -> None:
        self.plan, self.holdout, self._load_scorer = plan, holdout, load_scorer
        run = plan.run
        self.stored = run.open_model(run.candidate if run.candidate.exists() else None)
        self.model = dataclasses.replace(self.stored.model, objective=run.open_model().model.objective)
        self.blend: Arrays = {}
        self.words: Arrays = {}  # What `WordModel` takes.
        self.stored_scores: Arrays = {}
        self.rows = run.held_out("val")
        self.out_of_fold: OutOfFold | None = None
        if self.model.validation.out_of_fold:
            self.rows, self.out_of_fold = run.out_of_fold(self.model.validation)

    @cached_property
    def scorer(self) -> NetworkScorer:
        return self._load_scorer(self.stored)

    @cached_property
    def blended_scorer(self) -> NetworkScorer:
        """The scorer with the draft's blend, for the steps after that is fitted."""
        if self.blend:
            self.scorer.add_blend(self.blend)
        return self.scorer

    @cached_property
    def outputs(self) -> Arrays:
        """What weights that did not train on the `rows` say of them, before any calibration."""
        if self.out_of_fold:
            return {"logits": self.out_of_fold.logits}
        return self.scorer.label_outputs(self.token_ids([row.text for row in self.rows]))

    @property
    def weights(self) -> Mapping[str, Any]:
        return {**self.stored.weights.verified(), **self.blend}

    def token_ids(self, texts: Sequence[str]) -> list[np.ndarray]:
        return self.scorer.tokenizer.encode(texts, keep=self.scorer.text_windows.size)[0]

    def start_again_from(self, validation: Validation) -> None:
        """Drops the calibration and the tuned rule, which were fitted to scores that are about to change."""
        self.model = PublishedModel.validated(
            self.holdout.labels, validation, self.plan.data.reading, self.model.objective
        )
