"""Decides from a whole file whether each label of a row is a yes, a no, or unjudged."""

from __future__ import annotations

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from core_tf.data.examples import Example
from core_tf.data.reading import names, paths
from core_tf.data.reading.cells import Mark, as_mark
from core_tf.data.reading.label_cells import Mention, UnclearCell
from core_tf.data.reading.table import as_text, number_in

log = logging.getLogger(__name__)
Marks = dict[str, Mark]  # What one row says. Rows that say the same share one object.
_YES = "accept accepted approved confirmed correct present relevant t ja wahr oui vrai sí si sim verdadero да 是 はい"
_NO = "reject rejected incorrect wrong absent irrelevant f nein nee nej falsch non faux não falso нет 否 いいえ"
_WORDS = dict.fromkeys(_YES.split(), Mark.YES) | dict.fromkeys(_NO.split(), Mark.NO)
_BOOKKEEPING = re.compile(r"(id|start|end|offset|index|position|order|time|date|edat|edby|user|annotator|text)$")
_TRAILING_VALUE = re.compile(r"(.*?[^-_:=( ])[-_:=( ]+?(-1|\?|[^\W\d_]+|[\d.]+%?)\)?", re.IGNORECASE)


def as_verdict(value: Any) -> Mark | None:
    """What a value beside a name says, if it is plain."""
    return _WORDS.get(as_text(value).strip().lower(), as_mark(value))


def read_values(values: Iterable[Any], min_score: float | None) -> dict[str, Mark | None]:
    """The verdict of each distinct value, by its text. If some are not plain, numbers are scores."""
    marks = {text: as_verdict(text) for text in map(as_text, values)}
    if min_score is not None and None in marks.values():
        scores = {text: score for text in marks if (score := number_in(text)) is not None and text != "-1"}
        marks |= {text: Mark.YES if score >= min_score else Mark.NO for text, score in scores.items()}
    return marks


def trailing_values(all_names: Collection[str]) -> dict[str, Mention]:
    """The names cut in two, if all are like `billing-1`, `bug: no` or `login (0.9)`; else nothing."""
    cut, stems = {}, defaultdict(set)
    for name in all_names:
        found = _TRAILING_VALUE.fullmatch(name[:300])
        if not found or (as_verdict(found[2]) is None and number_in(found[2]) is None):
            return {}
        cut[name] = Mention(found[1], {"": found[2]})
        stems[found[1]].add(as_verdict(found[2]))
    marks = set().union(*stems.values())
    are_plain = Mark.NO in marks and None not in marks
    pairs = sum(found == {Mark.YES, Mark.NO} for found in stems.values())
    has_shares = any(0 < (number_in(mention.fields[""]) or 0) < 1 for mention in cut.values())
    return cut if len(stems) > 1 and (are_plain or has_shares or 2 * pairs > len(stems)) else {}


def of_mentions(found: Sequence[Mention], min_score: float | None, path: str) -> list[Mark] | None:
    """Each mention's verdict, or None if the names stand alone. `path` leads to their cells.

    A field is used if it is named as a verdict is and its values are plain. Any other that could be one is refused.
    """
    used, unclear = [], {}
    for key in dict.fromkeys(key for mention in found for key in mention.fields):
        texts = [as_text(mention.fields.get(key)) for mention in found]
        marks, is_named = read_values(texts, min_score), not key or names.is_verdict(key)
        has_scores = any(number_in(text) is not None and as_verdict(text) is None for text in marks)
        has_verdicts = any(mark in (Mark.YES, Mark.NO) for mark in marks.values())
        # What is the same wherever a name stands, as its colour is, describes the label and not the row.
        varies = len({(each.name, text) for each, text in zip(found, texts)}) > len({each.name for each in found})
        is_named |= key in ("status", "state", "result") and varies
        could_reverse = varies and (has_scores or len(marks) <= 6) and not _BOOKKEEPING.search(names.plain(key))
        # A flag that only some names have, or that is named as a denial is, may do so too.
        is_flag = has_verdicts and "" in marks and None not in marks.values()
        could_reverse |= is_flag or bool(names.is_denial(key) and set(marks.values()) - {Mark.BLANK, Mark.NO})
        if None not in marks.values() and (not key or has_verdicts and (is_named or has_scores and could_reverse)):
            if key:  # A field that is only ever written to say no leaves the other names standing.
                marks[""] = Mark.PLACEHOLDER if Mark.YES in marks.values() or min_score is not None else Mark.YES
            used.append(
                [Mark(marks[text] or 0) if key or each.fields else Mark.YES for each, text in zip(found, texts)]
            )
        elif could_reverse or (is_named and (has_scores or has_verdicts or not key)):
            unclear[key] = marks
    if used:  # A verdict overrules a score, but not another yes or no.
        unclear = {key: marks for key, marks in unclear.items() if None not in marks.values()}
    for key, marks in unclear.items():
        raise UnclearCell(_question(next(each for each in found if key in each.fields), key, marks, path))
    for mention, verdicts in zip(found, zip(*used)):
        if {Mark.YES, Mark.NO} <= set(verdicts):
            raise UnclearCell(_question(mention, next(filter(names.is_verdict, mention.fields), ""), {}, path))
    return [max(verdicts) for verdicts in zip(*used)] if used else None


def _question(mention: Mention, key: str, marks: dict[str, Mark | None], path: str) -> str:
    values = [text[:30] for text in sorted(marks, key=lambda text: marks[text] is not None)[:3]] or mention.fields
    problem = f"beside names such as {mention.name[:60]!r} stands {repr(key) if key else 'a value'} ({values}), "
    problem += "and it is not clear whether it makes them yes or no. "
    if any(mark is None and number_in(text) is not None for text, mark in marks.items()):
        return problem + "Give --min_label_score=0.5, or whichever is the lowest score that means yes."
    if not key:
        return problem + "Write yes or no there."
    word = next((text for text, mark in marks.items() if mark in (None, Mark.YES) and text), "True")
    test = paths.field(key) if word == "True" else f"to_string({paths.field(key)}) == {paths.literal(word)}"
    meant = f"have {word[:30]!r} there"
    if names.is_denial(key):
        test, meant = f"!{paths.field(key)} || {paths.field(key)} == `0`", "it does not deny"
    some, every = (paths.flag(f"{path}[{part}].{paths.field(mention.name_key)}") for part in (f"?{test}", ""))
    return f"{problem}Give {some} for the names that {meant}, or {every} for all."


def join(rows: Sequence[Marks], by_vote: bool, lacking_is_no: bool) -> Marks:
    """One row from several about one text. A label needs one yes or, `by_vote`, half of the answers about it."""
    joined: Marks = {}
    for name in dict.fromkeys(name for marks in rows for name in marks):
        said = [marks.get(name, Mark.NO if lacking_is_no else Mark.BLANK) for marks in rows]
        if not by_vote or said.count(Mark.YES) >= said.count(Mark.NO):
            joined[name] = max(said)
        elif not lacking_is_no:
            joined[name] = Mark.NO
    return joined


def settle(
    examples: Sequence[Example], rows: Sequence[Marks], blanks: str | None, by_column: bool = False
) -> list[Example]:
    """The examples with their labels and their unjudged labels.

    A blank is unjudged where the file also says no outright; `by_column`, where that label's own column does.
    """
    distinct, uses = {id(marks): marks for marks in rows}, Counter(map(id, rows))
    counts: dict[Mark, Counter[str]] = {mark: Counter() for mark in Mark}
    for key, marks in distinct.items():
        for name, mark in marks.items():
            counts[mark][name] += uses[key]
    labels = list(dict.fromkeys(name for marks in distinct.values() for name in marks))
    counts[Mark.BLANK] = Counter({name: len(rows) - sum(counts[m][name] for m in Mark if m) for name in labels})

    def evidence(mark: Mark, scope: Sequence[str]) -> str | None:
        """What the noes of some labels show a mark to mean; None if they are so few that they may be strays."""
        yeses, noes, marked = (sum(counts[each][name] for name in scope) for each in (Mark.YES, Mark.NO, mark))
        are_few = 10 * noes <= marked / max(len(scope), 1) and noes < max(yeses / 3, 4)
        return "no" if not noes else None if are_few else "unjudged"

    open_labels, in_file = [], evidence(Mark.BLANK, labels)
    for name in +counts[Mark.BLANK]:
        is_alone = by_column and (counts[Mark.YES][name] or counts[Mark.NO][name])
        if not (meaning := blanks or (evidence(Mark.BLANK, [name]) if is_alone else in_file)):
            raise UnclearCell(_blank_question(name, "blank or missing", counts[Mark.BLANK], counts[Mark.NO]))
        if meaning == "unjudged":
            open_labels.append(name)
        elif not blanks and in_file == "unjudged":
            log.warning("%r has yeses and blanks alone, so its blanks mean no. If not: --blanks=unjudged.", name)
    unknown = {Mark.UNJUDGED, Mark.PLACEHOLDER}
    if counts[Mark.PLACEHOLDER] and (len(labels) == 1 or evidence(Mark.PLACEHOLDER, labels) != "unjudged"):
        if not blanks:
            name = next(iter(counts[Mark.PLACEHOLDER]))
            raise UnclearCell(_blank_question(name, "-1, NA or empty", counts[Mark.PLACEHOLDER], counts[Mark.NO]))
        unknown = unknown if blanks == "unjudged" else {Mark.UNJUDGED}

    def settled(marks: Marks) -> tuple[tuple[str, ...], tuple[str, ...]]:
        unjudged = [name for name, mark in marks.items() if mark in unknown]
        unjudged += [name for name in open_labels if not marks.get(name)]
        return tuple(name for name, mark in marks.items() if mark is Mark.YES), tuple(unjudged)

    results = {key: settled(marks) for key, marks in distinct.items()}
    found = (results[id(marks)] for marks in rows)
    return [row._replace(labels=yes, unjudged=unjudged) for row, (yes, unjudged) in zip(examples, found)]


def _blank_question(name: str, looks: str, marked: Counter[str], noes: Counter[str]) -> str:
    return (
        f"the label {name[:60]!r} is {looks} on {marked[name]:,} rows, and an outright no on {noes[name]:,}, so it is "
        "not clear what those mean. Give --blanks=no if they mean no, or --blanks=unjudged if nobody judged them."
    )
