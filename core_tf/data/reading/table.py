"""What every format is read into: a header, and rows of cells."""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from core_tf.data.reading.source import Source

MISSING: Any = object()  # A cell that the row does not have at all, unlike an empty one.
Row = tuple[int, Sequence[Any]]  # Its line or row number in the file, and its cells.
Record = dict[str, Any]  # A row's cells by their columns' names.


@dataclass
class Hints:
    """What a format or a tool's adapter knows about the columns, by their names. A flag overrides it."""

    text: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)  # The candidates: of several, the user must choose.
    ignored: set[str] = field(default_factory=set)  # Bookkeeping, which no guess may take.
    exact_names: set[str] = field(default_factory=set)  # A string in these columns is one name, whatever it holds.
    row_per_annotation: bool = False  # Rows that share an id are several people's answers about one text.
    row_per_answer: bool = False  # Rows that share a text each answer for some of its labels.
    has_fixed_columns: bool = False  # We wrote the file: flags and memories of columns are about other files.


@dataclass
class Table:
    source: Source
    kind: str  # The format, in words.
    header: list[str]
    rows: Iterator[Row]
    unit: str = "line"
    has_lists: bool = False  # The format can hold a list, so a plain string is likely to be one name.
    has_header: bool = True  # If not, the format names the columns, or they go by their numbers.
    notes: list[str] = field(default_factory=list)
    hints: Hints = field(default_factory=Hints)
    derived: set[str] = field(default_factory=set)  # Columns that were made from the file's own.
    paths: dict[str, str] = field(default_factory=dict)  # The JMESPath of each derived column that one made.
    left_out: Counter[str] = field(default_factory=Counter)  # Rows by the reason, counted as they are read.
    metadata: dict[bytes, bytes] = field(default_factory=dict)  # What a Parquet file stores beside its rows.
    sheets: dict[str, Table] = field(default_factory=dict)  # A workbook's other sheets.

    @property
    def is_numbered(self) -> bool:
        """Whether the columns go by their numbers, from 1."""
        return not self.has_header and self.header[0] == "1"

    def peek(self, count: int | None) -> list[Row]:
        """The first rows, or all, without using them up."""
        first = list(itertools.islice(self.rows, count))
        self.rows = itertools.chain(first, self.rows)
        return first

    def record(self, cells: Sequence[Any]) -> Record:
        """A row's cells by their columns' names, without those that it does not have."""
        return {name: cell for name, cell in zip(self.header, cells) if cell is not MISSING}

    def cells(self, record: Record) -> list[Any]:
        """A record's cells in the order of the header."""
        return [record.get(name, MISSING) for name in self.header]

    def place(self, number: int) -> str:
        return f"{self.unit} {number}"


class TypedText(str):
    """The text of a workbook's number, date or truth value, which keeps the value for writing it back."""

    value: Any


class ErrorValue(str):
    """A workbook's cell that has no value: an error such as #N/A, or a formula that was never calculated."""


def as_text(cell: Any) -> str:
    """A cell as text. A number reads as a spreadsheet shows it; None and NaN are empty, as pandas means them."""
    if isinstance(cell, str):
        return cell
    if cell is None or cell is MISSING or cell != cell:
        return ""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def text_parts(cells: Sequence[Any]) -> list[Any] | None:
    """Lists the values in a text's cells, with each list opened. Gives None if they make no text."""
    parts = [part for cell in cells for part in (cell or [""] if isinstance(cell, list) else [cell])]
    is_text = any(part is not MISSING for part in parts) and not any(isinstance(p, (dict, list, bytes)) for p in parts)
    return parts if is_text else None


def joined_text(parts: Sequence[Any]) -> str:
    """Makes the text that a model reads. A byte-level BPE has tokens for spaces, so every way in must do the same."""
    text = "\n".join(filter(None, [as_text(part).strip() for part in parts]))
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def number_in(cell: Any) -> float | None:
    """The number that a cell holds, also with a decimal comma or as a percentage; else None."""
    found = re.fullmatch(r"([-+]?\d*[.,]?\d+(?:[eE][-+]?\d+)?) ?(%?)", as_text(cell).strip()[:100])
    return found and float(found[1].replace(",", ".")) / (100 if found[2] else 1)
