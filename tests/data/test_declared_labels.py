"""The file of `--labels`, the words that stand for a label, and several training files."""

import openpyxl
import pytest

from core_tf.data.examples import Example
from core_tf.data.labels.declared import read_label_list
from core_tf.data.labels.label_set import similar_names
from core_tf.data.labels.texts import label_text_rows, label_words
from core_tf.data.reading.options import ReadOptions
from core_tf.data.reading.training_files import split_paths
from core_tf.data.splitting.options import PrepareOptions
from core_tf.data.splitting.prepare import prepare, prepare_files
from core_tf.errors import UserError

DECLARED = {"billing": "charges, refunds", "late delivery": "", "007": "spies"}
NAMES = dict.fromkeys(DECLARED, "")


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("l.json", '\ufeff{"billing": "charges, refunds", "late delivery": null, " 007": "spies"}', DECLARED),
        ("l.json", '["billing", "late delivery", "007"]', NAMES),
        ("l.csv", 'Label,Description\r\nbilling,"charges, refunds"\r\nlate delivery\r\n\r\n007,spies\r\n', DECLARED),
        ("l.csv", "sep=;\nbilling;charges, refunds\nlate delivery;\n007;spies\n", DECLARED),
        ("l.csv", 'Our tags,,\nid,meaning,name\n1,"charges, refunds",billing\n2,,late delivery\n3,spies,007', DECLARED),
        ("l.csv", ',name,description\n0,billing,"charges, refunds"\n1,late delivery,\n2,007,spies', DECLARED),
        ("l.csv", 'intent,what it is for\nbilling,"charges, refunds"\nlate delivery,\n007,spies', DECLARED),
        ("l.tsv", "billing\tcharges, refunds\nlate delivery\n007\tspies\nbilling\tcharges, refunds", DECLARED),
        ("l.txt", "billing\nlate delivery \n007\n", NAMES),
        ("l.csv", "billing\nlate delivery\n007,spies\n", {**NAMES, "007": "spies"}),
        ("l.csv", "a;one, two\nb;three, four\n", {"a": "one, two", "b": "three, four"}),
        ("l.json", '{"id2label": {"0": "billing", "1": "late delivery", "2": "007"}}', NAMES),
        ("l.json", '{"billing": 0, "late delivery": 1, "007": 2}', NAMES),
        ("l.json", '{"labels": [{"name": "billing", "children": ["late delivery"]}, {"name": "007"}]}', NAMES),
        ("l.jsonl", '{"id": 1, "title": "billing", "color": "f00"}', {"billing": ""}),
        ("l.yml", "- name: 007\n  color: d73a4a\n  description: spies\n", {"007": "spies"}),
        ("l.tsv", "0\tbilling\n1\tlate delivery\n2\t007\n", NAMES),
        ("l.csv", "uri,notation,label_en\nhttp://a.org/1,,billing\n", {"billing": ""}),
        ("l.csv", "Category,Subcategory\nBilling,Other\nLogin,\n", {"Billing > Other": "", "Login": ""}),
        ("l.txt", "label_1\ncards, lost or stolen\n", {"label_1": "", "cards, lost or stolen": ""}),
    ],
)
def test_a_list_of_labels_reads_as_people_save_it(tmp_path, name, content, expected):
    (tmp_path / name).write_bytes(content.encode())
    assert read_label_list(tmp_path / name).declared().descriptions == expected


@pytest.mark.parametrize(
    ("name", "first", "expected", "warning"),
    [
        *[("l.txt", word, [word], "as a label") for word in ("terms", "name", "Target", "category", "description")],
        ("l.csv", "terms", ["terms"], "as a label"),
        ("l.csv", "Target,sales", ["Target"], "as a label"),
        ("l.csv", "name,asks to change it", ["name"], "as a label"),
        ("l.csv", "name", [], "as a header"),
        ("l.csv", "label\nname", ["name"], ""),
        ("l.txt", "Labels", [], ""),
        ("l.csv", "terms,description", [], ""),
    ],
)
def test_a_first_label_that_looks_like_a_header_is_never_lost_in_silence(
    tmp_path, caplog, name, first, expected, warning
):
    (tmp_path / name).write_text(f"{first}\nprivacy\nbilling\n")
    assert list(read_label_list(tmp_path / name).declared().descriptions) == [*expected, "privacy", "billing"]
    assert warning in caplog.text and bool(warning) == bool(caplog.text)


def test_a_workbook_of_labels(tmp_path):
    book = openpyxl.Workbook()
    for row in [("Name", "Description"), *DECLARED.items(), (404, None)]:
        book.active.append(row)
    book.save(tmp_path / "l.xlsx")
    assert read_label_list(tmp_path / "l.xlsx").declared().descriptions == {**DECLARED, "404": ""}


@pytest.mark.parametrize(
    ("name", "content", "phrase"),
    [
        ("l.json", '{"a": "one", "a": "two"}', "twice"),
        ("l.json", '[{"text": "one"}]', "another shape"),
        ("l.json", '{"a": ', "not valid JSON"),
        ("l.json", "{}", "names no label"),
        ("l.csv", "name,description\n", "names no label"),
        ("l.csv", "name,description\nbilling,charges, refunds\n", "3 columns"),
        ("l.csv", "billing,login,delivery\n", "3 columns"),
        ("l.csv", "name,description\n,charges\nlogin,\n", "has no name"),
        ("l.docx", "billing", "Save it as"),
    ],
)
def test_a_list_that_leaves_a_doubt_is_refused(tmp_path, name, content, phrase):
    (tmp_path / name).write_text(content)
    with pytest.raises(UserError, match=phrase):
        read_label_list(tmp_path / name).declared()


def test_names_are_spelled_out_and_codes_say_nothing():
    names = {"card_lost": "card lost", "LateDelivery": "Late Delivery", "c++": "c++", "税": "税", "cs.LG": "learning"}
    codes = dict.fromkeys(["label_7", "label_8", "E11", "A", "42"], "")
    words = label_words([*names, *codes], {"E11": "outage"})
    assert {label: own.name for label, own in words.items()} == {**names, **codes}
    rows = label_text_rows(words)
    assert (len(rows), rows[-1].text, rows[-1].labels) == (6, "outage", ("E11",))


def test_a_number_stays_where_it_tells_names_apart_and_never_costs_another_label_its_name():
    names = {
        **{"python": "python", "python-2.7": "python 2.7", "python-3.x": "python 3.x", "windows-10": "windows"},
        **{"login": "login", "2fa_login": "2fa login", "b2b billing": "b2b billing", "01_refund": "refund"},
        **{"Billing": "Billing", "billing": "billing", "amazon-s3": "amazon s3", "c": "c", "c#": "c#"},
        **{f"word{letter}": f"word{letter}" for letter in "abcdefghij"},
    }
    assert {label: own.name for label, own in label_words(list(names), {}).items()} == names
    assert not any(own.name for own in label_words([f"queue_{number}" for number in range(9)], {}).values())


def test_marks_that_tell_names_apart_do_not_make_them_nearly_equal():
    names = ["c", "c#", "c++", "f#", "1.10", "11.0", "#billing", "Billing", "node.js", "nodejs"]
    assert similar_names(names) == [["#billing", "Billing"], ["node.js", "nodejs"]]


def test_a_declared_label_needs_no_row_and_follows_the_label_map(tmp_path, caplog):
    (tmp_path / "l.txt").write_text("Billing\nlogin\nspam\nE11\n")
    (tmp_path / "map.json").write_text('{"Billing": "billing", "spam": null}')
    rows = [Example(1, "one", ("Billing", "other")), Example(2, "two", ("other", "rare"))]
    options = PrepareOptions(tmp_path / "l.txt", min_label_count=2, label_map=tmp_path / "map.json")
    splits = prepare(rows, None, options)
    labels = splits.labels
    assert labels.counts == {"other": 2, "billing": 1, "E11": 0, "login": 0} and len(splits.rows) == 2
    assert "cannot be learnt: 'E11'" in caplog.text and "does not declare, which stay: 'other'" in caplog.text
    (tmp_path / "l.txt").write_text("E11\nE12\n")
    with pytest.raises(UserError, match="say nothing"):
        prepare([], None, options)


def test_a_later_file_replaces_rows_with_the_same_text(tmp_path, caplog):
    caplog.set_level("INFO")
    (tmp_path / "a.csv").write_text(
        "text,tags\nCharged twice,login\nNo parcel,delivery\nNo parcel,delivery\nHi,login\n"
    )
    (tmp_path / "b.jsonl").write_text(
        '{"text": "charged  twice", "labels": ["billing"]}\n{"text": "Hi", "labels": ["login"]}\n'
        '{"text": "New", "labels": []}\n'
    )
    paths = split_paths(tmp_path / f"a.csv,{tmp_path}/b.jsonl")
    splits = prepare_files(paths, None, ReadOptions(), PrepareOptions())
    assert [row.labels for row in splits.rows] == [("delivery",), ("delivery",), ("billing",), ("login",), ()]
    assert "its 3 rows replace 2 earlier rows with the same text; 1 texts get other labels" in caplog.text
    (tmp_path / "x,y.csv").touch()
    assert split_paths(tmp_path / "x,y.csv") == [tmp_path / "x,y.csv"]


def test_flags_for_the_first_file_do_not_reach_a_review_table(tmp_path):
    (tmp_path / "a.txt").write_text("Charged twice;login;ann\nNo parcel;delivery;bob\n")
    (tmp_path / "b.csv").write_text(
        "id,text,labels,suggested,accept (y/n),labels before\n1,Charged twice,login,billing,y,login\n2,Hi,,login,,\n"
    )
    flags = ReadOptions(delimiter=";", header=False, text_columns=("1",), label_columns=("2",))
    options = PrepareOptions(group_column="3")
    splits = prepare_files([tmp_path / "a.txt", tmp_path / "b.csv"], None, flags, options)
    assert [(row.labels, row.split_key) for row in splits.rows] == [(("delivery",), "bob"), (("billing",), "ann")]
