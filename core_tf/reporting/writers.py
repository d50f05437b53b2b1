"""Predictions as JSON Lines or CSV."""

from __future__ import annotations

import csv
import json
from collections.abc import Sequence
from typing import TextIO

import numpy as np

from core_tf.data.examples import Example
from core_tf.terminal import printable

_DECIMALS = 8


def chosen_labels(labels: Sequence[str], scores: np.ndarray, predicted: np.ndarray) -> list[str]:
    """One row's labels, best first."""
    return [labels[index] for index in sorted(np.flatnonzero(predicted), key=lambda index: -scores[index])]


def spreadsheet_text(cell: str) -> str:
    """A leading apostrophe stops a spreadsheet from running the cell as a formula."""
    cell = printable(cell)
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith("\t") else cell


class JsonLinesWriter:
    def __init__(self, file: TextIO, labels: Sequence[str]) -> None:
        self._file, self._labels = file, labels

    def write(self, example: Example, scores: np.ndarray, predicted: np.ndarray) -> None:
        row = {
            "id": example.id,
            "labels": chosen_labels(self._labels, scores, predicted),
            "scores": dict(zip(self._labels, scores.astype(float).round(_DECIMALS).tolist())),
        }
        print(printable(json.dumps(row, ensure_ascii=False)), file=self._file)


class CsvWriter:
    def __init__(self, file: TextIO, labels: Sequence[str]) -> None:
        # Every cell is quoted, so that a spreadsheet that splits at semicolons cannot cut one into a formula.
        self._csv, self._labels = csv.writer(file, quoting=csv.QUOTE_ALL), labels
        self._needs_lists = any(sign in label for label in labels for sign in "|;,")
        self._csv.writerow(["id", "text", "labels", *(printable(f"score: {label}") for label in labels)])

    def write(self, example: Example, scores: np.ndarray, predicted: np.ndarray) -> None:
        chosen = chosen_labels(self._labels, scores, predicted)
        names = json.dumps(chosen, ensure_ascii=False) if self._needs_lists else "|".join(chosen)
        id_cell = spreadsheet_text(example.id) if isinstance(example.id, str) else example.id
        numbers = [f"{score:.{_DECIMALS}f}" for score in scores.tolist()]
        self._csv.writerow([id_cell, spreadsheet_text(example.text), spreadsheet_text(names), *numbers])
