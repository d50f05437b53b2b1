"""Turns the label cells of all rows into marks: from columns of names, or from one yes-or-no column a label."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from core_tf.data.examples import Example
from core_tf.data.reading import aapd, label_cells, names, plausibility, verdicts
from core_tf.data.reading.cells import Mark
from core_tf.data.reading.joined_names import split_names
from core_tf.data.reading.table import Row, Table, as_text
from core_tf.data.reading.verdicts import Marks
from core_tf.errors import UserError

log = logging.getLogger(__name__)
Refusal = Callable[[str, int], UserError]  # From a problem, and the number of its row or 0.
_RANK = re.compile(
    "primary|secondary|tertiary|main|first|second|third|other|additional|extra|[-_ ].$|[0-9]+(st|nd|rd)?"
)


class Known(NamedTuple):
    """What is known before the cells are seen. Each separator is spelled as the flag is."""

    flag: str | None = None  # The separator that was given for this data: it also splits the items of a list.
    settled: str | None = None  # Given to training, or known of the format.
    earlier: str | None = None  # Guessed for the training file.
    likely_one_name: bool = False  # The data has another way to give several labels.
    trust_lists: bool = False  # A run's held-out rows must read, however few.
    exact: bool = False  # Names are as they are, even if they end in a yes or a no.
    nulls: Sequence[str] = ()  # Cells that stand for an empty one.
    min_score: float | None = None
    columns: Sequence[str] = ()
    qualified: bool | None = False  # Whether names start with their column's; None if the cells are to decide.
    path: str = "labels"  # To the cells, for advice.


class RowLabels(NamedTuple):
    marks: list[Marks]
    separator: str = ""
    has_verdicts: bool = True  # If not, the rows only list names, and any other label is a no.
    qualified: bool = False


def from_names(examples: Sequence[Example], rows: Sequence[Row], known: Known, refusal: Refusal) -> RowLabels:
    """What each of the `rows` of cells says. Refuses names that make no sense."""
    keys = [repr(cells) for _, cells in rows]  # Few cells are distinct, and rows can share the result.
    distinct: dict[str, Row] = {}
    for key, row in zip(keys, rows):
        distinct.setdefault(key, row)
    all_cells = [cell for _, cells in distinct.values() for cell in cells]
    from_lists = all(label_cells.is_list(cell) or not as_text(cell).strip() for cell in all_cells)
    given = known.flag or known.settled
    is_exact = known.exact or given == "none"
    # A lone ? says nothing of any label. Neither does a null, where [] is there to say "no label".
    unknown = distinct.keys() & {repr(["?"]), *([repr([None])] if repr([[]]) in distinct else [])}
    number, found = 0, []
    try:
        strings = (cell for cell in all_cells if isinstance(cell, str))
        earlier = label_cells.separator_of(known.earlier or "")
        separator = label_cells.separator_of(
            given
            or label_cells.choose_separator(strings, known.likely_one_name, earlier, len(rows) >= 4 * len(distinct))
        )
        for key in distinct:
            number, cells = distinct[key]
            for column, cell in enumerate(cells if key not in unknown else ()):
                if is_exact or cell not in known.nulls:
                    found += [(key, column, mention) for mention in label_cells.mentions(cell, separator)]
        number = 0
        if known.flag and separator and from_lists:
            parts = ((key, column, each, split_names(each.name, separator)) for key, column, each in found)
            found = [(key, column, each._replace(name=name)) for key, column, each, own in parts for name in own]
        if not is_exact and not any(mention.fields for *_, mention in found):
            cut = verdicts.trailing_values({mention.name for *_, mention in found})
            found = [(key, column, cut.get(mention.name, mention)) for key, column, mention in found]
        said = verdicts.of_mentions([mention for *_, mention in found], known.min_score, known.path)
    except label_cells.UnclearCell as error:
        raise refusal(str(error), number) from error
    qualified = _are_homonyms(found, known.columns) if known.qualified is None else known.qualified
    marks: dict[str, Marks] = {key: {} for key in distinct}
    items: dict[str, list[str]] = {key: [] for key in distinct}
    for (key, column, mention), mark in zip(found, said or [Mark.YES] * len(found)):
        name = f"{known.columns[column]}: {mention.name}" if qualified else mention.name
        marks[key][name] = max(mark, marks[key].get(name, mark))
        items[key].append(mention.name)
    marks |= dict.fromkeys(unknown, dict.fromkeys((name for row in marks.values() for name in row), Mark.UNJUDGED))
    named = [Example(row.id, row.text, tuple(dict.fromkeys(items[key]))) for row, key in zip(examples, keys)]
    doubt = plausibility.doubt_about_vectors(items.values())
    if not (doubt or (from_lists and known.trust_lists)):
        doubt = None if is_exact else plausibility.doubt_about_pairs(named, known.path)
        doubt = doubt or (None if given else plausibility.doubt_about_names(named, from_lists))
    if doubt:
        raise refusal(doubt.message(named), 0)
    return RowLabels([marks[key] for key in keys], separator, said is not None, qualified)


def _are_homonyms(found: Sequence[tuple[str, int, label_cells.Mention]], columns: Sequence[str]) -> bool:
    """Whether one name stands in columns of different kinds. `Tag 1` and `Second tag` are of one kind."""
    kinds = [names.plain(_RANK.sub("", column.lower())).rstrip("s") for column in columns]
    uses = {(mention.name, kinds[column]) for _, column, mention in found}
    return len({name for name, _ in uses}) < len(uses)


def from_indicators(table: Table, columns: list[str], rows: Sequence[Row], min_score: float | None) -> RowLabels:
    """What each of the `rows` says of the labels that the `columns` are named for."""
    keys = [tuple(map(as_text, cells)) for _, cells in rows]
    distinct = dict.fromkeys(keys)
    mark_of = verdicts.read_values({text for key in distinct for text in key}, min_score)
    for (number, _), key in zip(rows, keys if None in mark_of.values() else ()):
        for column, text in zip(columns, key):
            if mark_of[text] is None:
                raise table.source.error(
                    f"{text[:40]!r} is not 0, 1, true, false or ?. Mend it; if this column is not a label, name those "
                    "that are with --label_columns; if it holds scores, give --min_label_score.",
                    f"{table.place(number)}, column {column!r}",
                )
    labels = [label_cells.clean_name(column) for column in columns]
    marked = ([index for index, text in enumerate(key) if mark_of[text] is Mark.YES] for key in keys)
    if true_names := aapd.names_under_wrong_header(labels, marked):
        log.warning(
            "%s is the AAPD copy whose header is wrong (its column 'cmp-lg' holds cs.IT). "
            "The columns are read in their true order.",
            table.source,
        )
        labels = true_names
    marks: dict[tuple[str, ...], Marks] = {key: {} for key in distinct}
    for key, row in marks.items():
        for name, text in zip(labels, key):  # A column may be repeated.
            row[name] = max(mark_of[text] or Mark.BLANK, row.get(name, Mark.BLANK))
    return RowLabels([marks[key] for key in keys])
