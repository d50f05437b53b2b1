import json
import re
import subprocess
import tarfile

import pytest
import tensorflow as tf
import yaml

from core_tf import flags
from core_tf.cli import train
from core_tf.errors import UserError
from core_tf.export import saved_model
from core_tf.runs.folder import RunFolder
from experiments import paper, preflight, reproduce
from experiments.datasets import Dataset
from experiments.reproduction_report import describe_gains, training_hours
from tests.support import RELEASED, ROOT, cli, serving

TOY = str(RELEASED / "toy-bert")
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
    assert departures(RECIPE, "--patience=0") == [] != departures(RECIPE, "--patience=1")
    assert departures(RECIPE, "--batch_size=8") == ["--batch_size is 8, not 32"]


@pytest.mark.parametrize(
    ("dataset", "interval", "finding"),
    [
        ("aapd", (0.736, 0.766), r"holds the paper's CORE score \(0.750\) and not the paper's BERT score \(0.734\)"),
        ("aapd", (0.720, 0.749), r"holds the paper's BERT score \(0.734\) and not the paper's CORE"),
        ("aapd", (0.720, 0.7504), "holds both .* cannot tell CORE from BERT"),
        ("aapd", (0.751, 0.780), "holds neither .* above"),
        ("aapd", (0.700, 0.733), "holds neither .* below"),
        ("rcv1", (0.880, 0.881), "holds neither .* between"),
        ("rcv1", (0.8871, 0.8874), r"0.887 to 0.887, holds the paper's CORE score \(0.887\)"),
    ],
)
def test_the_verdict_says_which_of_the_papers_scores_the_interval_holds(dataset, interval, finding):
    assert re.search(finding, paper.verdict(dataset, sum(interval) / 2, interval, []))
    assert paper.verdict(dataset, 0.9, interval, ["other data"]) == "This is not the reproduction: other data."


@pytest.mark.parametrize(
    ("interval", "finding"),
    [((0.001, 0.02), "is ahead of"), ((-0.001, 0.02), "cannot be told from"), ((-0.02, -0.001), "is behind")],
)
def test_a_gain_counts_only_if_its_interval_leaves_out_zero(interval, finding):
    comparison = {"micro_f1": 0.73, "difference": sum(interval) / 2, "interval": interval}
    assert f"{finding} `bert`" in describe_gains(Dataset("aapd", "AAPD", {}, []), {"bert": comparison})


@pytest.fixture
def hub(tmp_path_factory, monkeypatch):
    """A local server plays the Hub, whose archive is missing until `bring_back`. A toy plays Hugging Face's copy."""
    folder = tmp_path_factory.mktemp("served")
    monkeypatch.setenv("TFHUB_CACHE_DIR", str(folder / "cache"))
    monkeypatch.setattr(paper, "HUGGING_FACE_BERT_BASE", TOY)
    monkeypatch.setattr(paper, "SAME_WEIGHTS", {TOY})
    with serving(folder) as address:
        monkeypatch.setattr(paper, "HUB_BERT_BASE", f"{address}/bert")
        yield folder / "bert"


def bring_back(hub):
    with tarfile.open(hub, "w") as archive:
        archive.addfile(tarfile.TarInfo("saved_model.pb"))


def test_only_a_lone_machine_that_cannot_reach_the_hub_turns_to_hugging_face(hub, monkeypatch):
    values = {"encoder": paper.HUB_BERT_BASE}
    assert reproduce.with_reachable_encoder(values) == {"encoder": TOY}
    assert reproduce.with_reachable_encoder({"encoder": "another"}) == {"encoder": "another"}
    with monkeypatch.context() as patch, pytest.raises(UserError, match="ENCODER="):
        patch.setenv("TF_CONFIG", "{}")
        reproduce.with_reachable_encoder(values)
    bring_back(hub)
    assert reproduce.with_reachable_encoder(values) == values


@pytest.mark.slow
def test_a_trial_without_the_hub_runs_with_its_controls_to_the_export_and_resumes(data_dir, hub, monkeypatch):
    command = (RECIPE, f"--data_dir={data_dir}", f"--encoder={paper.HUB_BERT_BASE}", "--attention=conv2d")
    command += ("--max_length=24", "--batch_size=4", "--max_steps=2")
    result = cli(*command, "--controls", script=reproduce)
    assert all(phrase in result.out for phrase in ("| This run ", "0.7500", "0.7340", "`bert_mean`")), result.err
    assert "not the reproduction: the data is not the official AAPD" in result.out
    assert "Hub cannot be reached" in result.err and "does not use" not in result.err
    (run,) = (data_dir / "runs").iterdir()
    assert run.name.startswith("aapd-trial-") and (run / "export" / "1" / "saved_model.pb").exists()
    assert str(run.name) in result.out.splitlines()[-1]

    page, record = (run / "reproduction.md").read_text(), json.loads((run / "reproduction.json").read_text())
    low, high = record["ours"]["micro_f1_interval"]
    expected = ("not the reproduction", "0.7500", f"{low:.4f} to {high:.4f}", "tensorflow 2.", "the CPU, float32")
    expected += ("--attention=conv2d", "for 2 steps", "| kept |", "from Hugging Face")
    assert all(phrase in page for phrase in expected), page
    for name in ("bert", "bert_mean"):
        control, comparison = RunFolder(run / "controls" / name), record["controls"][name]
        assert (control.settings.model.model, control.settings.training) == (name, RunFolder(run).settings.training)
        assert (
            comparison["run"].endswith(name) and f"`{name}`**, whose micro-F1 is {comparison['micro_f1']:.4f}" in page
        )

    bring_back(hub)
    monkeypatch.setattr(saved_model, "export", lambda *_: "nowhere")
    again = cli(*command, script=reproduce)
    assert again.code == 0 and "from Hugging Face, and keeps it" in again.err, again.err
    assert (run / "reproduction.md").read_text() == page


def test_one_make_target_runs_the_controls():
    commands = subprocess.check_output(["make", "--dry-run", "reproduce-gain", "DATASET=rcv1"], cwd=ROOT, text=True)
    assert re.search("experiments.reproduce --dataset=rcv1 .* --controls", commands)


def test_the_citation_credits_the_paper():
    cited = yaml.safe_load((ROOT / "CITATION.cff").read_text())["preferred-citation"]
    assert cited["title"].startswith("Correlation-Guided Representation") and cited["year"] == 2021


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
def test_preflight_estimates_the_whole_recipe_and_leaves_nothing(data_dir, hub):
    before = set(data_dir.iterdir())
    result = cli(
        RECIPE, f"--data_dir={data_dir}", f"--encoder={paper.HUB_BERT_BASE}", "--max_length=24", script=preflight
    )
    assert "Hub cannot be reached" in result.err and "after about 12 epochs" in result.out
    assert all(phrase in result.out for phrase in ("Devices: ", "Peak memory", "20 steps", "hours")), result.err
    assert set(data_dir.iterdir()) == before


def test_a_missing_split_is_named(data_dir):
    (data_dir / "text_test").unlink()
    assert cli(RECIPE, f"--data_dir={data_dir}", script=reproduce).refused_with("no text_test")
