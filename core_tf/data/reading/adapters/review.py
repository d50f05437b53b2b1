"""The table that `core-tf review` writes, after a person has filled it in. Only what they answered is read."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from core_tf.data.reading import label_cells
from core_tf.data.reading.cells import as_indicator
from core_tf.data.reading.label_cells import UnclearCell
from core_tf.data.reading.names import plain
from core_tf.data.reading.table import ErrorValue, Record, Table, as_text
from core_tf.terminal import printable

SUGGESTED, ACCEPT, BEFORE, UNJUDGED = "suggested", "accept (y/n)", "labels before", "not yet judged"
DATE, APPLIED = "date", "applied by the model"
COLUMNS = ("id", "text", "labels", SUGGESTED, ACCEPT, BEFORE, UNJUDGED, DATE, APPLIED)
HELP_SHEET, LABEL_LIST = "Help", "The model's labels:"  # A CSV file has the list in the last cell of its header.
NO_LABEL = "-"
SEPARATORS = re.compile("[|;,\n、，；｜،؛]")
_NO_LABEL_MARKS = {NO_LABEL, "–", "—", "[]"}  # A spreadsheet's autocorrection makes the longer dashes.
_ERROR_IN_CSV = re.compile(r"#(N/A|[A-Z/0]+[!?])|Err:\d+")
# A spreadsheet would run or rewrite these texts: a formula, an error, a truth value, a number or a date.
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}(?![a-z])"
_NEEDS_GUARD = re.compile(
    rf"'*(\s*[=+@-]|\t|({_ERROR_IN_CSV.pattern}|true|false|(?=.*\d)([\W\det]|[ap]m|{_MONTH}){{1,40}})\Z)", re.IGNORECASE
)
_SPELLED_CHARACTER = re.compile(r"\\u([0-9a-f]{4})")


class Answers(NamedTuple):
    rows: list[tuple[int, Record]]  # By their numbers in the file. Each has the list that was chosen as its `labels`.
    offered: set[str]  # The labels that the person had before them, and so could judge.


def adapt(table: Table, sample: list[Record], labelled: bool) -> str | None:
    """Puts each row's answer in its `labels`, and leaves out the rows that have none."""
    if not recognise(table):
        return None
    table.hints.text, table.hints.labels, table.hints.exact_names = ["text"], ["labels"], {"labels"}
    table.hints.has_fixed_columns = True
    if labelled:
        table.rows = iter([(number, table.cells(record)) for number, record in read_answers(table).rows])
    elif table.kind.startswith("CSV"):
        at = table.header.index("text")
        table.rows = ((number, [*row[:at], _unguarded(row[at]), *row[at + 1 :]]) for number, row in table.rows)
    return "core-tf review"


def recognise(table: Table) -> bool:
    """Tells whether `review` wrote the table, though columns may be deleted. If so, it spells the header as written."""
    spellings = {plain(name): name for name in COLUMNS}
    header = [name if name[-1:].isdigit() else spellings.get(plain(name), name) for name in table.header]
    own = {SUGGESTED, ACCEPT, BEFORE, UNJUDGED} & set(header)
    has_no_other = set(header) - own - {"unjudged", DATE, APPLIED} == set(COLUMNS[:3])  # As its JSON Lines.
    if not (len(own) > 1 or ACCEPT in own or (own and has_no_other) or _listed_labels(table)):
        return False
    for name in ("text", "labels"):
        if header.count(name) != 1:
            raise table.source.error(f"a table of `core-tf review` needs one column {name!r}. Mend its header.")
    table.header = header
    return True


def read_answers(table: Table, known: Collection[str] = ()) -> Answers:
    """Reads a recognised table. An answer may name the labels that the table offers, and those `known` from elsewhere.

    Any other name may be a remark, unless some cell confirms it by having it in a list.
    """
    records = [(number, table.record(cells)) for number, cells in table.rows]
    # If any name holds a separator, the writer makes lists of all cells.
    has_lists = any(label_cells.is_list(record.get(SUGGESTED)) for _, record in records)
    offered = set(_listed_labels(table))
    trusted = (BEFORE, UNJUDGED, APPLIED, *[SUGGESTED] * (not offered))
    for number, record in records:
        with _naming_the_row(table, number):
            listed = [column for column in ("labels", SUGGESTED) if label_cells.is_list(record.get(column))]
            offered.update(name for column in (*trusted, *listed) for name in _names(record.get(column), has_lists))
    answered, allowed = [], offered.union(known)
    for number, record in records:
        with _naming_the_row(table, number):
            if isinstance(answer := _answer(record, has_lists, table), str):
                table.left_out[answer] += 1
                continue
            if new := [name[:60] for name in answer if name not in allowed]:
                raise UnclearCell(
                    f"it is not clear that {new[0]!r} is one label, as no known label has that name. Put | between "
                    f"names, {NO_LABEL} for no label, and remarks in another column. If it is a new label, declare it "
                    f'in the file of --labels, or confirm it by writing the cell as a list, as in ["{new[0]}"].'
                )
            answered.append((number, {**record, "text": _original_text(record, table), "labels": answer}))
        offered.update(answer)
    return Answers(answered, offered)


def guarded(text: str) -> str:
    """Puts an apostrophe before a text that a spreadsheet would not keep in a CSV file. Reading takes it away."""
    return f"'{text}" if _NEEDS_GUARD.match(text) else text


def _unguarded(cell: Any) -> str:
    """Undoes what makes a CSV cell safe, since a row replaces an earlier one only if their texts are the same."""
    text = _SPELLED_CHARACTER.sub(_control_character, as_text(cell))
    return text.removeprefix("'") if _NEEDS_GUARD.match(text) else text


def _control_character(spelled: re.Match[str]) -> str:
    character = chr(int(spelled[1], 16))
    return character if printable(character) == spelled[0] else spelled[0]


def _original_text(record: Record, table: Table) -> str:
    cell, is_csv = as_text(record.get("text")), table.kind.startswith("CSV")
    if not cell.strip() or isinstance(cell, ErrorValue) or (is_csv and _ERROR_IN_CSV.fullmatch(cell)):
        raise UnclearCell(f"the row is answered, but its text is lost ({cell[:40]!r}). Put it back, or delete the row.")
    return _unguarded(cell) if is_csv else cell


def _listed_labels(table: Table) -> list[str]:
    """Gives the labels that `review` listed with the table, if the list is still there."""
    help_rows = table.sheets[HELP_SHEET].peek(sys.maxsize) if HELP_SHEET in table.sheets else []
    if LABEL_LIST in (lines := [as_text(cells[0]) for _, cells in help_rows]):
        return lines[lines.index(LABEL_LIST) + 1 :]
    with suppress(UnclearCell):  # A spreadsheet cuts a very long cell.
        return _names("".join(name.partition(LABEL_LIST)[2] for name in table.header), has_lists=False)
    return []


@contextmanager
def _naming_the_row(table: Table, number: int) -> Iterator[None]:
    try:
        yield
    except UnclearCell as error:
        raise table.source.error(str(error), table.place(number)) from error


def _answer(record: Record, has_lists: bool, table: Table) -> list[str] | str:
    """Gives the labels that the person chose, or the reason to leave the row out."""
    cells = (_names(record.get(name), has_lists) for name in ("labels", SUGGESTED, BEFORE, APPLIED))
    labels, suggested, before, applied = cells
    suggested, before = applied + suggested, applied + before  # What the model applied is no answer of a person's.
    mark = _text(record, ACCEPT)
    if (accepted := as_indicator(mark)) is None:
        raise UnclearCell(f"{mark[:40]!r} under {ACCEPT!r} is not y or n. Names of labels go under 'labels'.")
    # An empty cell says nothing: only a mark says that a text has no label.
    says_none = isinstance(record.get("labels"), str) and _text(record, "labels") in _NO_LABEL_MARKS
    is_corrected = set(labels) != set(before) if labels else says_none
    if labels and not mark and BEFORE not in table.header and not table.has_lists:  # JSON Lines never have it.
        raise UnclearCell(
            f"without the column {BEFORE!r}, it is not clear whether these labels are an answer. Put that column "
            "back; leave it empty if all rows that have labels are answered."
        )
    if accepted and SUGGESTED not in record:
        raise UnclearCell(f"the row accepts a suggestion, but has no cell under {SUGGESTED!r}. Put that column back.")
    if accepted and is_corrected and set(labels) != set(suggested):
        raise UnclearCell("the row accepts the suggestion, and has other labels typed in. Clear one of the two.")
    if accepted:
        return suggested
    if is_corrected or (mark and labels):  # On an untagged row, n does not say what would be right.
        return labels
    return f"labels cleared (type {NO_LABEL} for no label)" if before and not labels else "not confirmed or corrected"


def _names(cell: Any, has_lists: bool) -> list[str]:
    """Reads a cell of names, as the writer made it or as a person types it."""
    if label_cells.is_list(cell) or isinstance(cell, ErrorValue):
        return label_cells.parse_cell(cell, "")
    text = as_text(cell).strip()
    return (
        [] if text in _NO_LABEL_MARKS else label_cells.parse_cell(text if has_lists else SEPARATORS.sub("|", text), "|")
    )


def _text(record: Record, column: str) -> str:
    return as_text(record.get(column)).strip()
