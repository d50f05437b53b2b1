"""The recipes that ship in the package."""

import csv
import json
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

from core_tf import flags
from core_tf.cli import train
from core_tf.data.reading.reader import read_examples
from core_tf.recipes import RECIPES
from core_tf.runs.folder import RunFolder
from tests.encoders.toys import write_toy
from tests.support import TICKETS, TINY, cli, write_jsonl

MINI_LM = "sentence-transformers/all-MiniLM-L6-v2"
NEW_TEXTS = f"--data={TICKETS.with_name('new.txt')}"


def parsed(*arguments):
    return flags.parse(arguments, train.RECIPE_OPTIONS)


def take_four_steps(recipe, *more):
    """Trains and tags in the current folder, and gives the settings of the model."""
    result = cli(
        "train", f"--recipe={recipe}", f"--train={TICKETS}", "--run_dir=run", "--max_steps=4", "--folds=0", *more
    )
    assert result.json["best"]["step"] == 4 and "does not use" not in result.err
    assert len(cli("predict", "--run_dir=run", NEW_TEXTS).rows) == 4
    return RunFolder(Path("run")).settings.model


def test_each_recipe_has_a_test_here_or_among_the_students():
    assert set(RECIPES) == {"accurate", "english", "multilingual", "tiny", "fast", "fastest"}


@pytest.mark.slow
def test_english_learns_the_tickets_as_in_the_readme(tmp_path, monkeypatch):
    """The whole recipe but for its cross-validation, in whose place a quarter of the rows is left out to score."""
    monkeypatch.chdir(tmp_path)
    rows = [(row.text, "|".join(row.labels)) for row in read_examples(TICKETS)]
    for name, part in (("train.csv", [row for at, row in enumerate(rows) if at % 4]), ("test.csv", rows[::4])):
        with open(name, "w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("text", "tags"), *part])
    result = cli("train", "--recipe=english", "--train=train.csv", "--run_dir=run", "--folds=0")
    assert result.code == 0 and "ignored" not in result.err, result.err
    assert RunFolder(tmp_path / "run").settings.model.encoder == MINI_LM
    assert cli("evaluate", "--run_dir=run", "--data=test.csv").json["micro_f1"] > 0.9
    tagged = [set(row["labels"]) for row in cli("predict", "--run_dir=run", NEW_TEXTS).rows]
    assert tagged[:3] == [{"billing", "refund"}, {"bug", "login"}, {"shipping"}]


@pytest.mark.slow
def test_tiny_trains_with_its_own_encoder_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert take_four_steps("tiny").encoder == TINY


@pytest.mark.slow
def test_multilingual_trains_an_encoder_of_its_kind_and_fits_its_own(tmp_path, monkeypatch):
    """Its own encoder is a download of 480 MB, so a toy with the same kind of tokenizer trains in its place."""
    monkeypatch.chdir(tmp_path)
    toy = write_toy(tmp_path / "toy", "xlm-roberta")
    assert take_four_steps("multilingual", f"--encoder={toy}", "--max_length=128").freeze_word_table
    recipe = parsed("--recipe=multilingual")
    config = json.loads(Path(hf_hub_download(recipe["encoder"], "config.json")).read_text())
    assert config["vocab_size"] > 250_000 and config["max_position_embeddings"] >= recipe["max_length"]


@pytest.mark.slow
def test_accurate_trains_an_encoder_of_its_kind(tmp_path, monkeypatch):
    """Its own encoder is a download of 440 MB, so a toy trains in its place."""
    monkeypatch.chdir(tmp_path)
    toy = write_toy(tmp_path / "toy", "mpnet")
    assert take_four_steps("accurate", f"--encoder={toy}", "--max_length=128").label_words


def in_case(case, *arguments):
    return flags.Flags(parsed(*arguments).layers, [case])


def test_any_other_flag_wins_wherever_it_stands():
    for recipe in ("--recipe=english", f"--flagfile={RECIPES['english']}"):
        expected = {**parsed(recipe), "epochs": 7, "blend_words": False}
        del expected["min_steps"]  # It would outweigh the epochs.
        assert parsed("--epochs=7", recipe, "--noblend_words") == expected != parsed(recipe)
        assert "max_steps" in in_case(flags.MANY_LABELS, recipe)
        assert "max_steps" not in in_case(flags.MANY_LABELS, "--epochs=7", recipe)


def test_a_rate_that_overrides_a_recipes_holds_for_few_rows_too(tmp_path):
    (tmp_path / "own.flags").write_text(
        "\ufeff--recipe=english\r\n--learning_rate=3e-4\r\n[few rows]\r\n--batch_size=4\r\n"
    )
    for recipe in ("--recipe=english", f"--flagfile={RECIPES['english']}"):
        assert in_case(flags.FEW_ROWS, recipe)["learning_rate"] == 1e-4
        assert in_case(flags.FEW_ROWS, recipe, "--learning_rate", "3e-4")["learning_rate"] == 3e-4
    own = in_case(flags.FEW_ROWS, "--flagfile", str(tmp_path / "own.flags"))
    assert [(own[name], own.sources[name]) for name in ("learning_rate", "batch_size", "max_epochs")] == [
        (3e-4, "flag file own.flags"),
        (4, "flag file own.flags, for few rows"),
        (16, "recipe english, for few rows"),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[tiny data]\n--epochs=1", "[many labels] or [few rows]"),
        ("[few rows]\n--batch_size=0", "out of range"),
        ("[few rows]\n--val_share=0.3", "--val_share is needed before [few rows]"),
        ("--flagfile=own.flags", "includes itself"),
        ("--flagfile=absent.flags", "absent.flags cannot be read"),
    ],
)
def test_a_fault_in_a_flag_file_is_named(tmp_path, monkeypatch, content, cause):
    monkeypatch.chdir(tmp_path)
    Path("own.flags").write_text(content)
    assert cli("train", "--dry_run", f"--train={TICKETS}", "--run_dir=run", "--flagfile=own.flags").refused_with(cause)


def test_the_baselines_flags_end_the_full_help():
    own, others = cli("train", "--helpfull").out.split("The paper's other systems")
    assert "--svm_c" in others and "--beam_size" in others and "--window " in own and "--svm_c" not in own


def test_inspect_estimates_truncation_for_a_recipe():
    assert cli("inspect", f"--data={TICKETS}", "--json", "--model=core").json["room_for_text"] == 320 - 3 - 7
    assert cli("inspect", f"--data={TICKETS}", "--json").json["room_for_text"] == 254
    assert cli("inspect", f"--data={TICKETS}", "--json", "--recipe=english").json["room_for_text"] == 254
    assert cli("inspect", f"--data={TICKETS}", "--recipe=german").refused_with(
        "accurate, english, fast, fastest, multilingual, tiny"
    )


@pytest.mark.parametrize(
    ("text", "share", "recipe"),
    [
        ("", 0, "english"),
        ("The café on Müller street has charged me twice.", 1, "english"),
        ("Meine Karte wurde zweimal belastet.", 1, "multilingual"),
        ("Mi paquete no llegó todavía.", 0.2, "multilingual"),
        ("ログインできません", 0.2, "multilingual"),
    ],
)
def test_without_a_recipe_the_language_chooses_one(tmp_path, text, share, recipe):
    tickets = read_examples(TICKETS)
    rows = [
        {"text": f"{text} {n}" if n < share * len(tickets) else row.text, "labels": row.labels}
        for n, row in enumerate(tickets)
    ]
    command = "train", "--dry_run", f"--train={write_jsonl(tmp_path / 'a.jsonl', rows)}", f"--run_dir={tmp_path / 'r'}"
    assert cli(*command).json == cli(*command, f"--recipe={recipe}").json
    assert cli(*command, "--model=core").json["settings"]["encoder"]["source"] == "default"


def test_a_repeated_flag_drops_no_input(tmp_path):
    command, later = ("train", "--dry_run", f"--run_dir={tmp_path / 'run'}"), TICKETS.with_name("later.csv")
    assert (
        cli(*command, f"--train={TICKETS}", f"--train={later}").json == cli(*command, f"--train={TICKETS},{later}").json
    )
    assert cli("inspect", f"--data={TICKETS}", f"--data={later}").refused_with("--data is given twice")
    read = cli("inspect", f"--data={TICKETS}", "--text_columns=id", "--text_columns=text", "--json").json
    assert read["text_columns"] == ["id", "text"]
