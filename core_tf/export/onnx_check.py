"""Compares an ONNX export with the run that it was made from."""

from __future__ import annotations

import logging
from typing import Any

import numpy as np

from core_tf.answers.decision import Prediction
from core_tf.data.examples import Example
from core_tf.data.labels.targets import Targets
from core_tf.errors import UserError
from core_tf.evaluation.metrics import micro_f1
from core_tf.evaluation.pairs import Pairs
from core_tf.inference.held_out import even_sample
from core_tf.inference.run_predictor import RunPredictor
from core_tf.runs.folder import RunFolder
from core_tf.serving.predictor import OnnxPredictor

log = logging.getLogger(__name__)
SCORE_TOLERANCE = 1e-4
F1_TOLERANCE = 0.005
_ROWS_SCORED_ALONE = 100
_SAMPLED_ROWS = 8
_BORDERLINE_SHARE = 0.005  # Of the texts. Rounding may decide a score that lies on its threshold.
_TIE_TOLERANCE = 0.01
_LEAST_SHARED = 0.98
_REMEDY = "Nothing was exported. Leave out --to for a SavedModel, and please report this."


class SelfCheck:
    """Scores the run's held-out rows, or else the texts that it has, and holds exports to that."""

    def __init__(self, run: RunPredictor) -> None:
        self._examples, self._source = _labelled_rows(run.run)
        rows = [example.text for example in self._examples] or list(run.labels)
        # An empty text and one that fills every window, which the rows may lack.
        self._texts = [*rows, "", " ".join(run.labels[index % len(run.labels)] for index in range(run.kept_tokens))]
        log.info("Checking the export on %s.", self._source)
        self._scores = run.scores(self._texts)
        self._expected = run.answer(self._scores)

    def float32(self, export: OnnxPredictor) -> None:
        """Refuses an export whose network or whose answers are not the run's.

        The scores are compared before the calibration, since a steep one blows up mere rounding.
        """
        scores = export.scores(self._texts)
        by_row = _differences(*(Prediction(own[0], own[0], own.shortlist) for own in (scores, self._scores)))
        difference = by_row.max()
        if not is_rounding(by_row, scores.shortlist is not None):
            raise UserError(f"The export's scores differ from the run's by up to {difference:.1e}. {_REMEDY}")
        changed = sum(map(_differ, *(own.records(export.labels) for own in (export.answer(scores), self._expected))))
        if changed > 1 + _BORDERLINE_SHARE * len(self._texts):
            raise UserError(f"The export's answers differ from the run's on {changed} texts. {_REMEDY}")
        log.info("The float32 scores differ from the run's by at most %.1e.", difference)

    def sample(self, export: OnnxPredictor) -> list[np.ndarray]:
        """Gives the first tokens of a few of the texts."""
        return export.scorer.tokenizer.encode(self._texts[:_SAMPLED_ROWS], min(export.scorer.text_windows.size, 64))[0]

    def answer(self, export: OnnxPredictor) -> Prediction:
        return export.predict(self._texts)

    def is_spoiled(self, prediction: Prediction) -> bool:
        """Whether these answers would cost micro-F1 if the run's scores were the labels' true chances.

        That needs no labels, and is steadier than F1 itself, which moves with each score that crosses a threshold.
        """
        cost = _expected_f1(self._expected, self._expected) - _expected_f1(self._expected, prediction)
        return not abs(cost) <= F1_TOLERANCE / 2 + 1 / len(self._texts)  # One row proves nothing.

    def int8(self, export: OnnxPredictor, prediction: Prediction) -> None:
        """Says what rounding to int8 changes in the export's `answer`, and warns if micro-F1 moves too far."""
        if not np.isfinite(prediction.scores).all():
            raise UserError("In int8 some scores are not numbers. Nothing was exported. Leave out --int8.")
        alone = Prediction.stack([export.predict([text]) for text in self._texts[:_ROWS_SCORED_ALONE]])
        moved = _differences(alone, prediction.rows(slice(_ROWS_SCORED_ALONE))).max()
        log.info("In int8 a text's batch moves its scores by at most %.1e.", moved)
        both = self._expected.rows(slice(-2)), prediction.rows(slice(-2))
        before, after = (own.names(export.labels, best_first=False) for own in both)
        changed = f"int8 changes {np.mean(list(map(list.__ne__, before, after))):.1%} of the answers on {self._source}"
        if not self._examples:
            log.warning("%s. Its effect on micro-F1 is unmeasured: compare the two on labelled texts.", changed)
            return
        targets = Targets.of(self._examples, export.labels)
        pairs = [Pairs.of(targets, own.scores, own.shortlist) for own in both]
        old, new = (micro_f1(each.truth, each.given(own.predicted)) for each, own in zip(pairs, both))
        log.info("%s, and micro-F1 by %+.4f, from %.4f to %.4f.", changed, new - old, old, new)
        if abs(new - old) > F1_TOLERANCE:
            log.warning("int8 moves micro-F1 by more than %g. Without --int8 the answers are the run's.", F1_TOLERANCE)


def _differ(first: dict[str, Any], second: dict[str, Any]) -> bool:
    listed = ("labels", "suggested")
    return first.get("sure") != second.get("sure") or any(
        {*first.get(key, ())} != {*second.get(key, ())} for key in listed
    )


def is_rounding(differences: np.ndarray, has_shortlist: bool) -> bool:
    """Whether the texts' differences are harmless. A tie for a shortlist's last place moves all of a text's scores."""
    ties = has_shortlist * (1 + _BORDERLINE_SHARE * len(differences))
    return bool(differences.max() <= _TIE_TOLERANCE and (differences > SCORE_TOLERANCE).sum() <= ties)


def _differences(first: Prediction, second: Prediction) -> np.ndarray:
    """Gives each text's largest difference between its scores in two predictions.

    Rounding may decide a shortlist's last place either way, so a label that is on only one counts only if many are.
    """
    if first.shortlist is None:
        return np.abs(first.scores - second.scores).max(axis=1)
    rows, own, other = np.nonzero(first.labels[:, :, None] == second.labels[:, None])
    if len(rows) < _LEAST_SHARED * first.scores.size:
        return np.ones(len(first.scores))
    differences = np.zeros(first.scores.shape)
    differences[rows, own] = np.abs(first.scores[rows, own] - second.scores[rows, other])
    return differences.max(axis=1)


def _expected_f1(chances: Prediction, answers: Prediction) -> float:
    rows = enumerate(zip(chances.scores, chances.labels))
    hits = sum(scores[np.isin(labels, answers.chosen(row))].sum() for row, (scores, labels) in rows)
    return float(2 * hits / (answers.predicted.sum() + chances.scores.sum() + 1e-9))


def _labelled_rows(run: RunFolder) -> tuple[list[Example], str]:
    """Gives an even sample of the rows that the run keeps, and a phrase that says what the check is made on."""
    held_out = [*run.held_out("test"), *run.held_out("val")]
    rows = held_out or run.held_out("folds")
    if not rows:
        return [], "the labels' names (the run has no rows)"
    rows = list(even_sample(rows))
    return rows, f"{len(rows)} {'held-out rows' if held_out else 'training rows (the run held out none)'}"
