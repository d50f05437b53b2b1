"""Whole commands on two replicas, which they find by the code that finds two GPUs."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

from core_tf.compute import devices
from core_tf.compute.devices import Compute
from core_tf.compute.options import ComputeOptions
from core_tf.data.reading.reader import read_examples
from core_tf.errors import Hung
from core_tf.files import read_json
from experiments import preflight
from tests.support import (
    NO_DROPOUT,
    ROOT,
    TEXTS,
    TICKETS,
    cli,
    finish,
    fork,
    saved_step,
    score_matrix,
    start,
    start_workers,
    wait_until,
    write_jsonl,
    write_texts,
)

TWO = {"CORE_TF_CPU_REPLICAS": "2"}
PAPER = f"--flagfile={ROOT / 'experiments' / 'aapd.flags'}"


def succeeded(result):
    assert result.code == 0, result.err
    return result


def on_two_replicas(*arguments, **options):
    """Runs a command in this process, whose CPU conftest.py has divided in two."""
    with mock.patch.dict(os.environ, TWO):
        return succeeded(cli(*arguments, **options))


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    """Splits of odd sizes, which no number of replicas divides."""
    folder, rows = tmp_path_factory.mktemp("splits"), [row._asdict() for row in read_examples(TICKETS)]
    for split, part in (("train", rows[:61]), ("val", rows[61:72]), ("test", rows[72:85])):
        write_jsonl(folder / f"{split}.jsonl", [{"text": row["text"], "labels": row["labels"]} for row in part])
    return folder


def assert_scored_as_on_one_device_and_exported(run, data_dir):
    alone = cli("evaluate", f"--run_dir={run}", f"--data={data_dir / 'test.jsonl'}", "--threshold=0.5").json
    assert read_json(run / "reproduction.json")["ours"]["macro_auc"] == pytest.approx(alone["macro_auc"], abs=0.02)
    assert (run / "export" / "1" / "saved_model.pb").exists()


@pytest.mark.slow
def test_the_reproduction_scores_and_exports_with_the_hub_graph_and_with_the_v100s_flags(
    hub_folder, data_dir, tmp_path
):
    command = (PAPER, f"--data_dir={data_dir}", f"--encoder={hub_folder}", "--max_steps=2", "--batch_size=8")
    p40, v100, options = tmp_path / "p40", tmp_path / "v100", {"env": TWO, "module": "experiments.reproduce"}
    processes = {
        p40: start(*command, f"--run_dir={p40}", "--xla", **options),  # A new interpreter, as in `make reproduce-aapd`.
        v100: fork(*command, f"--run_dir={v100}", "--precision=float16", **options),
    }
    for run, result in {run: finish(process) for run, process in processes.items()}.items():
        assert "2 replicas" in succeeded(result).err and "Exported to" in result.out and "without XLA" not in result.err
        assert_scored_as_on_one_device_and_exported(run, data_dir)


@pytest.mark.slow
def test_preflight_rehearses_on_both_replicas(toy, data_dir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = on_two_replicas(PAPER, f"--data_dir={data_dir}", *toy, script=preflight)
    assert "2 replicas" in result.out and "an export all work" in result.out


@pytest.mark.slow
def test_a_killed_run_resumes_and_every_verb_answers_as_on_one_device(toy, tmp_path):
    folder = tmp_path / "run"
    run, data = f"--run_dir={folder}", f"--data={write_texts(tmp_path / 'new.jsonl', TEXTS[:3])}"
    train = ("train", f"--train={TICKETS}", run, *toy, "--max_steps=45", "--checkpoint_steps=3")
    train += ("--average_weights", "--blend_words", "--fit_threshold")
    process = fork(*train, env=TWO)
    wait_until(lambda: saved_step(folder) >= 3, process)
    process.kill()
    assert "2 replicas" in finish(process).err
    assert "Resuming from step" in succeeded(finish(fork(*train, env=TWO))).err

    tuned, evaluated = on_two_replicas("tune", run, "--per_label").json, on_two_replicas("evaluate", run).json
    assert tuned["held_out_test"]["after"].items() <= evaluated.items()
    assert evaluated["micro_f1"] == cli("evaluate", run).json["micro_f1"]

    predicted = finish(fork("predict", run, data, env=TWO)).rows  # It must divide the CPU before its first op.
    np.testing.assert_allclose(score_matrix(predicted), score_matrix(cli("predict", run, data).rows), atol=1e-5)
    explained = on_two_replicas("explain", run, data, "--json").rows
    assert len(predicted) == len(explained) == 3 and explained[0]["labels"]
    for row, explanation in zip(predicted, explained):
        scores = {name: each["score"] for name, each in explanation["labels"].items()}
        assert scores == pytest.approx({name: row["scores"][name] for name in scores}, abs=1e-5)

    on_two_replicas("report", run)
    assert "Worst mistakes" in (folder / "report.html").read_text(encoding="utf-8")
    assert on_two_replicas("export", run, f"--export_dir={tmp_path / 'out'}").out.strip() == str(tmp_path / "out" / "1")


@pytest.mark.slow
def test_each_family_of_systems_trains_and_validates_as_one_device_scores(toy, data_dir, tmp_path):
    words = ("--embedding_size=8", "--hidden_size=4", "--recurrent_layers=1", "--max_labels=3", "--max_steps=2")
    families = {
        "seq2set": words,
        "bert_labseq": (*toy, "--hidden_size=4", "--max_steps=2"),
        "bert_onelab": (*toy, "--max_steps=2", "--negative_share=0.3"),
        "cc": (),
    }
    val = data_dir / "val.jsonl"

    def train(name):
        command = ("train", f"--train={data_dir / 'train.jsonl'}", f"--val={val}", f"--model={name}", *families[name])
        return finish(fork(*command, f"--run_dir={tmp_path / name}", env=TWO))

    with ThreadPoolExecutor(2) as pool:  # Each spends most of its time on one core, tracing.
        results = {name: pool.submit(train, name) for name in families}
    for name in families:
        result = succeeded(results[name].result())
        rows = cli("predict", f"--run_dir={tmp_path / name}", f"--data={val}").rows
        truth = np.array([[label in example.labels for label in rows[0]["scores"]] for example in read_examples(val)])
        chances = np.where(truth, score_matrix(rows), 1 - score_matrix(rows))
        assert "2 replicas" in result.err
        assert result.json["best"]["val_loss"] == pytest.approx(-np.log(chances).sum(axis=1).mean(), rel=1e-3), name


@pytest.mark.slow
def test_two_workers_of_two_replicas_train_as_one_and_the_chief_scores_and_exports(toy, data_dir, tmp_path):
    run, flags = tmp_path / "run", (*toy, *NO_DROPOUT, "--max_steps=4", "--batch_size=15", "--blend_words")
    command = (PAPER, f"--data_dir={data_dir}", f"--run_dir={run}", *flags)
    chief, other = map(finish, start_workers(*command, env=TWO, module="experiments.reproduce"))
    assert (chief.code, other.code, other.out) == (0, 0, ""), chief.err + other.err
    assert "4 replicas" in chief.err and "Exported to" in chief.out
    assert_scored_as_on_one_device_and_exported(run, data_dir)

    files = (f"--train={data_dir / 'train.jsonl'}", f"--val={data_dir / 'val.jsonl'}")
    assert cli("train", PAPER, *files, f"--run_dir={tmp_path / 'alone'}", *flags).code == 0
    (together,), (alone,) = (read_json(folder / "history.json") for folder in (run, tmp_path / "alone"))
    assert together == pytest.approx(alone, rel=1e-3)


@pytest.fixture
def all_reduce(monkeypatch):
    """Calling this gives the probe of the replicas' all-reduce another outcome."""
    devices._able_to_sum.cache_clear()
    monkeypatch.setenv(*next(iter(TWO.items())))
    yield lambda probe: monkeypatch.setattr(devices, "_sum_of_ones", probe)
    devices._able_to_sum.cache_clear()


@pytest.mark.slow
def test_a_failing_all_reduce_gives_way_to_plain_copies(all_reduce, toy, tmp_path):
    all_reduce(mock.Mock(side_effect=tf.errors.InternalError(None, None, "NCCL: unhandled system error")))
    result = cli("train", f"--train={TICKETS}", f"--run_dir={tmp_path}", *toy, "--max_steps=2")
    assert result.json["best"] and "unhandled system error" in result.err and "2 replicas" in result.err


def test_an_all_reduce_that_sums_wrongly_is_not_used(all_reduce, caplog):
    working = Compute(ComputeOptions(), trains=True).strategy
    assert not caplog.text
    devices._able_to_sum.cache_clear()
    all_reduce(lambda strategy: {1.0, 2.0})
    assert Compute(ComputeOptions(), trains=True).strategy is not working and "sum is wrong" in caplog.text


def test_a_hang_is_ended_in_the_probe_and_in_a_step(all_reduce, monkeypatch):
    compute, never = Compute(ComputeOptions(), trains=True), threading.Event()
    devices._able_to_sum.cache_clear()
    all_reduce(lambda strategy: never.wait())
    for name in ("_SECONDS_FOR_A_PROBE", "_SECONDS_FOR_A_STEP"):
        monkeypatch.setattr(devices, name, 0.01)
    for hang in (lambda: Compute(ComputeOptions(), trains=True), lambda: compute.watched(never.wait)):
        with pytest.raises(Hung, match="NCCL_P2P_DISABLE=1"):
            hang()
    never.set()


@pytest.mark.parametrize("count", ["0", "two", "-1"])
def test_a_count_that_makes_no_sense_is_named(run_dir, monkeypatch, count):
    monkeypatch.setenv("CORE_TF_CPU_REPLICAS", count)
    assert cli("evaluate", f"--run_dir={run_dir}").refused_with(f"CORE_TF_CPU_REPLICAS={count} must be a number")
