"""What users stored with release 7377af7 still opens, answers as it did, and resumes."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.support import RELEASED, cli, score_matrix

VERSION_3 = RELEASED.with_name("version_3")
COMMANDS = json.loads((VERSION_3 / "commands.json").read_text())


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(VERSION_3, tmp_path / "released"))


def recorded(name):
    return [json.loads(line) for line in Path(f"{name}.predictions.jsonl").read_text().splitlines()]


def assert_as_recorded(rows, recording, tolerance=1e-5):
    expected = recorded(recording)
    assert [{**row, "scores": list(row["scores"])} for row in rows] == [
        {**row, "scores": list(row["scores"])} for row in expected
    ]
    np.testing.assert_allclose(
        *(np.hstack([score_matrix([row]) for row in each]) for each in (rows, expected)), atol=tolerance
    )


def answers(model_flag):
    return cli("predict", model_flag, "--data=texts.jsonl").rows


@pytest.mark.parametrize("run", ["shortlist", "tree", "student", "layers_student", "few_rows"])
def test_a_run_gives_the_recorded_answers(run):
    assert_as_recorded(answers(f"--run_dir={run}"), run)


@pytest.mark.parametrize("run", ["shortlist", "tree", "student", "layers_student"])
def test_an_export_gives_the_recorded_answers(run):
    tolerance = 5e-3 if run == "student" else 1e-5  # Processors round int8 differently.
    assert_as_recorded(answers(f"--model_dir={run}.onnx"), f"{run}.onnx", tolerance)


@pytest.mark.parametrize("name", ["estimator", "tagger"])
def test_a_pickle_gives_the_recorded_answers(name):
    texts = [json.loads(line)["text"] for line in Path("texts.jsonl").read_text().splitlines()]
    assert_as_recorded(pickle.loads(Path(f"{name}.pickle").read_bytes()).tag(texts), name)


@pytest.mark.slow
@pytest.mark.parametrize("run", ["interrupted", "interrupted_few_rows"])
@pytest.mark.usefixtures("never_words_alone")
def test_an_interrupted_run_resumes_to_the_recorded_end(run):
    result = cli(*COMMANDS[run].split(), f"--run_dir={run}")
    assert "Resuming from step 30 of" in result.err and result.code == 0, result.err
    assert_as_recorded(answers(f"--run_dir={run}"), f"{run}.resumed", tolerance=0.01)  # Processors round differently.


@pytest.mark.parametrize("run", ["shortlist", "tree", "few_rows"])
def test_the_command_of_a_finished_run_leaves_its_model_alone(run):
    before = Path(run, "best.safetensors").read_bytes()
    assert "already finished" in cli(*COMMANDS[run].split(), f"--run_dir={run}").err
    assert Path(run, "best.safetensors").read_bytes() == before
