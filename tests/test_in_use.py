"""Runs the commands of docs/guide/in-use.md on the bundled tickets."""

import csv
import shlex

import pytest

from core_tf import Tagger
from tests.support import ROOT, cli

SHORTER = ("--max_steps=16", "--folds=2")


def commands():
    page = (ROOT / "docs" / "guide" / "in-use.md").read_text().replace("\\\n", " ")
    return [shlex.split(line)[1:] for line in page.splitlines() if line.startswith("core-tf ")]


@pytest.mark.slow
def test_the_page_leads_to_sure_answers_a_renamed_label_and_a_drift_check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").symlink_to(ROOT / "data")
    results = [cli(verb, *flags, *SHORTER * (verb == "train")) for verb, *flags in commands()]
    assert not any(result.code for result in results), [result.err for result in results if result.code]
    trained, tuned, _, retrained, _, drift, restricted = results

    assert "Calibrated on 203 rows" in trained.err and tuned.json["sure"]["coverage"] > 0.3
    with open("tagged.csv", encoding="utf-8-sig") as file:
        sure = [row["sure"].lower() == "true" for row in csv.DictReader(file)]
    assert sum(sure[:16]) > 4 and sum(sure[16:]) < 7  # The later ones are no support requests.
    assert "7 labels kept, 0 new, 1 renamed" in retrained.err and "Tuned again for --sure_accuracy" in retrained.err
    assert "distance" in drift.json["moved"] and all(row["id"] > 16 for row in drift.json["strangest"])
    assert all(set(row["scores"]) == {"billing", "refund"} >= set(row["labels"]) for row in restricted.rows)

    tagger = Tagger("models/tickets")
    (answer,) = tagger.tag(["My parcel is a week late."])
    assert answer["labels"] == list(answer["scores"]) == ["delivery"] and "sure" in answer
    with open("data/tickets/later.csv") as file:
        assert not tagger.drift(row["text"] for row in csv.DictReader(file))["drifted"]
    card = (tmp_path / "models" / "tickets" / "1" / "README.md").read_text()
    assert "`delivery`" in card and "huggingface.co/sentence-transformers/all-MiniLM-L6-v2" in card
