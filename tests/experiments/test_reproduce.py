import json

import pytest
import tensorflow as tf

from core_tf import flags
from core_tf.cli import train
from core_tf.runs.folder import RunFolder
from experiments import paper, preflight, reproduce
from experiments.reproduction_report import training_hours
from tests.support import ROOT, SMALL, cli

RECIPE = f"--flagfile={ROOT / 'experiments' / 'aapd.flags'}"


def departures(*arguments):
    return paper.departures("aapd", flags.parse(arguments, train.RECIPE_OPTIONS))


@pytest.fixture
def data_dir(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for split in ("train", "val", "test"):
        (tmp_path / f"text_{split}").write_text(f"channel codes in {split}\nneural nets in {split}\n" * 2)
        (tmp_path / f"label_{split}").write_text("cs.IT math.IT\ncs.LG cs.NE\n" * 2)
    return tmp_path


@pytest.mark.parametrize("recipe", sorted((ROOT / "experiments").glob("*.flags")), ids=lambda path: path.name)
def test_only_the_papers_recipe_is_the_reproduction(recipe):
    assert bool(departures(f"--flagfile={recipe}")) == (recipe.name != "aapd.flags")


def test_what_departs_from_the_paper():
    assert departures(RECIPE, "--encoder=google-bert/bert-base-uncased", "--micro_batch_tokens=640", "--seed=2") == []
    assert departures(RECIPE, "--batch_size=8") == ["--batch_size is 8, not 32"]


def test_the_verdict():
    target = paper.reported("aapd", "CORE")["micro_f1"]
    assert paper.verdict(0.735, target, []).startswith("Reproduced")
    assert paper.verdict(0.7349, target, []).startswith("Not reproduced")
    assert paper.verdict(0.9, target, ["other data"]) == "This is not the reproduction: other data."


@pytest.mark.slow
def test_a_trial_runs_to_the_export_and_says_that_it_is_one(data_dir):
    result = cli(RECIPE, f"--data_dir={data_dir}", *SMALL, "--attention=conv2d", "--max_steps=2", script=reproduce)
    assert "| This run " in result.out and "0.7500" in result.out, result.err
    assert "not the reproduction: the data is not the official AAPD" in result.out
    (run,) = (data_dir / "runs").iterdir()
    assert run.name.startswith("aapd-trial-") and (run / "export" / "1" / "saved_model.pb").exists()
    page = (run / "reproduction.md").read_text()
    low, high = json.loads((run / "reproduction.json").read_text())["ours"]["micro_f1_interval"]
    expected = ("not the reproduction", "0.7500", f"{low:.4f} to {high:.4f}", "tensorflow 2.", "the CPU, float32")
    assert all(phrase in page for phrase in (*expected, "--attention=conv2d", "for 2 steps", "| kept |")), page
    assert str(run.name) in result.out.splitlines()[-1]


def test_the_hours_leave_out_the_pause_before_a_resume(tmp_path):
    run = RunFolder(tmp_path)
    run.tensorboard.mkdir()
    for start, hours in ((0, 2), (100_000, 0.5)):
        with tf.io.TFRecordWriter(str(run.tensorboard / f"events.out.tfevents.{start}")) as writer:
            for time in (start, start + 3600 * hours):
                writer.write(tf.compat.v1.Event(wall_time=time).SerializeToString())
    with (run.tensorboard / "events.out.tfevents.0").open("ab") as killed:
        killed.write(b"half a record")
    assert training_hours(run) == (2.5, 2)


@pytest.mark.slow
def test_preflight_estimates_the_whole_recipe_and_leaves_nothing(data_dir):
    before = set(data_dir.iterdir())
    result = cli(RECIPE, f"--data_dir={data_dir}", *SMALL, script=preflight)
    assert all(phrase in result.out for phrase in ("Devices: ", "Peak memory", "20 steps", "hours")), result.err
    assert set(data_dir.iterdir()) == before


def test_a_missing_split_is_named(data_dir):
    (data_dir / "text_test").unlink()
    assert cli(RECIPE, f"--data_dir={data_dir}", script=reproduce).refused_with("no text_test")
