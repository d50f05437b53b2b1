"""A real Hub-format SavedModel, made from BERT-tiny's weights."""

import shutil

import numpy as np
import pytest
import tensorflow as tf

from core_tf.encoders.loading import load_pretrained
from core_tf.errors import UserError
from core_tf.models.options import ModelOptions
from core_tf.runs import tensors
from core_tf.runs.folder import RunFolder
from tests.support import SMALL, TEXTS, TICKETS, TINY, cli, score_matrix, serving, write_texts


@pytest.mark.slow
@pytest.mark.both_stacks
def test_fine_tunes_from_a_url_and_exports_a_model_that_stands_alone(hub_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("TFHUB_CACHE_DIR", str(tmp_path / "cache"))
    shutil.make_archive(tmp_path / "bert", "gztar", hub_folder)
    run = tmp_path / "run"
    one_step = ("--max_steps=1", "--warmup=0", "--weight_decay=0", "--layer_decay=0.5")
    with serving(tmp_path) as url:
        result = cli(
            "train", f"--train={TICKETS}", f"--run_dir={run}", *SMALL, *one_step, f"--encoder={url}/bert.tar.gz"
        )
    assert result.code == 0, result.err
    shutil.rmtree(tmp_path / "cache")

    # Without bias correction, Adam's first step is the rate times 0.1 / sqrt(0.001).
    before, after = (
        load_pretrained(ModelOptions(encoder=TINY)).weights,
        tensors.read_values(run / "best.safetensors"),
    )
    for name, factor in {
        "transformer/layer_1/output/kernel": 0.25,
        "transformer/layer_0/output/kernel": 0.125,
        "word_embeddings/embeddings": 0.0625,
    }.items():
        assert np.abs(after[name] - before[name].numpy()).max() == pytest.approx(1e-3 * factor * 10**0.5, rel=0.03)

    again = ("train", f"--train={TICKETS}", f"--run_dir={run}", *SMALL, *one_step, f"--encoder={url}/bert.tar.gz")
    assert cli(*again, "--max_steps=2", "--precision=float16").refused_with("--precision cannot reach inside")

    expected = score_matrix(
        cli("predict", f"--run_dir={run}", f"--data={write_texts(tmp_path / 't.jsonl', TEXTS)}").rows
    )
    assert cli("export", f"--run_dir={run}", f"--export_dir={tmp_path / 'export'}").code == 0
    shutil.rmtree(run)
    served = tf.saved_model.load(str((tmp_path / "export" / "1").rename(tmp_path / "moved")))
    np.testing.assert_allclose(
        served.signatures["serving_default"](text=tf.constant(TEXTS))["scores"], expected, atol=1e-5
    )


@pytest.mark.slow
@pytest.mark.both_stacks
def test_its_weights_load_into_the_tuned_encoder(hub_folder):
    tuned = load_pretrained(ModelOptions(encoder=str(hub_folder), tuned_encoder=True))
    original = load_pretrained(ModelOptions(encoder=TINY))
    assert (tuned.hub_folder, tuned.config, tuned.vocabulary) == (None, original.config, original.vocabulary)
    assert all(map(np.array_equal, tuned.layer.get_weights(), original.layer.get_weights()))


@pytest.mark.slow
@pytest.mark.both_stacks
@pytest.mark.parametrize("flag", ["--precision=float16", "--freeze_word_table"])
def test_a_flag_that_cannot_reach_into_the_graph_takes_its_weights_alone(hub_folder, tmp_path, flag):
    command = ("train", f"--train={TICKETS}", f"--run_dir={tmp_path}", *SMALL, f"--encoder={hub_folder}")
    assert cli(*command, "--max_steps=1", flag).json["best"]
    assert not RunFolder(tmp_path).manifest.encoder["hub_graph"]


@pytest.mark.slow
@pytest.mark.both_stacks
def test_more_labels_than_unused_tokens_ask_for_the_tuned_encoder(hub_folder):
    with pytest.raises(UserError, match="only 994 unused tokens.*--tuned_encoder"):
        load_pretrained(ModelOptions(encoder=str(hub_folder))).reserve_label_tokens(995)


def test_an_unreachable_handle_names_the_same_weights_elsewhere(tmp_path, monkeypatch):
    monkeypatch.setenv("TFHUB_CACHE_DIR", str(tmp_path / "cache"))
    with serving(tmp_path) as url:
        pass
    result = cli("train", f"--train={TICKETS}", f"--run_dir={tmp_path / 'run'}", f"--encoder={url}/bert/4")
    assert result.refused_with("network", "google-bert/bert-base-uncased")
