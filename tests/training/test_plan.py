"""Where each setting comes from, as `train --dry_run` shows it."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support import RELEASED, TICKETS, cli, write_jsonl
from tests.training.arrays import write_rows

pytestmark = pytest.mark.usefixtures("on_arrays")


def plan(*flags, rows=2500):
    return cli("train", "--dry_run", f"--train={write_rows(Path('rows.jsonl'), range(rows))}", "--run_dir=run", *flags)


def test_it_shows_what_few_rows_change_in_a_recipe_and_writes_nothing():
    shown = cli("train", "--dry_run", "--recipe=english", f"--train={TICKETS}", "--run_dir=run", "--seed=3").json
    settings = shown["settings"]
    assert settings["batch_size"] == {"value": 16, "source": "recipe english, for few rows"}
    assert [settings[name]["source"] for name in ("seed", "crop", "warmup")] == ["user", "recipe english", "default"]
    assert (shown["holdout"], shown["rows"]) == ("cross-validated", {"train": 203, "val": 0, "test": 0})
    assert (shown["epochs"], shown["steps"], len(shown["labels"])) == (16, 16 * 14 + 2 * 156, 7)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(("rows", "steps_an_epoch"), [(2500, 63), (300, 19)])
def test_the_users_epochs_win_over_a_recipes_min_steps(rows, steps_an_epoch):
    steps = [
        plan("--recipe=english", f"--epochs={n}", "--nolabel_words", "--folds=0", rows=rows).json["steps"]
        for n in (1, 2, 4, 8)
    ]
    assert steps == [n * steps_an_epoch for n in (1, 2, 4, 8)]


def test_min_steps_holds_where_the_same_source_gives_both():
    assert plan("--recipe=english").json["steps"] == 16 * 63
    assert plan("--recipe=english", "--min_steps=200", "--epochs=1").json["steps"] == 4 * 63


def test_the_users_flag_wins_over_the_recipes_for_few_rows():
    settings = plan("--recipe=english", "--batch_size=8", "--nofreeze_word_table", rows=100).json["settings"]
    assert settings["batch_size"] == {"value": 8, "source": "user"} and not settings["freeze_word_table"]["value"]


def test_inherited_settings_do_not_count_as_the_users():
    few = f"--train={write_rows(Path('few.jsonl'), range(100))}"
    assert cli("train", "--recipe=english", few, "--run_dir=few", "--nolabel_words", "--noblend_words").code == 0
    Path("labels.json").write_text('{"billing": "charges"}')
    settings = plan("--init_from=few", "--labels=labels.json").json["settings"]
    assert settings["label_words"] == {"value": True, "source": "--labels"}
    assert settings["max_length"] == {"value": 256, "source": "--init_from"}
    assert settings["batch_size"]["value"] == 32  # The 16 for few rows is not handed on.


def test_a_flag_that_says_what_to_hold_out_is_obeyed_for_few_rows():
    shown = plan("--recipe=english", "--test_share=0.2", rows=100).json
    assert (shown["holdout"], shown["rows"]) == ("held out", {"train": 70, "val": 10, "test": 20})
    assert plan("--recipe=english", "--folds=0", rows=100).json["holdout"] == "unscored"


def test_a_released_run_keeps_its_holdout_though_its_rows_would_now_be_few(monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED, "released"))
    command = json.loads((RELEASED / "commands.json").read_text())["interrupted"].split()
    shown = cli(*command, "--run_dir=interrupted", "--few_rows=2000", "--dry_run").json
    assert (shown["holdout"], shown["resumes"], shown["steps"]) == ("held out", True, 120)


def test_validation_texts_that_train_as_written_draw_a_warning():
    val = write_rows(Path("val.jsonl"), range(95, 115))
    assert (
        "5 of 20 validation texts are also in the training file" in plan(f"--val={val}", "--as_written", rows=100).err
    )


def many(*flags, labels=300, rows=2500):
    lines = [
        {"text": f"ticket {row}", "labels": [f"w{n}x" for n in range(row % labels, labels, rows)]}
        for row in range(rows)
    ]
    data = f"--train={write_jsonl(Path('many.jsonl'), lines)}", "--label_columns=labels"
    return cli("train", "--dry_run", *data, "--run_dir=run", *flags)


def test_the_recipes_follow_the_number_of_labels():
    shown = many("--recipe=multilingual", rows=40_000).json
    assert shown["settings"]["model"] == {"value": "bert_shortlist", "source": "recipe multilingual, for many labels"}
    assert shown["settings"]["label_words"]["value"] and shown["label_count"] == 300
    assert shown["steps"] == shown["settings"]["max_steps"]["value"] and shown["epochs"] < 1
    assert shown["rows"] == {"train": 34_000, "val": 3000, "test": 3000}
    assert many("--recipe=multilingual", labels=250).json["settings"]["model"]["value"] == "bert_peak"


def test_the_users_flags_win_over_those_for_many_labels():
    own = many("--recipe=multilingual", "--epochs=9", "--max_length=200").json
    assert (own["epochs"], own["settings"]["max_length"]) == (9, {"value": 200, "source": "user"})
    settings = many("--recipe=multilingual", "--model=bert_peak").json["settings"]
    assert [settings[name]["value"] for name in ("model", "max_length", "max_steps")] == ["bert_peak", 256, None]


def test_few_rows_get_a_shortlist_only_where_no_other_model_can_do():
    assert many("--recipe=english", rows=600).json["holdout"] == "cross-validated"
    shown = many("--recipe=english", rows=600, labels=10_001).json
    assert (shown["settings"]["model"]["value"], shown["holdout"]) == ("bert_shortlist", "held out")
    assert many("--recipe=english", "--model=bert_peak", labels=10_001).refused_with("up to 10,000", "without --model")


def test_a_run_that_began_without_a_shortlist_resumes_without_one():
    path = write_rows(Path("rows.jsonl"), range(2500))
    assert cli("train", "--recipe=english", "--noblend_words", f"--train={path}", "--run_dir=run").code == 0
    shown = plan("--recipe=english", "--noblend_words", "--many_labels=2").json
    assert shown["resumes"] and shown["settings"]["model"]["value"] == "bert_peak"


def test_a_shortlist_that_started_from_another_resumes_with_its_own_settings():
    flags = "--recipe=english", "--noblend_words", "--many_labels=2"
    train = "train", *flags, f"--train={write_rows(Path('rows.jsonl'), range(2500))}"
    assert cli(*train, "--run_dir=first").code == cli(*train, "--run_dir=run", "--init_from=first").code == 0
    settings = plan(*flags, "--init_from=first").json["settings"]
    assert [settings[name]["value"] for name in ("model", "max_length")] == ["bert_shortlist", 96]


def test_a_resumed_run_keeps_the_rows_that_it_held_out_unless_a_flag_asks_for_others(monkeypatch):
    assert cli("train", f"--train={write_rows(Path('rows.jsonl'), range(300))}", "--run_dir=run").code == 0
    monkeypatch.setattr("core_tf.training.holdout.split_rows", None)  # However a new run would choose them.
    assert plan(rows=300).json["rows"] == {"train": 240, "val": 30, "test": 30}
    assert plan("--val_share=0.2", rows=300).refused_with("--val_share was 0.1, now 0.2")
    assert plan(rows=301).refused_with("training data differs")
