"""The rows that a run keeps for judging its model, with scores that did not see them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from scipy.special import expit

from core_tf.data.examples import Example
from core_tf.inference.predictor import Prediction, Predictor
from core_tf.runs.trained_rows import UNKNOWN, TrainedRows


class Scored(NamedTuple):
    """Labelled rows, and a model's answers for them."""

    examples: Sequence[Example]
    prediction: Prediction
    source: str  # A phrase that says which rows they are.
    trained: TrainedRows  # What the scores' model was trained on.
    is_out_of_fold: bool = False  # The scores are those of trial fits, and not the model's own.


def score_rows(predictor: Predictor, examples: Sequence[Example], source: str) -> Scored:
    prediction = predictor.predict([example.text for example in examples])
    return Scored(examples, prediction, source, predictor.run.trained_rows())


def score_out_of_fold(predictor: Predictor) -> Scored:
    """Gives the training rows of a run that held none out, with the scores of the fits that left them out."""
    examples, stored = predictor.run.out_of_fold(predictor.model, predictor.windows)
    scores = expit(stored.logits)
    source = "out-of-fold scores of the run's training rows"
    return Scored(examples, Prediction(scores, predictor.decision(scores)), source, UNKNOWN, is_out_of_fold=True)
