"""Reads the file of `--labels`: names, each with or without a description, a parent and a group."""

from __future__ import annotations

import csv
import json
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from core_tf.data.labels.structure import Structure
from core_tf.data.reading import names
from core_tf.data.reading.formats.detection import open_table
from core_tf.data.reading.options import ReadOptions
from core_tf.data.reading.source import Source
from core_tf.data.reading.table import as_text

log = logging.getLogger(__name__)
_NAME_HEADERS = {"name", "names", "labelname", "tagname", *names.LABELS}
_DESCRIPTION_HEADERS = {"description", "descriptions", "definition", "meaning"}
_STRUCTURE_HEADERS = {
    "parent": {"parent", "parents", "parentlabel", "parentname", "parenttag", "parentcategory"},
    "group": {"group", "groups", "groupname", "labelgroup", "taggroup"},
}
_DETAIL_HEADERS = _DESCRIPTION_HEADERS.union(*_STRUCTURE_HEADERS.values())
_SURE_HEADERS = {"label", "labels", "labelname", "tagname"}  # Any other such word may be a label itself.
_LIKELY_LABELS = {"terms", "target", "targets"}
_TITLE_ROWS = 3
_FORMS = 'a JSON object such as {"billing": "charges and refunds"}, or a table with the columns name and description'


class Declared(NamedTuple):
    """What the file says."""

    descriptions: dict[str, str]  # Of every label that it names; one may be empty.
    structure: Structure = Structure()


class _Entry(NamedTuple):
    name: str
    description: str = ""
    parent: str = ""
    group: str = ""


def read_declared_labels(path: Path, encoding: str = "utf-8") -> Declared:
    source = Source(path, encoding)
    entries: dict[str, _Entry] = {}
    for name, description, *others in _from_json(source) if source.suffix == ".json" else _from_grid(source):
        entry = _Entry(name.strip(), " ".join(description.split()), *map(str.strip, others))
        if not entry.name:
            raise source.error(f"the row with {max(entry, key=len)!r} has no name. Add it, or remove the row.")
        for field, first, second in zip(entry._fields, entries.setdefault(entry.name, entry), entry):
            if first != second:
                raise source.error(f"{entry.name!r} is there twice, with different {field}s. Keep one.")
    if not entries:
        raise source.error(f"it names no label. Give {_FORMS}.")
    parents = {name: entry.parent for name, entry in entries.items() if entry.parent}
    groups = {name: entry.group for name, entry in entries.items() if entry.group}
    return Declared({name: entry.description for name, entry in entries.items()}, Structure(parents, groups))


def _from_json(source: Source) -> list[_Entry]:
    try:
        # An object becomes a tuple of its pairs, so that a repeated name is not lost.
        value = json.loads("".join(source.lines()), object_pairs_hook=tuple)
    except (ValueError, RecursionError) as error:
        raise source.error(f"it is not valid JSON ({error}). Give {_FORMS}.") from error
    pairs: Any = [(name, "") for name in value] if isinstance(value, list) else value
    if not isinstance(pairs, (list, tuple)) or not all(isinstance(name, str) for name, _ in pairs):
        raise source.error(f"it has another shape than expected. Give {_FORMS}.")
    entries = []
    for name, said in pairs:
        facts = dict(said) if isinstance(said, tuple) else {"description": said}
        if not all(key in _Entry._fields[1:] and isinstance(fact or "", str) for key, fact in facts.items()):
            raise source.error(
                f"{name!r} has another shape than expected. Give it a description, or an object with the texts "
                '"description", "parent" and "group", each optional. A child names its one parent.'
            )
        entries.append(_Entry(name, **{key: fact or "" for key, fact in facts.items()}))
    return entries


def _grid(source: Source) -> list[list[str]]:
    """Reads the rows that are not blank, as text."""
    rows: Sequence[Sequence[Any]]
    if source.suffix in (".xlsx", ".xlsm"):
        rows = [cells for _, cells in open_table(source, ReadOptions(header=False), labelled=False).rows]
    elif source.suffix in (".csv", ".tsv", ".txt", ""):
        lines = [line for line in source.lines() if not re.fullmatch(r'"?sep=."?[,;\t]*\s*', line)]
        delimiters = "\t;," if source.suffix == ".csv" else "\t"  # Elsewhere a comma may be part of a name.
        delimiter = max(delimiters, key=lambda mark: sum(mark in line for line in lines))
        try:
            rows = list(csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True))
        except csv.Error as error:
            raise source.error(f"a row is broken ({error}). Close its quotes.") from error
    else:
        raise source.error("labels are read from .json, .csv, .tsv, .txt and .xlsx files. Save it as one of those.")
    return [row for row in ([as_text(cell).strip() for cell in cells] for cells in rows) if any(row)]


def _from_grid(source: Source) -> list[_Entry]:
    rows = _grid(source)
    width = max(map(len, rows), default=0)
    rows = [[*row, *[""] * (width - len(row))] for row in rows]
    filled = [column for column in range(width) if any(row[column] for row in rows)]
    columns, structure = filled, {}
    if (place := _header_row(source, rows)) is not None:
        header, rows = rows[place], [row for row in rows[place + 1 :] if row != rows[place]]
        if stray := [row[column] for row in rows for column in filled if row[column] and not any(header[: column + 1])]:
            filled = [column for column in filled if header[column]] if all(map(str.isdigit, stray)) else filled
        kinds = _STRUCTURE_HEADERS.items()
        structure = {field: column for field, known in kinds for column in filled if _is_one_of(header[column], known)}
        columns = _named_columns(header, [column for column in filled if column not in structure.values()])
    if not 1 <= len(columns) <= 2 and rows:
        raise source.error(
            f"it has {len(filled)} columns. Head them name, description, parent or group. "
            "Put a description that holds the delimiter in double quotes."
        )
    places = {**dict(zip(_Entry._fields, columns)), **structure}
    return [_Entry(**{field: row[column] for field, column in places.items()}) for row in rows]


def _header_row(source: Source, rows: list[list[str]]) -> int | None:
    """Finds the header: a row with a word for names and one for another column, or else a first row with a word."""
    for place, row in enumerate(rows[: _TITLE_ROWS + 1]):
        if all(any(_is_one_of(cell, known) for cell in row) for known in (_NAME_HEADERS | {"child"}, _DETAIL_HEADERS)):
            return place
    first = [cell for row in rows[:1] for cell in row if cell]
    if not (words := [cell for cell in first if _is_one_of(cell, _NAME_HEADERS | _DESCRIPTION_HEADERS)]):
        return None
    if words[0] != first[0] or _is_one_of(first[0], _SURE_HEADERS):
        return 0
    most_words = 2 if names.plain(first[0]) == "name" else 4  # A longer cell beside it describes a label.
    is_table = source.suffix not in (".txt", "") or len(first) > 1
    is_header = is_table and not _is_one_of(first[0], _LIKELY_LABELS) and len(first[-1].split()) <= most_words
    log.warning(
        "%s: its first row, %r, is read as a %s. To leave no doubt, begin with a header of the word label.",
        *(source, first[0], "header, and not as a label" if is_header else "label, and not as a header"),
    )
    return 0 if is_header else None


def _named_columns(header: list[str], filled: list[int]) -> list[int]:
    """Gives the column of names and that of descriptions; or all the `filled` ones, if the header leaves a doubt."""
    named, described = (
        [column for column in filled if _is_one_of(header[column], known)]
        for known in (_NAME_HEADERS, _DESCRIPTION_HEADERS)
    )
    others = [column for column in filled if column not in named + described]
    if any(not header[column] for column in others):
        return filled
    if not named and len(others) == 1:
        named = others
    elif named and not described and len(others) == 1 and others[0] > named[0]:  # One before the names would be an id.
        described = others
    return named + described if len(named) == 1 and len(described) <= 1 else filled


def _is_one_of(cell: str, known: set[str]) -> bool:
    return not re.search(r"\d", cell) and names.plain(cell) in known  # `label_1` is a name.
