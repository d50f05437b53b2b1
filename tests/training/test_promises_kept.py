"""Calibration, sure answers, structure and drift, through the commands, with a table of scores as the network."""

import json
from pathlib import Path

import pytest

from core_tf.runs.folder import RunFolder
from tests.support import cli, score_matrix, write_jsonl, write_texts
from tests.training import arrays

pytestmark = pytest.mark.usefixtures("on_arrays")
TRAIN = ("train", "--train=train.jsonl", "--val=val.jsonl", "--epochs=3", "--fit_threshold")


@pytest.fixture(autouse=True)
def files(on_arrays):
    for name, numbers in (("train", range(100)), ("val", range(100, 900)), ("test", range(900, 2900))):
        arrays.write_rows(Path(f"{name}.jsonl"), numbers)


def answers(run, *flags):
    return cli("predict", f"--run_dir={run}", "--data=test.jsonl", *flags).rows


def evaluated(run, data="test"):
    return cli("evaluate", f"--run_dir={run}", f"--data={data}.jsonl").json


def test_calibration_changes_the_scores_and_no_label_and_may_be_added_later():
    assert cli(*TRAIN, "--run_dir=run").code == 0
    before, error = answers("run"), evaluated("run")["calibration_error"]
    assert "Calibrated on 800 rows" in cli(*TRAIN, "--run_dir=run", "--calibrate").err
    assert error > 0.1 and evaluated("run")["calibration_error"] < 0.03
    after = answers("run")
    assert [row["labels"] for row in before] == [row["labels"] for row in after]
    assert "Calibrated" not in cli(*TRAIN, "--run_dir=run", "--calibrate").err and answers("run") == after


def test_the_rows_that_fitted_a_sure_cut_are_graded_by_cuts_that_they_did_not_fit():
    arrays.write_rows(Path("few.jsonl"), range(150))
    assert cli("train", "--train=few.jsonl", "--few_rows=200", "--epochs=3", "--calibrate", "--run_dir=run").code == 0
    tuned, graded = cli("tune", "--run_dir=run", "--sure_accuracy=0.97").json, cli("evaluate", "--run_dir=run").json
    assert graded["cross_fitted"] and graded["sure"] == tuned["cross_fitted"]["sure"]
    assert 0.5 < graded["sure"]["coverage"] != tuned["sure"]["coverage"]
    # If only all the rows together can make the promise, nothing shows that it holds.
    arrays.write_rows(Path("fewer.jsonl"), range(26))
    assert cli("train", "--train=fewer.jsonl", "--few_rows=200", "--epochs=7", "--run_dir=small").code == 0
    assert cli("tune", "--run_dir=small", "--sure_accuracy=0.9").json["sure"]["coverage"] == 1
    assert cli("evaluate", "--run_dir=small").json["sure"]["coverage"] == 0


def test_tuning_for_more_windows_calibrates_for_them(monkeypatch):
    assert cli(*TRAIN, "--run_dir=run", "--calibrate").code == 0
    for name, numbers in (("long", range(900, 1700)), ("fresh", range(1700, 2900))):
        # The second window is a row without labels, whose noise can only raise a score.
        others = [n for n in range(len(arrays.TRUTH)) if not arrays.TRUTH[n].any()]
        texts = [" ".join(map(str, [n] * 6 + [others[n % len(others)]] * 6)) for n in numbers]
        write_jsonl(
            Path(f"{name}.jsonl"), [{"text": t, "labels": r.labels} for t, r in zip(texts, arrays.rows(numbers))]
        )
    monkeypatch.setattr(arrays, "NOISE", arrays.NOISE + 1.5 * ~arrays.TRUTH.any(axis=1, keepdims=True))
    before = cli("evaluate", "--run_dir=run", "--data=fresh.jsonl", "--windows=2")
    assert "calibrated scores are for --windows=1" in before.err
    assert cli("tune", "--run_dir=run", "--data=long.jsonl", "--windows=2").code == 0
    assert evaluated("run", "fresh")["calibration_error"] < 0.03 < before.json["calibration_error"]


def test_sure_answers_are_marked_keep_their_promise_and_follow_new_weights():
    assert cli(*TRAIN, "--run_dir=run", "--calibrate").code == 0 and "sure" not in answers("run")[0]
    tuned = cli("tune", "--run_dir=run", "--sure_accuracy=0.97")
    table = {line["target"]: line["coverage"] for line in tuned.json["sure"]["targets"]}
    assert table[0.7] == 1 > table[0.97] == tuned.json["sure"]["coverage"] > 0.3 and "Sure rows" in tuned.err
    truth, rows = arrays.rows(range(900, 2900)), answers("run")
    right = [set(row["labels"]) == set(true.labels) for row, true in zip(rows, truth) if row["sure"]]
    assert evaluated("run")["sure"]["accuracy"] == sum(right) / len(right) >= 0.97
    assert [row["sure"] for row in answers("run", "--only_labels=login")] == [row["sure"] for row in rows]
    other_rule = cli("predict", "--run_dir=run", "--data=test.jsonl", "--top_k=1")
    assert "sure" not in other_rule.rows[0] and "No answer is marked as sure" in other_rule.err

    assert cli(*TRAIN, "--run_dir=run", "--calibrate", "--epochs=5").code == 0
    assert evaluated("run")["sure"]["coverage"] > len(right) / len(rows)


def test_a_later_tune_keeps_what_it_was_not_asked_to_change():
    assert cli(*TRAIN, "--run_dir=run").code == 0

    def objective(*flags):
        assert cli("tune", "--run_dir=run", *flags).code == 0
        return RunFolder(Path("run")).published().objective.describe()

    assert objective("--sure_accuracy=0.9", "--objective=macro_f1") == "--objective=macro_f1 --sure_accuracy=0.9"
    assert objective("--target_precision=0.9") == "--target_precision=0.9 --sure_accuracy=0.9"
    assert objective("--per_label") == "--target_precision=0.9 --per_label --sure_accuracy=0.9"
    assert "sure" in answers("run")[0]
    assert objective("--sure_accuracy=0", "--objective=micro_f1", "--noper_label") == "--objective=micro_f1"
    assert "sure" not in answers("run")[0]


def test_a_repeated_text_counts_once_in_every_promise_interval_and_drift():
    assert cli(*TRAIN, "--run_dir=run").code == 0
    twelve = [*range(900, 912)]
    arrays.write_rows(Path("once.jsonl"), twelve)
    write_jsonl(Path("often.jsonl"), [{"text": row.text, "labels": row.labels} for row in arrays.rows(twelve)] * 20)
    for promise in ("--sure_accuracy=0.9", "--target_precision=0.9"):
        assert cli("tune", "--run_dir=run", "--data=often.jsonl", promise).refused_with("12 ", "cannot promise")
    once, often = evaluated("run", "once"), evaluated("run", "often")
    assert often["rows"] == 240 and often["micro_f1_interval"] == pytest.approx(once["micro_f1_interval"])
    assert once["micro_f1_interval"][0] < once["micro_f1_interval"][1]
    drifts = [cli("drift", "--run_dir=run", f"--data={name}.jsonl").json for name in ("once", "often")]
    assert drifts[0]["unsure"] == drifts[1]["unsure"] and drifts[1]["rows"] == 12


def test_training_rows_cannot_vouch_for_sure_answers_and_a_refusal_changes_nothing():
    assert cli(*TRAIN, "--run_dir=run").code == 0
    before = RunFolder(Path("run")).published()
    result = cli("tune", "--run_dir=run", "--data=train.jsonl", "--sure_accuracy=0.8")
    assert result.refused_with("0 rows cannot promise", "at least 12") and "100 rows cannot vouch" in result.err
    assert RunFolder(Path("run")).published() == before


def test_tune_names_the_labels_that_it_never_gives_and_the_precisions_interval(monkeypatch):
    monkeypatch.setattr(arrays, "NOISE", arrays.NOISE - [0, 0, 30])
    assert cli(*TRAIN, "--run_dir=run").code == 0
    result = cli("tune", "--run_dir=run", "--target_precision=0.9")
    low, high = result.json["fitted_on"]["precision_interval"]
    assert result.json["never_given"] == ["delivery"] and "never gives 1 of the 3" in result.err and 0.9 < low < high


def test_the_structure_reaches_answers_and_figures_and_may_not_change_within_a_run():
    Path("tree.json").write_text(json.dumps({"login": {"parent": "billing"}}))
    assert cli(*TRAIN, "--run_dir=run", "--labels=tree.json").code == 0
    rows, figures = answers("run"), evaluated("run")
    assert all("billing" in row["labels"] for row in rows if "login" in row["labels"])
    assert all(row["scores"]["billing"] >= row["scores"]["login"] for row in rows)
    assert [level["labels"] for level in figures["by_level"]] == [2, 1] and figures["micro_f1"] > 0.95
    assert score_matrix(answers("run", "--without_labels=billing")).shape == (2000, 1)
    Path("tree.json").write_text(json.dumps({"login": {"parent": "delivery"}}))
    assert cli(*TRAIN, "--run_dir=run", "--labels=tree.json").refused_with("parents or groups differ")


def test_a_label_that_the_new_rows_lack_stays_and_is_unjudged_on_them():
    assert cli(*TRAIN, "--run_dir=first").code == 0
    arrays.write_rows(Path("new.jsonl"), [n for n in range(1000, 1300) if not arrays.TRUTH[n, 1]])
    command = ("train", "--train=new.jsonl", "--init_from=first", "--run_dir=second")
    result, plan = cli(*command), cli(*command, "--dry_run").json
    assert "No row has 'login'" in result.err and plan["resumes"] and plan["labels"]["login"] == 0
    assert plan["unjudged_counts"] == {"login": plan["rows"]["train"]}
    assert any("login" in row["labels"] for row in answers("second"))


def test_drift_names_the_label_that_moved_and_is_quiet_otherwise():
    assert cli(*TRAIN, "--run_dir=run").code == 0

    def drift(numbers):
        write_texts(Path("now.jsonl"), [f"ticket {n}" for n in numbers])
        return cli("drift", "--run_dir=run", "--data=now.jsonl")

    assert not any(drift(range(start, start + 300)).json["drifted"] for start in range(900, 2700, 300))
    result = drift([n for n in range(900, 1400) if arrays.TRUTH[n, 1] or n % 4 == 0])
    (moved,) = result.json["labels"]
    assert result.json["moved"] == ["labels"] and moved["label"] == "login" and moved["now"] > 0.6 > moved["before"]
    assert "Rows that get 'login' went from" in result.err and "only a very large change" in drift(range(5)).err


def test_evaluate_and_tune_take_the_scores_that_training_stored(monkeypatch):
    assert cli("train", "--train=test.jsonl", "--epochs=3", "--calibrate", "--run_dir=run").code == 0
    computed = cli("evaluate", "--run_dir=run", "--data=run/held_out/test.jsonl").json["micro_f1"]
    monkeypatch.setattr("core_tf.inference.run_predictor.load_scorer", lambda *_: pytest.fail("It was loaded."))
    assert cli("evaluate", "--run_dir=run").json["micro_f1"] == computed
    tuned = cli("tune", "--run_dir=run", "--target_precision=0.9").json
    assert cli("evaluate", "--run_dir=run").json["automation"] == tuned["automation"]


def test_validation_rows_that_also_train_are_left_out():
    arrays.write_rows(Path("val.jsonl"), range(90, 200))
    rows = [cli(*TRAIN, "--run_dir=run", "--dry_run", *flags).json["rows"]["val"] for flags in ([], ["--as_written"])]
    assert rows == [100, 110]
