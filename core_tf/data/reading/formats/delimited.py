"""CSV and TSV."""

from __future__ import annotations

import csv
import itertools
import re
from collections.abc import Iterable, Iterator

from core_tf import limits
from core_tf.data.reading.formats.grid import HEAD_ROWS, grid_table, header_index, is_blank, known_names
from core_tf.data.reading.options import ReadOptions
from core_tf.data.reading.source import Source
from core_tf.data.reading.table import Row, Table
from core_tf.errors import UserError

_DELIMITERS = {",": "commas", "\t": "tabs", ";": "semicolons", "|": "bars"}
_HEAD_LINES = 200


def read(source: Source, options: ReadOptions) -> Table:
    delimiter, grid = read_grid(source, options)
    return grid_table(source, f"CSV with {_DELIMITERS.get(delimiter, repr(delimiter))}", grid, options, "line")


def read_grid(source: Source, options: ReadOptions) -> tuple[str, Iterator[Row]]:
    """Gives the delimiter, and the cells of every row."""
    csv.field_size_limit(limits.TEXT_CHARACTERS + 1)
    head, lines = source.head(_HEAD_LINES), source.lines()
    declared = re.fullmatch(r'"?sep=(.)"?[,;\t]*\s*', head[0], re.IGNORECASE) if head else None
    if declared:
        lines = itertools.chain(["\n"], itertools.islice(lines, 1, None))
    delimiter = _given(options) or (declared[1] if declared else max(_DELIMITERS, key=lambda d: fit(head, d, options)))
    if delimiter == "\t" and not source.is_pipe and _has_one_row_a_line(source):
        return delimiter, ((number, _split_tabs(line)) for number, line in enumerate(lines, 1))
    return delimiter, _records(source, lines, delimiter)


def known_header_names(head: list[str], options: ReadOptions) -> int:
    """Counts the known names in a header of several columns, under the delimiter that suits it best."""
    fits = (fit(head, delimiter, options) for delimiter in _DELIMITERS)
    return max((known for known, has_columns, *_ in fits if has_columns), default=0)


def fit(head: list[str], delimiter: str, options: ReadOptions) -> tuple[int, bool, float, int]:
    """How well a delimiter suits: known names in the header, several columns, rows as wide as it, its width."""
    try:
        records = (cells for cells in csv.reader(head, delimiter=delimiter) if not is_blank(cells))
        rows: list[Row] = list(enumerate(itertools.islice(records, HEAD_ROWS)))
    except csv.Error:
        rows = []
    if not rows:
        return 0, False, 0.0, 0
    below = [cells for _, cells in rows[header_index(rows, options) :]]
    width = len(below[0])
    return (known_names(below[0], options), width > 1, sum(len(cells) == width for cells in below) / len(rows), width)


def _given(options: ReadOptions) -> str | None:
    delimiter = "\t" if options.delimiter in ("tab", "\\t") else options.delimiter
    if delimiter and len(delimiter) > 1:
        raise UserError(f"--delimiter={delimiter} must be one character, or tab.")
    return delimiter


def _records(source: Source, lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        problem = f"the row is broken ({error}). Close its quotes, and double any quote inside a quoted cell."
        if "field limit" in str(error):
            problem = f"a cell is over the limit of {limits.TEXT_CHARACTERS:,} characters. Is a quote left open?"
        raise source.error(problem, f"line {start}") from error


def _has_one_row_a_line(source: Source) -> bool:
    """Whether every line has as many tabs. Many programs write TSV without quoting, so a quote may open a text."""
    counts = (line.count("\t") for line in source.lines() if line.strip())
    below_title = itertools.dropwhile(lambda count: count == 0, counts)
    width = next(below_title, 0)
    return width > 0 and all(count == width for count in below_title)


def _split_tabs(line: str) -> list[str]:
    return [
        cell[1:-1].replace('""', '"')
        if cell[:1] == '"' == cell[1:][-1:] and '"' not in cell[1:-1].replace('""', "")
        else cell
        for cell in line.rstrip("\r\n").split("\t")
    ]
