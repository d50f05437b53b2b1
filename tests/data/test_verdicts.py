"""Whether a label is a yes, a no or unjudged, however a file spells that."""

import csv
import io
import json
import random
import re

import numpy as np
import pytest

from core_tf.data.reading import in_memory
from core_tf.data.reading.options import ReadOptions
from core_tf.data.reading.reader import read_examples, read_file, stream_texts
from core_tf.errors import UserError

NAMES = ("billing", "login", "fraud")


def text(row):
    return f"My {'very ' * (row % 7)}long ticket number {row} is still open"


def enumerate_texts(cells):
    return [[text(n), cell] for n, cell in enumerate(cells)]


def table(header, rows):
    file = io.StringIO()
    csv.writer(file).writerows([header, *rows])
    return file.getvalue(), "d.csv"


def states_of(examples):
    """Gives True, False or None for each row and name."""
    return [[None if name in row.unjudged else name in row.labels for name in NAMES] for row in examples]


def random_states(seed, choices):
    chance = random.Random(seed)
    return [[True, False, chance.choice(choices)], [False, True, True], [False, False, False]] * 2 + [
        [chance.random() < 0.5, chance.random() < 0.5, chance.choice(choices)] for _ in range(30)
    ]


def columns(yes, no, unknown=""):
    spelling = {True: yes, False: no, None: unknown}
    return lambda states: table(["text", *NAMES], [[text(n), *map(spelling.get, row)] for n, row in enumerate(states)])


def records(labels_of, key="labels"):
    """`labels_of` spells one row's pairs of a name and its state."""
    return lambda states: (
        [{"text": text(n), key: labels_of(list(zip(NAMES, row)))} for n, row in enumerate(states)],
        "d.jsonl",
    )


def cells(spell):
    return lambda states: table(
        ["text", "tags"], [[text(n), spell(list(zip(NAMES, row)))] for n, row in enumerate(states)]
    )


def long_table(header, yes, no):
    return lambda states: table(
        header,
        [
            [text(n), name, yes if state else no]
            for n, row in enumerate(states)
            for name, state in zip(NAMES, row)
            if state is not None
        ],
    )


def prodigy(states):
    answers = [
        {"text": text(n), "label": name, "answer": "accept" if state else "reject"}
        for n, row in enumerate(states)
        for name, state in zip(NAMES, row)
        if state is not None
    ]
    return answers, "d.jsonl"


def plain(states):
    def names(row, state):
        return [name for name, own in zip(NAMES, row) if own is state]

    rows = [{"text": text(n), "labels": names(row, True), "unjudged": names(row, None)} for n, row in enumerate(states)]
    return rows, "d.jsonl"


PARTLY_JUDGED = {
    "blank": columns(1, 0),
    "pandas floats": columns("1.0", "0.0"),
    "question mark": columns("yes", "no", "?"),
    "question mark among x": columns("x", "", "?"),
    "minus one": columns(1, 0, -1),
    "R": columns("TRUE", "FALSE", "NA"),
    "null": records(dict),
    "null at the top": lambda states: (
        [{"text": text(n), **dict(zip(NAMES, row))} for n, row in enumerate(states)],
        "d.jsonl",
    ),
    "spaCy": records(lambda pairs: {name: float(state) for name, state in pairs if state is not None}, "cats"),
    "objects": records(lambda pairs: [{"label": name, "value": state} for name, state in pairs]),
    "marks in a cell": cells(lambda pairs: ";".join(f"{n}={'?' if s is None else int(s)}" for n, s in pairs)),
    "Prodigy": prodigy,
    "plain": plain,
}
JUDGED = {
    "x": columns("x", ""),
    "ones": columns(1, ""),
    "true cats only": records(lambda pairs: {name: 1.0 for name, state in pairs if state}, "cats"),
    "selected": records(lambda pairs: [{"name": name, "selected": state} for name, state in pairs]),
    "is_present": records(lambda pairs: [{"tag": name, "is_present": "yes" if s else "no"} for name, s in pairs]),
    "status": records(lambda pairs: [{"name": n, "status": "accepted" if s else "rejected"} for n, s in pairs]),
    "pairs": records(lambda pairs: [[name, int(state)] for name, state in pairs]),
    "two lists": records(lambda pairs: {"name": [n for n, _ in pairs], "value": [s for _, s in pairs]}),
    "marks in a list": records(lambda pairs: [f"{name}:{str(state).lower()}" for name, state in pairs]),
    "in brackets": cells(lambda pairs: "|".join(f"{name} ({'yes' if state else 'no'})" for name, state in pairs)),
    "spaces between": cells(lambda pairs: " ".join(f"{name}:{int(state)}" for name, state in pairs)),
    "in German": cells(lambda pairs: ";".join(f"{n}={'ja' if s else 'nein'}" for n, s in pairs)),
    "an object in a cell": cells(lambda pairs: json.dumps(dict(pairs))),
    "names with colours": records(lambda pairs: [{"name": n, "id": len(n), "default": n < "c"} for n, s in pairs if s]),
}
UNCLEAR = {
    "confidence": records(lambda pairs: [{"label": n, "confidence": 0.9 if s else 0.1} for n, s in pairs]),
    "scores by name": records(lambda pairs: {name: 0.8 if state else 0.2 for name, state in pairs}),
    "scores in a cell": cells(lambda pairs: ", ".join(f"{n}:{0.9 if s else 0.1}" for n, s in pairs)),
    "percentages": cells(lambda pairs: "; ".join(f"{n} ({90 if s else 5}%)" for n, s in pairs)),
    "an unknown key": records(lambda pairs: [{"name": name, "zutreffend": state} for name, state in pairs]),
    "unknown words": records(lambda pairs: [{"name": n, "urteil": "passt" if s else "weg"} for n, s in pairs]),
    "check boxes": cells(lambda pairs: "; ".join(f"[{'x' if s else ' '}] {n}" for n, s in pairs)),
    "unknown words in a cell": cells(lambda pairs: "|".join(f"{n}={'on' if s else 'off'}" for n, s in pairs)),
    "a sign": cells(lambda pairs: ";".join("-+"[state] + name for name, state in pairs)),
    "a prefix": cells(lambda pairs: "|".join("not_" * (not state) + name for name, state in pairs)),
    "a verdict column": long_table(["text", "label", "verdict"], "yes", "no"),
    "an unnamed verdict column": long_table(["text", "tag", "ok"], 1, 0),
    "a column of foreign verdicts": long_table(["text", "label", "Urteil"], "ja", "nein"),
    "a score column": long_table(["text", "category", "score"], 0.9, 0.1),
    "names beside a label column": long_table(["text", "aspect", "label"], 1, 0),
    "a parallel list": lambda states: (
        [{"text": text(n), "labels": NAMES, "scores": [0.9 * s + 0.05 for s in row]} for n, row in enumerate(states)],
        "d.jsonl",
    ),
    "a parallel list of some labels": lambda states: (
        [{"text": text(n), "labels": NAMES[n % 2 :], "values": row[n % 2 :]} for n, row in enumerate(states)],
        "d.jsonl",
    ),
    "every label everywhere": records(lambda pairs: [name for name, _ in pairs]),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("spelling", PARTLY_JUDGED)
def test_what_nobody_judged_is_not_a_no(read, spelling, seed):
    states = random_states(seed, [True, False, None, None])
    assert states_of(read(*PARTLY_JUDGED[spelling](states))) == states


@pytest.mark.parametrize("spelling", [*PARTLY_JUDGED, *JUDGED])
def test_a_fully_judged_file_has_only_yes_and_no(read, spelling):
    states = random_states(0, [True, False])
    assert states_of(read(*{**PARTLY_JUDGED, **JUDGED}[spelling](states))) == states


@pytest.mark.parametrize("spelling", UNCLEAR)
def test_what_could_reverse_a_label_is_asked_about(read, spelling):
    with pytest.raises(UserError, match=r"--\w+"):
        read(*UNCLEAR[spelling](random_states(0, [True, False])))


@pytest.mark.parametrize("spelling", ["confidence", "scores by name", "scores in a cell", "percentages"])
def test_a_least_score_makes_yes_and_no_of_scores(read, spelling):
    states = random_states(0, [True, False])
    assert states_of(read(*UNCLEAR[spelling](states), min_label_score=0.5)) == states


@pytest.mark.parametrize("denial", [{"removed": True}, {"negated": 1}, {"deleted_at": "2024-03-01"}])
def test_a_name_that_is_only_ever_denied_is_asked_about_and_the_first_suggestion_drops_it(read, denial):
    rows = [
        {"text": text(n), "tags": [{"name": NAMES[n % 2]}, *[{"name": "spam", **denial}] * (n < 2)]} for n in range(6)
    ]
    with pytest.raises(UserError) as refusal:
        read(rows, "d.jsonl")
    path = re.search("--label_path='(.*?)'", str(refusal.value))[1]
    assert [row.labels for row in read(rows, "d.jsonl", label_path=path)] == [("billing",), ("login",)] * 3


@pytest.mark.parametrize(("kept", "deleted"), [(0, 1), ("", "2024-03-01"), ("NULL", "x"), (False, True), (None, 1)])
@pytest.mark.parametrize("name", ["d.csv", "d.jsonl"])
def test_a_column_that_deletes_labels_is_asked_about_and_the_first_suggestion_drops_them(read, kept, deleted, name):
    header = ["text", "tag", "deleted"]
    rows = [row for n in range(12) for row in ([text(n), NAMES[n % 3], kept], [text(n), NAMES[n % 3 - 1], deleted])]
    content = table(header, rows)[0] if name == "d.csv" else [dict(zip(header, row)) for row in rows]
    with pytest.raises(UserError, match="'deleted' may take back.*\n(.*\n)*.*--blanks=no") as refusal:
        read(content, name)
    found = read(content, name, label_path=re.search("--label_path='(.*?)'", str(refusal.value))[1], blanks="no")
    assert states_of(found) == [[k == n % 3 for k in range(3)] for n in range(12)]


@pytest.mark.parametrize("name", ["d.csv", "d.jsonl"])
def test_a_column_of_rejected_names_is_asked_about_only_if_it_names_a_rows_own_label(read, name):
    def content(rejected):
        rows = [{"text": text(n), "labels": [NAMES[n % 2]], "rejected_labels": [rejected] * (n < 2)} for n in range(6)]
        return rows if name == "d.jsonl" else table(rows[0], [row.values() for row in rows])[0]

    assert [row.labels for row in read(content("fraud"), name)] == [("billing",), ("login",)] * 3
    with pytest.raises(UserError, match="'rejected_labels' may take back"):
        read(content("login"), name)


@pytest.mark.parametrize("denied", ["login:0", "login = no", "login (false)"])
def test_one_denied_name_among_plain_ones_is_asked_about(read, denied):
    with pytest.raises(UserError, match="name=no"):
        read(*table(["text", "tags"], enumerate_texts(["billing|login", "fraud", "spam", f"billing|{denied}"])))


@pytest.mark.parametrize("null", ["NULL", "\\N"])
def test_a_databases_null_is_no_label_unless_names_are_taken_as_they_are(read, null):
    content = table(["text", "tag"], enumerate_texts(["billing", null, "null"]))
    assert [row.labels for row in read(*content)] == [("billing",), (), ("null",)]
    assert read(*content, label_separator="none")[1].labels == (null,)


def test_three_unrelated_choices_on_every_row_are_no_pairs(read):
    choices = [("urgent", "calm"), ("email", "phone"), ("paid", "free")]
    rows = [[text(n), "|".join(pair[n >> bit & 1] for bit, pair in enumerate(choices))] for n in range(16)]
    assert read(*table(["text", "tags"], rows))[0].labels == ("urgent", "email", "paid")


def test_a_question_mark_in_place_of_the_names_is_unjudged(read):
    rows = read(*table(["text", "tags"], [[text(0), "billing|login"], [text(1), "?"], [text(2), "login"]]))
    assert (rows[1].labels, rows[1].unjudged) == ((), ("billing", "login"))


def test_a_stray_no_among_blanks_is_a_question_with_a_flag_for_each_answer(read):
    content = table(["text", *NAMES], [[text(n), *("x" * (n % 3 == k) for k in range(3))] for n in range(90)])[0]
    content += f"{text(90)},x,,0\r\n"
    with pytest.raises(UserError, match="'fraud'.*--blanks=no.*--blanks=unjudged"):
        read(content)
    assert [read(content, blanks=blanks)[0].unjudged for blanks in ("no", "unjudged")] == [(), ("login", "fraud")]


def test_a_null_in_place_of_the_list_is_unjudged_where_an_empty_list_says_no(read):
    rows = [{"text": text(n), "labels": labels} for n, labels in enumerate([["billing"], None, [], ["login"]])]
    assert [row.unjudged for row in read(rows, "d.jsonl")] == [(), ("billing", "login"), (), ()]


@pytest.mark.parametrize("late", [0, 2])
def test_a_column_that_is_empty_for_a_thousand_rows_is_read(read, late):
    states = [[n >= 1100 if k == late else n % 2 == k % 2 for k in range(3)] for n in range(1200)]
    assert states_of(read(*columns("x", "")(states))) == states


def test_nan_in_y_is_unjudged():
    rows = in_memory.training_data(["a", "b"], np.array([[1, np.nan], [0, 1]])).train
    assert [(row.labels, row.unjudged) for row in rows] == [(("0",), ("1",)), (("1",), ())]


def test_one_name_in_columns_of_two_kinds_is_two_labels_also_in_a_later_file(save):
    content, _ = table(["text", "Priority", "Severity"], [[text(0), "High", "Low"], [text(1), "Low", "High"]])
    reading = read_file(save(content), ReadOptions(label_columns=("Priority", "Severity")))
    assert reading.examples[0].labels == ("Priority: High", "Severity: Low")
    later = save(table(["text", "Priority", "Severity"], [[text(2), "High", "Low"]])[0])
    assert read_examples(later, remembered=reading.resolved)[0].labels == ("Priority: High", "Severity: Low")


def test_numbered_columns_of_one_kind_share_their_labels(read):
    content, _ = table(["text", "Tag 1", "Tag 2"], [[text(0), "a", "b"], [text(1), "b", ""]])
    assert [row.labels for row in read(content)] == [("a", "b"), ("b",)]


def test_paths_are_remembered_for_later_files_that_have_their_shape(save):
    rows = [{"doc": {"parts": ["Hello", text(n)]}, "tags": [{"key": NAMES[n % 3]}]} for n in range(6)]
    nested = save(rows, "d.jsonl")
    reading = read_file(nested, ReadOptions(text_path="doc.parts", label_path="tags[].key"))
    assert reading.examples[0][1:3] == (f"Hello\n{text(0)}", ("billing",))
    assert read_examples(nested, remembered=reading.resolved) == reading.examples
    assert next(stream_texts(nested, remembered=reading.resolved)).text == reading.examples[0].text
    flat = save([{"text": "Hi", "labels": ["login"]}], "flat.jsonl")
    assert read_examples(flat, remembered=reading.resolved)[0][1:3] == ("Hi", ("login",))


@pytest.mark.parametrize(("path", "cause"), [("tags[", "fails"), ("tag", "finds nothing")])
def test_a_wrong_path_is_refused(read, path, cause):
    with pytest.raises(UserError, match=cause):
        read([{"text": text(0), "tags": ["a"]}], "d.jsonl", label_path=path)
