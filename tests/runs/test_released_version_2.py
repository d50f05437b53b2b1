"""What users stored with release e9b25d8 still opens, answers as it did, and resumes."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support import RELEASED, cli, score_matrix

VERSION_2 = RELEASED.with_name("version_2")
COMMANDS = json.loads((VERSION_2 / "commands.json").read_text())


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(VERSION_2, tmp_path / "released"))


def read_lines(name):
    return [json.loads(line) for line in Path(name).read_text().splitlines()]


def assert_answers_as_recorded(model_flag, recording, tolerance=1e-5):
    expected, rows = read_lines(f"{recording}.predictions.jsonl"), cli("predict", model_flag, "--data=texts.jsonl").rows
    assert [row["labels"] for row in rows] == [row["labels"] for row in expected]
    np.testing.assert_allclose(score_matrix(rows), score_matrix(expected), atol=tolerance)


@pytest.mark.parametrize("run", ["few_rows", "windows", "sentencepiece"])
def test_a_run_gives_the_recorded_answers(run):
    assert_answers_as_recorded(f"--run_dir={run}", run)


def test_the_int8_export_gives_the_recorded_answers():
    assert_answers_as_recorded("--model_dir=onnx", "onnx", tolerance=5e-3)  # Processors round int8 differently.


def test_the_pickled_estimator_gives_the_recorded_answers():
    estimator, expected = pickle.loads(Path("estimator.pickle").read_bytes()), read_lines("estimator.predictions.jsonl")
    texts = [row["text"] for row in read_lines("texts.jsonl")]
    assert estimator.predict(texts) == [row["labels"] for row in expected]
    np.testing.assert_allclose(estimator.predict_proba(texts), score_matrix(expected), atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(("run", "steps"), [("interrupted", 400), ("interrupted_few_rows", 110)])
@pytest.mark.usefixtures("never_words_alone")
def test_an_interrupted_run_resumes_on_its_own_plan(run, steps):
    """Its command gives `--epochs=1`, which that release let the recipe's `--min_steps` outweigh."""
    result = cli(*COMMANDS[run].split(), f"--run_dir={run}")
    assert f"Resuming from step 30 of {steps}" in result.err and result.code == 0, result.err
    assert_answers_as_recorded(f"--run_dir={run}", f"{run}.resumed", tolerance=0.01)  # Processors round differently.
