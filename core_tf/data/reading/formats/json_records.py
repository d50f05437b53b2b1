"""JSON Lines, and JSON documents: a list of objects, one wrapped in an object, or a frame as pandas saves it."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterator
from typing import Any

from core_tf import limits
from core_tf.data.reading import names
from core_tf.data.reading.options import ReadOptions
from core_tf.data.reading.source import Source
from core_tf.data.reading.table import MISSING, Row, Table

_RECORDS_FOR_HEADER = 1000
_DECODER = json.JSONDecoder(strict=False)
_EXAMPLE = '{"text": "...", "labels": ["..."]}'
Records = Iterator[tuple[int, Any]]


def read(source: Source, options: ReadOptions, labelled: bool, every_key: bool) -> Table:
    """The columns are the keys of all records; of a file that is only streamed, those of its first records."""
    (kind, unit, records), is_whole = _records(source, options), labelled and not every_key
    head = list(itertools.islice(records, None if is_whole else 1 if source.is_pipe else _RECORDS_FOR_HEADER))
    own: dict[str, None] = {}
    for _, record in _records(source, options)[2] if every_key and not source.is_pipe else head:
        own.update(dict.fromkeys(record))
    header = list(dict.fromkeys([*(key for _, record in head for key in _flattened(record)), *own]))
    if len(header) * len(head) > limits.SHEET_CELLS // 5:  # Inner keys that are ids, or names of many labels.
        header = list(dict.fromkeys([*(key for _, record in head[:10] for key in _flattened(record)), *own]))
    if "text" in header:  # In the plain format these two may first appear on any line.
        header += [key for key in ("id", "labels") if not any(names.plain(name) == key for name in header)]

    def rows() -> Iterator[Row]:
        head.reverse()  # Each record is let go once it is a row.
        for number, record in itertools.chain((head.pop() for _ in range(len(head))), records):
            if every_key and (late := record.keys() - own.keys()):
                raise source.error(
                    f"the first row has no key {min(late)!r} to keep. Give --data a file.", f"{unit} {number}"
                )
            flat = _flattened(record)
            yield number, [flat.get(key, MISSING) for key in header]

    table = Table(source, kind, header, rows(), unit, has_lists=True, derived=set(header) - own.keys())
    # An object is guessed at through its keys' columns. A flag can still name it whole.
    table.hints.ignored = {
        key for _, record in head for key, cell in _flattened(record).items() if _is_opened(key, cell)
    }
    return table


def _records(source: Source, options: ReadOptions) -> tuple[str, str, Records]:
    """The format in words, what a record's number counts, and the records."""
    lines = ((number, line) for number, line in enumerate(source.lines(), 1) if not line.isspace())
    first = list(itertools.islice(lines, 1))
    if not first:
        raise source.error(f"it is empty. Give one object on each line, such as {_EXAMPLE}.")
    opening = first[0][1].strip()
    is_document = opening == "{" or opening[0] == "[" or (source.suffix == ".json" and opening[-1] != "}")
    if options.format != "jsonl" and not is_document and source.suffix == ".json":
        first += itertools.islice(lines, 1)
        is_document = len(first) == 1
    if is_document and options.format != "jsonl":
        records = enumerate(_document_records(source, _document(source, itertools.chain(first, lines))), 1)
        return "JSON", "record", _objects(source, records, "record")
    parsed = ((number, _parse(source, line, number)) for number, line in itertools.chain(first, lines))
    return "JSON Lines", "line", _objects(source, parsed, "line")


def _document(source: Source, lines: Iterator[tuple[int, str]]) -> Any:
    parts: list[str] = []
    size = 0
    for number, line in lines:
        parts += ["\n"] * (number - 1 - len(parts))  # Blank lines again, so that errors name the right one.
        parts.append(line)
        size += len(line)
        if size > limits.JSON_DOCUMENT_CHARACTERS:
            raise source.error(
                f"it is over the limit of {limits.JSON_DOCUMENT_CHARACTERS:,} characters. Use JSON Lines."
            )
    return _parse(source, "".join(parts), 1)


def _parse(source: Source, text: str, line: int) -> Any:
    try:
        value = _DECODER.decode(text.strip("\ufeff").rstrip())
        if text.count("[") + text.count("{") > limits.JSON_DEPTH and _is_too_deep(value):
            raise RecursionError
    except RecursionError as error:
        problem = f"the JSON is nested deeper than the limit of {limits.JSON_DEPTH} levels. Flatten it."
        raise source.error(problem, f"line {line}") from error
    except ValueError as error:
        problem = f"not valid JSON ({getattr(error, 'msg', error)}). Mend or remove it."
        raise source.error(problem, f"line {line + getattr(error, 'lineno', 1) - 1}") from error
    return value


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(limits.JSON_DEPTH):
        children = (
            item.values() if isinstance(item, dict) else item for item in level if isinstance(item, (dict, list))
        )
        level = [child for child in itertools.chain.from_iterable(children) if isinstance(child, (dict, list))]
    return bool(level)


def _document_records(source: Source, document: Any) -> list[Any]:
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        return [document]
    values = list(document.values())
    if {"columns", "data"} <= document.keys() and isinstance(document["data"], list):
        return [dict(zip(document["columns"], row)) if isinstance(row, list) else row for row in document["data"]]
    if any(names.meaning(key) in names.BODIES and isinstance(value, str) for key, value in document.items()):
        return [document]
    wrapped = [value for value in values if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(wrapped) > 1:
        raise source.error("it holds several lists of records. Save each as a file of its own.")
    if wrapped:
        return wrapped[0]
    if values and all(isinstance(value, dict) for value in values):
        if not any(map(names.meaning, document)) and any(map(names.meaning, values[0])):
            return [{"id": key, **record} for key, record in document.items()]
        return [{name: column.get(key) for name, column in document.items()} for key in values[0]]
    if values and all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        return [dict(zip(document, row)) for row in zip(*values)]
    return [document]


def _objects(source: Source, records: Records, unit: str) -> Records:
    for number, record in records:
        if isinstance(record, str) and unit == "record":
            record = {"text": record}
        if isinstance(record, list) and list(map(type, record)) == [str, dict]:  # spaCy's training pairs.
            record = {"text": record[0], **record[1]}
        if not isinstance(record, dict):
            raise source.error(f"expected an object such as {_EXAMPLE}.", f"{unit} {number}")
        yield number, record


def _is_opened(key: str, value: Any) -> bool:
    return isinstance(value, dict) and names.meaning(key) not in names.LABELS


def _flattened(record: dict[str, Any]) -> dict[str, Any]:
    """Adds the keys of inner objects: `{"fields": {"summary": x}}` also gives the column `fields.summary`."""
    if dict not in map(type, record.values()):
        return record
    flat = {}
    for key, value in record.items():
        flat[key] = value
        if _is_opened(key, value):
            flat.update({f"{key}.{inner}": cell for inner, cell in _flattened(value).items()})
    return flat
