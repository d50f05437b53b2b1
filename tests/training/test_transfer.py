import numpy as np
import pytest

from core_tf.runs import tensors
from core_tf.runs.folder import RunFolder
from core_tf.training.fit.transfer import EarlierRun
from tests.support import TICKETS, cli, network, write_jsonl


def test_each_label_takes_its_own_weights_along(run_dir):
    run = RunFolder(run_dir)
    old = run.manifest.labels
    net = network([old[3], "brand new", old[0]])
    earlier = EarlierRun(run_dir)
    earlier.transfer_encoder(net)
    earlier.transfer_head(net)
    before, after = (tensors.read_values(run.best_weights), {name: w.numpy() for name, w in net.weights.items()})
    for name in ("head/classifier/kernel", "head/classifier/bias", "head/convolution/bias"):
        assert np.array_equal(after[name][..., [0, 2]], before[name][..., [3, 0]])
    name = "head/convolution/kernel"
    assert np.array_equal(after[name][:, 0, 2], before[name][:, 3, 0])
    name = "word_embeddings/embeddings"  # Label i is token i + 1.
    assert np.array_equal(after[name][1:4], before[name][[4, len(old) + 1, 1]])
    assert np.array_equal(after["transformer/layer_0/output/kernel"], before["transformer/layer_0/output/kernel"])


@pytest.mark.slow
def test_adding_a_tag_does_not_mean_starting_over(training, tmp_path):
    _, first, run_dir = training
    run = RunFolder(run_dir)
    rows = [
        {"text": row.text, "labels": [*row.labels, *["urgent"] * (n < 2)]} for n, row in enumerate(run.held_out("test"))
    ]
    data = write_jsonl(tmp_path / "more.jsonl", rows)
    command = (
        "train",
        f"--train={data}",
        f"--val={run.held_out_file('val.jsonl')}",
        f"--init_from={run_dir}",
        "--max_steps=1",
    )
    result = cli(*command, f"--run_dir={tmp_path / 'run'}")
    assert "7 labels kept, 1 new" in result.err
    assert result.json["best"]["val_micro_f1"] > first.json["best"]["val_micro_f1"] - 0.15
    assert RunFolder(tmp_path / "run").settings.model.max_length == 64


def test_a_damaged_model_is_not_started_from(run_copy, tmp_path):
    content = (run_copy / "best.safetensors").read_bytes()
    (run_copy / "best.safetensors").write_bytes(content[:-800] + bytes(400) + content[-400:])
    result = cli("train", f"--train={TICKETS}", f"--run_dir={tmp_path / 'run'}", f"--init_from={run_copy}")
    assert result.refused_with("best.safetensors is damaged")


def test_encoder_and_head_come_from_one_model_though_another_is_published_meanwhile(run_copy):
    run, earlier = RunFolder(run_copy), EarlierRun(run_copy)
    net, before = network(run.manifest.labels), tensors.read_values(run.best_weights)
    earlier.transfer_encoder(net)
    run.publish(run.published(), {name: value + 1 for name, value in before.items()})
    earlier.transfer_head(net)
    assert np.array_equal(net.weights["head/classifier/kernel"].numpy(), before["head/classifier/kernel"])


def test_the_encoder_cannot_change(run_dir, tmp_path):
    result = cli("train", f"--train={TICKETS}", f"--run_dir={tmp_path}", f"--init_from={run_dir}", "--encoder=other")
    assert result.refused_with("--init_from cannot change")


def test_a_renamed_label_keeps_its_weights_and_a_merged_one_starts_from_its_parts(run_dir):
    run = RunFolder(run_dir)
    old, net = run.manifest.labels, network(["merged", "renamed"])
    earlier = EarlierRun(run_dir, {old[0]: "renamed", old[1]: "merged", old[2]: "merged"})
    earlier.transfer_encoder(net)
    earlier.transfer_head(net)
    before = tensors.read_values(run.best_weights)
    mix = np.zeros((len(old), 2))
    mix[:3] = [[0, 1], [0.5, 0], [0.5, 0]]
    for name in ("head/classifier/kernel", "head/classifier/bias"):
        np.testing.assert_allclose(net.weights[name], before[name] @ mix, atol=1e-7)
    name = "head/convolution/kernel"
    np.testing.assert_allclose(net.weights[name], mix.T @ before[name] @ mix, atol=1e-7)
    name = "word_embeddings/embeddings"
    np.testing.assert_allclose(net.weights[name][1:3], mix.T @ before[name][1 : len(old) + 1], atol=1e-7)
