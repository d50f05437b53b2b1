import os
import resource
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from core_tf.answers.decision import Decision
from tests.support import TEXTS, TICKETS, cli, finish, fork, publish_rule, score_matrix, write_texts

LONG = "thanks a lot " * 30 + "the parcel was never delivered by the courier " * 5


@pytest.fixture(scope="module")
def exported(run_dir, tmp_path_factory):
    """An export with windows and tuned thresholds, moved, with its run deleted; and what `predict` said."""
    folder = tmp_path_factory.mktemp("export")
    run = shutil.copytree(run_dir, folder / "run")
    publish_rule(run, Decision((0.9, 0.2, 0.5, 0.99, 0.1, 0.6, 0.3), min_labels=2))
    data = write_texts(folder / "texts.jsonl", [*TEXTS, LONG])
    rows = cli("predict", f"--run_dir={run}", f"--data={data}", "--windows=4").rows
    result = cli("export", f"--run_dir={run}", f"--export_dir={folder / 'out'}", "--windows=4")
    assert result.out.strip() == str(folder / "out" / "1")
    shutil.rmtree(run)
    moved = (folder / "out" / "1").rename(folder / "moved")
    return moved, tf.saved_model.load(str(moved)), rows


def serve(exported, texts):
    outputs = exported[1].signatures["serving_default"](text=tf.constant(texts, tf.string))
    return {name: value.numpy() for name, value in outputs.items()}


def test_it_answers_as_predict_does(exported):
    outputs, rows = serve(exported, [*TEXTS, LONG]), exported[2]
    np.testing.assert_allclose(outputs["scores"], score_matrix(rows), atol=1e-5)
    for names, predicted, row in zip(outputs["label_names"], outputs["predicted"], rows):
        assert [name.decode() for name in names] == list(row["scores"])
        assert {name.decode() for name in names[predicted]} == set(row["labels"])
    assert "shipping" in rows[-1]["labels"]


@pytest.mark.slow
@pytest.mark.both_stacks
def test_it_runs_in_the_session_loader_in_a_turkish_locale(exported):
    program = "import tensorflow_text; from tensorflow.python.tools.saved_model_cli import main; main()"
    arguments = ["run", f"--dir={exported[0]}", "--tag_set=serve", "--signature_def=serving_default"]
    arguments += [f"--input_exprs=text={[TEXTS[3].upper()]}", f"--outdir={exported[0].parent}"]
    turkish = os.environ | {"LC_ALL": "tr_TR.UTF-8"}
    subprocess.run([sys.executable, "-c", program, *arguments], check=True, capture_output=True, env=turkish)
    np.testing.assert_allclose(np.load(exported[0].parent / "scores.npy"), score_matrix(exported[2][3:4]), atol=1e-5)


@pytest.mark.parametrize("texts", [[], [""], TEXTS[:1], TEXTS[:3]])
def test_every_output_leads_with_the_batch(exported, texts):
    shapes = {name: value.shape for name, value in serve(exported, texts).items()}
    assert shapes == dict.fromkeys(("scores", "predicted", "label_names"), (len(texts), 7))


def test_overlapping_requests_of_other_sizes_do_not_disturb_each_other(exported):
    assert b"BatchNorm" not in (exported[0] / "saved_model.pb").read_bytes()
    requests = [[LONG[: 7 * size]] * size for size in range(1, 17)]
    expected = [serve(exported, texts)["scores"] for texts in requests]
    with ThreadPoolExecutor(4) as pool:
        for answer, scores in zip(pool.map(lambda texts: serve(exported, texts), requests), expected):
            np.testing.assert_allclose(answer["scores"], scores, atol=1e-6)


def test_the_token_signature_agrees(exported):
    tokens = (exported[0] / "assets.extra" / "vocab.txt").read_text(encoding="utf-8").split("\n")
    ids = [[tokens.index(word) for word in ("cannot", "log", "in", "[PAD]")], [0] * 4]
    scores = exported[1].signatures["from_token_ids"](token_ids=tf.constant(ids))["scores"]
    np.testing.assert_allclose(scores, score_matrix(exported[2])[[3, 1]], atol=1e-5)


def test_invalid_utf8_is_dropped_and_a_huge_text_is_cut(exported):
    scores = serve(exported, [b"Cannot \xff\xfelog in\xc3", b"Cannot log in", "é word " * 3_000_000, "é word " * 200])[
        "scores"
    ]
    np.testing.assert_allclose(scores[[0, 2]], scores[[1, 3]], atol=1e-5)


def test_an_interrupted_export_leaves_nothing_and_versions_count_up(run_dir, tmp_path, monkeypatch):
    (tmp_path / "9").mkdir()
    (tmp_path / "9" / "saved_model.pb").write_text("older")

    def interrupted(model, path, *arguments):
        Path(path).mkdir()
        assert not (tmp_path / "10").exists()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(tf.saved_model, "save", interrupted)
        assert cli("export", f"--run_dir={run_dir}", f"--export_dir={tmp_path}").code == 130
    assert [path.name for path in tmp_path.iterdir()] == ["9"]
    assert cli("export", f"--run_dir={run_dir}", f"--export_dir={tmp_path}").code == 0
    assert (tmp_path / "10" / "saved_model.pb").exists()
    assert (tmp_path / "9" / "saved_model.pb").read_text() == "older"


def test_a_large_request_is_scored_in_order_and_no_tensor_grows_with_it(exported):
    texts = [*TEXTS, LONG] * 60
    np.testing.assert_allclose(serve(exported, texts)["scores"], np.tile(score_matrix(exported[2]), (60, 1)), atol=1e-5)

    def largest_tensor(copies):
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            signature = tf.compat.v1.saved_model.load(session, ["serve"], str(exported[0])).signature_def[
                "serving_default"
            ]
            trace, traced = tf.compat.v1.RunMetadata(), tf.compat.v1.RunOptions(trace_level="FULL_TRACE")
            session.run(
                signature.outputs["scores"].name, {signature.inputs["text"].name: [LONG] * copies}, traced, trace
            )
        nodes = [node for device in trace.step_stats.dev_stats for node in device.node_stats]
        return max(
            output.tensor_description.allocation_description.requested_bytes
            for node in nodes
            if "transformer" in node.node_name
            for output in node.output
        )

    assert largest_tensor(100) == largest_tensor(25)


@pytest.mark.slow
@pytest.mark.parametrize("size", [20_000, 2_000_000])
def test_a_full_disk_ends_an_export_or_a_workbook_with_a_message(run_dir, tmp_path, size):
    exporting = "export", f"--run_dir={run_dir}", f"--export_dir={tmp_path / 'model'}"
    tagging = "predict", f"--run_dir={run_dir}", f"--data={TICKETS}", f"--output={tmp_path / 'tagged.xlsx'}"
    assert finish(fork(*tagging if size < 1e6 else exporting, limits={resource.RLIMIT_FSIZE: size})).refused_with(
        "is full"
    )
    assert not list(tmp_path.iterdir())
