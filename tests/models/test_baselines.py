"""The contract of every baseline, through the command line. Each is trained once, and its tests share that run."""

import functools
import itertools
import shutil

import numpy as np
import pytest
import tensorflow as tf

from core_tf.errors import Stopped
from core_tf.runs import tensors
from core_tf.runs.folder import RunFolder
from core_tf.training.fit.step import TrainStep
from tests.support import TEXTS, cli, no_batch_norm, score_matrix, write_jsonl, write_texts

STEPS = ("--max_steps=60", "--validation_steps=30")
WORDS = ("--embedding_size=16", "--learning_rate=0.03", "--dropout=0.1", *STEPS)
SYSTEMS = {
    "br": (),
    "cc": (),
    "lp": (),
    "cnn": (*WORDS, "--filters=8"),
    "cnn_rnn": (*WORDS, "--filters=8", "--hidden_size=16"),
    "sgm": (*WORDS, "--hidden_size=16", "--recurrent_layers=1", "--global_embedding"),
    "seq2set": (*WORDS, "--hidden_size=8", "--recurrent_layers=1", "--policy_epochs=30", "--epochs=30"),
    "lsan": WORDS,
    "leam": (*WORDS, "--window=3"),
    "leam_bert": STEPS,
    "bert_onelab": (*STEPS, "--negative_share=0.7"),
    "bert_labseq": (*STEPS, "--hidden_size=32", "--max_steps=90"),
}
# One of each family goes from end to end. Stopping, resuming and tuning are the same code for the others.
END_TO_END = ("lp", "seq2set", "bert_labseq")
CUES = {"billing": "refund", "login": "password", "delivery": "parcel"}


def cued_rows(count, seed):
    random, rows = np.random.default_rng(seed), []
    for _ in range(count):
        labels = [label for label, share in zip(CUES, (0.6, 0.4, 0.3)) if random.random() < share]
        words = [*(CUES[label] for label in labels), *random.choice(["my", "the", "please", "now"], 2)]
        rows.append({"text": " ".join(random.permutation(words)), "labels": labels})
    return rows


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """The training rows. No text of `val.jsonl`, which lies beside them, is among them."""
    folder, rows = tmp_path_factory.mktemp("cues"), cued_rows(64, seed=0)
    seen = {row["text"] for row in rows}
    write_jsonl(folder / "val.jsonl", [row for row in cued_rows(64, seed=1) if row["text"] not in seen])
    return write_jsonl(folder / "rows.jsonl", rows)


@pytest.fixture(scope="module")
def train(data, toy):
    def train(model, run, *more):
        files = f"--train={data}", f"--val={data.with_name('val.jsonl')}", f"--run_dir={run}"
        return cli("train", f"--model={model}", *files, *toy * ("bert" in model), *SYSTEMS[model], *more)

    return train


@pytest.fixture(scope="module")
def trained(train, tmp_path_factory):
    """Gives a model's run folder, and the result of the command that finished it."""

    @functools.cache
    def trained(model):
        run = tmp_path_factory.mktemp(model) / "run"
        if model in END_TO_END and SYSTEMS[model]:
            stop_after(5, train, model, run)
        return run, train(model, run)

    return trained


def stop_after(steps, train, model, *arguments):
    """Trains until a signal seems to come, that many steps into the model's last stage."""
    take_step, taken = TrainStep.take, itertools.count()

    def stopping(self, *arguments, **options):
        if self._network.head.options.model == model and next(taken) == steps:
            raise Stopped(15)
        return take_step(self, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TrainStep, "take", stopping)
        assert train(model, *arguments).code == 143


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [pytest.param(model, marks=pytest.mark.both_stacks if model in END_TO_END else ()) for model in SYSTEMS]
)
def test_it_learns_and_its_export_gives_its_answers(trained, model, tmp_path):
    run, result = trained(model)
    assert result.json["best"]["val_micro_f1"] > 0.9 and "ignored" not in result.err

    texts = [*TEXTS, "refund my password", "the parcel now " * 5]
    with no_batch_norm():
        rows = cli("predict", f"--run_dir={run}", f"--data={write_texts(tmp_path / 'new.jsonl', texts)}").rows
    scores = score_matrix(rows)
    assert scores.shape == (len(texts), 3) and ((scores >= 0) & (scores <= 1)).all() and len(np.unique(scores)) > 2
    served = tf.saved_model.load(cli("export", f"--run_dir={run}", f"--export_dir={tmp_path / 'out'}").out.strip())
    for text, row in zip(texts, rows):  # Alone, so without the others' padding.
        answer = served.signatures["serving_default"](text=tf.constant([text]))
        np.testing.assert_allclose(answer["scores"][0], list(row["scores"].values()), atol=1e-5)
        assert {name.decode() for name in answer["label_names"][answer["predicted"]].numpy()} == set(row["labels"])
    assert served.signatures["serving_default"](text=tf.constant([], tf.string))["predicted"].shape == (0, 3)


@pytest.mark.slow
@pytest.mark.both_stacks
@pytest.mark.parametrize("model", END_TO_END)
def test_it_resumes_and_tunes(trained, model, tmp_path):
    run, result = trained(model)
    assert ("Resuming from step 5" in result.err) == bool(SYSTEMS[model])
    run = shutil.copytree(run, tmp_path / "copy")
    tuned = cli("tune", f"--run_dir={run}").json["fitted_on"]
    assert tuned["before"]["micro_f1"] == pytest.approx(result.json["best"]["val_micro_f1"])
    assert tuned["after"]["micro_f1"] > 0.9 and not RunFolder(run).published().decision.by_decoder


def test_the_models_own_rule_holds_until_a_threshold_is_given(train, tmp_path):
    run = f"--run_dir={tmp_path}"
    first = train("lp", tmp_path, "--svm_c=1e-3,1")
    assert first.json["best"]["svm_c"] == 1 and "already finished" in train("lp", tmp_path, "--svm_c=1e-3,1").err
    assert cli("evaluate", run).json["threshold"] == "the model's own rule"
    assert cli("evaluate", run, "--threshold=0").json["micro_recall"] == 1
    assert "password" in cli("explain", run, "--text=my password").out
    assert "does not use --xla" in cli("report", run, "--xla").err


@pytest.mark.slow
def test_sampling_and_dropout_repeat_after_a_stop(train, trained, data, tmp_path):
    """Seq2Set starts from the SGM that it is given, here with one label more."""
    more = tmp_path / "more.jsonl"
    more.write_text(data.read_text() + '{"text": "now", "labels": ["urgent"]}\n')
    sgm = trained("sgm")[0]
    command = (*SYSTEMS["sgm"], f"--train={more}", f"--init_from={sgm}", "--max_steps=6", "--policy_rate=0.01")
    assert "3 labels kept, 1 new" in train("seq2set", tmp_path / "whole", *command).err
    stop_after(3, train, "seq2set", tmp_path / "broken", *command)
    resumed = train("seq2set", tmp_path / "broken", *command)
    assert "Resuming from step 3" in resumed.err and "stage 1" not in resumed.err
    whole, broken = (tensors.read_values(tmp_path / name / "best.safetensors") for name in ("whole", "broken"))
    for name in whole:
        np.testing.assert_allclose(broken[name], whole[name], atol=1e-5)


def test_a_flag_that_does_not_apply_draws_a_warning(train, tmp_path):
    result = train("br", tmp_path, "--encoder=no/such", "--epochs=2", "--beam_size=3")
    assert result.code == 0 and "--model=br does not use --encoder, --beam_size, --epochs: ignored" in result.err
    assert train("cnn", tmp_path / "cnn", f"--init_from={tmp_path}").refused_with("holds --model=br")
    assert train("br", tmp_path / "other", "--svm_c=one").refused_with("--svm_c=one")


def test_word_vectors_and_descriptions_start_the_labels(train, tmp_path):
    vectors, descriptions = tmp_path / "vectors.txt", tmp_path / "labels.json"
    vectors.write_text("3 2\nrefund 1 2\nmoney 3 6\nlogin 5 5\n")
    descriptions.write_text('{"billing": "Refund money"}')
    still = ("--max_steps=1", "--learning_rate=1e-12")
    result = train(
        "leam", tmp_path / "run", *still, f"--word_vectors={vectors}", f"--label_descriptions={descriptions}"
    )
    assert "3 of " in result.err and "start at random" not in result.err
    run = RunFolder(tmp_path / "run")
    started = dict(zip(run.manifest.labels, tensors.read_values(run.best_weights)["head/label_vectors"].tolist()))
    assert (started["billing"], started["login"]) == ([2, 4], [5, 5])
    assert "start at random" in train("cnn", tmp_path / "cnn", *still).err
