"""Few rows, or none: labels in words, out-of-fold scores, and the verbs on such a run."""

import json
import shutil

import numpy as np
import pytest

from core_tf.data.reading.reader import read_examples
from core_tf.errors import Stopped
from core_tf.runs import tensors
from core_tf.runs.folder import RunFolder
from core_tf.runs.validation import OutOfFold
from core_tf.training.fit.step import TrainStep
from tests.support import TICKETS, TINY, cli, write_jsonl, write_texts

QUICK = ("--recipe=english", f"--encoder={TINY}", "--learning_rate=1e-3", "--folds=2")


def tickets(path, first, last):
    return write_jsonl(path, [{"text": row.text, "labels": row.labels} for row in read_examples(TICKETS)[first:last]])


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    folder = tmp_path_factory.mktemp("few")
    (folder / "labels.json").write_text('{"weather": "rain, snow and storms"}')
    files = f"--train={tickets(folder / 'rows.jsonl', 0, 60)}", f"--labels={folder / 'labels.json'}"
    command = ("train", *QUICK, *files, "--max_steps=30")
    result = cli(*command, f"--run_dir={folder / 'run'}")
    assert result.code == 0, result.err
    return command, result, folder / "run"


@pytest.fixture
def run(few, tmp_path):
    return shutil.copytree(few[2], tmp_path / "run")


@pytest.mark.slow
@pytest.mark.both_stacks
def test_all_rows_train_and_the_estimate_is_what_evaluate_gives(few):
    _, result, run = few
    best, evaluated = result.json["best"], cli("evaluate", f"--run_dir={run}")
    summary = evaluated.json
    assert RunFolder(run).manifest.data["train"]["rows"] == best["out_of_fold"]["rows"] == summary["rows"] == 60
    assert summary["fitted_rows"] == 60 and summary["cross_fitted"]
    low, high = summary["micro_f1_interval"]
    assert f"about {summary['micro_f1']:.3f} (95% interval {low:.3f} to {high:.3f})" in result.err
    assert "out-of-fold" in evaluated.err and "out-of-fold" in summary["source"] and "trained_rows" not in summary

    seen = cli("evaluate", f"--run_dir={run}", f"--data={run.parent / 'rows.jsonl'}").json
    assert seen["trained_rows"] == 60 and seen["micro_f1"] > summary["micro_f1"] + 0.1


@pytest.mark.slow
@pytest.mark.both_stacks
def test_a_label_without_a_row_is_still_given(few, tmp_path):
    data = write_texts(tmp_path / "new.jsonl", ["snow and rain, storms", "I was charged twice, please refund me"])
    first, second = cli("predict", f"--run_dir={few[2]}", f"--data={data}").rows
    assert "weather" in first["labels"] and "weather" not in second["labels"]


@pytest.mark.slow
@pytest.mark.both_stacks
def test_explanations_stay_exact(few):
    from core_tf.inference.run_predictor import RunPredictor

    explanation, _ = RunPredictor(RunFolder(few[2])).explain("The refund for my parcel never came")
    assert explanation.is_exact
    for evidence in explanation.evidence:
        assert evidence.bias + evidence.weights.sum() == pytest.approx(evidence.logit, abs=1e-4)


@pytest.mark.slow
@pytest.mark.both_stacks
def test_report_and_tune_use_the_out_of_fold_scores(run):
    before = cli("evaluate", f"--run_dir={run}").json
    assert cli("report", f"--run_dir={run}").code == 0
    page = (run / "report.html").read_text(encoding="utf-8")
    assert "out-of-fold" in page and f"{before['micro_f1']:.3f}" in page and "No words are shaded" in page
    tuned = cli("tune", f"--run_dir={run}", "--objective=macro_f1")
    assert tuned.json["fitted_on"]["before"]["micro_f1"] == before["micro_f1"] and "trained on" not in tuned.err
    assert cli("evaluate", f"--run_dir={run}").json["macro_f1"] == tuned.json["cross_fitted"]["after"]["macro_f1"]
    assert cli("tune", f"--run_dir={run}", "--windows=2").refused_with("one window", "--data")


@pytest.mark.slow
@pytest.mark.both_stacks
def test_other_labels_or_descriptions_are_another_run(few, run, tmp_path):
    assert "already finished" in cli(*few[0], f"--run_dir={run}").err
    for content, phrase in (('{"weather": "sun"}', "descriptions differ"), ('{"sport": ""}', "labels differ")):
        (tmp_path / "labels.json").write_text(content)
        command = [flag for flag in few[0] if not flag.startswith("--labels=")]
        assert cli(*command, f"--run_dir={run}", f"--labels={tmp_path / 'labels.json'}").refused_with(phrase)


@pytest.mark.slow
def test_random_labels_get_the_estimate_of_chance(tmp_path):
    """A fold's fit that kept anything of another's training would score far higher."""
    random = np.random.default_rng(0)
    rows = [{"text": row.text, "labels": [f"label_{random.integers(4)}"]} for row in read_examples(TICKETS)[:60]]
    data, run = write_jsonl(tmp_path / "rows.jsonl", rows), f"--run_dir={tmp_path / 'run'}"
    result = cli("train", *QUICK, f"--train={data}", run, "--folds=3", "--max_steps=50", "--learning_rate=5e-4")
    assert "0 of the 4 labels start from their words" in result.err
    assert (
        cli("evaluate", run).json["macro_auc"] < 0.65 < 0.9 < cli("evaluate", run, f"--data={data}").json["macro_auc"]
    )


@pytest.mark.slow
def test_a_stopped_run_resumes_without_its_folds_and_a_longer_one_starts_again(few, tmp_path, monkeypatch):
    run, take_step = tmp_path / "run", TrainStep.take

    def stopping(self, parts, step, between):
        if step.number == 7 and any(len(OutOfFold.read(path).rows) for path in run.glob("held_out/scores-*")):
            raise Stopped(15)
        return take_step(self, parts, step, between)

    with monkeypatch.context() as patch:
        patch.setattr(TrainStep, "take", stopping)
        assert cli(*few[0], f"--run_dir={run}").code == 143
    resumed = cli(*few[0], f"--run_dir={run}")
    assert "Resuming from step 7" in resumed.err and "left out at first" not in resumed.err
    whole, broken = (tensors.read_values(folder / "best.safetensors") for folder in (few[2], run))
    for name in whole:
        np.testing.assert_allclose(broken[name], whole[name], atol=1e-3)

    longer = cli(*few[0], f"--run_dir={run}", "--max_steps=32")
    assert "starts from the beginning" in longer.err and "30 and 30 rows are left out" in longer.err
    assert longer.json["best"]["out_of_fold"]["rows"] == cli("evaluate", f"--run_dir={run}").json["rows"] == 60


@pytest.mark.slow
def test_the_next_round_estimates_on_new_rows_only_and_keeps_the_objective(run, tmp_path):
    assert cli("tune", f"--run_dir={run}", "--objective=macro_f1").code == 0
    more, later = tickets(tmp_path / "more.jsonl", 0, 80), tmp_path / "later"
    result = cli("train", *QUICK, f"--train={more}", f"--run_dir={later}", f"--init_from={run}", "--max_steps=4")
    assert result.json["best"]["out_of_fold"]["rows"] == 20 and "on the out-of-fold scores of 20 rows" in result.err
    assert RunFolder(later).published().is_tuned


@pytest.mark.slow
def test_cores_label_tokens_start_from_their_names(tmp_path, vocabulary):
    flags = ("--model=core", f"--encoder={TINY}", "--max_length=48", "--max_steps=1", "--learning_rate=1e-12")
    assert cli("train", f"--train={TICKETS}", f"--run_dir={tmp_path}", *flags, "--label_words").code == 0
    run = RunFolder(tmp_path)
    table = tensors.read_values(run.best_weights)["word_embeddings/embeddings"]
    token = vocabulary.unused_ids()[run.manifest.labels.index("shipping")]
    np.testing.assert_allclose(table[token], table[list(vocabulary.tokens).index("shipping")], atol=1e-5)


@pytest.mark.parametrize(
    ("flags", "phrase"),
    [
        (("--model=core",), "--recipe=english"),
        (("--recipe=english", "--nolabel_words"), "--label_words"),
        (("--recipe=english", f"--val={TICKETS}"), "tune --data"),
        (("--recipe=english", "--folds=1"), "--folds=1"),
    ],
)
def test_what_cannot_work_from_words_alone_is_refused(tmp_path, flags, phrase):
    (tmp_path / "labels.json").write_text(json.dumps(["billing", "login"]))
    command = ("train", f"--labels={tmp_path / 'labels.json'}", f"--run_dir={tmp_path / 'run'}")
    assert cli(*command, *flags).refused_with(phrase) and not (tmp_path / "run").exists()


@pytest.mark.slow
def test_untagged_texts_move_the_rule_of_names_alone(tmp_path):
    def biases(name, *flags):
        labels = f"--labels={TICKETS.with_name('labels.json')}"
        result = cli("train", "--recipe=english", f"--encoder={TINY}", labels, f"--run_dir={tmp_path / name}", *flags)
        assert result.code == 0, result.err
        return tensors.read_values(RunFolder(tmp_path / name).best_weights)["head/classifier/bias"]

    assert np.abs(biases("names") - biases("texts", f"--untagged_data={TICKETS}")).max() > 0.1


@pytest.mark.slow
def test_minutes_cut_the_steps_and_the_run_ends_finished_and_stays_so(toy_bert, tmp_path):
    command = "train", "--recipe=english", f"--encoder={toy_bert}", f"--train={TICKETS}", "--minutes=0.01"
    first, again = (cli(*command, f"--run_dir={tmp_path}") for _ in range(2))
    assert first.json["best"]["step"] == 8 and RunFolder(tmp_path).published().calibration
    assert "already finished" in again.err and again.json == first.json
