"""The files of `--train`: a later one adds rows to the earlier ones, and corrects them."""

from __future__ import annotations

import dataclasses
import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from core_tf.data.dates import parse_date
from core_tf.data.examples import Example, with_names
from core_tf.data.labels.label_set import count_labels, listed
from core_tf.data.reading.adapters import review
from core_tf.data.reading.blank_rows import without_blank_rows
from core_tf.data.reading.formats.detection import open_table
from core_tf.data.reading.options import ReadOptions, Schema
from core_tf.data.reading.reader import log_columns, read_file, warn_of_left_out_rows
from core_tf.data.reading.source import Source
from core_tf.data.reading.table import Table, as_text
from core_tf.data.splitting.splits import text_key
from core_tf.errors import UserError
from core_tf.terminal import printable

log = logging.getLogger(__name__)
_FEW_ROWS = 10  # A file of fewer, which all have one label, shows nothing about other files.
_FALSE_ALARMS = 0.05  # The chance that a file whose rows are like the others' gets an unjudged label.


class _File(NamedTuple):
    path: Path
    rows: list[Example]
    names: set[str]  # The labels that it uses, has a column for, or showed to its reviewer.


def split_paths(path: Path | None) -> list[Path]:
    """Cuts a flag's value at its commas, unless it names one file as it is."""
    if path is None or path.exists():
        return [path] if path else []
    return [Path(part.strip()).expanduser() for part in str(path).split(",") if part.strip()] or [path]


def read_training_files(
    paths: Sequence[Path],
    options: ReadOptions,
    group_column: str | None,
    *,
    unjudged: str | None = None,
    untagged: str | None = None,
    declared: Collection[str] = (),
    label_map: Mapping[str, str | None] | None = None,
    remembered: Schema | None = None,
) -> tuple[list[Example], Schema]:
    """Joins the files' rows, and gives how the first was read. A row replaces those of earlier files with its text.

    `unjudged` and `untagged` are those flags. Names that `label_map` joins count as one label. A reviewer may type any
    name that is `declared`, mapped, or in another file. `remembered` is how an earlier run read its files.
    """
    renamed = label_map or {}
    known = {*declared, *renamed, *filter(None, renamed.values())}
    files, schema = _read_files(paths, options, group_column, known, remembered, untagged)
    names = {name for file in files for name in file.names if renamed.get(name, name)}
    used = [{renamed.get(name, name) for name in file.names} for file in files]
    unused = [{name for name in names if renamed.get(name, name) not in own} for own in used]
    if unjudged is None:
        not_judged = _unlikely(files, unused)
    else:
        not_judged = unused if unjudged == "by_file" else [set() for _ in files]
    examples: list[Example] = []
    for file, absent, added in zip(files, unused, (tuple(sorted(own)) for own in not_judged)):
        rows = with_names(file.rows, unjudged=added) if added else file.rows
        examples = _corrected(examples, file.path, rows, absent) if examples else rows
    return examples, schema or remembered or Schema(**dataclasses.asdict(options))


def _read_files(
    paths: Sequence[Path],
    options: ReadOptions,
    group_column: str | None,
    known: set[str],
    remembered: Schema | None,
    untagged: str | None,
) -> tuple[list[_File], Schema | None]:
    """Reads the user's own files by the flags, and then the tables of `review`, whose names are checked by them."""
    files: dict[Path, _File] = {}
    first: Schema | None = None
    reviewed = {path: table for path in paths if (table := _review_table(path, options))}
    for path in (path for path in paths if path not in reviewed):
        reading = read_file(path, options, group_column, remembered=first or remembered)
        log_columns(path, reading)
        names = {name for row in reading.examples for name in (*row.labels, *row.unjudged)}
        names.update(reading.label_columns if reading.resolved.indicators else ())
        files[path] = _File(path, without_blank_rows(reading.examples, reading.is_blank, untagged, path), names)
        first = first or reading.resolved
    for path, table in reviewed.items():
        answers = review.read_answers(table, known.union(*(file.names for file in files.values())))
        earlier = [row for file in files.values() for row in file.rows]
        files[path] = _File(path, _reviewed_rows(table, answers, earlier, group_column), answers.offered)
    return [files[path] for path in paths], first


def _review_table(path: Path, options: ReadOptions) -> Table | None:
    table = None
    if path.is_file() and path.suffix.lower() in (".xlsx", ".csv"):
        with suppress(UserError):  # The reading that follows says what is wrong.
            table = open_table(Source(path, options.encoding), ReadOptions(), labelled=True)
    return table if table and review.recognise(table) else None


def _reviewed_rows(
    table: Table, answers: review.Answers, others: Sequence[Example], group_column: str | None
) -> list[Example]:
    """Makes examples of the answers. A text that gained or lost a spreadsheet's apostrophe gets its own form back."""
    warn_of_left_out_rows(table)
    if not answers.rows:
        raise table.source.error("every row is left out. Answer some, and save the file.")
    texts = {text_key(printable(row.text).lstrip("'")): row.text for row in others}
    keys, rows, strays = {text_key(row.text) for row in others}, [], []
    for number, record in answers.rows:
        text = record["text"].strip().replace("\r\n", "\n")
        if text_key(text) not in keys:
            text = texts.get(text_key(printable(text).lstrip("'")), text)
        if others and text_key(text) not in keys and as_text(record.get(review.BEFORE)):
            strays.append(table.place(number))
        row_id, key = (as_text(record.get(name)).strip() if name else "" for name in ("id", group_column))
        date = parse_date(as_text(record.get(review.DATE)).strip(" '"), None)
        rows.append(Example(row_id or number, text, tuple(dict.fromkeys(record["labels"])), key or None, date=date))
    if strays:
        log.warning(
            "%s: %d answers (the first is %s) correct a text that no other file has, so they add rows. If a text was "
            "changed in the table, put it back.",
            *(table.source, len(strays), strays[0]),
        )
    return rows


def _corrected(examples: list[Example], path: Path, rows: list[Example], absent: set[str]) -> list[Example]:
    """Puts a file's `rows` in the place of the examples with their texts. It never uses the `absent` labels."""
    earlier = defaultdict(list)
    for example in examples:
        earlier[text_key(example.text)].append(example)
    later, changed = {text_key(row.text) for row in rows}, set()
    kept = [example for example in examples if text_key(example.text) not in later]
    merged = []
    for row in rows:
        if old := earlier.get(text_key(row.text)):
            tagged = {name for example in old for name in example.labels}
            never_judged = set(old[0].unjudged).intersection(*(example.unjudged for example in old))
            row = row._replace(
                labels=(*row.labels, *sorted(tagged.intersection(row.unjudged))),
                unjudged=tuple(sorted(never_judged & absent.union(row.unjudged))),
                split_key=row.split_key or old[-1].split_key,  # A corrected row keeps its group and its date.
                date=old[-1].date or row.date,
            )
            changed |= {text_key(row.text)} if tagged != set(row.labels) else set()
        merged.append(row)
    log.info(
        "%s: its %d rows replace %d earlier rows with the same text; %d texts get other labels.",
        *(path.name, len(rows), len(examples) - len(kept), len(changed)),
    )
    return kept + merged


def absent_beyond_chance(counts: Mapping[str, int], others: Mapping[str, int], rows: int) -> set[str]:
    """Picks the labels whose rows would hardly all miss a file of so many `rows`, were they dealt at random.

    `others` holds each label that the file lacks, with the size of the files that have it.
    """
    chances = {name: (size / (size + rows)) ** counts[name] for name, size in others.items()}
    return {name for name, chance in chances.items() if chance * len(counts) < _FALSE_ALARMS}


def _unlikely(files: Sequence[_File], unused: Sequence[set[str]]) -> list[set[str]]:
    """Finds each file's unused labels that are absent beyond chance."""
    counts, found = count_labels(row for file in files for row in file.rows), []
    for file, absent in zip(files, unused):
        others = {
            name: sum(len(other.rows) for other, lacks in zip(files, unused) if name not in lacks)
            for name in absent & counts.keys()
        }
        own = absent_beyond_chance(counts, others, len(file.rows))
        own -= {name for name in own if counts[name] == others[name] < _FEW_ROWS}
        if always := [name for name in own if counts[name] == others[name]]:
            raise UserError(
                f"{file.path.name} never uses {listed(always)}, and the files that do have that on every row. If the "
                "files are sorted by label, give --unjudged=never. Else add rows that were judged not to have it."
            )
        if own:
            log.info(
                "%s never uses %s, which is hardly chance, so that is unjudged there. --unjudged=never makes it a no.",
                *(file.path.name, listed(own)),
            )
        found.append(own)
    return found
