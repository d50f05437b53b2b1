import random

import openpyxl
import pytest

from core_tf.data.labels.label_set import count_labels
from core_tf.data.reading.reader import read_examples
from core_tf.runs.folder import RunFolder
from tests.support import TICKETS, cli, write_jsonl

NEW = ["Please refund my last order", "I cannot log in since Monday", "Where is my parcel?", "The app crashes"]


def with_swaps(examples, count, seed):
    """On `count` tagged rows, puts a label that the row lacks, any with the same chance, in place of one of its own."""
    chance, labels, swapped = random.Random(seed), sorted(count_labels(examples)), list(examples)
    for row in chance.sample([row for row, each in enumerate(examples) if 0 < len(each.labels) < len(labels)], count):
        own = list(examples[row].labels)
        own[chance.randrange(len(own))] = chance.choice([label for label in labels if label not in own])
        swapped[row] = examples[row]._replace(labels=tuple(own))
    return swapped


def review(run_dir, data, *flags):
    return cli("review", f"--run_dir={run_dir}", f"--data={data}", *flags)


def test_wrong_labels_lead_among_rows_that_were_trained_on_and_others(run_dir, tmp_path):
    truth = read_examples(TICKETS)
    noisy = with_swaps(truth, 20, seed=0)
    wrong = {row.id: row for row, true in zip(noisy, truth) if row != true}
    data = write_jsonl(tmp_path / "noisy.jsonl", [{"id": r.id, "text": r.text, "labels": r.labels} for r in noisy * 2])
    rows = review(run_dir, data, "--rows=20").rows
    found = [row for row in rows if row["id"] in wrong]
    assert len({row["text"] for row in rows}) == 20 and len(found) >= 10  # Chance finds 2.
    assert all(list(row) == ["id", "text", "labels", "suggested"] for row in rows)
    assert all(tuple(row["labels"]) == wrong[row["id"]].labels for row in found)
    assert set(RunFolder(run_dir).trained_rows().among([wrong[row["id"]] for row in found])) == {True, False}


def test_new_texts_are_offered_once_in_a_workbook_whose_answers_are_safe(run_dir, tmp_path):
    data, output = tmp_path / "texts.txt", tmp_path / "round.xlsx"
    data.write_text("\n".join([*NEW, NEW[0].upper(), "", *(row.text for row in read_examples(TICKETS))]))
    result = review(run_dir, data, f"--output={output}")
    assert "Left out 203 untagged texts" in result.err and "Wrote 4 rows" in result.err, result.err
    book = openpyxl.load_workbook(output)
    rows = {row[1].value: row for row in book.worksheets[0].iter_rows(min_row=2)}
    assert set(rows) == set(NEW) and "refund" in [cell.value for cell in book["Help"]["A"]]
    rows[NEW[1]][4].value = "y"
    book.save(output)
    assert review(run_dir, data, f"--output={output}").refused_with("answers in it would be lost")
    assert [(row.id, row.text, row.labels) for row in read_examples(output)] == [("2", NEW[1], ("login",))]


def test_a_column_that_holds_no_known_label_is_not_taken_for_labels(run_dir, tmp_path):
    data = tmp_path / "inbox.csv"
    data.write_text("text,channel\n" + "".join(f"{text},email\n" for text in NEW))
    result = review(run_dir, data, "--only=tagged")
    assert result.refused_with("No tagged row")


def test_tagged_and_untagged_rows_take_turns(run_dir, tmp_path):
    data = tmp_path / "half.csv"
    data.write_text("text,tags\n" + "".join(map("{},{}\n".format, NEW, ["refund", "shipping", "", ""])))
    rows = review(run_dir, data, "--rows=2").rows
    assert (rows[0]["text"], rows[0]["suggested"], rows[1]["labels"]) == (NEW[1], ["login"], [])


def test_rows_where_an_unjudged_label_is_likely_are_offered_with_it(run_dir, tmp_path):
    truth = {row.text: row for row in read_examples(TICKETS)}
    old = [{"text": row.text, "labels": [name for name in row.labels if name != "login"]} for row in truth.values()]
    rows = review(
        run_dir, write_jsonl(tmp_path / "old.jsonl", old), "--unjudged=by_file", "--only=tagged", "--rows=5"
    ).rows
    assert len(rows) == 5 and all(row["unjudged"] == ["login"] for row in rows)
    assert all("login" in row["suggested"] and "login" in truth[row["text"]].labels for row in rows)


@pytest.mark.parametrize(
    ("content", "flag", "message"),
    [
        ('text,tags\none,"bug|login"\ntwo,"bug;login"\n', "--rows=1", "several names joined"),
        ("text\nsome words\n", "--output=out.ods", "must end in .xlsx"),
    ],
)
def test_bad_input_is_refused(run_dir, tmp_path, content, flag, message):
    (tmp_path / "data.csv").write_text(content)
    assert review(run_dir, tmp_path / "data.csv", flag).refused_with(message)
