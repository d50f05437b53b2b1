"""Writes predictions as JSON Lines, CSV or a workbook: each input row's columns, then the answer."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from core_tf import limits
from core_tf.answers.decision import Prediction
from core_tf.data.examples import Example
from core_tf.files import text_output
from core_tf.terminal import printable
from core_tf.writing import sheets

_DECIMALS = 8
_ROWS_AT_ONCE = 128  # Enough to spread NumPy's cost for each call, and little memory with 10,000 labels.
_JSON = json.JSONEncoder(ensure_ascii=False, default=str)
WriteAnswers = Callable[[Sequence[Example], Prediction], None]


class Answer(NamedTuple):
    """What is written for one text."""

    labels: list[str]  # Best first.
    further: dict[str, Any]
    scores: dict[str, float]


@dataclass(frozen=True)
class Layout:
    """The columns of the output."""

    labels: Sequence[str]
    scores: str = "all"  # Or "predicted", or "none".
    kept: Sequence[str] | None = None  # The input's header, if its columns take the place of the id and the text.
    allowed: np.ndarray | None = None  # Marks the labels whose scores may be written, if the caller restricted them.
    further_keys: Sequence[str] = ()  # Those of the rule.

    @cached_property
    def header(self) -> list[str]:
        """The names of a table's columns."""
        own = ["id", "text"] if self.kept is None else list(self.kept)
        every = ["shortlist", "scores"] if self._has_too_many else [f"score: {label}" for label in self._shown]
        scores = {"all": every, "predicted": ["scores"], "none": []}
        return own + _answer_names(["labels", *self.further_keys, *scores[self.scores]], own)

    def own_cells(self, example: Example) -> Sequence[Any]:
        """The cells that a table takes from the input."""
        return (example.id, example.text) if self.kept is None else example.cells

    def row(self, example: Example, answer: Answer) -> list[Any]:
        """One row of a table."""
        said = [self._cell(own) if isinstance(own, list) else own for own in (answer.labels, *answer.further.values())]
        row, scores = [*self.own_cells(example), *said], answer.scores
        if self.scores == "all" and not self._has_too_many:
            return row + list(map(sheets.Score, scores.values()))
        if self.scores == "all":
            row.append(self._cell(list(scores)))
        return row + ["|".join(f"{score:.{_DECIMALS}f}" for score in scores.values())] * (self.scores != "none")

    def record(self, example: Example, answer: Answer) -> dict[str, Any]:
        """One object of JSON Lines."""
        values = [example.id] if self.kept is None else list(map(_json_value, example.cells))
        return dict(
            zip(
                self._keys,
                [*values, answer.labels, *answer.further.values(), *[answer.scores] * (self.scores != "none")],
            )
        )

    def answers(self, prediction: Prediction) -> Iterator[Answer]:
        for start in range(0, len(prediction.scores), _ROWS_AT_ONCE):
            part = prediction.rows(slice(start, start + _ROWS_AT_ONCE))
            chosen = part.names(self.labels, best_first=True)
            yield from map(Answer, chosen, part.further_keys(self.labels), self._scores(part, chosen))

    def _scores(self, part: Prediction, chosen: list[list[str]]) -> list[dict[str, float]]:
        if self.scores != "all":
            best_first = -np.sort(-np.where(part.predicted, part.scores, -1))[:, : max(map(len, chosen))]
            return [dict(zip(*row)) for row in zip(chosen, _rounded(best_first))]
        if self._has_too_many:
            return [
                {self.labels[label]: score for label, score in zip(*row) if self._is_shown[label]}
                for row in zip(part.labels.tolist(), _rounded(part.scores))
            ]
        scores = part.for_all_labels(len(self.labels)).scores[:, self._is_shown]
        return [dict(zip(self._shown, row)) for row in _rounded(scores)]

    @cached_property
    def _is_shown(self) -> np.ndarray:
        return np.ones(len(self.labels), bool) if self.allowed is None else self.allowed

    @cached_property
    def _shown(self) -> list[str]:
        return list(itertools.compress(self.labels, self._is_shown))

    def _cell(self, names: list[str]) -> Any:
        return names if self._needs_lists else "|".join(names)

    @property
    def _has_too_many(self) -> bool:
        """Whether "all" scores are only those of the shortlist."""
        return len(self.labels) > limits.LABELS_ALL_SCORED

    @cached_property
    def _keys(self) -> list[str]:
        """An object cannot repeat a key, so a second `Labels` is `Labels.1`."""
        own: list[str] = []
        for name in ["id"] if self.kept is None else self.kept:
            numbered = (f"{name}.{number}" for number in itertools.count(1))
            own.append(next(key for key in itertools.chain([name], numbered) if key not in own))
        return own + _answer_names(["labels", *self.further_keys, "scores"], own)

    @cached_property
    def _needs_lists(self) -> bool:
        return any(sign in label for label in self.labels for sign in "|;,")


@contextmanager
def answer_writer(path: Path | None, output_format: str, layout: Layout) -> Iterator[WriteAnswers]:
    """Opens `path`, or standard output, as `jsonl`, `csv` or `xlsx`. A file appears only when the block succeeds."""
    if output_format == "jsonl":
        with text_output(path) as file:

            def write(examples: Sequence[Example], prediction: Prediction) -> None:
                for record in map(layout.record, examples, layout.answers(prediction)):
                    file.write(printable(_JSON.encode(record)) + "\n")
                file.flush()

            yield write
    else:
        with sheets.sheet_writer(path, output_format, layout.header) as write_rows:
            yield lambda examples, prediction: write_rows(map(layout.row, examples, layout.answers(prediction)))


def _answer_names(names: list[str], own: Sequence[str]) -> list[str]:
    """Names for the answer's columns that the input does not have: `labels`, `predicted_labels`, then with a number."""
    taken = {name.lower() for name in own}

    def free(name: str) -> str:
        numbered = (f"predicted_{name}_{number}" for number in itertools.count(2))
        return next(
            each for each in itertools.chain([name, f"predicted_{name}"], numbered) if each.lower() not in taken
        )

    return list(map(free, names))


def _rounded(scores: np.ndarray) -> list[list[float]]:
    return scores.astype(float).round(_DECIMALS).tolist()


def _json_value(cell: Any) -> Any:
    """A cell as strict JSON can hold it, which has no NaN and no infinity."""
    if isinstance(cell, dict):
        return {key: _json_value(item) for key, item in cell.items()}
    if isinstance(cell, (list, tuple)):
        return list(map(_json_value, cell))
    if isinstance(cell, float) and not math.isfinite(cell):
        return None if math.isnan(cell) else str(cell)
    return cell
