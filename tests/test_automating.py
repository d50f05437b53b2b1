"""Runs docs/guide/automating.md on the dated tickets, and asks every way of answering for the same two lists."""

import csv
import json
import shlex
import subprocess
import sys

import pandas as pd
import pytest

from core_tf import CoreClassifier, Tagger
from core_tf.data.reading.options import ReadOptions
from core_tf.data.splitting.options import PrepareOptions
from core_tf.data.splitting.prepare import prepare_files
from core_tf.runs.folder import RunFolder
from tests.support import ROOT, cli

pytestmark = pytest.mark.slow
BRIEFLY = ("--max_steps=24", "--precision=float32")  # So some labels are only suggested.
JULY = ROOT / "data" / "tickets" / "july.csv"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """The folder in which the page's commands ran, and each one's result by its verb."""
    folder, text = tmp_path_factory.mktemp("june"), (ROOT / "docs" / "guide" / "automating.md").read_text()
    (folder / "data").symlink_to(ROOT / "data")
    commands = [shlex.split(line)[1:] for line in text.splitlines() if line.startswith("core-tf ")]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        results = {verb: cli(verb, *flags, *BRIEFLY * (verb == "train")) for verb, *flags in commands}
    assert len(commands) == 6 and not [result.err for result in results.values() if result.code]
    return folder, results


def test_the_latest_rows_grade_and_then_train(page):
    folder, results = page
    run, figures = RunFolder(folder / "runs" / "june"), cli("evaluate", f"--run_dir={folder}/runs/june").json
    assert "dates in 'created'" in results["train"].err and run.trained_rows().among(run.held_out("folds")).all()
    assert figures["rows"] == 67 and figures["by_month"][0]["month"] >= "2026-04" and 0 < figures["words_alone"] < 1
    report = (run.path / "report.html").read_text()
    assert report.index("Can be applied") < report.index("By month") < report.index("Hamming loss")


def test_the_promise_holds_next_month_and_grading_needs_no_tensorflow(page):
    folder, results = page
    checked = results["evaluate"].json
    assert checked["automated_labels"] == results["tune"].json["automated_labels"] != []
    assert checked["automation"]["precision"] >= 0.8 and checked["automation"]["true_labels_applied"] > 0.3
    barred = "import sys; sys.modules.update(dict.fromkeys(['tensorflow', 'sklearn', 'safetensors', 'filelock']))"
    program = f"{barred}; from core_tf.cli.main import main; main()"
    arguments = "evaluate", f"--model_dir={folder}/models/tickets", f"--data={JULY}"
    done = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True, cwd=ROOT)
    assert json.loads(done.stdout) == checked, done.stderr


def test_every_way_of_answering_applies_and_suggests_alike_also_for_html(page, tmp_path):
    import tensorflow as tf

    run, model_dir = page[0] / "runs" / "june", page[0] / "models" / "tickets"
    rows = cli("predict", f"--run_dir={run}", f"--data={JULY}").rows
    expected = [(set(row["labels"]), set(row["suggested"])) for row in rows]
    assert all(map(any, zip(*expected))) and not any(applied & suggested for applied, suggested in expected)
    mails = [
        f"<html><style>p {{color: red}}</style><p><span>{text}</span></p></html>" for text in pd.read_csv(JULY).text
    ]
    for model in (Tagger(model_dir), CoreClassifier.load(run)):
        answers = model.tag([{"text": mail, "other": 1} for mail in mails])
        assert [(set(answer["labels"]), set(answer["suggested"])) for answer in answers] == expected
    saved = cli("export", f"--run_dir={run}", f"--export_dir={tmp_path}").out.strip()
    answer = tf.saved_model.load(saved).signatures["serving_default"](text=tf.constant(mails))
    names, marks = (
        answer["label_names"].numpy().astype(str),
        (answer[key].numpy() for key in ("predicted", "suggested")),
    )
    assert [(set(own[applied]), set(own[suggested])) for own, applied, suggested in zip(names, *marks)] == expected


def test_a_reviewed_row_keeps_its_date_and_only_a_persons_answer_trains(page, tmp_path):
    run, sheet = page[0] / "runs" / "june", tmp_path / "round.csv"
    pd.read_csv(JULY).drop(columns="tags").to_csv(tmp_path / "inbox.csv", index=False)
    assert not cli("review", f"--run_dir={run}", f"--data={tmp_path}/inbox.csv", "--rows=60", f"--output={sheet}").code
    rows = list(csv.DictReader(sheet.open(encoding="utf-8-sig")))
    chosen = next(row for row in rows if row["suggested"])
    chosen["accept (y/n)"] = "y"
    pd.DataFrame(rows).to_csv(sheet, index=False)
    (row,) = prepare_files([sheet], None, ReadOptions(), PrepareOptions()).rows
    assert row.date.startswith("2026-07") and row.labels == tuple(
        f"{chosen['labels']}|{chosen['suggested']}".strip("|").split("|")
    )
