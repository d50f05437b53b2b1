"""Several training files, of which only some know a label."""

import numpy as np
import pytest

from core_tf.data.examples import Example
from core_tf.data.reading.options import ReadOptions
from core_tf.data.reading.training_files import read_training_files
from core_tf.data.splitting.options import PrepareOptions
from core_tf.data.splitting.prepare import prepare_files
from core_tf.data.splitting.splits import split_rows
from core_tf.errors import UserError
from core_tf.review.files import write_review
from core_tf.review.suggestions import Suggestion


@pytest.fixture
def plain(save):
    return lambda name, **rows: save([{"text": text, "labels": list(rows[text])} for text in rows], f"{name}.jsonl")


def accepted(path, text, suggested, model_labels):
    write_review(path, "csv", [Suggestion(Example(1, text), tuple(suggested))], model_labels)
    path.write_text(path.read_text().replace(f'"{"|".join(suggested)}",""', f'"{"|".join(suggested)}","y"'))
    return path


def joined(*paths, **keywords):
    """Gives each text its labels and its unjudged ones, whose names are letters."""
    rows, _ = read_training_files(paths, ReadOptions(), None, **keywords)
    return {row.text: ("".join(row.labels), "".join(row.unjudged)) for row in rows}


def test_by_file_a_label_that_a_file_never_uses_is_unjudged_on_its_rows(plain, save):
    old, new = plain("old", one="a", two="b"), plain("new", three="af", four="b")
    assert joined(old, new, unjudged="by_file") == {
        "one": ("a", "f"),
        "two": ("b", "f"),
        "three": ("af", ""),
        "four": ("b", ""),
    }
    assert joined(old, new)["one"] == ("a", "")
    assert joined(save("text,a,b,f\nfive,1,0,0\nsix,0,1,0\n"), new, unjudged="by_file")["five"] == ("a", "")


def test_names_that_the_label_map_joins_are_one_label(plain):
    paths = plain("old", one="A", two="b"), plain("new", three="a", four="bx")
    assert {
        unjudged for _, unjudged in joined(*paths, unjudged="by_file", label_map={"A": "a", "x": None}).values()
    } == {""}


def test_a_later_row_keeps_the_judgements_that_it_does_not_make(plain):
    rows = joined(plain("first", one="af", two="a", three="a"), plain("second", one="b", two="a"), unjudged="by_file")
    assert rows == {"one": ("bf", ""), "two": ("a", ""), "three": ("a", "b")}


@pytest.mark.parametrize(("listed", "unjudged"), [("ab", "f"), ("abf", "")])
def test_a_reviewer_judges_the_labels_that_the_table_lists(plain, tmp_path, listed, unjudged):
    table = accepted(tmp_path / "round.csv", "one", "b", listed)
    rows = joined(plain("old", one="a", two="b"), plain("new", three="abf"), table, unjudged="by_file")
    assert rows["one"] == ("b", unjudged)


def test_a_label_that_a_file_would_hardly_miss_by_chance_is_unjudged_there(plain):
    old = plain("old", **{f"old {n}": "a" for n in range(40)})
    new = plain("new", rare="ar", **{f"new {n}": "af" if n % 2 else "a" for n in range(12)})
    assert joined(old, new)["old 0"] == ("a", "f") and joined(old, new, unjudged="never")["old 0"] == ("a", "")


def test_files_that_are_sorted_by_label_draw_a_question(plain):
    files = [plain(name, **{f"{name} {n}": name for n in range(12)}) for name in "ab"]
    with pytest.raises(UserError, match="sorted by label, give --unjudged=never"):
        joined(*files)


@pytest.mark.parametrize(
    ("header", "tagged", "blank", "none"),
    [
        ("text,tags", "a|b", "", "[]"),
        ("text,tags", "a|b", "NULL", "[]"),
        ("text,a,b", "1,1", ",", "0,0"),
    ],
)
def test_a_blank_row_never_teaches_that_no_label_applies(save, header, tagged, blank, none):
    def read(blanks, **keywords):
        cells = [tagged] * 20 + [none] * 5 + [blank] * blanks
        path = save("\n".join([header, *(f"ticket {n} is open,{cell}" for n, cell in enumerate(cells))]))
        return list(joined(path, **keywords).values())

    assert read(2).count(("", "")) == read(20, untagged="skip").count(("", "")) == 5
    if header == "text,tags":  # Beside outright noes, blank columns are unjudged, however many there are.
        assert len(read(2)) == 25 and read(20, untagged="keep").count(("", "")) == 25
        with pytest.raises(UserError, match="20 of the 45 rows are blank, such as row 26. Give --untagged=skip"):
            read(20)


def test_with_a_date_column_a_reviewed_row_keeps_its_date_and_a_new_one_trains(save, tmp_path):
    days = [{"text": f"day {day}", "labels": ["a"], "sent": f"2024-03-{day:02}"} for day in range(1, 21)]
    tables = [accepted(tmp_path / f"{text}.csv", text, "b", "ab") for text in ("day 20", "from the inbox")]
    options = PrepareOptions()
    rows = prepare_files([save(days, "d.jsonl"), *tables], None, ReadOptions(), options).rows
    train, _, test = split_rows(rows, np.zeros(len(rows), bool), options, 0, by_date=True)
    assert (train[-1].text, test[-1].text, test[-1].labels) == ("from the inbox", "day 20", ("b",))
