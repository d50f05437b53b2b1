"""Run folders that released versions made still open, answer as they did, and resume."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from core_tf import CoreClassifier
from tests.support import cli, score_matrix

RELEASED = Path(__file__).parent / "released" / "version_1"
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


def test_verbs_that_only_read_leave_it_as_it_is():
    before = contents("bert_peak")
    for command in (["evaluate"], ["explain", "--text=refund"], ["report", "--output=r"], ["export", "--export_dir=e"]):
        assert cli(*command, "--run_dir=bert_peak").code == 0
    assert contents("bert_peak") == before


def test_an_interrupted_run_resumes_to_the_recorded_end():
    result = cli(*COMMANDS["interrupted"].split(), "--run_dir=interrupted")
    assert "Resuming from step 30 of 120" in result.err and result.code == 0, result.err
    assert_answers_as_recorded("interrupted", "resumed", tolerance=1e-3)  # Processors round differently.


def test_an_estimator_still_answers_in_its_matrix():
    estimator = CoreClassifier.load("estimator")
    assert estimator.classes_.tolist() == ["billing", "login", "delivery", "never"]
    assert estimator.predict(["refund my parcel now"]).tolist() == [[1, 0, 1, 0]]
