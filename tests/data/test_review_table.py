"""What `review` writes, read back after a person has filled it in."""

import csv
import random
import zipfile

import openpyxl
import pytest

from core_tf.data.examples import Example
from core_tf.data.reading.options import ReadOptions, Schema
from core_tf.data.reading.reader import read_examples, read_file, stream_rows, stream_texts
from core_tf.data.reading.training_files import read_training_files
from core_tf.errors import UserError
from core_tf.review.files import refuse_to_overwrite_answers, write_review
from core_tf.review.suggestions import Suggestion

TEXT, LABELS, SUGGESTED, ACCEPT, BEFORE = range(1, 6)


def filled_in(path, rows, answers, labels=("a", "b", "c")):
    """Writes `rows` of (text, given, suggested), then types `answers`: for each row, its cells by column."""
    suggestions = [Suggestion(Example(f"T{n}", text, given), names) for n, (text, given, names) in enumerate(rows)]
    write_review(path, path.suffix[1:], suggestions, labels)
    return type_in(path, answers)


def type_in(path, answers):
    typed = [(row, column, text) for row, cells in enumerate(answers, 1) for column, text in cells.items()]
    if path.suffix == ".xlsx":
        book = openpyxl.load_workbook(path)
        for row, column, text in typed:
            book.worksheets[0].cell(row + 1, column + 1).value = text
        book.save(path)
    else:
        with path.open(encoding="utf-8-sig", newline="") as file:
            table = list(csv.reader(file))
        for row, column, text in typed:
            table[row][column] = text
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter=";").writerows(table)
    return path


def delete_columns(path, columns):
    if path.suffix == ".xlsx":
        book = openpyxl.load_workbook(path)
        for column in sorted(columns, reverse=True):
            book.worksheets[0].delete_cols(column + 1)
        book.save(path)
    else:
        rows = csv.reader(path.read_text().splitlines(), delimiter=";")
        path.write_text("".join(",".join(c for n, c in enumerate(row) if n not in columns) + "\n" for row in rows))
    return path


@pytest.fixture(params=["xlsx", "csv"])
def path(request, tmp_path):
    return tmp_path / f"review.{request.param}"


def test_only_answers_become_labels(path, caplog):
    cases = [  # Given, suggested, what is typed, and what is read.
        ((), ("a", "b"), {}, None),
        ((), ("a", "b"), {ACCEPT: "y"}, ("a", "b")),
        ((), ("a",), {ACCEPT: "n"}, None),
        ((), (), {ACCEPT: "X "}, ()),
        ((), ("a",), {LABELS: "-"}, ()),
        ((), ("a",), {LABELS: "b, late delivery"}, ("b", "late delivery")),
        ((), ("a",), {LABELS: '["late delivery"]'}, ("late delivery",)),
        ((), ("a",), {LABELS: "c | b", ACCEPT: "n"}, ("c", "b")),
        (("a", "c"), ("b",), {}, None),
        (("a", "c"), ("b",), {ACCEPT: "y"}, ("b",)),
        (("a", "c"), ("b",), {ACCEPT: "n"}, ("a", "c")),
        (("a", "c"), ("b",), {LABELS: "a"}, ("a",)),
        (("a", "c"), ("b",), {LABELS: "-"}, ()),
        (("a", "c"), ("b",), {LABELS: ""}, None),
        (("a", "c"), ("b",), {LABELS: " | "}, None),
        (("a", "c"), ("b",), {LABELS: "", ACCEPT: "n"}, None),
        (("a", "c"), ("b",), {LABELS: "", ACCEPT: "y"}, ("b",)),
    ]
    filled_in(path, [(f"text {n}", *case[:2]) for n, case in enumerate(cases)], [case[2] for case in cases])
    expected = [Example(f"T{n}", f"text {n}", case[3]) for n, case in enumerate(cases) if case[3] is not None]
    assert read_examples(path) == expected
    assert "left out 3 rows: not confirmed or corrected" in caplog.text
    assert "left out 3 rows: labels cleared (type - for no label)" in caplog.text
    assert len(list(stream_texts(path))) == len(cases)


def test_flags_and_memories_of_other_files_columns_do_not_apply(path):
    filled_in(path, [("some text", ("a",), ("b",))], [{ACCEPT: "y"}])
    flags = ReadOptions(text_columns=("Subject", "Body"), label_columns=("suggested",), label_separator="space")
    assert read_examples(path, flags, remembered=Schema(indicators=True)) == [Example("T0", "some text", ("b",))]
    assert read_file(path).resolved.label_separator is None


def test_texts_and_odd_names_come_back_unchanged(path):
    texts = ["=1+1", "-3 euros", "@you", "007", "a\x97b\x1b[0m", "two\nlines", "_x001B_", "it's \\u00e9", "世界 😀"]
    names = ("007", "fees, charges", "-", "none", "=x")
    filled_in(path, [(text, (), names) for text in texts], [{ACCEPT: "y"}] * 8 + [{LABELS: "fees, charges|007"}], names)
    examples = read_examples(path)
    assert [example.text for example in examples] == texts
    assert [example.labels for example in examples] == [names] * 8 + [("fees, charges", "007")]


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ({}, "every row is left out"),
        ({ACCEPT: "b"}, "2: 'b' under .* is not y or n"),
        ({ACCEPT: "y", LABELS: "c"}, "2: the row accepts the suggestion, and has other labels"),
        ({LABELS: "None"}, "2: it is not clear that 'None' is one label"),
        ({LABELS: "a b"}, "2: it is not clear that 'a b' is one label"),
        ({LABELS: "not sure"}, "2: it is not clear that 'not sure' is one label"),
        ({LABELS: "a|??"}, r"2: it is not clear that '\?\?' is one label"),
        ({LABELS: "A"}, "2: it is not clear that 'A' is one label"),
        ({SUGGESTED: "maybe", ACCEPT: "y"}, "2: it is not clear that 'maybe' is one label"),
        ({LABELS: "#NAME?"}, "2: .*'#NAME"),
        ({LABELS: "=D2"}, "2: .*'=D2'"),
        ({SUGGESTED: "#REF!", ACCEPT: "y"}, "2: .*'#REF!'"),
        ({ACCEPT: "=D2"}, "2: '=D2' under .* is not y or n"),
        ({TEXT: "#NAME?", ACCEPT: "y"}, "2: the row is answered, but its text is lost"),
        ({TEXT: "", ACCEPT: "y"}, "2: the row is answered, but its text is lost"),
    ],
)
def test_an_unclear_answer_is_refused_with_its_row(path, typed, message):
    with pytest.raises(UserError, match=message):
        read_examples(filled_in(path, [("some text", (), ("a", "b"))], [typed]))


def test_a_header_in_capitals_is_still_known_and_a_lost_column_is_named(tmp_path):
    path = tmp_path / "review.csv"
    path.write_text("ID,Text,Labels,Suggested,Accept (Y/N),Labels Before\n1,one,a,b,y,a\n2,two,,b,,\n")
    assert read_examples(path) == [Example("1", "one", ("b",))]
    path.write_text(path.read_text().replace("Labels,", "Mine,"))
    with pytest.raises(UserError, match="needs one column 'labels'"):
        read_examples(path)


def test_json_lines_give_no_suggestion_and_no_untagged_row(tmp_path):
    rows = [Suggestion(Example(1, "one"), ("a",)), Suggestion(Example(2, "two", ("b",)), ("a",))]
    write_review(tmp_path / "review.jsonl", "jsonl", rows, "ab")
    assert read_examples(tmp_path / "review.jsonl") == [Example(2, "two", ("b",))]


@pytest.mark.parametrize("deleted", [[BEFORE], [SUGGESTED, BEFORE], [ACCEPT, BEFORE], [SUGGESTED, ACCEPT, BEFORE]])
def test_without_the_labels_before_no_unanswered_row_trains(path, deleted):
    rows = [("one", (), ("a",)), ("two", ("a",), ("b",))]
    with pytest.raises(UserError, match="3: without the column 'labels before'"):
        read_examples(delete_columns(filled_in(path, rows, []), deleted))


@pytest.mark.parametrize(
    ("deleted", "typed"), [([SUGGESTED, BEFORE], {LABELS: "c", ACCEPT: "n"}), ([SUGGESTED, ACCEPT], {LABELS: "c"})]
)
def test_a_clear_answer_is_read_though_columns_are_deleted(path, deleted, typed):
    filled_in(path, [("one", (), ("a",)), ("two", ("a",), ("b",))], [{}, typed])
    assert read_examples(delete_columns(path, deleted)) == [Example("T1", "two", ("c",))]


def test_a_name_is_known_if_it_is_declared_or_in_another_file(path, save):
    filled_in(path, [("one", (), ("a",))], [{LABELS: "fraud|spam"}])
    paths = [path, save([{"text": "two", "labels": ["spam"]}], "own.jsonl")]
    with pytest.raises(UserError, match="'fraud' is one label.*--labels"):
        read_training_files(paths, ReadOptions(), None)
    assert read_training_files(paths, ReadOptions(), None, declared=["fraud"])[0][0].labels == ("fraud", "spam")


def test_random_texts_come_back_unchanged(path):
    pieces, draw = ["'", "'", "-", "=", "5", "/", " ", "e", "Mar", "#N/A", "true", "\x1b", "was"], random.Random(0)
    texts = list(filter(None, ("".join(draw.choices(pieces, k=draw.randint(1, 4))).strip() for _ in range(200))))
    texts = [text for text in texts if path.suffix == ".csv" or "\x1b" not in text]
    filled_in(path, [(text, (), ("a",)) for text in texts], [{ACCEPT: "y"}] * len(texts))
    assert [row.text for row in read_examples(path)] == [row.text for row in stream_texts(path)] == texts


def test_csv_guards_the_texts_that_a_spreadsheet_would_rewrite(tmp_path):
    risky, safe = ["007", "1e5", "3/4", "March 3", "9:30 pm", "TRUE", "#N/A", "-5", "'-5 was"], ["Order 7", "'Tis so"]
    write_review(tmp_path / "r.csv", "csv", [Suggestion(Example(1, text), ()) for text in risky + safe], "a")
    _, *rows = csv.reader((tmp_path / "r.csv").read_text().splitlines())
    assert [row[TEXT] for row in rows] == [f"'{text}" for text in risky] + safe


def test_an_answer_finds_its_row_though_an_apostrophe_is_lost_and_else_says_so(save, caplog):
    own = save([{"text": text, "labels": ["a"]} for text in ("'-5 was charged", "007")], "own.jsonl")
    table = save("id,text,labels,suggested,accept (y/n),labels before\n1,'-5 was charged,a,b,y,a\n2,7,a,b,y,a\n")
    rows, _ = read_training_files([own, table], ReadOptions(), None)
    assert [(row.text, row.labels) for row in rows] == [("007", ("a",)), ("'-5 was charged", ("b",)), ("7", ("b",))]
    assert "1 answers (the first is line 3) correct a text that no other file has" in caplog.text


@pytest.mark.parametrize("typed", [{}, {ACCEPT: "y"}, {SUGGESTED: "c"}, {BEFORE + 1: "my answer"}])
def test_only_a_table_that_is_as_it_was_written_is_overwritten(path, typed):
    for text in ("first", "second"):
        write_review(path, path.suffix[1:], [Suggestion(Example(1, text), ("a",))], "ab")
    assert [row.text for row in stream_texts(path)] == ["second"]
    saved = filled_in(path, [("one", (), ("a",))], [typed]).read_bytes()
    with pytest.raises(UserError, match="would be lost"):
        write_review(path, path.suffix[1:], [], "ab")
    assert path.read_bytes() == saved


def test_an_edit_that_keeps_the_checksum_is_seen(path):
    write_review(path, path.suffix[1:], [Suggestion(Example(1, "one"), ("a",))], "ab")
    if path.suffix == ".csv":
        path.write_bytes(path.read_bytes().replace(b'"a"', b'"b"'))
    else:
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr("xl/comments1.xml", "<comments/>")
    with pytest.raises(UserError, match="would be lost"):
        refuse_to_overwrite_answers(path, path.suffix[1:])


def test_the_table_shows_what_is_unjudged_and_an_answer_settles_it(path):
    rows = [Suggestion(Example(1, "one", ("a",), unjudged=("b", "c")), ("a", "b"))]
    write_review(path, path.suffix[1:], rows, "abc")
    header, rows = stream_rows(path, ReadOptions(), None, keep_cells=True)
    assert dict(zip(header, next(rows).cells))["not yet judged"] == "b|c"
    type_in(path, [{ACCEPT: "y"}])
    assert read_examples(path) == [Example("1", "one", ("a", "b"))]
