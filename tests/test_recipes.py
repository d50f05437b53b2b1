"""The recipes that ship in the package."""

import pytest

from core_tf import flags
from core_tf.cli import train
from core_tf.recipes import RECIPES
from core_tf.runs.folder import RunFolder
from tests.support import ROOT, TICKETS, cli


def parsed(*arguments):
    return flags.parse(arguments, train.RECIPE_OPTIONS)


@pytest.mark.slow
@pytest.mark.parametrize("name", RECIPES)
def test_each_trains_with_its_own_encoder_from_any_folder(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = cli("train", f"--recipe={name}", f"--train={TICKETS}", "--run_dir=run", "--max_steps=4", "--folds=0")
    assert result.json["best"]["step"] == 4 and "ignored" not in result.err
    assert RunFolder(tmp_path / "run").settings.model.encoder == parsed(f"--recipe={name}")["encoder"]
    assert len(cli("predict", "--run_dir=run", f"--data={TICKETS.with_name('new.txt')}").rows) == 4


def test_any_other_flag_wins_wherever_it_stands():
    expected = {**parsed("--recipe=english"), "epochs": 7, "blend_words": False}
    assert parsed("--epochs=7", "--recipe=english", "--noblend_words") == expected != parsed("--recipe=english")


def test_a_rate_that_overrides_a_recipes_holds_for_few_rows_too():
    for recipe in ("--recipe=english", f"--flagfile={RECIPES['english']}"):
        assert parsed(recipe)["few_rows_learning_rate"] == 1e-4
        assert "few_rows_learning_rate" not in parsed(recipe, "--learning_rate", "3e-4")
        assert parsed(recipe, "--learning_rate=3e-4", "--few_rows_learning_rate=2")["few_rows_learning_rate"] == 2


def test_the_earlier_flag_file_is_the_english_recipe():
    assert parsed(f"--flagfile={ROOT / 'experiments' / 'cpu.flags'}") == parsed("--recipe=english")


def test_inspect_estimates_truncation_for_a_recipe():
    assert cli("inspect", f"--data={TICKETS}", "--json").json["room_for_text"] == 320 - 3 - 7
    assert cli("inspect", f"--data={TICKETS}", "--json", "--recipe=english").json["room_for_text"] == 254
    assert cli("inspect", f"--data={TICKETS}", "--recipe=german").refused_with("english, multilingual, tiny")
