"""Which rows may fit a rule and which may grade it, over sequences of commands."""

import random
from datetime import date, timedelta
from pathlib import Path

import pytest

from core_tf.runs.folder import RunFolder
from core_tf.training.finish import tuning
from tests.support import cli, write_jsonl
from tests.training.arrays import numbers_of, rows, write_rows

pytestmark = pytest.mark.usefixtures("on_arrays")


def file_of(name, numbers):
    return write_rows(Path(f"{name}.jsonl"), numbers)


def held_out(run, split):
    return set(numbers_of(RunFolder(Path(run)).held_out(split)))


def succeed(*command):
    result = cli(*command)
    assert result.code == 0, result.err
    return result


@pytest.fixture
def fitted(monkeypatch):
    """Spies on the rules that are stored: the numbers of the rows that fitted each, in order."""
    calls, predict, fit_rule = [], tuning.Predictor.predict, tuning.fit_rule
    by_scores = {}

    def noting_rows(self, texts):
        prediction = predict(self, texts)
        by_scores.update({row.tobytes(): int(text.split()[1]) for row, text in zip(prediction.scores, texts)})
        return prediction

    def noting_fit(pairs, options):
        if all(row.tobytes() in by_scores for row in pairs.scores):
            calls.append({by_scores[row.tobytes()] for row in pairs.scores})
        return fit_rule(pairs, options)

    def noting_command(*command, run=cli):
        by_scores.clear()  # Out-of-fold scores here equal those that an earlier command predicted.
        return run(*command)

    monkeypatch.setitem(globals(), "cli", noting_command)
    monkeypatch.setattr(tuning.Predictor, "predict", noting_rows)
    monkeypatch.setattr(tuning, "fit_rule", noting_fit)
    return calls


def test_retraining_on_the_tuning_rows_fits_no_threshold_on_its_own_test_rows(fitted):
    old, more = file_of("old", range(400)), file_of("more", range(400, 700))
    succeed("train", f"--train={old}", "--run_dir=first")
    succeed("tune", "--run_dir=first", f"--data={more}", "--per_label")
    succeed("train", f"--train={old},{more}", "--run_dir=second", "--init_from=first")
    assert RunFolder(Path("second")).published().is_tuned
    assert len(fitted) == 2 and len(fitted[1]) >= 30 and fitted[1] <= held_out("second", "val")
    assert cli("evaluate", "--run_dir=second").json["fitted_rows"] == 0


def test_one_remaining_tuning_row_does_not_set_the_thresholds(fitted):
    succeed("train", f"--train={file_of('old', range(400))}", "--run_dir=first")
    succeed("tune", "--run_dir=first", f"--data={file_of('more', range(400, 500))}", "--per_label")
    files = f"--train={file_of('new', range(499))}", f"--val={file_of('val', range(600, 700))}"
    assert "Only 1 rows of" in succeed("train", *files, "--run_dir=second", "--init_from=first").err
    assert fitted[1] == set(range(600, 700))


@pytest.mark.parametrize("choice", ["--date_column=none", "--test_share=0.1", "--val=mixed.jsonl"])
def test_init_from_never_holds_out_a_row_that_the_earlier_run_trained_on(choice):
    succeed("train", f"--train={file_of('old', range(400))}", f"--val={file_of('val', range(900, 950))}", "--run_dir=a")
    file_of("mixed", range(380, 420))
    # The old rows are the latest, so that dates alone would hold them out.
    dated = [
        {"text": row.text, "labels": row.labels, "day": str(date(2020, 1, 1) + timedelta(day))}
        for day, row in enumerate(rows([*range(420, 700), *range(400)]))
    ]
    succeed("train", f"--train={write_jsonl(Path('more.jsonl'), dated)}", "--run_dir=b", "--init_from=a", choice)
    assert min(held_out("b", "val") | held_out("b", "test")) >= 400


def test_init_from_without_new_rows_validates_on_the_earlier_runs_or_says_that_there_is_no_fair_figure():
    succeed("train", f"--train={file_of('old', range(400))}", f"--val={file_of('val', range(900, 950))}", "--run_dir=a")
    for _ in range(2):  # The second resumes.
        assert "serve again" in succeed("train", "--train=old.jsonl", "--run_dir=b", "--init_from=a").err
        assert held_out("b", "val") == set(range(900, 950))
    succeed("train", "--train=old.jsonl", "--few_rows=400", "--run_dir=c")
    result = succeed("train", "--train=old.jsonl", "--run_dir=d", "--init_from=c")
    assert "there is no fair figure" in result.err and result.json["best"]["val_micro_f1"] is None


def test_evaluate_counts_the_rows_that_fitted_the_rule():
    succeed("train", f"--train={file_of('old', range(400))}", "--run_dir=run")
    succeed("tune", "--run_dir=run", f"--data={file_of('more', range(400, 500))}")
    partly = cli("evaluate", "--run_dir=run", f"--data={file_of('partly', range(470, 600))}")
    assert partly.json["fitted_rows"] == 30 and "Warning: 30 of the 130 rows fitted" in partly.err
    assert cli("evaluate", "--run_dir=run", "--data=more.jsonl", "--threshold=0.5").json["fitted_rows"] == 0


def test_a_rule_that_out_of_fold_scores_fitted_is_graded_by_cross_fitting():
    succeed("train", f"--train={file_of('few', range(60))}", "--run_dir=run", "--few_rows=100")
    tuned, graded = cli("tune", "--run_dir=run", "--per_label").json, cli("evaluate", "--run_dir=run").json
    assert graded["fitted_rows"] == 60 and graded["cross_fitted"]
    assert graded["micro_f1"] == tuned["cross_fitted"]["after"]["micro_f1"] < tuned["fitted_on"]["after"]["micro_f1"]


@pytest.mark.parametrize("seed", [*range(8), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(8, 25))])
def test_no_row_grades_what_it_fitted_without_a_word(seed, fitted):
    chance = random.Random(seed)
    run, trained, rule_rows = None, set(), set()

    def some_rows(name):
        start = chance.randrange(0, 600, 20)
        numbers = range(start, start + chance.choice([60, 150, 400]))
        return file_of(name, numbers), set(numbers)

    for step in range(7):
        fitted.clear()
        if not run or chance.random() < 0.4:
            (file, numbers), earlier, run = some_rows(f"train-{step}"), run, f"run-{step}"
            flags = ["--fit_threshold", "--few_rows=100", *[f"--init_from={earlier}"] * bool(earlier)]
            succeed("train", f"--train={file}", f"--run_dir={run}", *flags)
            trained |= numbers - held_out(run, "val") - held_out(run, "test")
            rule_rows = fitted[-1] if fitted else held_out(run, "val")
            assert not rule_rows & held_out(run, "test")
            assert not rule_rows & trained
        else:
            flags = [f"--data={some_rows(f'tune-{step}')[0]}"] * (chance.random() < 0.7)
            if cli("tune", f"--run_dir={run}", "--per_label", *flags).code == 0:
                rule_rows = fitted[-1] if fitted else set()

        file, numbers = some_rows("graded")
        own = held_out(run, "test") or held_out(run, "val")
        for flags, graded in [([f"--data={file}"], numbers), *[([], own)] * bool(own)]:
            result = cli("evaluate", f"--run_dir={run}", *flags)
            assert result.json.get("trained_rows", 0) == len(graded & trained)
            assert result.json["fitted_rows"] >= len(graded & rule_rows)
            assert ("flatter" in result.err) >= bool(graded & (trained | rule_rows))
            if not graded & (trained | rule_rows | held_out(run, "val")):
                assert result.json["fitted_rows"] == 0 and "flatter" not in result.err
