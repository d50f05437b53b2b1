"""The text of a record that a caller hands over, such as `{"title": …, "body": …}`."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import jmespath

from core_tf.data.reading.options import Schema
from core_tf.data.reading.table import MISSING, joined_text, text_parts
from core_tf.errors import UserError


def record_text(value: Any, reading: Schema, place: str) -> str:
    """Makes of a record the text that training would have. One that lacks a column is refused, not read in part."""
    if isinstance(value, str):
        return joined_text([value])
    columns = reading.text_columns or ("text",)
    cells = _cells(value, reading.text_path, columns) if isinstance(value, Mapping) else [MISSING]
    if any(cell is MISSING for cell in cells) or (parts := text_parts(cells)) is None:
        wanted = reading.text_path or ", ".join(map(repr, columns))
        raise UserError(
            f"{place} is {shown(value)}. Give a string, or a record with a text at what training read: {wanted}. "
            "An empty column may be null."
        )
    return joined_text(parts)


def _cells(record: Mapping[str, Any], path: str | None, columns: tuple[str, ...]) -> list[Any]:
    if not path:
        return [_column(record, name) for name in columns]
    try:
        found = jmespath.search(path, record)
    except (RecursionError, TypeError, ValueError):  # jmespath's own errors are ValueErrors.
        found = None
    is_absent = found is None or (isinstance(found, list) and all(item is None for item in found))
    return [MISSING if is_absent else found]


def _column(record: Any, name: str) -> Any:
    """Finds a column's value. A name such as `fields.summary` may also lead into an inner object."""
    if not isinstance(record, Mapping):
        return MISSING
    outer, dot, inner = name.partition(".")
    return record[name] if name in record else _column(record.get(outer), inner) if dot else MISSING


def shown(value: Any) -> str:
    """Describes a value briefly, and in ASCII, however large or deep it is."""
    if isinstance(value, dict):
        return f"an object with the keys {json.dumps(list(map(str, value))):.60}"
    return "a list" if isinstance(value, list) else f"{json.dumps(value, default=str):.60}"
