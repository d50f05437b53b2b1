"""Writes tables for a spreadsheet, as CSV or as a workbook. Text stays text: no cell can run as a formula."""

from __future__ import annotations

import csv
import datetime
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from core_tf.data.reading.table import as_text
from core_tf.errors import UserError
from core_tf.files import text_output, written_whole
from core_tf.terminal import printable

WriteRows = Callable[[Iterable[Sequence[Any]]], None]
_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_CELL_CHARACTERS, _EXCEL_DIGITS = 1_048_576, 16_384, 32_767, 15
_PLAIN_NUMBER = re.compile(r"-\d[\d.,]*([eE][-+]?\d+)?")
# A workbook spells a character that XML cannot hold as _x001B_, so the _ of a text that looks like that is spelt too.
_NEEDS_ESCAPE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9a-fA-F]{4}_)")


class Score(float):
    """A number that CSV shows with eight decimals, and never with an exponent."""


class Form(NamedTuple):
    """What makes a workbook fit to be filled in by hand."""

    widths: Sequence[int]  # Of the columns, in characters. Text wraps, and what is typed stays text: 007 is not 7.
    help_sheet: str  # The name of a second sheet.
    help_lines: Sequence[str]


def sheet_writer(
    path: Path | None, output_format: str, header: Sequence[str], form: Form | None = None
) -> AbstractContextManager[WriteRows]:
    """Opens a `csv` or `xlsx` table, and yields a function that adds rows. CSV may go to standard output."""
    return _workbook_writer(path, header, form) if path and output_format == "xlsx" else _csv_writer(path, header)


def spreadsheet_text(cell: str) -> str:
    """A CSV cell's text, with a leading apostrophe if a spreadsheet would run it as a formula."""
    text = printable(cell)
    return f"'{text}" if _looks_like_formula(text) else text


def check_fits_workbook(number: int, header: Sequence[str], cells: Sequence[Any]) -> None:
    """Refuses row `number` (from 1, below the header) if Excel would cut it or fail to open it."""
    remedy = "Write a .csv or .jsonl file instead"
    if len(header) > _EXCEL_COLUMNS:
        raise UserError(
            f"The output has {len(header):,} columns, and a workbook holds {_EXCEL_COLUMNS:,}. {remedy}, or give "
            "--scores=predicted."
        )
    if number >= _EXCEL_ROWS:
        raise UserError(f"A workbook holds {_EXCEL_ROWS - 1:,} rows below its header, and there are more. {remedy}.")
    for name, cell in zip(header, cells):
        text = "" if isinstance(cell, float) else _text(cell)
        # Excel counts in UTF-16, where an emoji is two.
        if len(text) > 4000 and len(_escaped(text).encode("utf-16-le")) > 2 * _EXCEL_CELL_CHARACTERS:
            raise UserError(
                f"Row {number:,} has {len(text):,} characters in {name[:40]!r}, and a workbook's cell holds at most "
                f"{_EXCEL_CELL_CHARACTERS:,}. {remedy}."
            )


@contextmanager
def _csv_writer(path: Path | None, header: Sequence[str]) -> Iterator[WriteRows]:
    with text_output(path, "utf-8-sig") as file:  # Excel needs the mark to read UTF-8.
        # Every cell is quoted, so that a spreadsheet that splits at semicolons cannot cut one into a formula.
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)

        def write(rows: Iterable[Sequence[Any]]) -> None:
            writer.writerows(map(_csv_cell, row) for row in rows)
            file.flush()

        write([header])
        yield write


def _csv_cell(cell: Any) -> str:
    if isinstance(cell, Score):
        return f"{cell:.8f}"
    return spreadsheet_text(_text(cell))


@contextmanager
def _workbook_writer(path: Path, header: Sequence[str], form: Form | None) -> Iterator[WriteRows]:
    import openpyxl  # Slow to import, and most commands write no workbook.
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Alignment
    from openpyxl.utils import get_column_letter

    book = openpyxl.Workbook(write_only=True)  # Rows go to disk as they come.
    sheet = book.create_sheet()
    sheet.freeze_panes = "A2"
    written = 0
    wrapped = Alignment(wrap_text=True, vertical="top")
    for number, width in enumerate(form.widths if form else (), 1):
        column = sheet.column_dimensions[get_column_letter(number)]
        column.width, column.alignment, column.number_format = width, wrapped, "@"

    def typed(value: Any) -> Any:
        if _keeps_its_type(value):
            return value
        if not (text := _text(value)):
            return None
        cell = WriteOnlyCell(sheet, _escaped(text))
        cell.data_type = "s"  # openpyxl would take =A1 for a formula, and #N/A for an error.
        if _looks_like_formula(text):
            cell.quotePrefix = True  # It then stays text when somebody edits it.
        if form:
            cell.alignment = wrapped
        return cell

    def write(rows: Iterable[Sequence[Any]]) -> None:
        nonlocal written
        for row in rows:
            check_fits_workbook(written, header, row)
            sheet.append(list(map(typed, row)))
            written += 1

    with written_whole(path) as partial:
        try:
            write([header])
            yield write
        finally:
            sheet.close()
        if form:
            help_sheet = book.create_sheet(form.help_sheet)
            help_sheet.column_dimensions["A"].width = 120
            for line in form.help_lines:
                help_sheet.append([typed(line)])
        book.save(partial)


def _keeps_its_type(value: Any) -> bool:
    """Whether Excel can hold the value exactly. It has 15 digits, no time zones, and no dates before 1900."""
    if isinstance(value, (int, Decimal)):
        return Decimal(value).is_finite() and len(Decimal(value).as_tuple().digits) <= _EXCEL_DIGITS
    if isinstance(value, (datetime.date, datetime.time, datetime.timedelta)):
        return getattr(value, "tzinfo", None) is None and getattr(value, "year", 1900) >= 1900
    return isinstance(value, float) and math.isfinite(value)


def _text(cell: Any) -> str:
    """A cell as text, with plain line breaks. A list or an object is JSON."""
    if isinstance(cell, (list, tuple, dict)):
        return json.dumps(cell, ensure_ascii=False, default=str)
    return as_text(cell).replace("\r\n", "\n").replace("\r", "\n")


def _escaped(text: str) -> str:
    return _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)


def _looks_like_formula(text: str) -> bool:
    starts_like_one = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith("\t")
    return starts_like_one and not _PLAIN_NUMBER.fullmatch(text)
