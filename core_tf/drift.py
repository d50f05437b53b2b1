"""Compares new texts with those on which a model was validated. It needs no labels, and keeps none of those texts."""

from __future__ import annotations

import dataclasses
import heapq
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from core_tf.answers.decision import Prediction, row_confidence
from core_tf.data.examples import Example
from core_tf.data.splitting.splits import first_of_each_text, new_texts
from core_tf.data.streaming import chunks
from core_tf.errors import UserError

if TYPE_CHECKING:
    from core_tf.answers.predictor import Predictor

log = logging.getLogger(__name__)
_RISK = 0.005  # Of a false alarm from each of the four checks. The labels share theirs.
_LEAST_RATIO, _LEAST_GAP = 1.3, 0.02  # In a large file every difference is significant, so it must also matter.
_FAR_SHARE, _UNSURE_SHARE = 0.1, 0.2  # Of the reference's own rows.
_LEAST_TEXTS = 2  # A word piece of a single text is not kept, since it could give that text away.
_FEW_ROWS = 100
_STRANGEST, _SHOWN_CHARACTERS = 10, 300
NO_REFERENCE = "The model has no summary of rows to compare with. If it was made from names alone, train it on some."


@dataclass(frozen=True)
class Reference:
    """Counts that describe the validation rows, and a model's answers for them."""

    rows: int
    tokens: tuple[int, ...]  # The ids of their word pieces, in rising order.
    token_rows: tuple[int, ...]  # The number of rows that have each.
    far_above: float = 0.0  # A `distance`.
    far_rows: int = 0
    # The rest is empty if the model trained on all the rows, since its answers for them then say nothing.
    label_rows: tuple[int, ...] = ()
    unsure_below: float = 0.0  # A `row_confidence`.
    unsure_rows: int = 0
    unlabelled_rows: int = 0

    @classmethod
    def of(cls, predictor: Predictor[Any, Any], examples: Sequence[Example], answers: Prediction | None) -> Reference:
        is_first = first_of_each_text(examples)
        texts = _distinct_tokens(predictor, list(compress(examples, is_first)))
        tokens, counts = np.unique(np.concatenate(texts), return_counts=True)
        kept = counts >= _LEAST_TEXTS
        reference = cls(len(texts), tuple(tokens[kept].tolist()), tuple(counts[kept].tolist()))
        distances = reference.distances(texts, are_own=True)
        far_above = float(np.quantile(distances, 1 - _FAR_SHARE))
        reference = dataclasses.replace(reference, far_above=far_above, far_rows=int((distances > far_above).sum()))
        if answers is None:
            return reference
        answers = answers.rows(is_first)
        confidence = row_confidence(answers.scores, answers.predicted)
        unsure_below = float(np.quantile(confidence, _UNSURE_SHARE))
        label_rows, unlabelled_rows = _count_labels(answers, len(predictor.labels))
        return dataclasses.replace(
            reference,
            label_rows=tuple(label_rows.tolist()),
            unsure_below=unsure_below,
            unsure_rows=int((confidence < unsure_below).sum()),
            unlabelled_rows=unlabelled_rows,
        )

    def distances(self, texts: Sequence[np.ndarray], are_own: bool = False) -> np.ndarray:
        """Computes how rare each text's word pieces are in these rows: their mean inverse document frequency.

        One of the reference's own texts is compared with the others.
        """
        distances = np.zeros(len(texts))
        for row, tokens in enumerate(texts):
            counts = self._rows_of_token.take(tokens, mode="clip") - are_own
            rarities = np.log((self.rows + 1) / (counts * (counts >= _LEAST_TEXTS) + 1))
            distances[row] = rarities.sum() / max(len(tokens), 1)
        return distances.round(6)  # So that equal ones are equal.

    @cached_property
    def _rows_of_token(self) -> np.ndarray:
        table = np.zeros(max(self.tokens, default=0) + 2)  # The last entry stands for all higher ids.
        table[list(self.tokens)] = self.token_rows
        return table


def check_drift(
    predictor: Predictor[Any, Any], reference: Reference, examples: Iterable[Example], known: Prediction | None = None
) -> dict[str, Any]:
    """Gives what `drift` prints, and keeps only a hash of each text. `known` holds the examples' answers."""
    rows, far, unsure, unlabelled, label_rows = 0, 0, 0, 0, np.zeros(len(predictor.labels), int)
    strangest: list[dict[str, Any]] = []
    seen: set[int] = set()
    end = 0
    for whole_chunk in chunks(iter(examples)):
        start, end, places = end, end + len(whole_chunk), new_texts(whole_chunk, seen)
        if not (chunk := [whole_chunk[place] for place in places]):
            continue
        answers = known.rows(np.add(places, start)) if known else predictor.predict([row.text for row in chunk])
        distances = reference.distances(_distinct_tokens(predictor, chunk))
        given, without = _count_labels(answers, len(predictor.labels))
        rows, label_rows, unlabelled = rows + len(chunk), label_rows + given, unlabelled + without
        far += int((distances > reference.far_above).sum())
        unsure += int((row_confidence(answers.scores, answers.predicted) < reference.unsure_below).sum())
        for row in np.argsort(-distances, kind="stable")[:_STRANGEST]:
            shown = {"id": chunk[row].id, "text": chunk[row].text[:_SHOWN_CHARACTERS]}
            labels = [predictor.labels[label] for label in answers.chosen(row)]
            strangest.append({**shown, "labels": labels, "distance": float(distances[row])})
        strangest = heapq.nlargest(_STRANGEST, strangest, key=lambda row: row["distance"])
    if not rows:
        raise UserError("There are no texts to compare. Give some.")

    shares = _Shares(reference.rows, rows)
    checks = {"distance": shares.compare(reference.far_rows, far, _RISK)}
    labels_moved, notes = [], []
    if reference.label_rows:
        checks["unsure"] = shares.compare(reference.unsure_rows, unsure, _RISK)
        checks["no_label"] = shares.compare(reference.unlabelled_rows, unlabelled, _RISK)
        labels_moved = shares.moved_labels(predictor.labels, np.array(reference.label_rows), label_rows)
    else:
        notes.append("The model has no scores of rows that it did not train on, so only the texts' words are compared.")
    if min(rows, reference.rows) < _FEW_ROWS:
        notes.append(f"With {rows:,} rows against {reference.rows:,}, only a very large change can show.")
    for note in notes:
        log.warning("%s", note)
    moved = [name for name, check in checks.items() if check["moved"]] + ["labels"] * bool(labels_moved)
    counts = {"rows": rows, "reference_rows": reference.rows}
    return {
        "drifted": bool(moved),
        "moved": moved,
        **counts,
        **checks,
        "labels": labels_moved,
        "strangest": strangest,
        "notes": notes,
    }


class _Shares:
    """Compares a share of the reference's rows with one of the new rows, by Fisher's exact test."""

    def __init__(self, before: int, now: int) -> None:
        self._before, self._now = before, now
        self._log_factorials = np.log(np.arange(before + now + 1).clip(1)).cumsum()  # The light install has no SciPy.

    def compare(self, before: int, now: int, risk: float, may_fall: bool = False) -> dict[str, Any]:
        old, new = before / self._before, now / self._now
        tried = np.arange(max(before + now - self._now, 0), min(before + now, self._before) + 1)
        chances = np.exp(
            self._log_ways(self._before, tried)
            + self._log_ways(self._now, before + now - tried)
            - self._log_ways(self._before + self._now, before + now)
        )
        p = float(chances[tried >= before if may_fall and new < old else tried <= before].sum()) * (1 + may_fall)
        matters = max(old, new) >= max(min(old, new) * _LEAST_RATIO, min(old, new) + _LEAST_GAP)
        return {"before": old, "now": new, "p": min(p, 1.0), "moved": bool(p < risk and matters)}

    def moved_labels(self, labels: Sequence[str], before: np.ndarray, now: np.ndarray) -> list[dict[str, Any]]:
        """Lists the labels that are given more or less often, the clearest first."""
        tested = np.flatnonzero((before + now) / (self._before + self._now) >= _LEAST_GAP / 10)
        checks = [
            {"label": labels[label], **self.compare(int(before[label]), int(now[label]), _RISK / len(tested), True)}
            for label in tested
        ]
        return sorted((check for check in checks if check.pop("moved")), key=lambda check: check["p"])

    def _log_ways(self, total: int, chosen: np.ndarray | int) -> np.ndarray:
        return self._log_factorials[total] - self._log_factorials[chosen] - self._log_factorials[total - chosen]


def _distinct_tokens(predictor: Predictor[Any, Any], examples: Sequence[Example]) -> list[np.ndarray]:
    ids, _ = predictor.scorer.tokenizer.encode([row.text for row in examples], keep=predictor.scorer.text_windows.size)
    return list(map(np.unique, ids))


def _count_labels(answers: Prediction, label_count: int) -> tuple[np.ndarray, int]:
    """Counts the rows that got each label, and those that got none."""
    given = np.bincount(answers.labels[answers.predicted], minlength=label_count)
    return given, int((~answers.predicted.any(axis=1)).sum())
