"""Weights, blend, rule, windows and columns change together, and what the user tuned for is never lost."""

import csv
import dataclasses
from pathlib import Path
from unittest import mock

import pytest

from core_tf.errors import Stopped, UserError
from core_tf.inference.run_predictor import RunPredictor
from core_tf.runs.folder import RunFolder
from core_tf.runs.validation import BlendRecord
from core_tf.training import pipeline
from core_tf.training.finish import tuning
from tests.support import cli, write_texts
from tests.training.arrays import rows, write_rows


@pytest.fixture
def run(on_arrays):
    with open("rows.csv", "w") as file:
        cells = ([f"my {row.text} is still open", "|".join(row.labels)] for row in rows(range(400)))
        csv.writer(file).writerows([["Anliegen", "Rubrik"], *cells])
    run = RunFolder(Path("run"))
    train(run)
    return run


@pytest.fixture
def other_rows(run):
    return write_rows(Path("other.jsonl").resolve(), range(400, 700))


def verb(name, run, *flags):
    return cli(name, f"--run_dir={run.path}", *flags)


def train(run, *flags, data="rows.csv"):
    result = verb("train", run, f"--train={data}", "--untagged=keep", *flags)
    assert result.code == 0, result.err
    return result


def precision(run, data):
    return verb("evaluate", run, f"--data={data}").json["micro_precision"]


def test_the_objective_outlasts_more_epochs_init_from_and_its_rows(run, other_rows):
    assert verb("tune", run, f"--data={other_rows}", "--target_precision=0.9", "--per_label").code == 0
    before = run.published()
    assert f"--target_precision=0.9 --per_label, on the rows of {other_rows}" in train(run, "--epochs=2").err
    assert run.published().validation != before.validation and precision(run, other_rows) >= 0.9
    assert verb("evaluate", run, f"--data={other_rows}", "--threshold=0.5").json["micro_precision"] < precision(
        run, other_rows
    )

    other_rows.unlink()
    successor = RunFolder(Path("successor"))
    result = train(successor, f"--init_from={run.path}", f"--val={write_rows(Path('val.jsonl'), range(700, 1000))}")
    assert "The 300 rows on which --target_precision=0.9 --per_label was tuned are gone" in result.err
    assert precision(successor, successor.held_out_file("val.jsonl")) >= 0.9 and successor.published().is_tuned


def test_worse_weights_are_not_published(run):
    before = run.best_weights.read_bytes()
    train(run, "--epochs=8")
    assert run.best_weights.read_bytes() == before


def test_better_weights_wait_if_the_earlier_model_is_better_with_its_blend(run):
    model, weights = run.open_model()
    validation = dataclasses.replace(model.validation, blend=BlendRecord(1.0, 1.0, val_micro_f1=1.0))
    run.publish(dataclasses.replace(model, validation=validation), weights)
    before = run.published()
    assert "The earlier model stays" in train(run, "--epochs=2").err
    assert run.published() == before and not run.candidate.exists()


def test_a_continued_run_publishes_nothing_until_it_has_finished(run, monkeypatch):
    assert verb("tune", run, "--objective=macro_f1").code == 0
    before = run.best_weights.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "finish", mock.Mock(side_effect=Stopped(15)))
        assert verb("train", run, "--train=rows.csv", "--epochs=2").code == 143
    assert run.candidate.exists() and run.best_weights.read_bytes() == before
    assert train(run, "--epochs=2").json["best"]["step"] == 2
    assert run.published().is_tuned and not run.candidate.exists()


def test_new_weights_that_cannot_meet_the_objective_are_not_published(run, monkeypatch):
    assert verb("tune", run, "--objective=macro_f1").code == 0
    before = run.best_weights.read_bytes()
    monkeypatch.setattr(tuning, "fit_rule", mock.Mock(side_effect=UserError("No threshold reaches it.")))
    messages = train(run, "--epochs=2").err
    assert "No threshold reaches it." in messages and "The earlier model stays" in messages
    assert run.best_weights.read_bytes() == before


def test_the_rule_comes_with_its_windows_and_other_windows_draw_a_warning(run):
    data = f"--data={write_texts(Path('long.jsonl'), [' '.join(map(str, range(100, 121)))])}"
    one, four = verb("predict", run, data), verb("predict", run, data, "--windows=4")
    assert "thresholds are for --windows=1" in four.err and "thresholds are for" not in one.err
    assert verb("tune", run, "--windows=4").code == 0
    assert verb("predict", run, data).rows[0]["scores"] == four.rows[0]["scores"] != one.rows[0]["scores"]
    assert "thresholds are for --windows=4" in verb("predict", run, data, "--windows=1").err


def test_a_later_file_is_read_by_the_columns_that_training_chose(run):
    header, *lines = Path("rows.csv").read_text().splitlines()
    Path("wider.csv").write_text("\n".join([f"{header},text", *(f"{line},sent from phone 7" for line in lines)]))
    assert verb("evaluate", run, "--data=wider.csv").json == verb("evaluate", run, "--data=rows.csv").json


def test_a_predictor_keeps_the_model_that_it_opened(run):
    early, texts = RunPredictor(run), ["ticket 7"]
    expected = RunPredictor(run).predict(texts).scores
    train(run, "--epochs=2")
    assert (early.predict(texts).scores == expected).all()
    assert (RunPredictor(run).predict(texts).scores != expected).all()


def test_tune_does_not_run_beside_train(run):
    with run.claimed():
        assert verb("tune", run).refused_with("Another process is training or tuning")


def test_rows_that_were_trained_on_are_counted_also_through_init_from(run, other_rows):
    assert "trained_rows" not in verb("evaluate", run).json
    assert verb("evaluate", run, "--data=rows.csv").json["trained_rows"] == 320
    assert "320 of the 400 rows were trained on (320 by this run)" in verb("tune", run, "--data=rows.csv").err
    successor = RunFolder(Path("successor"))
    assert "without 320 that are training" in train(successor, f"--init_from={run.path}", data=other_rows).err
    assert "320 by a run that it started from" in verb("evaluate", successor, "--data=rows.csv").err
    assert b"ticket" not in successor.trained_rows_file.read_bytes()


def test_a_run_that_was_stopped_while_finishing_says_so_and_is_not_exported(run, monkeypatch):
    run = RunFolder(Path("calibrated"))
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "finish", mock.Mock(side_effect=Stopped(15)))
        assert verb("train", run, "--train=rows.csv", "--untagged=keep", "--calibrate").code == 143
    assert "is unfinished" in verb("predict", run, "--data=rows.csv").err
    for form in ("onnx", "saved_model"):
        assert verb("export", run, "--export_dir=out", f"--to={form}").refused_with("is unfinished", "repeat its")
    train(run, "--calibrate")
    assert "unfinished" not in verb("predict", run, "--data=rows.csv").err
