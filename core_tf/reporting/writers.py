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

from core_tf.data.examples import Example
from core_tf.files import text_output
from core_tf.reporting import sheets
from core_tf.terminal import printable

_DECIMALS = 8
# Takes examples, and their scores and predicted labels as `[rows, labels]`.
WriteAnswers = Callable[[Sequence[Example], np.ndarray, np.ndarray], None]


@dataclass(frozen=True)
class Layout:
    """The columns of the output."""

    labels: Sequence[str]
    scores: str = "all"  # Or "predicted", or "none".
    kept: Sequence[str] | None = None  # The input's header, if its columns take the place of the id and the text.

    @cached_property
    def header(self) -> list[str]:
        """The names of a table's columns."""
        own = ["id", "text"] if self.kept is None else list(self.kept)
        scores = {"all": [f"score: {label}" for label in self.labels], "predicted": ["scores"], "none": []}
        return own + _answer_names(["labels", *scores[self.scores]], own)

    def own_cells(self, example: Example) -> Sequence[Any]:
        """The cells that a table takes from the input."""
        return (example.id, example.text) if self.kept is None else example.cells

    def row(self, example: Example, scores: np.ndarray, predicted: np.ndarray) -> list[Any]:
        """One row of a table. `scores` and `predicted` are `[labels]`."""
        best = _best_first(scores, predicted)
        names = [self.labels[index] for index in best]
        row = [*self.own_cells(example), names if self._needs_lists else "|".join(names)]
        if self.scores == "all":
            row += map(sheets.Score, _rounded(scores))
        elif self.scores == "predicted":
            row.append("|".join(f"{score:.{_DECIMALS}f}" for score in scores[best].tolist()))
        return row

    def record(self, example: Example, scores: np.ndarray, predicted: np.ndarray) -> dict[str, Any]:
        """One object of JSON Lines. `scores` and `predicted` are `[labels]`."""
        best = _best_first(scores, predicted)
        names = [self.labels[index] for index in best]
        values = [example.id] if self.kept is None else list(map(_json_value, example.cells))
        values.append(names)
        if self.scores == "all":
            values.append(dict(zip(self.labels, _rounded(scores))))
        elif self.scores == "predicted":
            values.append(dict(zip(names, _rounded(scores[best]))))
        return dict(zip(self._keys, values))

    @cached_property
    def _keys(self) -> list[str]:
        """An object cannot repeat a key, so a second `Labels` is `Labels.1`."""
        own: list[str] = []
        for name in ["id"] if self.kept is None else self.kept:
            numbered = (f"{name}.{number}" for number in itertools.count(1))
            own.append(next(key for key in itertools.chain([name], numbered) if key not in own))
        return own + _answer_names(["labels", "scores"], own)

    @cached_property
    def _needs_lists(self) -> bool:
        return any(sign in label for label in self.labels for sign in "|;,")


@contextmanager
def answer_writer(path: Path | None, output_format: str, layout: Layout) -> Iterator[WriteAnswers]:
    """Opens `path`, or standard output, as `jsonl`, `csv` or `xlsx`. A file appears only when the block succeeds."""
    if output_format == "jsonl":
        with text_output(path) as file:

            def write(examples: Sequence[Example], scores: np.ndarray, predicted: np.ndarray) -> None:
                for record in map(layout.record, examples, scores, predicted):
                    print(printable(json.dumps(record, ensure_ascii=False, default=str)), file=file)
                file.flush()

            yield write
    else:
        with sheets.sheet_writer(path, output_format, layout.header) as write_rows:
            yield lambda examples, scores, predicted: write_rows(map(layout.row, examples, scores, predicted))


def _answer_names(names: list[str], own: Sequence[str]) -> list[str]:
    """Names for the answer's columns that the input does not have: `labels`, `predicted_labels`, then with a number."""
    taken = {name.lower() for name in own}

    def free(name: str) -> str:
        numbered = (f"predicted_{name}_{number}" for number in itertools.count(2))
        return next(
            each for each in itertools.chain([name, f"predicted_{name}"], numbered) if each.lower() not in taken
        )

    return list(map(free, names))


def _best_first(scores: np.ndarray, predicted: np.ndarray) -> list[int]:
    return sorted(np.flatnonzero(predicted), key=lambda index: -scores[index])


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
