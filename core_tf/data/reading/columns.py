"""Chooses the id, text and label columns: by flag, as in training, by name or by content; never between two."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from core_tf.data.dates import Dates, find_dates, read_dates
from core_tf.data.reading import names, paths, plausibility, verdicts
from core_tf.data.reading.cells import Mark, are_codes, as_mark, mean_words
from core_tf.data.reading.formats.grid import recurs_below
from core_tf.data.reading.options import ReadOptions, Schema
from core_tf.data.reading.table import MISSING, Table, as_text, number_in
from core_tf.errors import UserError

log = logging.getLogger(__name__)
_FLAGS = ("id_column", "text_columns", "label_columns")
UNJUDGED = "unjudged"
PLAIN_COLUMNS = {"id", "text", "labels", UNJUDGED}


class LabelColumns(NamedTuple):
    indexes: list[int]
    are_indicators: bool  # Each column is one label, and its cells say yes or no.


class Columns:
    """A table's columns by their indexes. `remembered` is how a run read its training file.

    The remembered columns are used if the table has them; else it is read afresh.
    """

    def __init__(self, table: Table, options: ReadOptions, remembered: Schema, sample_rows: int | None):
        self._table, self._options, self._remembered = table, options, remembered
        self._rows = table.peek(sample_rows)
        rows = [cells for _, cells in self._rows]
        self._samples = [[as_text(cells[index]).strip() for cells in rows] for index in range(len(table.header))]
        self._absent = {i for i in range(len(table.header)) if rows and all(cells[i] is MISSING for cells in rows)}
        self._meanings = [names.meaning(name) for name in table.header]
        self.given = {flag: self._flagged(flag) or self._recalled(flag) for flag in _FLAGS}
        self.given["text_columns"] = self.given["text_columns"] or self.find(table.hints.text, "text_columns")
        self._claimed = {*self.given["id_column"], *self.given["text_columns"]}
        self._not_text = {*self.given["label_columns"], *self.find(table.hints.labels, "label_columns")}
        self.unjudged = [index for index, name in enumerate(table.header) if name.lower() == UNJUDGED]
        self._claimed |= set(self.unjudged)
        self._not_text |= set(self.unjudged)
        ids = self._id_candidates()
        self.text = self.given["text_columns"] or self._choose_text()
        self._texts = list(zip(*(self._samples[index] for index in self.text)))
        self.id = self._choose_id(ids)
        self.has_ids = self.id is not None and any(self._samples[self.id])
        self._warn_if_unlike_training("text_columns", self.text)

    def names_of(self, indexes: Sequence[int]) -> tuple[str, ...]:
        """The distinct names of those columns that some row has."""
        return tuple(dict.fromkeys(self._table.header[index] for index in indexes if index not in self._absent))

    def find(self, wanted: Sequence[str], flag: str, by_number: bool = True) -> list[int]:
        """Every column of each name, since issue trackers repeat one. A number that is no name counts from 1."""
        header = self._table.header
        if len(wanted) > 1 and ",".join(wanted) in header:
            wanted = [",".join(wanted)]

        def matches(name: str) -> list[int]:
            found = [index for index, column in enumerate(header) if column == name]
            found = found or [index for index, column in enumerate(header) if column.lower() == name.lower()]
            is_number = by_number and name.isdecimal() and 0 < int(name[:9]) <= len(header)
            return found or ([int(name) - 1] if is_number else [])

        chosen: list[int] = []
        for name in wanted:
            ends = [matches(end) for end in name.split("..", 1)]
            is_range = len(ends) == 2 and all(ends)
            if not (found := matches(name) or (range(ends[0][0], ends[1][0] + 1) if is_range else [])):
                raise self._unclear(f"it has no column {name!r}", flag)
            chosen += found
        return list(dict.fromkeys(chosen))

    def labels(self, besides: Sequence[int] = ()) -> LabelColumns:
        """The label columns, which are none of `besides` unless a flag says so."""
        free = [index for index in self._free() if index not in (*self.text, *besides)]
        if not (given := self.given["label_columns"]):
            chosen = self._choose_labels(free)
            below = re.compile("(sub)+" + re.escape(names.plain(self._table.header[chosen.indexes[0]])))
            chosen.indexes.extend(index for index in free if below.fullmatch(names.plain(self._table.header[index])))
            self._warn_if_unlike_training("label_columns", chosen.indexes)
            return chosen
        chosen = LabelColumns(given, self._are_indicators(given))
        if self._options.label_columns:
            return chosen
        if self._remembered.indicators is not None:  # A few rows of the label id 1 look like marks.
            chosen = LabelColumns(given, self._remembered.indicators)
        if "label_columns" in self._remembered.guessed:
            with suppress(UserError):  # The guess that found the training file's columns may find more of them here.
                afresh = self._choose_labels(free)
                if set(afresh.indexes) >= set(given) and afresh.are_indicators == chosen.are_indicators:
                    chosen = afresh
        others = [index for index in self._marks(free) if index not in given] if chosen.are_indicators else []
        if others:
            fate = "read as labels too" if others[0] in chosen.indexes else "not read"
            log.warning(
                "%s has yes-or-no columns that training did not use: %s. They are %s; --label_columns chooses.",
                self._table.source,
                self._shown(others),
                fate,
            )
        return chosen

    def dates(self) -> Dates:
        """The column that a flag names, or else the one that training read, or else an evident one."""
        given, before = self._options.date_column, self._remembered
        date_format = self._options.date_format or before.date_format
        if given and given != "none":
            index = self.find([given], "date_column")[0]
            return read_dates(self._table.header[index], self._samples[index], date_format, before.day_first)
        free = {self._table.header[i]: self._samples[i] for i in self._free() if i not in (*self.text, *self._not_text)}
        free = {name: free[name] for name in free.keys() & {before.date_column}} or free
        return (
            Dates("none") if "none" in (given, before.date_column) else find_dates(free, date_format, before.day_first)
        )

    def doubt_about_text(self, labels: Sequence[int] = ()) -> plausibility.Doubt | None:
        """Checks a text column that was guessed, or recalled by its number alone."""
        table = self._table
        is_settled = self._options.text_columns or (self._options.format and not table.has_header)
        if is_settled or (self.given["text_columns"] and table.has_header):
            return None
        others = {
            name if table.has_header else str(index + 1): self._samples[index]
            for index, name in enumerate(table.header)
            if index not in self.text and not (table.has_header and self._is_spoken_for(index, labels))
        }
        texts = [" ".join(filter(None, parts)) for parts in zip(*(self._samples[index] for index in self.text))]
        return plausibility.doubt_about_text(texts, others, is_named=table.has_header)

    def doubt_about_verdicts(self, labels: Sequence[int]) -> plausibility.Doubt | None:
        """Checks whether another column says if the names hold, or holds the names that a yes or no is about."""
        table, label = self._table, labels[0]
        if len(labels) > 1 or table.header[label] in table.paths or table.hints.labels or table.hints.has_fixed_columns:
            return None
        distinct_texts = len(set(self._texts))
        is_long = 5 * distinct_texts <= 4 * len(self._texts)  # Texts recur, as with a row for each label.

        def varies_for_a_text(index: int) -> bool:
            return is_long and len(set(zip(self._texts, self._samples[index]))) > distinct_texts

        labels_vary = varies_for_a_text(label)
        is_given, are_verdicts = bool(self.given["label_columns"]), self._holds_verdicts(label, or_scores=False)
        for index in (index for index in self._free() if index not in (label, *self.text)):
            cells, varies = self._samples[index], varies_for_a_text(index)
            is_about_rows = varies and labels_vary
            may_deny = not are_verdicts and names.is_denial(table.header[index])
            if may_deny and (doubt := self._doubt_about_denials(label, index, is_about_rows)):
                return doubt
            if are_verdicts:
                recur = 1 < len(set(cells)) <= 0.75 * len(cells) or self._meanings[index] in names.LABELS
                are_names = recur and all(cells) and not are_codes(cells) and not self._holds_verdicts(index)
                name, value, is_likely = index, label, are_names and (varies or not is_given)
            else:
                is_named = names.is_verdict(table.header[index])
                is_likely = (is_named or is_about_rows) and self._holds_verdicts(index) or is_named and is_about_rows
                name, value = label, index
            if not is_likely:
                continue
            problem = f"column {table.header[value]!r} may say whether the label in {table.header[name]!r} holds"
            name_path, value_path, own = (paths.of_column(table, table.header[i]) for i in (name, value, label))
            use = paths.flag(f"{{name: {name_path}, value: {value_path}}}")
            use += " --min_label_score=0.5" * (not self._holds_verdicts(value, or_scores=False))
            if is_given and not varies:
                log.warning("%s: %s, and is not read. If it does, give %s.", table.source, problem, use)
            else:
                return plausibility.Doubt(problem, f"If so, give {use}; if not, {paths.flag(own)}.")
        return None

    def advice(self, for_text: bool = False) -> str:
        """For nested records, lines that show one and a path to try."""
        return paths.advice(self._table, self._rows, for_text)

    def _doubt_about_denials(self, label: int, denial: int, is_about_rows: bool) -> plausibility.Doubt | None:
        """Checks whether a column such as `deleted` takes labels back, by a mark or by their names."""
        header, cells = self._table.header, self._samples[denial]
        name_path, denial_path = (paths.of_column(self._table, header[index]) for index in (label, denial))
        problem = f"column {header[denial]!r} may take back labels in {header[label]!r}"
        if any(_items(given) & _items(denied) for given, denied in zip(self._samples[label], cells) if denied):
            return plausibility.Doubt(problem, f"If so, remove them there; if not, give {paths.flag(name_path)}.")
        standing = {cell for cell in cells if verdicts.as_verdict(cell) in (Mark.BLANK, Mark.PLACEHOLDER, Mark.NO)}
        if not (is_about_rows and standing):
            return None
        listed = ", ".join(map(paths.literal, sorted(standing - {""})))
        stands = f"!{denial_path}" + f" || contains([{listed}], to_string({denial_path}))" * bool(listed)
        use = paths.flag(f"{{name: {name_path}, value: {stands}}}")
        return plausibility.Doubt(problem, f"If so, give {use} --blanks=no; if not, {paths.flag(name_path)}.")

    def _holds_verdicts(self, index: int, or_scores: bool = True) -> bool:
        """Whether a column has some no or some score from 0 to 1, and mostly the like, alone or in lists."""
        cells = self._samples[index]
        items = Counter(item for cell in cells for item in re.findall(r"[^][\s;|,'\"]+(?:(?<=\b0),\d+)?", cell[:200]))
        marks = {item: verdicts.as_verdict(item) for item in items}
        scores = {item for item in items if or_scores and 0 < (number_in(item) or 0) < 1}
        fitting = sum(count for item, count in items.items() if marks[item] or item in scores)
        share = fitting / max(sum(items.values()), 1)
        return bool(scores or Mark.NO in marks.values()) and share > (0.5 if or_scores else 0.95)

    def _is_spoken_for(self, index: int, labels: Sequence[int]) -> bool:
        is_labels = index in labels or index in self._not_text or self._meanings[index] in names.LABELS
        return is_labels or self._table.header[index] in self._table.hints.ignored

    def _flagged(self, flag: str) -> list[int]:
        return self.find(_as_names(getattr(self._options, flag)), flag)

    def _recalled(self, flag: str) -> list[int]:
        if self._table.is_numbered != (self._remembered.header is False):
            return []
        try:
            found = self.find(_as_names(getattr(self._remembered, flag)), flag, by_number=False)
        except UserError:
            return []
        is_taken = any(set(found) & set(self._flagged(other)) for other in _FLAGS)
        return [] if is_taken or self._absent.issuperset(found) else found

    def _warn_if_unlike_training(self, flag: str, chosen: Sequence[int]) -> None:
        """Says that other columns than training's are read, unless the file has the plain format's alone."""
        before = getattr(self._remembered, flag)
        is_plain = {name.lower() for name in self._table.header} <= PLAIN_COLUMNS
        if before and not is_plain and not getattr(self._options, flag) and not self._recalled(flag):
            log.warning(
                "%s lacks the column%s that training read (%s), so it is read from %s. --%s chooses others.",
                self._table.source,
                "s" * (len(before) > 1),
                ", ".join(map(repr, before[:4])) + ", ..." * (len(before) > 4),
                self._shown(chosen),
                flag,
            )

    def _free(self) -> list[int]:
        """The columns that a guess may take. An unnamed one is the index that pandas writes."""
        return [
            index
            for index, name in enumerate(self._table.header)
            if index not in self._claimed
            and name not in self._table.hints.ignored
            and not re.fullmatch(r"|Unnamed: \d+|__index_level_\d+__", name)
        ]

    def _id_candidates(self) -> list[int]:
        """The columns that are named as ids are, the likeliest first. No other guess may take those that are ids."""
        header = self._table.header
        free = [index for index in self._free() if index not in self._not_text]
        if not self.given["text_columns"] and not {*self._meanings} & (names.TITLES | names.BODIES):
            free = [index for index in free if not self._is_prose(index)]  # `ticket` may be the text itself.
        found = [index for name in names.IDS for index in free if names.plain(header[index]) == name]
        others = [index for index in free if re.search(r"(?i:[\W_]id)$|[a-z]Id$", header[index])]
        if not self._options.id_column:
            self._claimed |= {i for i in found + others if names.plain(header[i]) == "id" or self._is_unique(i)}
        return list(dict.fromkeys(found + others))

    def _choose_id(self, candidates: list[int]) -> int | None:
        """A guessed id tells the texts apart. The plain format's is no guess."""
        if self.given["id_column"]:
            return self.given["id_column"][0]
        header, fitting = self._table.header, []
        is_plain = self._table.hints.has_fixed_columns or (self._table.has_lists and set(header) <= PLAIN_COLUMNS)
        for index in (index for index in candidates if index not in self.text):
            pairs = {pair for pair in zip(self._samples[index], self._texts) if pair[0]}
            if is_plain or 0 < len(pairs) == len(dict(pairs)):
                fitting.append(index)
            elif header[index].lower() == "id" and pairs:
                log.info("%s: %r has repeats, so it is no id.", self._table.source, header[index])
        self._claimed |= set(fitting)
        named = [index for index in fitting if names.plain(header[index]) in names.IDS]
        return next(iter(named or (fitting if len(fitting) == 1 else [])), None)

    def _choose_text(self) -> list[int]:
        free, header = [index for index in self._free() if index not in self._not_text], self._table.header
        if exact := [index for index in free if header[index].lower() == "text"]:
            titles = [index for index in free if names.plain(header[index]) in names.TITLES]
            return [index for index in titles if self._is_title(index)] + exact
        if sum(map(bool, self._meanings)) < 2 and any(map(recurs_below, header, self._samples)):
            self._refuse_if_header_is_a_guess(free)
        titles, bodies = (
            self._least_nested([i for i in free if self._meanings[i] in known and not self._is_indicator(i)])
            for known in (names.TITLES, names.BODIES)
        )
        if len(bodies) > 1:  # Trackers export their comments beside the description.
            bodies = [i for i in bodies if self._meanings[i] not in ("comment", "comments")] or bodies
        wordy = [i for i in free if self._meanings[i] not in names.LABELS and mean_words(self._samples[i]) >= 3]
        prose = [index for index in wordy if self._is_prose(index)]
        longest_known = max((mean_words(self._samples[index]) for index in titles + bodies), default=0)
        rivals = [] if bodies else [index for index in prose if mean_words(self._samples[index]) > longest_known > 0]
        if (titles or bodies) and len(bodies) <= 1 and (len(titles) <= 1 or not bodies) and not rivals:
            return titles + bodies
        candidates = prose or wordy or (free if len(free) == 1 else [])
        if len(candidates) == 1 and not (titles or bodies):
            if not re.fullmatch(r"\w+([ -]\w+)?", header[candidates[0]]) or mean_words([header[candidates[0]]]) > 8:
                self._refuse_if_header_is_a_guess(free)
            return candidates
        raise self._unclear("it is not clear which columns hold the text", "text_columns")

    def _refuse_if_header_is_a_guess(self, free: list[int]) -> None:
        """Stops where the first row looks like data, unless a flag or the format says that it is not."""
        if self._table.has_header and not self._table.has_lists and not self._options.header and free:
            text = max(free, key=lambda index: mean_words(self._samples[index])) + 1
            raise self._table.source.error(
                f"its first row ({self._shown(range(len(self._table.header)))}) may be data, and not a header. If so, "
                f"name the columns by number, as in --text_columns={text} --label_columns={2 if text == 1 else 1}; "
                "if not, give --header."
            )

    def _least_nested(self, indexes: list[int]) -> list[int]:
        """Of `fields.description` and `fields.status.description`, the first is the record's own."""
        depths = {i: self._table.header[i].count(".") * (self._table.header[i] in self._table.derived) for i in indexes}
        return [index for index in indexes if depths[index] == min(depths.values())]

    def _choose_labels(self, free: list[int]) -> LabelColumns:
        header = self._table.header
        if hinted := self.find(self._table.hints.labels, "label_columns"):
            if len(hinted) > 1:
                raise self._unclear("several columns could hold the labels", "label_columns", hinted)
            return LabelColumns(hinted, False)
        # An inner key that is a number is an id, as in SageMaker's map of confidences, and no label's name.
        ids = {name for name in self._table.derived if re.search(r"\.\d+$", name)}
        free = [index for index in free if header[index] not in ids]
        marks = self._marks(free)
        named = [index for index in free if self._meanings[index] in names.LABELS]
        if len(marks) > 1:
            named = [index for index in named if index not in marks and any(self._samples[index])]
        named = [index for index in named if index not in self._absent] or ([] if len(free) > 1 else named)
        if len({header[index].rpartition(".")[0] for index in named if header[index] in self._table.derived}) > 1:
            raise self._unclear("several columns could hold the labels", "label_columns", named)
        if named:
            return LabelColumns(self._of_one_name(named), False)
        if marks:  # A column of marks with a stray value must be reported, not passed over.
            marks = [i for i in free if i in marks or self._has_stray_marks(i, min(marks) < i < max(marks))]
        if len(marks) > 1 or (marks and len(free) == 1):
            return LabelColumns(marks, True)
        filled = [index for index in free if any(self._samples[index])]
        for candidates in (filled, [index for index in filled if names.plain(header[index]) in names.LESSER_LABELS]):
            # Numbers have no plain name, so numbered columns are not one column repeated.
            if len({names.plain(header[index]) or index for index in candidates}) == 1:
                return LabelColumns(candidates, False)
        raise self._unclear("it is not clear which columns hold the labels", "label_columns")

    def _of_one_name(self, named: list[int]) -> list[int]:
        for preferred in (("label", "labels"), ()):
            chosen = [index for index in named if not preferred or self._meanings[index] in preferred]
            if len({self._meanings[index].rstrip("s") for index in chosen}) == 1:
                return chosen
        raise self._unclear("several columns could hold the labels", "label_columns")

    def _are_indicators(self, given: list[int]) -> bool:
        """Whether columns that were named hold marks. A lone `label` of 0 and 1 holds two names."""
        marks, filled = self._marks(given), [index for index in given if any(self._samples[index])]
        if all(self._meanings[index] in names.LABELS for index in given):
            is_all_marks = all(as_mark(cell) is not None for index in given for cell in set(self._samples[index]))
            return is_all_marks and len(self.names_of(given)) > 1
        if self._options.min_label_score is not None:
            marks = [i for i in filled if i in marks or number_in(next(filter(None, self._samples[i]))) is not None]
        return 2 * len(marks) >= max(len(filled), 1)

    def _marks(self, indexes: list[int]) -> list[int]:
        """The yes-or-no columns. In a lone column, or beside one named like `label`, -1 is no mark."""
        is_unnamed = not any(self._meanings[index] in names.LABELS and any(self._samples[index]) for index in indexes)
        marks = [index for index in indexes if self._is_indicator(index, or_unscored=is_unnamed)]
        return marks if len(marks) > 1 else [index for index in marks if self._is_indicator(index)]

    def _is_indicator(self, index: int, or_unscored: bool = False) -> bool:
        marks: Counter[Mark | None] = Counter()
        for cell, count in Counter(filter(None, self._samples[index])).items():
            marks[as_mark(cell)] += count
        return 2 * (marks[None] + marks[Mark.PLACEHOLDER] * (not or_unscored)) < sum(marks.values())

    def _has_stray_marks(self, index: int, among_marks: bool) -> bool:
        cells = set(self._samples[index])
        is_likely = among_marks or "0" in cells or (len(cells) == 2 and "" in cells)
        return is_likely and all(len(cell) <= 3 or as_mark(cell) is not None for cell in cells)

    def _is_unique(self, index: int) -> bool:
        return len(set(self._samples[index])) == len(self._samples[index])

    def _is_title(self, index: int) -> bool:
        """Whether its cells are phrases, or words that mostly differ. A `subject` may also be a category."""
        cells = list(filter(None, self._samples[index]))
        return (2 * len(set(cells)) > len(cells) or mean_words(cells) >= 2) and not are_codes(cells)

    def _is_prose(self, index: int) -> bool:
        return mean_words(self._samples[index]) >= 3 and not are_codes(self._samples[index])

    def _shown(self, indexes: Sequence[int]) -> str:
        present = self.names_of(indexes)
        return ", ".join(repr(name[:200]) for name in present[:20]) + " and more" * (len(present) > 20)

    def _unclear(self, problem: str, flag: str, candidates: Sequence[int] = ()) -> UserError:
        table = self._table
        everything = [index for index, name in enumerate(table.header) if name not in table.hints.ignored]

        def likelihood(index: int) -> tuple[bool, float]:
            cells, is_text = self._samples[index], flag == "text_columns"
            return any(cells), mean_words(cells) if is_text else names.hints_at_labels(table.header[index])

        advice = ""
        if flag in ("text_columns", "label_columns"):
            everything.sort(key=likelihood, reverse=True)
            advice = self.advice(for_text=flag == "text_columns")
        may_be_data = table.has_header and not table.has_lists and not any(self._meanings)
        by_number = " If these are data and not a header, give the columns' numbers, from 1." * may_be_data
        return table.source.error(
            f"{problem}. Choose with --{flag} from {self._shown(candidates or everything)}.{by_number}{advice}"
        )


def _items(cell: str) -> set[str]:
    """The names that a cell lists, roughly: whatever stands between separators, brackets and quotes."""
    return {item.strip() for item in re.split(r"[][;|,'\"\n]", cell) if as_mark(item) is None}


def _as_names(value: str | Sequence[str] | None) -> Sequence[str]:
    return [value] if value and isinstance(value, str) else value or ()
