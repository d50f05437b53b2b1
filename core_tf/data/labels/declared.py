"""Reads the file of `--labels`: a list or a published vocabulary of names, descriptions, parents and groups."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from core_tf.data.labels.evident import are_levels, as_path
from core_tf.data.labels.structure import Structure
from core_tf.data.reading import names
from core_tf.data.reading.cells import are_codes
from core_tf.data.reading.formats import delimited
from core_tf.data.reading.formats.detection import open_table
from core_tf.data.reading.label_cells import clean_name
from core_tf.data.reading.options import ReadOptions
from core_tf.data.reading.records import shown
from core_tf.data.reading.source import Source
from core_tf.data.reading.table import Row, as_text
from core_tf.errors import UserError

log = logging.getLogger(__name__)

_ROLES = {  # What a column holds, by its plain name. The first that fits counts.
    "parent": re.compile(r"(skos)?broader\w*|parent\w*"),
    "group": re.compile(r"(label|tag)?groups?(name)?"),
    "description": re.compile(r"(skos)?(descriptions?|definition|meaning|scopenote)([a-z]{2})?"),
    "name": re.compile(
        r"(skos)?(pref(erred)?|display|tag|label)?(names?|term|label([a-z]{2})?)|child|title|" + "|".join(names.LABELS)
    ),
    "id": re.compile(r"(unique|concept|label|tag|topic|category)?(id|uri|code|key|notation|slug)"),
}
_CHILDREN = re.compile(r"children|narrower|sub\w+s")
_SURE_HEADERS = {"label", "labels", "labelname", "tagname"}  # Any other such word may be a label itself.
_LIKELY_LABELS = {"terms", "target", "targets"}
_TITLE_ROWS = 3
_NO_PARENT = (0, -1, "-", "NULL", "null", "NaN", "nan")
_FORMS = 'a JSON object such as {"billing": "charges and refunds"}, or a table with the columns name and description'


class Declared(NamedTuple):
    """What the file says."""

    descriptions: dict[str, str]  # Of every label that it names; one may be empty.
    structure: Structure = Structure()


class Entry(NamedTuple):
    name: str = ""
    description: str = ""
    parent: str = ""  # By its name or its id.
    group: str = ""
    id: str = ""


@dataclass(frozen=True)
class LabelList:
    """The file's entries. Whether a label goes by its name or by its id depends on the rows."""

    entries: Sequence[Entry] = ()
    source: object = ""

    def spellings(self) -> set[str]:
        return {spelling for entry in self.entries for spelling in (entry.name, entry.id) if spelling}

    def declared(self, used: Collection[str] = ()) -> Declared:
        """Names the labels as most of the `used` ones are. If that is by id, their names describe them."""
        by_id = sum((entry.id in used) - (entry.name in used) for entry in self.entries) > 0
        parents = self._parents(by_id)
        found: dict[str, Entry] = {}
        for entry in self.entries:
            if not (label := entry.id if by_id else entry.name):
                raise UserError(f"{self.source}: the row with {max(entry, key=len)!r} has no name. Add it.")
            words = ": ".join(filter(None, [entry.name * by_id, entry.description]))
            own = Entry(label, " ".join(words.split()), parents[entry.parent], entry.group)
            for field, first, second in zip(Entry._fields, found.setdefault(label, own), own):
                if first != second:
                    raise UserError(f"{self.source}: {label!r} is there twice, with different {field}s. Keep one.")
        parents = {label: entry.parent for label, entry in found.items() if entry.parent}
        groups = {label: entry.group for label, entry in found.items() if entry.group}
        return Declared({label: entry.description for label, entry in found.items()}, Structure(parents, groups))

    def _parents(self, by_id: bool) -> dict[str, str]:
        """Gives the label for each cell of the parents' column. A name that no entry has is a label, an id is not."""
        label_of = {entry: entry.id if by_id else entry.name for entry in self.entries if entry.name}
        names, ids = (
            {entry.name: own for entry, own in label_of.items()},
            {_key(entry.id): own for entry, own in label_of.items()},
        )
        cells = {entry.parent: _key(entry.parent) for entry in self.entries if entry.parent}
        are_ids = any(key in ids and cell not in names for cell, key in cells.items())
        parents = {cell: ids.get(key) or names.get(cell) or cell * (not are_ids) for cell, key in cells.items()}
        if unknown := [cell for cell, parent in parents.items() if not parent and cells[cell] not in _NO_PARENT]:
            log.warning("%s: no row has the id %r, so its children have no parent.", self.source, unknown[0])
        return {**parents, "": ""}


def _key(spelling: str) -> str | Decimal:
    """Makes numbers equal however they are written: a column with gaps is often saved as `1.0`, beside the id `1`."""
    return Decimal(spelling) if re.fullmatch(r"-?\d+(\.0+|(\.\d+)?E\+\d\d)?", spelling) else spelling


def read_label_list(path: Path, encoding: str = "utf-8") -> LabelList:
    source = Source(path, encoding)
    if source.suffix in (".json", ".yml", ".yaml"):
        entries = list(_nested(source, _document(source)))
    elif source.suffix in (".csv", ".tsv", ".txt", ""):
        # Names may hold commas, so in a table the mark that every line has parts the cells, and in a list only a tab.
        marks, lines = "\t;," * source.suffix.endswith("sv"), list(filter(str.strip, source.head(30)))
        shared = next((mark for mark in marks if all(mark in line for line in lines)), None)
        delimiter = shared or (None if source.suffix == ".csv" else "tab")
        entries = _from_grid(source, delimited.read_grid(source, ReadOptions(delimiter=delimiter))[1])
    elif source.suffix in (".xlsx", ".xlsm", ".jsonl", ".parquet"):
        table = open_table(source, ReadOptions(header=False), labelled=True)
        entries = _from_grid(source, [*[(0, table.header)] * table.has_header, *table.rows])
    else:
        raise source.error("labels are read from JSON, YAML, CSV, TSV, text and workbooks. Save it as one of those.")
    if not entries:
        raise source.error(f"it names no label. Give {_FORMS}.")
    return LabelList(entries, source)


def _role(column: str) -> str | None:
    plain = "" if re.search(r"\d", column) else names.plain(column)  # `label_1` is a name.
    return next((role for role, pattern in _ROLES.items() if pattern.fullmatch(plain)), None)


def _entry(cells: Iterable[tuple[str | None, Any]]) -> Entry:
    """Makes an entry of the first cell of each role."""
    texts = [(role, clean_name(as_text(cell))) for role, cell in cells if role]
    return Entry(**{role: re.sub(r"^<(\w+:\S+)>$", r"\1", text) for role, text in reversed(texts)})


def _document(source: Source) -> Any:
    import yaml

    def unrepeated(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        last = dict(pairs)
        if repeated := [name for name, value in pairs if last[name] != value]:
            raise source.error(f"{repeated[0]!r} is there twice. Keep one.")
        return last

    text = "".join(source.lines())
    try:
        if source.suffix == ".json":
            return json.loads(text, object_pairs_hook=unrepeated)
        return yaml.load(text, yaml.BaseLoader)  # It makes nothing but strings, lists and mappings.
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise source.error(f"it is not valid {source.suffix[1:].upper()} ({error}). Give {_FORMS}.") from error


def _nested(source: Source, value: Any, parent: str = "") -> Iterator[Entry]:
    """Yields the entries of a list of names or of records, or of an object whose keys are the names."""
    if isinstance(value, dict):
        lists = [own for key, own in value.items() if isinstance(own, list) and key in {*names.LABELS, "data", "items"}]
        if wrapped := value.get("id2label") or (not parent and next(iter(lists), None)):
            yield from _nested(source, wrapped)
            return
        are_ids = all(key.isdecimal() and isinstance(said, str) for key, said in value.items())
        value = [{"id": key, "name": said} if are_ids else _record(key, said) for key, said in value.items()]
    for item in value if isinstance(value, list) else [None]:
        record = item if isinstance(item, dict) else {"name": item}
        below = [own for key, own in record.items() if _CHILDREN.fullmatch(key) and own]
        cells = [(_role(key), cell) for key, cell in record.items() if _role(key) and cell not in (None, [])]
        entry = _entry([*cells, ("parent", parent)])
        if not entry.name or any(isinstance(cell, (list, dict)) for _, cell in cells):
            raise source.error(
                f"{entry.name or shown(item)!r} has another shape than expected. Give {_FORMS}. A child has one parent."
            )
        yield entry
        for children in below:
            yield from _nested(source, children, entry.name)


def _record(name: str, said: Any) -> dict[str, Any]:
    """Reads what stands beside a name: its description, its number, its facts or its children."""
    if isinstance(said, dict) and any(map(_role, said)):
        return {"id": name, **said} if "name" in map(_role, said) else {"name": name, **said}
    return {"name": name, {list: "children", dict: "children", int: "id"}.get(type(said), "description"): said}


def _from_grid(source: Source, grid: Iterable[Row]) -> list[Entry]:
    rows = [[as_text(cell).strip() for cell in cells] for _, cells in grid]
    rows = [row for row in rows if any(row) and not re.match(r"#+(\s|$)|//|```", row[0])]
    width = max((place + 1 for row in rows for place, cell in enumerate(row) if cell), default=0)
    rows = [[*row, *[""] * width][:width] for row in rows]
    if rows and all(map(names.plain, rows[0])) and are_levels(rows[0], []):
        return [Entry(as_path(row)) for row in rows[1:]]
    header = _header(source, rows)
    rows = [row for row in rows[rows.index(header) + 1 :] if row != header] if header else rows
    columns = [list(cells) for cells in zip(*rows)]
    roles: list[str | None] = [_role(name) for name in header] if header else [None] * width
    # A column that is the same below its top, such as a status, tells nothing of a label.
    varied = [any(cells) and (len(cells) < 4 or len(set(cells[1:])) > 1) for cells in columns]
    others = [place for place, is_varied in enumerate(varied) if is_varied and not roles[place]]
    # Columns that no header explains hold ids, if they look so; else the names, and then their descriptions.
    codes = [place for place in others if are_codes(columns[place])]
    if len(others) > 1 and codes and not header:
        roles[codes[0]] = "id"
    wordy = [place for place in others if place not in codes] if "id" in roles or "name" in roles else others
    missing = [role for role in ("name", "description") if role not in roles]
    if len(wordy) > len(missing) and ("name" in missing or not all(header[place] for place in wordy)):
        raise source.error(
            f"it has {width} columns. Head them name, description, parent or group. "
            "Put a description that holds the delimiter in double quotes."
        )
    for place, role in zip(wordy if len(wordy) <= len(missing) else (), missing):
        roles[place] = role
    if "name" not in roles and "id" in roles:
        roles[roles.index("id")] = "name"
    return [_entry(zip(roles, row)) for row in rows]


def _header(source: Source, rows: list[list[str]]) -> list[str]:
    """Finds the header: the row that names the most kinds of column, or else a first row with a word for names."""
    kinds = [len(set(map(_role, row)) - {None}) for row in rows[: _TITLE_ROWS + 1]]
    if max(kinds, default=0) > 1:
        return rows[kinds.index(max(kinds))]
    first = [cell for row in rows[:1] for cell in row if cell]
    if not (words := [cell for cell in first if _role(cell) in ("name", "description")]):
        return []
    if words[0] != first[0] or names.plain(first[0]) in _SURE_HEADERS:
        return rows[0]
    most_words = 2 if names.plain(first[0]) == "name" else 4  # A longer cell beside it describes a label.
    is_table = source.suffix not in (".txt", "") or len(first) > 1
    is_header = is_table and names.plain(first[0]) not in _LIKELY_LABELS and len(first[-1].split()) <= most_words
    log.warning(
        "%s: its first row, %r, is read as a %s. To leave no doubt, begin with a header of the word label.",
        *(source, first[0], "header, and not as a label" if is_header else "label, and not as a header"),
    )
    return rows[0] if is_header else []
