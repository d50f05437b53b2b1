"""Run folders that the other stack makes open here. CORE_TF_OTHER_PYTHON names its interpreter, as .ci/run does."""

import json
import os
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

from tests.support import ROOT, cli, score_matrix

OTHER_PYTHON = os.environ.get("CORE_TF_OTHER_PYTHON")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not OTHER_PYTHON, reason="CORE_TF_OTHER_PYTHON is not set.")]

TOYS = Path(__file__).parent / "released" / "version_1"
BERT = "--encoder=toy-bert --max_length=24 --batch_size=16 --learning_rate=3e-3 --max_steps=20 --validation_steps=10"
RUNS = {
    "core": f"{BERT} --average_weights",
    "bert_peak": f"{BERT} --blend_words --fit_threshold",
    "bert_labseq": f"{BERT} --hidden_size=4",
    "sgm": "--embedding_size=8 --hidden_size=4 --recurrent_layers=1 --learning_rate=0.03 --max_steps=20",
}
# Without the command line's settings, as in a user's own program. That also shows that the library needs none of them.
PROGRAM = """
import json, os, sys
from tests.support import cli

answers = [cli(*command) for command in json.loads(sys.argv[1])]
assert not any(answer.code for answer in answers), answers
assert not {"TF_USE_LEGACY_KERAS", "TF_ENABLE_ONEDNN_OPTS", "TF_CPP_MIN_LOG_LEVEL"} & set(os.environ)
print(json.dumps([answer.rows for answer in answers[1::2]]))
"""


def train(model):
    return ["train", "--train=rows.jsonl", f"--model={model}", f"--run_dir={model}", *RUNS[model].split()]


def predict(model):
    return ["predict", f"--run_dir={model}", "--data=texts.jsonl"]


@pytest.fixture(scope="module")
def made_there(tmp_path_factory):
    """The folder of the other stack's runs, and its answers for each."""
    folder = tmp_path_factory.mktemp("other_stack")
    shutil.copytree(TOYS / "toy-bert", folder / "toy-bert")
    for name in ("rows.jsonl", "texts.jsonl"):
        shutil.copy(TOYS / name, folder)
    commands = json.dumps([command(model) for model in RUNS for command in (train, predict)])
    variables = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    done = subprocess.run(
        [OTHER_PYTHON, "-c", PROGRAM, commands],
        cwd=folder,
        env=variables | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return folder, dict(zip(RUNS, json.loads(done.stdout)))


@pytest.mark.parametrize("model", RUNS)
def test_it_gives_the_same_answers(made_there, monkeypatch, model):
    folder, expected = made_there
    monkeypatch.chdir(folder)
    assert json.loads(Path(model, "run.json").read_text())["packages"]["tensorflow"] != version("tensorflow")
    rows = cli(*predict(model)).rows
    assert [row["labels"] for row in rows] == [row["labels"] for row in expected[model]]
    np.testing.assert_allclose(score_matrix(rows), score_matrix(expected[model]), atol=1e-5)


def test_its_training_carries_on(made_there, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(made_there[0], tmp_path / "copy"))
    result = cli(*train("core"), "--max_steps=22")
    assert result.code == 0 and "Resuming from step 20 of 22" in result.err, result.err
