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
from typing import Any

import numpy as np

from core_tf import limits
from core_tf.data.examples import Example
from core_tf.evaluation.decision import Prediction
from core_tf.files import text_output
from core_tf.reporting import sheets
from core_tf.terminal import printable

_DECIMALS = 8
WriteAnswers = Callable[[Sequence[Example], Prediction], None]


@dataclass(frozen=True)
class Layout:
    """The columns of the output."""

    labels: Sequence[str]
    scores: str = "all"  # Or "predicted", or "none".
    kept: Sequence[str] | None = None  # The input's header, if its columns take the place of the id and the text.
    allowed: np.ndarray | None = None  # Marks the labels whose scores may be written, if the caller restricted them.
    has_sure: bool = False

    @cached_property
    def header(self) -> list[str]:
        """The names of a table's columns."""
        own = ["id", "text"] if self.kept is None else list(self.kept)
        every = ["shortlist", "scores"] if self._has_too_many else [f"score: {label}" for label in self._shown]
        scores = {"all": every, "predicted": ["scores"], "none": []}
        return own + _answer_names(["labels", *["sure"] * self.has_sure, *scores[self.scores]], own)

    def own_cells(self, example: Example) -> Sequence[Any]:
        """The cells that a table takes from the input."""
        return (example.id, example.text) if self.kept is None else example.cells

    def row(self, example: Example, answer: Prediction) -> list[Any]:
        """One row of a table, from the prediction for that one text."""
        chosen, scores = self._answer(answer)
        row = [*self.own_cells(example), self._cell(chosen), *_sure(answer)]
        if self.scores == "all" and not self._has_too_many:
            return row + list(map(sheets.Score, scores.values()))
        if self.scores == "all":
            row.append(self._cell(list(scores)))
        return row + ["|".join(f"{score:.{_DECIMALS}f}" for score in scores.values())] * (self.scores != "none")

    def record(self, example: Example, answer: Prediction) -> dict[str, Any]:
        """One object of JSON Lines, from the prediction for that one text."""
        values = [example.id] if self.kept is None else list(map(_json_value, example.cells))
        chosen, scores = self._answer(answer)
        return dict(zip(self._keys, [*values, chosen, *_sure(answer), *[scores] * (self.scores != "none")]))

    def _answer(self, answer: Prediction) -> tuple[list[str], dict[str, float]]:
        """Gives a text's labels, best first, and the scores that are to be written."""
        chosen = [self.labels[label] for label in answer.chosen(0)]
        if self.scores != "all":
            return chosen, dict(zip(chosen, _rounded(np.sort(answer.scores[answer.predicted])[::-1])))
        if self._has_too_many:
            scores = zip(answer.labels[0], _rounded(answer.scores[0]))
            return chosen, {self.labels[label]: score for label, score in scores if self._is_shown[label]}
        return chosen, dict(
            zip(self._shown, _rounded(answer.for_all_labels(len(self.labels)).scores[0, self._is_shown]))
        )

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
        return own + _answer_names(["labels", *["sure"] * self.has_sure, "scores"], own)

    @cached_property
    def _needs_lists(self) -> bool:
        return any(sign in label for label in self.labels for sign in "|;,")


@contextmanager
def answer_writer(path: Path | None, output_format: str, layout: Layout) -> Iterator[WriteAnswers]:
    """Opens `path`, or standard output, as `jsonl`, `csv` or `xlsx`. A file appears only when the block succeeds."""
    if output_format == "jsonl":
        with text_output(path) as file:

            def write(examples: Sequence[Example], prediction: Prediction) -> None:
                for record in map(layout.record, examples, _each_row(prediction)):
                    print(printable(json.dumps(record, ensure_ascii=False, default=str)), file=file)
                file.flush()

            yield write
    else:
        with sheets.sheet_writer(path, output_format, layout.header) as write_rows:
            yield lambda examples, prediction: write_rows(map(layout.row, examples, _each_row(prediction)))


def _answer_names(names: list[str], own: Sequence[str]) -> list[str]:
    """Names for the answer's columns that the input does not have: `labels`, `predicted_labels`, then with a number."""
    taken = {name.lower() for name in own}

    def free(name: str) -> str:
        numbered = (f"predicted_{name}_{number}" for number in itertools.count(2))
        return next(
            each for each in itertools.chain([name, f"predicted_{name}"], numbered) if each.lower() not in taken
        )

    return list(map(free, names))


def _each_row(prediction: Prediction) -> Iterator[Prediction]:
    return (prediction.rows(slice(row, row + 1)) for row in range(len(prediction.scores)))


def _sure(answer: Prediction) -> list[bool]:
    return [] if answer.sure is None else answer.sure.tolist()


def _rounded(scores: np.ndarray) -> list[float]:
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
