"""Students: what they take from a teacher, what the teacher scores, and that they are ordinary runs."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from scipy import sparse

from core_tf import CoreClassifier, Tagger
from core_tf.answers.predictor import Scores
from core_tf.data.reading.reader import read_examples
from core_tf.runs.folder import RunFolder
from core_tf.runs.settings import TrainingOptions
from core_tf.training.students.encoder import student_table
from core_tf.training.students.transfer_set import similar_tokens, transfer_set
from tests.support import RELEASED, TEXTS, TICKETS, cli, score_matrix, write_jsonl, write_texts

ROWS = read_examples(TICKETS)


@pytest.mark.parametrize("has_shortlist", [False, True])
def test_each_target_is_the_teachers_score_of_exactly_that_text(has_shortlist):
    def of_text(ids):
        return np.array([ids.sum() % 97 / 97, len(ids) / 100, 1e-5], np.float32)

    def scores(ids):
        dense = np.array(list(map(of_text, ids)))
        return Scores(dense[:, ::-1], shortlist=np.tile([2, 1, 0], (len(ids), 1))) if has_shortlist else Scores(dense)

    random = np.random.default_rng(0)
    real = [random.integers(1000, size=length) for length in (0, 1, *random.integers(60, size=30))]
    network = SimpleNamespace(encoder=SimpleNamespace(word_table=tf.constant(random.normal(size=(1000, 8)))))
    teacher, columns = SimpleNamespace(scores=scores, labels="abc", network=network), np.array([1, 2, 0])
    options = TrainingOptions(made_up_texts=5000, crop=48)
    ids, targets = transfer_set(real, teacher, columns, options)
    np.testing.assert_allclose(targets.to_array(), np.array(list(map(of_text, ids)))[:, columns], atol=2e-5)
    assert len(ids) == 5032 and max(map(len, ids[32:])) == 48 and targets.matrix[:, 1].nnz == 0
    assert all(map(np.array_equal, ids, real)) and len({own.tobytes() for own in ids}) > 4500
    assert all(map(np.array_equal, ids, transfer_set(real, teacher, columns, options).ids))  # For a resumed run.
    # The real texts are cut to what the encoders read, which may be less than a crop.
    assert max(map(len, transfer_set([np.arange(7)], teacher, columns, options).ids)) == 7


def test_a_token_is_swapped_only_for_those_of_its_own_kind():
    random = np.random.default_rng(0)
    kinds = np.arange(400) % 10
    table = (np.eye(10)[kinds] + random.normal(0, 0.01, (400, 10))) * random.uniform(0.1, 10, (400, 1))
    assert (kinds[similar_tokens(table, [np.arange(400)])] == kinds[:, None]).all()


@pytest.mark.parametrize(("labels", "width"), [(1, 16), (6, 16), (6, 256), (1, 1)])
def test_the_table_tells_the_teachers_score_of_every_token(labels, width):
    random = np.random.default_rng(0)
    scores = random.random((300, labels))
    table = student_table(random.normal(size=(300, 20)), sparse.csr_matrix(scores), width)
    assert table.shape[1] == min(width, labels + 20) and np.isfinite(table).all()
    np.testing.assert_allclose(
        table @ np.linalg.lstsq(table, scores, rcond=None)[0] + scores.mean(0), scores, atol=1e-5
    )


def planned(teacher, folder, *flags):
    return cli("train", "--dry_run", "--recipe=fast", f"--teacher={teacher}", f"--run_dir={folder / 'run'}", *flags)


def test_it_takes_the_labels_and_the_held_out_rows_and_trains_on_none_of_those(run_dir, tmp_path):
    teacher, whole = RunFolder(run_dir), planned(run_dir, tmp_path, f"--train={TICKETS}").json
    assert whole["labels"] == teacher.labels.counts and whole["settings"]["max_length"]["source"] == "--teacher"
    assert whole["rows"] == {split: data["rows"] for split, data in teacher.manifest.data.items()}

    untagged = write_texts(tmp_path / "untagged.jsonl", [row.text.upper() for row in ROWS])
    flags = f"--untagged_data={untagged}", "--made_up_texts=0", "--batch_size=1", "--epochs=1"
    alone = planned(run_dir, tmp_path, *flags).json
    assert alone["steps"] == whole["rows"]["train"] and alone["labels"].keys() == whole["labels"].keys()


def test_rows_that_the_teacher_trained_on_never_grade_it(run_dir, tmp_path):
    rows = [{"text": row.text, "labels": [*map(str.title, row.labels), "other"]} for row in ROWS]
    file = write_jsonl(tmp_path / "all.jsonl", rows)
    result, data = planned(run_dir, tmp_path, f"--train={file}", f"--val={file}"), RunFolder(run_dir).manifest.data
    assert result.json["rows"]["val"] == len(ROWS) - data["train"]["rows"] and "teacher trained on them" in result.err
    assert "other" not in result.json["labels"] and "does not know 'other' of" in result.err
    assert result.json["labels"] == RunFolder(run_dir).labels.counts  # Other spellings are the teacher's labels.


def test_what_cannot_work_is_refused(run_dir, tmp_path):
    train, run = f"--train={TICKETS}", f"--run_dir={tmp_path / 'run'}"
    assert cli("train", "--recipe=fastest", train, run).refused_with("--teacher")
    assert cli("train", f"--teacher={run_dir}", train, run).refused_with("--recipe=fast")
    assert planned(tmp_path, tmp_path, train).refused_with("not a run folder")
    assert planned(run_dir, tmp_path).refused_with("no texts", "--untagged_data")
    assert planned(run_dir, tmp_path, train, "--val_share=0.2").refused_with("Leave out --val_share")
    assert planned(run_dir, tmp_path, train, "--encoder=other").refused_with("--teacher cannot change")
    assert planned(run_dir, tmp_path, train, "--model=core").refused_with("only bert_peak")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
@pytest.mark.both_stacks
def test_it_learns_from_its_teacher_and_then_stands_alone(run_copy, tmp_path):
    run, untagged = f"--run_dir={tmp_path / 'student'}", [f"Ticket {number} is open." for number in range(30)]
    command = ("train", "--recipe=fast", f"--teacher={run_copy}", f"--train={TICKETS}", run, "--made_up_texts=2000")
    command += ("--student_width=32", "--epochs=4", "--learning_rate=1e-2", "--precision=float32")
    beside = cli(*command, f"--untagged_data={write_texts(tmp_path / 'more.jsonl', untagged)}").json["teacher"]
    assert beside["own_micro_f1"] > beside["micro_f1"] - 0.15 and beside["speed_ratio"] > 0
    assert beside["interval"][0] <= beside["difference"] <= beside["interval"][1] and "test rows" in beside["source"]
    assert cli(*command).refused_with("the untagged data differs")
    assert planned(tmp_path / "student", tmp_path).refused_with("a student itself")
    shutil.rmtree(run_copy)

    seen = write_jsonl(tmp_path / "seen.jsonl", [{"text": untagged[0], "labels": ["bug"]}])
    assert cli("evaluate", run, f"--data={seen}").json["trained_rows"] == 1
    for evidence in cli("explain", run, f"--text={TEXTS[0]}", "--json").json["labels"].values():
        assert evidence["bias"] + sum(evidence["weights"]) == pytest.approx(evidence["logit"], abs=1e-4)
    expected = score_matrix(cli("predict", run, f"--data={write_texts(tmp_path / 'new.jsonl', TEXTS)}").rows)
    assert cli("export", run, f"--export_dir={tmp_path / 'saved'}").code == 0
    saved = tf.saved_model.load(tmp_path / "saved" / "1")
    np.testing.assert_allclose(saved.signatures["serving_default"](tf.constant(TEXTS))["scores"], expected, atol=1e-5)
    assert cli("export", run, f"--export_dir={tmp_path / 'onnx'}", "--to=onnx", "--int8").code == 0
    assert "a small student" in (tmp_path / "onnx" / "1" / "README.md").read_text("utf-8")
    by_name = np.argsort(RunFolder(tmp_path / "student").labels.names)
    np.testing.assert_allclose(Tagger(tmp_path / "onnx").predict_proba(TEXTS), expected[:, by_name], atol=0.05)


@pytest.mark.slow
def test_a_budget_cuts_the_made_up_texts_too_and_a_resumed_run_keeps_that(run_dir, tmp_path):
    flags = f"--train={TICKETS}", "--minutes=0.001", "--student_width=8", "--noblend_words"
    first = cli("train", "--recipe=fast", f"--teacher={run_dir}", f"--run_dir={tmp_path / 'run'}", *flags)
    assert "and 0 that are made of them" in first.err and first.json["best"]["step"] > 0
    assert planned(run_dir, tmp_path, *flags).json["settings"]["made_up_texts"]["value"] == 0


@pytest.mark.slow
def test_the_estimator_makes_a_student_in_half_precision(run_dir, tmp_path):
    options = {"teacher": run_dir, "made_up_texts": 50, "blend_words": False, "precision": "bfloat16"}
    student = CoreClassifier(recipe="fastest", max_steps=1, options=options)
    student.fit([row.text for row in ROWS], [row.labels for row in ROWS]).save(tmp_path / "saved")
    own = RunFolder(tmp_path / "saved").open_model().weights
    assert any("layer_0" in name for name in own) and not any("layer_1" in name for name in own)
    assert np.isfinite(student.predict_proba(TEXTS)).all()


@pytest.mark.slow
def test_the_student_of_a_few_row_teacher_takes_its_threshold_from_before_the_calibration(tmp_path):
    released = RELEASED.with_name("version_3")
    teacher = RunFolder(shutil.copytree(released / "few_rows", tmp_path / "teacher"))
    flags = "--recipe=fastest", f"--teacher={teacher.path}", "--made_up_texts=50", "--max_steps=1"
    threshold = cli("train", *flags, f"--run_dir={tmp_path / 'run'}").json["best"]["threshold"]
    taught = teacher.published()
    assert taught.calibration(np.array(threshold)) == pytest.approx(taught.validation.threshold, abs=1e-5)
    assert abs(threshold - taught.validation.threshold) > 0.02
