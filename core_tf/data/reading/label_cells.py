"""Reads label names from cells: lists, objects, lists written out as text, or names with a separator between."""

from __future__ import annotations

import ast
import json
import re
import unicodedata
import warnings
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from core_tf.data.reading.cells import as_mark
from core_tf.data.reading.joined_names import LIST_MARKS, joining_mark, split_names, without_asides
from core_tf.data.reading.table import ErrorValue, as_text, number_in

ANGLE_BRACKETS, BRACES = "<>", "{}"  # These stand for a separator where each name or each list is enclosed.
SQL_NULLS = ("NULL", "\\N")
_SEPARATORS = ("|", ";", ",", "\n")
_SPELLED = {"space": " ", "tab": "\t", "\\t": "\t", "newline": "\n", "\\n": "\n", "none": ""}
_DOUBLE_QUOTED = r'"(?:[^"\\]|\\.)*"'
_QUOTED = rf"'(?:[^'\\]|\\.)*'|{_DOUBLE_QUOTED}"
_QUOTED_LIST = re.compile(rf"[\[({{]\s*(?:(?:{_QUOTED})\s*(?:,\s*)?)*[\])}}]|set\(\)", re.DOTALL)
_NESTED_OPENING = re.compile(rf"""\[\s*(['"{{]|\[\s*['"\d])|\{{\s*(?:{_QUOTED})\s*:""")
_BARE_LIST = re.compile(r"\[([^\[\]'\"]*)\]")
_CALL = re.compile(r"(?:c|list|array|frozenset)\([\[{]?(.*?)[\]}]?(?:,\s*dtype=\S+)?\)|character\(0\)", re.DOTALL)
_ANGLE_LIST = re.compile(r"(<[^<>]+>\s*)+")
_ARRAY_ITEM = rf'{_DOUBLE_QUOTED}|[^{{}}",\s][^{{}}",]*'
_ARRAY = re.compile(rf"\{{\s*(?:(?:{_ARRAY_ITEM})(?:,\s*(?:{_ARRAY_ITEM}))*)?\}}", re.DOTALL)
_CODE_WORD = re.compile(r"\w[._:=-]\w|^[A-Z]*\d+$")  # As cs.IT, E11 or late_delivery.
_PHRASE = re.compile(r"^[^|;]*, (or|and|&) |^[A-Z][a-z ]+, [a-z]")  # As in `Cards, transfers, or wallets`.
_NAME_KEYS = ("name", "label", "title", "tag", "display_name", "value", "uri")
_NOT_NAMES = "the labels must be a list of names, one name, or an object from names to true and false."


class UnclearCell(ValueError):
    """The message completes a sentence about a file."""


class Mention(NamedTuple):
    """A label's name in a cell, and what stands beside it. A lone value has the key ""."""

    name: str
    fields: dict[str, Any] = {}
    name_key: str = "name"


def clean_name(name: str) -> str:
    """Makes one label of names that look the same: macOS writes accents apart, and pasted spaces do not break."""
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode()).replace("\xa0", " ").strip()


def separator_of(flag: str) -> str:
    """The separator that a value of `--label_separator` stands for."""
    return _SPELLED.get(flag, flag)


def flag_for(separator: str) -> str:
    """The value of `--label_separator` that stands for a separator."""
    return next((word for word, spelled in _SPELLED.items() if spelled == separator), separator)


def is_list(cell: Any) -> bool:
    """Whether a cell lists its names by itself, and needs no separator."""
    if not isinstance(cell, str):
        return isinstance(cell, (list, tuple, dict))
    return bool(_NESTED_OPENING.match(cell.strip())) or _flat_list(cell.strip()) is not None


def choose_separator(cells: Iterable[str], likely_one_name: bool, earlier: str = "", do_recur: bool = False) -> str:
    """The separator that the distinct `cells` show, or "" if each holds one name.

    `earlier` is the training file's, which settles what these cells leave open. With `do_recur`, each is on many rows.
    """
    texts = dict.fromkeys(filter(None, map(str.strip, cells)))
    plain = {text: None for text in texts if not is_list(text)}  # Not a set, whose order differs between runs.
    for enclosure, pattern in ((ANGLE_BRACKETS, _ANGLE_LIST), (BRACES, _ARRAY)):
        filled = plain.keys() - SQL_NULLS
        if plain and all(map(pattern.fullmatch, filled)) and any(map(pattern.fullmatch, texts)):
            return enclosure
    present = [separator for separator in _SEPARATORS if any(separator in cell for cell in map(without_asides, plain))]
    if earlier in present:
        return earlier
    if "," in present and _commas_are_in_names(plain, do_recur):
        present.remove(",")
    if likely_one_name:
        present = [separator for separator in present if separator == "|" or _parts_recur(plain, separator)]
    if len(present) > 1:
        raise UnclearCell(
            f"the label cells hold both {present[0]!r} and {present[1]!r}, and it is not clear what separates labels. "
            f"Say so, as in --label_separator='{present[0]}', or --label_separator=none if each cell is one name."
        )
    if present:
        return present[0]
    if earlier and any(len(split_names(cell, earlier)) > 1 for cell in plain):
        return earlier
    mark = (joining_mark(plain) or "").strip(" ")
    if mark and not mark.strip(LIST_MARKS):
        return mark
    spaced = [cell.split() for cell in plain if " " in cell]
    return " " if 2 * sum(all(map(_CODE_WORD.search, words)) for words in spaced) > len(spaced) else ""


def parse_cell(cell: Any, separator: str) -> list[str]:
    """The names in a cell that holds nothing else, in order and with any repeats."""
    found = mentions(cell, separator)
    if any(mention.fields for mention in found):
        raise UnclearCell("the labels must be one name, or a list of names.")
    return [mention.name for mention in found]


def mentions(cell: Any, separator: str) -> list[Mention]:
    """The names in a cell, each with what stands beside it."""
    if isinstance(cell, ErrorValue):
        raise UnclearCell(f"{cell[:60]!r} is an error or an uncalculated formula. Type the labels in its place.")
    if not isinstance(cell, (dict, list, tuple)):
        cell = _parse_text(as_text(cell).strip(), separator)
    found = _in_object(cell) if isinstance(cell, dict) else [each for item in cell for each in _in_item(item)]
    return [mention for mention in found if mention.name]


def as_value(cell: Any) -> Any:
    """The list or object that a cell spells out; else the cell."""
    with suppress(UnclearCell):
        return _parse_text(cell.strip(), "") if isinstance(cell, str) and is_list(cell) else cell
    return cell


def _parse_text(text: str, separator: str) -> Any:
    if (items := _flat_list(text)) is not None:
        return items
    if _NESTED_OPENING.match(text):
        if not isinstance(value := _literal(text), (list, dict)):
            raise UnclearCell(f"the list of labels {text[:60]!r} is broken. Close its quotes and brackets.")
        return value
    if separator in (ANGLE_BRACKETS, BRACES) and text in SQL_NULLS:
        return []
    if separator == ANGLE_BRACKETS and _ANGLE_LIST.fullmatch(text):  # Stack Exchange's tags.
        return re.findall("<([^<>]+)>", text)
    if separator == BRACES and _ARRAY.fullmatch(text):  # PostgreSQL's array.
        items = [item for item in re.findall(_ARRAY_ITEM, text, re.DOTALL) if item.strip().upper() != "NULL"]
        return [re.sub(r"\\(.)", r"\1", item[1:-1]) if item[0] == '"' else item for item in items]
    return split_names(text, separator) if separator else [text]


def _in_item(item: Any) -> list[Mention]:
    if not isinstance(item, (list, tuple)):
        return _in_object(item, in_list=True) if isinstance(item, dict) else [Mention(clean_name(as_text(item)))]
    if len(item) != 2 or not isinstance(item[0], str) or not isinstance(item[1], (int, float)):
        raise UnclearCell(_NOT_NAMES)
    return [Mention(clean_name(item[0]), {"": item[1]})]


def _in_object(value: dict[Any, Any], in_list: bool = False) -> list[Mention]:
    """The names in an object: one label's record, a wrapper around a list, or names with their marks."""
    is_record = value.keys() == {"name", "value"} or isinstance(value.get("name"), str)
    keys = [key for key in _NAME_KEYS if isinstance(value.get(key), str) or type(value.get(key)) is int]
    named = [key for key in keys if not is_value(value[key])]
    if named := named or [key for key in keys if in_list or (key == "name" and is_record)]:
        fields = {str(key): item for key, item in value.items() if key != named[0]}
        return [Mention(clean_name(as_text(value[named[0]])), fields, named[0])]
    if isinstance(paths := value.get("taxonomy"), list) and all(isinstance(path, list) for path in paths):
        return [Mention("/".join(parse_cell(path, ""))) for path in paths]  # Label Studio's, from the top level down.
    inner = [item for item in value.values() if isinstance(item, (list, dict))]
    if len(inner) == 1 and (len(value) == 1 or "nodes" in value):  # As {"choices": [...]}, and GraphQL's lists.
        return mentions(inner[0], "")
    lengths = {len(item) if isinstance(item, list) else None for item in value.values()}
    if len(value) > 1 and len(lengths) == 1 and None not in lengths:
        return mentions([dict(zip(value, row)) for row in zip(*inner)], "")  # A list for each key.
    if is_record and not value["name"]:
        return []
    if in_list or not all(map(is_value, value.values())):
        raise UnclearCell(_NOT_NAMES)
    return [Mention(clean_name(as_text(name)), {"": mark}) for name, mark in value.items()]


def is_value(item: Any) -> bool:
    """Whether this is a mark or a number, and so hardly a name."""
    return as_mark(item) is not None or number_in(item) is not None


def _flat_list(text: str) -> list[Any] | None:
    """The items of a list that is written out. Not by `literal_eval`, which fuses NumPy's `['a' 'b']`."""
    text = re.sub(rf"np\.str_\(({_QUOTED})\)", r"\1", text)
    if call := _CALL.fullmatch(text):  # R's vectors, and Python's other containers.
        text = f"[{call[1] or ''}]"
    if _QUOTED_LIST.fullmatch(text):
        quoted = re.findall(_QUOTED, text, re.DOTALL)
        return [item[1:-1] if (name := _literal(item)) is None else name for item in quoted]
    if (bare := _BARE_LIST.fullmatch(text)) and not _NESTED_OPENING.match(text):
        return bare[1].split() if re.fullmatch(r"[\d\s.]*|((True|False)\s*)+", bare[1].strip()) else bare[1].split(",")
    return None


def _literal(text: str) -> Any:
    """The value that JSON or Python spells so, or None."""
    try:
        return json.loads(text)
    except (RecursionError, ValueError):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                return ast.literal_eval(text)
            except (MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
                return None


def _commas_are_in_names(cells: Collection[str], do_recur: bool) -> bool:
    """In lists, what follows a comma in one cell begins another. If none does, the wording decides, or the user."""
    rows = [split_names(cell, ",") for cell in cells]
    later = {part for parts in rows for part in parts[1:]}
    if 10 * len(later.intersection(parts[0] for parts in rows if parts)) > len(later):
        return False
    if 2 * sum(bool(_PHRASE.search(cell)) for cell in cells) > sum(len(parts) > 1 for parts in rows):
        return True
    if do_recur and any(", " in cell for cell in cells) and not all(map(str.islower, later)):
        raise UnclearCell(
            f"it is not clear whether {max(cells, key=lambda cell: cell.count(','))[:80]!r} is one label or several. "
            "Give --label_separator=none if it is one, or else --label_separator=','."
        )
    return False


def _parts_recur(cells: Iterable[str], separator: str) -> bool:
    parts = [part for cell in cells for part in set(split_names(cell, separator))]
    return len(set(parts)) < len(parts)
