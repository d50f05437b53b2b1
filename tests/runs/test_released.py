"""Run folders that released versions made still open, answer as they did, and resume."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from core_tf import CoreClassifier
from core_tf.runs.folder import RunFolder
from tests.support import RELEASED, cli, score_matrix

COMMANDS = json.loads((RELEASED / "commands.json").read_text())


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED, tmp_path / "released"))


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def assert_answers_as_recorded(run, recording, tolerance=1e-5):
    expected = [json.loads(line) for line in Path(f"{recording}.predictions.jsonl").read_text().splitlines()]
    rows = cli("predict", f"--run_dir={run}", "--data=texts.jsonl").rows
    assert [row["labels"] for row in rows] == [row["labels"] for row in expected]
    np.testing.assert_allclose(score_matrix(rows), score_matrix(expected), atol=tolerance)


@pytest.mark.parametrize("run", [*COMMANDS, "estimator"])
def test_it_gives_the_recorded_answers(run):
    assert_answers_as_recorded(run, run)


@pytest.mark.slow
@pytest.mark.both_stacks
def test_verbs_that_only_read_leave_it_as_it_is():
    before = contents("bert_peak")
    for command in (["evaluate"], ["explain", "--text=refund"], ["report", "--output=r"], ["export", "--export_dir=e"]):
        assert cli(*command, "--run_dir=bert_peak").code == 0
    assert contents("bert_peak") == before


@pytest.mark.slow
@pytest.mark.both_stacks
def test_an_interrupted_run_resumes_to_the_recorded_end():
    result = cli(*COMMANDS["interrupted"].split(), "--run_dir=interrupted")
    assert "Resuming from step 30 of 120" in result.err and result.code == 0, result.err
    assert_answers_as_recorded("interrupted", "resumed", tolerance=1e-3)  # Processors round differently.


def test_tuning_brings_it_to_the_present_format_with_the_same_scores():
    before = score_matrix(cli("predict", "--run_dir=bert_peak", "--data=texts.jsonl").rows)
    assert cli("tune", "--run_dir=bert_peak", "--objective=micro_f1", "--min_labels=2").json["min_labels"] == 2
    rows = cli("predict", "--run_dir=bert_peak", "--data=texts.jsonl").rows
    assert (score_matrix(rows) == before).all() and min(len(row["labels"]) for row in rows) == 2
    assert json.loads(Path("bert_peak/run.json").read_text())["format_version"] == 4
    assert not Path("bert_peak/thresholds.json").exists()


@pytest.mark.slow
def test_its_objective_is_kept_for_more_steps_though_its_rows_were_not_noted():
    result = cli(*COMMANDS["bert_peak"].split(), "--run_dir=bert_peak", "--max_steps=60")
    assert "Resuming from step 20" in result.err and "The 80 rows on which" in result.err
    model = RunFolder(Path("bert_peak")).published()
    assert model.is_tuned and (model.objective.options.target_precision, model.decision.min_labels) == (0.8, 1)


def test_its_thresholds_apply_with_their_windows_and_only_to_their_weights():
    path, run = Path("bert_peak/thresholds.json"), RunFolder(Path("bert_peak"))
    stored = json.loads(path.read_text())
    stored["thresholds"]["login"], stored["fitted"]["windows"] = 0.25, 3
    path.write_text(json.dumps(stored))
    assert (run.published().decision.thresholds, run.published().windows) == ((0.5, 0.25, 0.5), 3)
    path.write_text(json.dumps({**stored, "weights_step": 1}))
    result = cli("evaluate", "--run_dir=bert_peak")
    assert (result.json["threshold"], result.json["min_labels"]) == (0.5, 0) and "earlier weights" in result.err


def test_an_estimator_still_answers_in_its_matrix():
    estimator = CoreClassifier.load("estimator")
    assert estimator.classes_.tolist() == ["billing", "login", "delivery", "never"]
    assert estimator.predict(["refund my parcel now"]).tolist() == [[1, 0, 1, 0]]
