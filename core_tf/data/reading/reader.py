"""From a file of any supported format to examples."""

from __future__ import annotations

import dataclasses
import itertools
import logging
import shlex
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from core_tf import limits
from core_tf.data.dates import Dates
from core_tf.data.examples import Example
from core_tf.data.labels.evident import are_levels, as_path
from core_tf.data.reading import adapters, label_cells, label_rows, names, paths, plausibility, verdicts
from core_tf.data.reading.blank_rows import are_blank, without_blank_rows
from core_tf.data.reading.cells import Mark, as_indicator
from core_tf.data.reading.columns import Columns, LabelColumns
from core_tf.data.reading.formats.detection import open_table
from core_tf.data.reading.options import ReadOptions, Schema
from core_tf.data.reading.source import Source
from core_tf.data.reading.table import MISSING, Row, Table, TypedText, as_text, joined_text, number_in, text_parts
from core_tf.data.reading.verdicts import Marks
from core_tf.errors import UserError

log = logging.getLogger(__name__)
_NO_FLAGS = ReadOptions()
_SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Reading:
    """A file's examples, and how the file was understood."""

    examples: list[Example]
    format: str
    id_column: str | None
    text_columns: list[str]
    label_columns: list[str]
    label_form: str
    left_out: dict[str, int]  # Rows that the file itself marks as having no answer, by the reason.
    resolved: Schema  # To be given as `remembered` when a later file is read.
    is_blank: list[bool]  # For each example: nothing says whether it has no label, or has not been tagged yet.


def read_examples(
    path: Path,
    options: ReadOptions = _NO_FLAGS,
    remembered: ReadOptions | None = None,
    untagged: str | None = "keep",
) -> list[Example]:
    """A labelled file's examples. Logs which columns they came from."""
    reading = read_file(path, options, None, remembered)
    log_columns(path, reading)
    return without_blank_rows(reading.examples, reading.is_blank, untagged, path)


def warn_of_left_out_rows(table: Table) -> None:
    """Says how many rows were left out, and why."""
    for reason, count in table.left_out.items():
        log.warning("%s: left out %d row%s: %s.", table.source, count, "s" * (count > 1), reason)


def log_columns(path: Path, reading: Reading) -> None:
    """Says which columns were read, unless they are the plain format's."""
    if (reading.text_columns, reading.label_columns) != (["text"], ["labels"]):
        labels = ", ".join(reading.label_columns[:4]) + (", ..." if len(reading.label_columns) > 4 else "")
        log.info("%s: text from %s; labels from %s.", path.name, ", ".join(reading.text_columns), labels)


def read_file(
    path: Path, options: ReadOptions = _NO_FLAGS, group_column: str | None = None, remembered: ReadOptions | None = None
) -> Reading:
    """Reads a labelled file, and refuses a result that makes no sense.

    `group_column` gives each example its `split_key`. `remembered` is how a run's training file was read.
    """
    table, options, earlier = _open(path, options, remembered, labelled=True)
    return _read(table, options, earlier, group_column, remembered is None, itertools.count(1))


def read_tagged_rows(path: Path, options: ReadOptions, remembered: ReadOptions, labels: Set[str]) -> list[Example]:
    """Reads only the rows that have something where labels may stand, so the others may be any number.

    That is a column which is named as labels are, as training's were or as one of `labels`, or which holds one.
    """
    try:
        table, flags, earlier = _open(path, options, remembered, labelled=True, every_key=True)
        sample, columns = table.peek(_SAMPLE_ROWS), Columns(table, flags, earlier, _SAMPLE_ROWS)
    except UserError:
        if options.label_columns or options.label_path:
            raise
        return []  # It is no file of labelled rows. If it is none of texts either, reading those says why.
    places = columns.given["label_columns"] + [
        index
        for index, name in enumerate(table.header)
        if name in (*table.hints.labels, "unjudged")
        or name in labels
        or names.meaning(name) in names.LABELS
        or (index not in columns.text and any(as_text(cells[index]) in labels for _, cells in sample))
    ]
    kept = {
        position: (number, cells)
        for position, (number, cells) in enumerate(table.rows if places else (), 1)
        if any(as_text(cells[index]).strip() not in ("", "[]") for index in places)
    }
    table.rows = iter(kept.values())
    return _read(table, flags, earlier, None, False, kept).examples if kept else []


def _read(
    table: Table,
    options: ReadOptions,
    earlier: Schema,
    group_column: str | None,
    is_training_file: bool,
    positions: Iterable[int],
) -> Reading:
    _check_rows_exist(table, table.peek(1))
    columns = Columns(table, options, earlier, sample_rows=None)
    keys, dates = columns.find([group_column], "group_column")[:1] if group_column else [], columns.dates()
    chosen = columns.labels(besides=[*keys, *(i for i, name in enumerate(table.header) if name == dates.column)])
    examples: list[Example] = []
    rows: list[Row] = []
    for position, (number, cells), date in zip(positions, table.rows, dates.values or itertools.repeat(None)):
        key = as_text(cells[keys[0]]).strip() if keys else None
        text, unjudged = _text(table, number, cells, columns), _unjudged(table, number, cells, columns)
        examples.append(Example(_id(cells, columns, position), text, (), key, (), unjudged, date))
        rows.append((number, [cells[index] for index in chosen.indexes]))
    label_names = [table.header[index] for index in chosen.indexes]
    _check_columns(table, columns, chosen, examples, rows)  # First, since a wrong text makes the labels wrong too.

    def refusal(problem: str, number: int) -> UserError:
        """A cell that cannot be read may be one that a path can."""
        advice = columns.advice() if number and not options.label_path else ""
        return table.source.error(problem + advice, table.place(number) if number else "")

    is_as_before = tuple(label_names) == earlier.label_columns
    levels = earlier.levels if is_as_before else are_levels(label_names, [cells for _, cells in rows])
    if chosen.are_indicators:
        said = label_rows.from_indicators(table, label_names, rows, options.min_label_score)
    elif levels:
        marks = [{path: Mark.YES} if (path := as_path(cells)) else {} for _, cells in rows]
        said = label_rows.RowLabels(marks, has_verdicts=False)
    else:
        said = label_rows.from_names(
            examples, rows, _known(table, label_names, options, earlier, is_training_file), refusal
        )
    if all(cell is MISSING for _, cells in rows for cell in cells):
        raise table.source.error("no row has labels. Name their column with --label_columns.")
    if said.qualified and is_training_file:
        joined = paths.flag(f"[{', '.join(map(paths.field, label_names))}]")
        log.warning(
            "%s: the columns share names, so each label starts with its column's. %s joins them.", table.source, joined
        )
    answered = {(example.id, example.text) for example, (_, cells) in zip(examples, rows) if not are_blank(cells)}
    examples, marks = _scored(table, examples, rows, said.marks, options.blanks if chosen.are_indicators else "no")
    examples, marks = _joined(table, examples, marks, said.has_verdicts)
    by_column = chosen.are_indicators and not table.has_lists
    try:
        examples = verdicts.settle(examples, marks, options.blanks if said.has_verdicts else "no", by_column)
    except label_cells.UnclearCell as error:
        raise refusal(str(error), 0) from error
    _check_rows_exist(table, examples)
    _check_label_counts(table, columns, chosen.indexes, examples, is_training_file)
    warn_of_left_out_rows(table)
    return Reading(
        examples,
        table.kind,
        None if columns.id is None else table.header[columns.id],
        [table.header[index] for index in columns.text],
        label_names,
        "one yes-or-no column each" if chosen.are_indicators else "levels of a tree" if levels else _label_form(said),
        dict(table.left_out),
        dataclasses.replace(_resolve(table, columns, chosen, said, options, dates), levels=levels),
        [
            options.blanks != "no" and not (row.labels or row.unjudged or (row.id, row.text) in answered)
            for row in examples
        ],
    )


def stream_texts(
    path: Path | None, options: ReadOptions = _NO_FLAGS, remembered: ReadOptions | None = None
) -> Iterator[Example]:
    """Examples without labels, one at a time, from a file or from standard input. A `date` is the file's own cell."""
    return stream_rows(path, options, remembered, keep_cells=False)[1]


def stream_rows(
    path: Path | None, options: ReadOptions, remembered: ReadOptions | None, keep_cells: bool
) -> tuple[list[str], Iterator[Example]]:
    """As `stream_texts`. With `keep_cells`, also the file's own header, and each example has its `cells`."""
    table, options, earlier = _open(path, options, remembered, labelled=False, every_key=keep_cells)
    kept = [index for index, name in enumerate(table.header) if keep_cells and name not in table.derived]
    header = [table.header[index] for index in kept]
    if not table.peek(1):
        return header, iter(())
    columns = Columns(table, options, earlier, _sample_rows(table, labelled=False))

    dated = [index for index, name in enumerate(table.header) if name == (options.date_column or earlier.date_column)]

    def example(position: int, row: Row) -> Example:
        number, cells = row
        values = tuple(_value(cells[index]) for index in kept)
        date = next((as_text(cells[index]).strip() for index in dated), None)
        return Example(_id(cells, columns, position), _text(table, number, cells, columns), cells=values, date=date)

    if doubt := columns.doubt_about_text():
        shown = table.peek(_sample_rows(table, labelled=False))[:2]
        raise table.source.error(doubt.message([example(0, row) for row in shown]))
    return header, (example(position, row) for position, row in enumerate(table.rows, 1))


def _open(
    path: Path | None, options: ReadOptions, remembered: ReadOptions | None, labelled: bool, every_key: bool = False
) -> tuple[Table, ReadOptions, Schema]:
    """Opens a table, and gives the flags and the memory of training that apply to its columns.

    A path gives the table one more column, which the flags then name.
    """
    earlier = Schema(**dataclasses.asdict(remembered or _NO_FLAGS))
    numbered = earlier.text_columns if earlier.header is False else ()
    table = open_table(Source(path, options.encoding), options, labelled, numbered, every_key)
    used = {}
    for part in ("text", "label") if labelled else ("text",):
        given, before = getattr(options, f"{part}_path"), getattr(earlier, f"{part}_path")
        if before and not given and not getattr(options, f"{part}_columns"):
            sample = table.peek(None if labelled and not every_key else _sample_rows(table, labelled))
            given = before if paths.finds_anything(table, sample, before) else None
        used[part] = given
    adapters.adapt(table, _sample_rows(table, labelled), labelled, bool(used.get("label") or options.label_path))
    for note in table.notes:
        log.info("%s: %s", table.source, note)
    if table.hints.has_fixed_columns:
        return table, _NO_FLAGS, Schema()
    flags = {name: getattr(earlier, name) for name in ("blanks", "min_label_score") if getattr(options, name) is None}
    for part, given in used.items():
        if given:
            flags |= {f"{part}_path": None, f"{part}_columns": (paths.add_column(table, f"{part}_path", given),)}
    return table, dataclasses.replace(options, **flags), earlier


def _sample_rows(table: Table, labelled: bool) -> int:
    """How many rows a guess may see. A pipe that feeds `predict` may send one and wait for the answer."""
    return 1 if table.source.is_pipe and not labelled else _SAMPLE_ROWS


def _id(cells: Sequence[Any], columns: Columns, position: int) -> str | int:
    cell = MISSING if columns.id is None else cells[columns.id]
    if not as_text(cell).strip():
        return f"row {position}" if columns.has_ids else position  # A bare number may be another row's id.
    return cell if type(cell) is int else as_text(cell).strip()


def _text(table: Table, number: int, cells: Sequence[Any], columns: Columns) -> str:
    if (parts := text_parts([cells[index] for index in columns.text])) is None:
        problem = f"the row has no text in {table.header[columns.text[0]]!r}. Mend or remove it."
        raise table.source.error(problem + columns.advice(for_text=True), table.place(number))
    if len(text := joined_text(parts)) > limits.TEXT_CHARACTERS:
        problem = f"the text is over the limit of {limits.TEXT_CHARACTERS:,} characters. Shorten or remove it."
        raise table.source.error(problem, table.place(number))
    return text


def _unjudged(table: Table, number: int, cells: Sequence[Any], columns: Columns) -> tuple[str, ...]:
    found: list[str] = []
    for cell in (cells[index] for index in columns.unjudged):
        try:
            if isinstance(cell, (bool, dict)):
                raise label_cells.UnclearCell("it must be a list of the labels' names.")
            found += label_cells.parse_cell(cell, label_cells.choose_separator([as_text(cell)], table.has_lists))
        except label_cells.UnclearCell as error:
            raise table.source.error(f"under 'unjudged', {error}", table.place(number)) from error
    return tuple(found)


def _value(cell: Any) -> Any:
    """A cell with the type that its file gave it."""
    return cell.value if isinstance(cell, TypedText) else None if cell is MISSING else cell


def _known(
    table: Table, columns: list[str], options: ReadOptions, earlier: Schema, is_training_file: bool
) -> label_rows.Known:
    was_guessed = "label_separator" in earlier.guessed
    settled = None if was_guessed else earlier.label_separator
    path = paths.of_column(table, columns[0])
    return label_rows.Known(
        flag=options.label_separator,
        settled="none" if table.hints.exact_names.issuperset(columns) else settled,
        earlier=earlier.label_separator,
        likely_one_name=table.has_lists or len(columns) > 1,
        trust_lists=not is_training_file,
        exact=columns[0] in table.paths or bool(earlier.label_path),
        nulls=label_cells.SQL_NULLS,
        min_score=options.min_label_score,
        columns=columns,
        qualified=earlier.qualified if set(columns) <= set(earlier.label_columns) else None,
        path=path,
    )


def _label_form(said: label_rows.RowLabels) -> str:
    enclosed = {label_cells.ANGLE_BRACKETS: "names in angle brackets", label_cells.BRACES: "PostgreSQL arrays"}
    listed = f"names separated by {said.separator!r}" if said.separator else "names, single or in a list"
    return enclosed.get(said.separator, listed) + ", each with a yes or no" * said.has_verdicts


def _scored(
    table: Table, examples: list[Example], rows: list[Row], marks: list[Marks], blanks: str | None
) -> tuple[list[Example], list[Marks]]:
    """Leaves out the rows that have -1 in every column, unless that is the file's way to say no."""
    unscored = {
        at for at, (_, cells) in enumerate(rows) if len(cells) > 1 and all(number_in(cell) == -1 for cell in cells)
    }
    if not unscored or (blanks == "no" and not any(Mark.NO in row.values() for row in marks)):
        return examples, marks
    table.left_out["not scored (-1 for every label)"] += len(unscored)
    kept = [at for at in range(len(rows)) if at not in unscored]
    return [examples[at] for at in kept], [marks[at] for at in kept]


def _joined(
    table: Table, examples: list[Example], marks: list[Marks], has_verdicts: bool
) -> tuple[list[Example], list[Marks]]:
    """Joins the rows that have one id and one text; if each row answers for one label, those that have one text."""
    has_noes = has_verdicts and any(Mark.NO in row.values() for row in marks)
    are_answers = table.hints.row_per_answer or (has_noes and max(map(len, marks)) == 1 < len(set().union(*marks)))
    by_vote = are_answers or table.hints.row_per_annotation
    has_repeats = len({example.id for example in examples}) < len(examples)
    if not (are_answers or has_repeats or any(example.unjudged for example in examples)):
        return examples, marks
    groups: dict[object, list[tuple[Example, Marks]]] = {}
    for example, row in zip(examples, marks):
        if example.unjudged:  # A label that is also given stays a yes.
            row = verdicts.join([row, dict.fromkeys(example.unjudged, Mark.UNJUDGED)], False, False)
        groups.setdefault(example.text if are_answers else (example.id, example.text), []).append((example, row))
    if several := sum(len(group) > 1 for group in groups.values()):
        rule = "half of the answers about it give it" if by_vote else "any of them gives it"
        log.info("%s: %d texts have several rows, which are joined. A label counts if %s.", table.source, several, rule)

    def joined(rows: list[Marks]) -> Marks:
        return verdicts.join(rows, by_vote, lacking_is_no=by_vote and not has_verdicts) if rows[1:] else rows[0]

    return [group[0][0] for group in groups.values()], [joined([row for _, row in group]) for group in groups.values()]


def _resolve(
    table: Table, columns: Columns, labels: LabelColumns, said: label_rows.RowLabels, flags: ReadOptions, dates: Dates
) -> Schema:
    used: dict[str, Any] = {
        "id_column": next(iter(columns.names_of([] if columns.id is None else [columns.id])), None),
        "text_columns": columns.names_of(columns.text),
        "label_columns": columns.names_of(labels.indexes),
        "label_separator": flags.label_separator or (label_cells.flag_for(said.separator) if said.separator else None),
    }
    guessed = tuple(name for name in used if not getattr(flags, name))
    for part in ("text", "label"):
        if path := table.paths.get(next(iter(used[f"{part}_columns"]), "")):
            used |= {f"{part}_columns": (), f"{part}_path": path}
    values = {**dataclasses.asdict(flags), **used, "header": False if table.is_numbered else None, "guessed": guessed}
    values |= {"date_column": dates.column, "day_first": dates.day_first}
    return Schema.from_values({**values, "indicators": labels.are_indicators, "qualified": said.qualified})


def _check_rows_exist(table: Table, rows: Sequence[object]) -> None:
    if not rows:
        reasons = ", ".join(f"{count} {reason}" for reason, count in table.left_out.items())
        problem = f"every row is left out ({reasons})" if reasons else "it has no rows"
        remedy = "Check --label_path" if table.paths and reasons else "Give a file with texts and their labels"
        raise table.source.error(f"{problem}. {remedy}.")


def _check_columns(
    table: Table, columns: Columns, labels: LabelColumns, examples: list[Example], rows: list[Row]
) -> None:
    """Refuses columns that make no sense. The rows that it shows have their label cells unsplit."""

    def unsplit(cells: Sequence[Any]) -> tuple[str, ...]:
        if labels.are_indicators:
            return tuple(table.header[index] for index, cell in zip(labels.indexes, cells) if as_indicator(cell))
        return tuple(as_text(item) for cell in cells for item in (cell if isinstance(cell, list) else [cell]))

    doubt = columns.doubt_about_text(labels.indexes)
    if doubt := doubt or (None if labels.are_indicators else columns.doubt_about_verdicts(labels.indexes)):
        shown = [example._replace(labels=unsplit(cells)) for example, (_, cells) in zip(examples[:2], rows)]
        raise table.source.error(doubt.message(shown))
    if not columns.given["text_columns"] and len(examples) > 1 and not any(example.text for example in examples):
        raise table.source.error("every text is empty. Name the text's columns with --text_columns.")


def _check_label_counts(
    table: Table, columns: Columns, labels: list[int], examples: list[Example], is_training_file: bool
) -> None:
    """Refuses guessed label columns whose counts make no sense. A run's few held-out rows may be so."""
    is_plain = columns.names_of(labels) == ("labels",) and table.has_lists
    if table.hints.has_fixed_columns or (is_plain and not is_training_file):
        return
    flag = f"--label_columns={shlex.quote(','.join(columns.names_of(labels)))}"
    remedy = f"Name the labels' column with --label_columns. If this one is right, say so: {flag}."
    if doubt := plausibility.doubt_about_counts(examples, remedy):
        if not columns.given["label_columns"]:
            raise table.source.error(doubt.message(examples))
        log.warning("%s: %s. Check how it is read, with `core-tf inspect`.", table.source, doubt.problem)
