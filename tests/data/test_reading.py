"""Which columns and labels a file gives, and what stops it."""

import gzip
import re
import zipfile

import openpyxl
import pyarrow.parquet
import pytest

from core_tf import limits
from core_tf.data.labels.targets import Targets
from core_tf.data.reading.options import ReadOptions
from core_tf.data.reading.reader import read_examples
from core_tf.errors import UserError


def table(*cells):
    return "text,labels\n" + "".join('a text,"{}"\n'.format(cell.replace('"', '""')) for cell in cells)


@pytest.mark.parametrize(
    "cells",
    [
        {"['billing','login']": ("billing", "login"), '["login"]': ("login",), "[]": ()},
        {"a|b": ("a", "b"), "a": ("a",), "b | a": ("b", "a"), "a|a": ("a",), "late delivery": ("late delivery",)},
        {"late delivery": ("late delivery",), "damaged delivery": ("damaged delivery",), "UI/UX": ("UI/UX",)},
        {"NA": ("NA",), "None": ("None",), "007": ("007",)},
        {"cs.IT math.IT": ("cs.IT", "math.IT"), "cs.AI": ("cs.AI",)},
        {"[3, 27]": ("3", "27"), "[ 2 14]": ("2", "14"), "[0, 1]": ("0", "1")},
        {"cafe\u0301": ("caf\xe9",), "too\xa0late": ("too late",), "[bug, login]": ("bug", "login")},
        {"<c++><.net>": ("c++", ".net"), "<c#>": ("c#",), "": ()},
        {"|c++|.net|": ("c++", ".net"), "|c#|": ("c#",)},
        {"<none>": ("<none>",), "<18": ("<18",), "adult": ("adult",)},
        {'{bug,"late, again",NULL}': ("bug", "late, again"), '{"a \\"b\\"",c}': ('a "b"', "c"), "{}": (), "\\N": ()},
        {'{"NULL"}': ("NULL",), "{bug}": ("bug",), "NULL": ()},
        {"c##python": ("c#", "python"), "c#": ("c#",), "c#python": ("c", "python"), "python": ("python",)},
        {"账单、登录": ("账单", "登录"), "账单": ("账单",)},
        {"[{'id': 7, 'name': \"Kids' TV\"}]": ("Kids' TV",), '[{"label": "a"}, {"title": "b"}]': ("a", "b")},
        {'{"a": true, "b": false}': ("a",), "{'name': 1, 'b': 0}": ("name",), '{"choices": ["b"]}': ("b",)},
    ],
)
def test_label_cells_in_their_usual_spellings(read, cells):
    assert [row.labels for row in read(table(*cells))] == list(cells.values())


@pytest.mark.parametrize("cells", [("a|b", "a;c"), ("bug login", "bug", "login"), ("a/b", "a", "b")])
def test_an_unclear_separator_names_the_flag(read, cells):
    with pytest.raises(UserError, match="--label_separator"):
        read(table(*cells))
    assert [row.labels for row in read(table(*cells), label_separator="none")] == [(cell,) for cell in cells]


def test_in_json_a_string_is_one_name(read):
    rows = read('{"text": "a", "labels": "Billing, refunds"}\n{"id": 7, "text": null, "labels": ["x"]}', "d.jsonl")
    assert [row[:3] for row in rows] == [("row 1", "a", ("Billing, refunds",)), (7, "", ("x",))]


def test_indicator_columns_in_any_order_equal_names(read):
    files = [
        "text,z,a,m\nx,1,0,1\ny,0,1,0\n",
        "a,m,text,z\nFALSE,TRUE,x,TRUE\nTRUE,,y,FALSE\n",
        "text,tags\nx,m|z\ny,a\n",
    ]
    assert [Targets.of(read(file), "zam").truth.tolist() for file in files] == [[[1, 0, 1], [0, 1, 0]]] * 3


def test_a_byte_order_mark_crlf_a_quoted_break_and_a_long_cell(read):
    rows = read(f'\ufeffid,text,labels\r\n007,"one\r\ntwo",a\r\n2,{"x" * 200_000},b\r\n3,null,NA\r\n')
    assert [row[:3] for row in rows] == [
        ("007", "one\ntwo", ("a",)),
        ("2", "x" * 200_000, ("b",)),
        ("3", "null", ("NA",)),
    ]


def test_a_repeated_header_is_reported(read, caplog):
    assert len(read('text,labels\n"a\nb",x\n\ufefftext,labels\nc,y\n')) == 2
    assert "line 4 repeats the header" in caplog.text


def test_a_tracker_export_that_repeats_its_label_column(read):
    header = "Summary,Issue key,Issue id,Priority,Labels,Labels,Labels,Description,Comment\n"
    (row,) = read(header + "No login,AB-1,10001,High,a,b,c,It fails each time,We are on it\n")
    assert row[:3] == ("AB-1", "No login\nIt fails each time", ("a", "b", "c"))


def test_unknown_names_are_chosen_by_content(read):
    assert read("Anliegen;Rubrik\nMeine Rechnung ist falsch;Geld\n")[0][1:3] == ("Meine Rechnung ist falsch", ("Geld",))


def test_flags_choose_columns(read):
    content = "ref,q,r,a,b,c,done\nk,one,two,1,0,1,1\n"
    (row,) = read(content, id_column="ref", text_columns=("r", "q"), label_columns=("a..c",))
    assert row[:3] == ("k", "two\none", ("a", "c"))


@pytest.mark.parametrize(
    ("name", "content", "phrases"),
    [
        ("d.csv", "text,a,b\nx,1,0\ny,0,2\nz,1,1\n", ["line 3, column 'b'", "'2'"]),
        ("d.csv", "text,a,b\nx,1,0\ny,0,2\n", ["line 3, column 'b'", "'2'"]),
        ("d.csv", "body,description,tags\nx y z,x y z,a\n", ["--text_columns"]),
        ("d.csv", "text,category,tags\nx,a,b\n", ["--label_columns"]),
        ("d.csv", "My bill is far too high,billing\nI cannot log in today,login\n", ["header"]),
        ("d.csv", "text,labels\nhello, world,a\n", ["line 2", "3 cells"]),
        ("d.csv", 'text,labels\nx,a\n"open,a\ny,b\n', ["line 3", "quotes"]),
        ("d.csv", table("['a', 'b"), ["line 2", "broken"]),
        ("d.csv", table("[0, 1, 0]"), ["vector of 0 and 1"]),
        ("d.csv", b"text,labels\ncaf\xe9,a\n", ["--encoding"]),
        ("d.csv", "text,labels\nx,a\n".encode("utf-16-le"), ["--encoding"]),
        ("d.csv", "", ["empty"]),
        ("d.csv", "text,labels\n,a\n,b\n", ["every text is empty"]),
        ("d.csv", "__label__a __label__b,my bill\n__label__a,my card\n", ["Put a space"]),
        ("d.tsv", "Maps\t<http://a.org/1>\nA title\n", ["line 2", "URIs"]),
        ("d.csv", "text,labels\n", ["no rows"]),
        ("d.jsonl", '{"text": "a", "labels": []}\n\n{"text": "b", \n', ["line 3", "not valid JSON"]),
        ("d.jsonl", '{"text": "a", "labels": []}\n{"labels": []}\n', ["line 2", "no text"]),
        ("d.jsonl", '{"text": "a"}\n', ["--label_columns"]),
        ("d.json", '[\n\n{"text": "a"},\n{"text": }\n]', ["line 4"]),
        ("d.jsonl", '{"text": "a", "x": ' + "[" * 101 + "]" * 101 + "}", ["100 levels"]),
        ("d.json", "[" * 100_000, ["100 levels"]),
        ("d.csv.gz", gzip.compress(b"text,labels\nx,a\n")[:-9], ["whole gzip"]),
        ("d.xlsx", "text,labels", ["whole xlsx"]),
        ("d.parquet", "text,labels", ["whole Parquet"]),
        ("d.xls", "", ["save it as xlsx"]),
        ("text_val", "a text\n", ["label_val", "missing"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_fault_is_named(read, name, content, phrases):
    with pytest.raises(UserError, match=".*".join(map(re.escape, phrases))):
        read(content, name)


def test_text_and_label_files_of_different_lengths(read, tmp_path):
    (tmp_path / "label_val").write_text("a\n")
    with pytest.raises(UserError, match="has 2 lines.*has 1"):
        read("one\ntwo\n", "text_val")


@pytest.mark.parametrize(
    ("name", "form"), [("d.csv", "text,labels\n{},a"), ("d.jsonl", '{{"text": "{}", "labels": "a"}}')]
)
def test_the_limit_on_a_text(read, name, form):
    assert len(read(form.format("x" * limits.TEXT_CHARACTERS), name)) == 1
    with pytest.raises(UserError, match="limit of 10,000,000"):
        read(form.format("x" * (limits.TEXT_CHARACTERS + 2)), name)


def test_the_limit_on_unpacking(read):
    with pytest.raises(UserError, match="unpacks to more than"):
        read(gzip.compress(b"\n" * 10_000_000) * 30, "d.csv.gz")


@pytest.mark.parametrize("form", ["xlsx", "parquet", "categorical parquet"])
def test_a_text_that_is_stored_once_counts_each_time_that_it_is_used(tmp_path, monkeypatch, form):
    monkeypatch.setattr(limits, "UNPACKED_FREELY", 1_000_000)
    path, texts = tmp_path / f"d.{form.split()[-1]}", ["x" * 30_000] * 200
    if form == "xlsx":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as book:  # As Excel does it; openpyxl shares no text.
            book.writestr("xl/sharedStrings.xml", f"<sst><si><t>{texts[0]}</t></si></sst>")
            book.writestr("xl/worksheets/sheet1.xml", '<row><c t="s"><v>0</v></c></row>' * len(texts))
    else:
        column = pyarrow.array(texts) if form == "parquet" else pyarrow.array(texts).dictionary_encode()
        pyarrow.parquet.write_table(pyarrow.table({"text": column, "labels": ["a"] * 200}), path)
    with pytest.raises(UserError, match="unpacks to more than"):
        read_examples(path)


def test_workbooks_with_two_tables_or_a_stray_cell(read, tmp_path):
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("May")):
        sheet.append(["id", "text", "labels"])
        sheet.append([12, sheet.title, 7])
    book.save(path := tmp_path / "d.xlsx")
    with pytest.raises(UserError, match="--sheet"):
        read_examples(path)
    assert read_examples(path, ReadOptions(sheet="May"))[0][:3] == ("12", "May", ("7",))
    book["May"]["XFD1048576"] = "stray"
    book.save(path)
    with pytest.raises(UserError, match="XFD1048576"):
        read_examples(path)


@pytest.mark.parametrize(
    ("yes", "no"), [("1.000000", "0.000000"), ("1.000e+00", "0.000e+00"), ("1E+00", "0."), ("1,0", "0,0")]
)
def test_a_column_of_marks_counts_however_its_numbers_are_written(read, yes, no):
    examples = read(f'text,a,b,c\nfirst one,"{yes}",0,1\nsecond one,"{no}",1,0\n')
    assert [example.labels for example in examples] == [("a", "c"), ("b",)]


HEADERLESS = "The parcel is late\t\tk1\nThanks\t1\tk2\nBilled twice, again\t0,2\tk3\n"


@pytest.mark.parametrize("name", ["d.tsv", "d.txt", "d.csv"])
@pytest.mark.parametrize("first", range(3))
def test_columns_by_number_keep_the_first_row(read, name, first):
    lines = HEADERLESS.splitlines(keepends=True)
    rows = read("".join(lines[first:] + lines[:first]), name, text_columns=("1",), label_columns=("2",), id_column="3")
    assert sorted(row[:3] for row in rows) == [
        ("k1", "The parcel is late", ()),
        ("k2", "Thanks", ("1",)),
        ("k3", "Billed twice, again", ("0", "2")),
    ]


@pytest.mark.parametrize(
    ("content", "options", "labels"),
    [
        ("text,tags\nHelp,a\n", {"text_columns": ("1",), "label_columns": ("2",)}, ("a",)),
        ("text,1,2,3\nHelp,1,0,1\n", {"label_columns": ("1..3",)}, ("1", "3")),
        ("0,1\nHelp,a\n", {"text_columns": ("0",), "label_columns": ("1",)}, ("a",)),
        ("Frage,Rubrik\nHelp,a\n", {"text_columns": ("1",), "header": True}, ("a",)),
        ("Help,feedback\n", {"text_columns": ("1",), "header": False}, ("feedback",)),
        ("Help,1,0,1\n", {"text_columns": ("1",), "label_columns": ("2..4",)}, ("2", "4")),
    ],
)
def test_numbers_in_flags_tell_a_header_from_data(read, content, options, labels):
    assert [row[1:3] for row in read(content, **options)] == [("Help", labels)]


@pytest.mark.parametrize(
    "first", ["Thanks,billing", "我的账单上个月被重复扣了两次款,other", "Nice work so far,feedback"]
)
def test_a_first_row_of_data_is_not_lost_as_a_header(read, first):
    with pytest.raises(UserError, match="--text_columns=1 --label_columns=2"):
        read(f"{first}\nMy bill is far too high,billing\nI like the new page,feedback\n")


@pytest.mark.parametrize(
    ("content", "encoding", "line"),
    [
        (b"text,labels\r\n" + b"a text,a\r\n" * 200_000 + b"caf\xe9,a\r\n", "utf-8", 200_002),
        (b"text,labels\ra,b\r\x81,a\r", "cp1252", 3),
        (b"\xef\xbb\xbftext,labels\n\xe9,a\n", "cp1252", 2),
        ("text,labels\n上,a\n".encode("utf-16") + b"\x00\xdc,\x00", "utf-8", 3),
    ],
    ids=["after 2 MB", "cp1252", "a mark wins", "utf-16"],
)
def test_a_bad_byte_is_named_by_line_and_the_failed_encoding_is_not_advised(read, content, encoding, line):
    with pytest.raises(UserError, match=f"line {line}: .*--encoding") as refusal:
        read(content, encoding=encoding)
    assert f"--encoding={encoding}" not in str(refusal.value)
