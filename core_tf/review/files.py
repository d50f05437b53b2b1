"""Writes the rows to review as JSON Lines, or as a table that a person fills in and `train` reads."""

from __future__ import annotations

import hashlib
import json
import re
import zipfile
from collections.abc import Sequence
from itertools import compress
from pathlib import Path

from core_tf.data.reading.adapters import review
from core_tf.data.reading.adapters.review import ACCEPT, COLUMNS, LABEL_LIST, NO_LABEL, SUGGESTED, UNJUDGED
from core_tf.errors import UserError
from core_tf.files import text_output, written_whole
from core_tf.review.suggestions import Suggestion
from core_tf.terminal import printable
from core_tf.writing.sheets import Form, sheet_writer

INSTRUCTIONS = (
    f'If the suggestion is right, type y under "{ACCEPT}". To keep the labels that a row has, type n.',
    f'Otherwise type the right names under "labels", with | between them, or {NO_LABEL} if the text has no label.',
    f'An answer also settles any labels under "{UNJUDGED}". Write a new label as a list, as in ["its name"].',
    'Labels that the model applied stand under "labels" already. There, y adds the suggested ones to them.',
    "Training leaves out the rows that you do not answer.",
)
_WIDTHS = (10, 70, 32, 32, 12, 32, 32, 20, 32)
# A table holds a checksum of its own bytes, as they are with zeros in its place.
_BLANK_CHECKSUM = "core-tf review " + "0" * 16
_CHECKSUM = re.compile(rb"(?<=core-tf review )[0-9a-f]{16}")


def write_review(path: Path | None, output_format: str, rows: Sequence[Suggestion], labels: Sequence[str]) -> None:
    """Writes `jsonl`, `csv` or `xlsx`. A table lists the model's `labels`, and a workbook also has the instructions."""
    if path is None or output_format == "jsonl":
        with text_output(path) as file:
            for example, suggested, applied in rows:
                record = {
                    "id": example.id,
                    "text": example.text,
                    "labels": example.labels + applied,
                    SUGGESTED: suggested,
                }
                record |= {review.APPLIED: applied} if applied else {}
                record |= {name: value for name in ("unjudged", "date") if (value := getattr(example, name))}
                print(printable(json.dumps(record, ensure_ascii=False)), file=file)
    elif path.exists() and not path.is_file():  # A pipe or a device keeps nothing that a checksum could guard.
        _write_table(path, output_format, rows, labels)
    else:
        with written_whole(path) as partial:
            _write_table(partial, output_format, rows, labels)
            if output_format == "xlsx":
                with zipfile.ZipFile(partial, "a") as archive:
                    archive.comment = _BLANK_CHECKSUM.encode()
            partial.write_bytes(_with_checksum(partial.read_bytes()))
            refuse_to_overwrite_answers(path, output_format)  # Somebody may have saved it meanwhile.


def refuse_to_overwrite_answers(path: Path | None, output_format: str) -> None:
    """Refuses to write a table over any file but one that is, byte for byte, as `review` wrote it."""
    content = path.read_bytes() if path and output_format != "jsonl" and path.is_file() else b""
    if content and not (_CHECKSUM.search(content) and content == _with_checksum(content)):
        raise UserError(
            f"--output={path} exists and is not as `review` left it, so any answers in it would be lost. Name another "
            "file, or delete it."
        )


def _with_checksum(content: bytes) -> bytes:
    digest = hashlib.sha256(_CHECKSUM.sub(b"0" * 16, content, count=1)).hexdigest()
    return _CHECKSUM.sub(digest[:16].encode(), content, count=1)


def _write_table(path: Path, output_format: str, rows: Sequence[Suggestion], labels: Sequence[str]) -> None:
    listed = sorted({*labels, *(name for row in rows for name in row.labels)}, key=lambda n: (n.casefold(), n))
    names = {*listed, *(name for row in rows for name in (*row.example.labels, *row.example.unjudged))}
    are_plain, is_csv = all(map(_is_plain, names)), output_format == "csv"

    def joined(names: Sequence[str]) -> str:
        return "|".join(names) if are_plain else json.dumps(names, ensure_ascii=False)

    optional = [(row.example.unjudged, row.example.date, row.applied) for row in rows]
    is_used = [*[True] * 6, *map(any, zip(*optional))]
    columns = list(compress(COLUMNS, is_used))
    note = [f"{_BLANK_CHECKSUM}. {LABEL_LIST} {joined(listed)}"] if is_csv else []
    form = Form(list(compress(_WIDTHS, is_used)), review.HELP_SHEET, [*INSTRUCTIONS, "", LABEL_LIST, *listed])
    with sheet_writer(path, output_format, [*columns, *note], form) as write:
        for example, suggested, safe in rows:
            given, unjudged, applied = (joined(own) if own else "" for own in (example.labels, example.unjudged, safe))
            text, date = (review.guarded(own) if is_csv else own for own in (example.text, example.date or ""))
            cells = [example.id, text, given or applied, joined(suggested), "", given, unjudged, date, applied]
            write([[*compress(cells, is_used), *[""] * len(note)]])


def _is_plain(name: str) -> bool:
    """Whether a name can stand bare in a cell: it has no separator, and no spreadsheet makes a number of it."""
    return name[0].isalpha() and review.guarded(name) == name and not review.SEPARATORS.search(name)
