"""`export --to=onnx`: the graph, the tokenizer, and the export's check of itself."""

import dataclasses
import json
import re
import shutil
from collections import Counter

import numpy as np
import onnx
import pytest
import tensorflow as tf

from core_tf import Tagger
from core_tf.encoders.sources import hugging_face
from core_tf.encoders.tokenizers.tokenizer import Tokenizer
from core_tf.export.onnx_check import SelfCheck, is_rounding
from core_tf.export.onnx_export import EXPORTABLE
from core_tf.export.onnx_network import OnnxNetwork
from core_tf.nn import onnx_builder
from core_tf.runs.folder import RunFolder
from core_tf.serving.predictor import open_session, without_telemetry
from tests.encoders.toys import write_toy
from tests.support import RELEASED, cli, network, random_words, score_matrix

# Each head once, spread over the encoders.
NETWORKS = [
    ("bert", {"model": "bert"}),
    ("bert", {"model": "core", "attention": "conv2d", "window": 4}),
    ("distilbert", {"model": "core", "attention": "shared", "window": 3}),
    ("distilbert", {"model": "bert_mean"}),
    ("mpnet", {"model": "core", "max_length": 150}),
    ("mpnet", {"model": "leam_bert"}),
    ("xlm-roberta", {"model": "core_peak", "freeze_word_table": True}),
    ("xlm-roberta", {"model": "bert_peak", "label_words": True, "text_prefix": "login:"}),
    ("modernbert", {"model": "core", "attention": "conv2d", "max_length": 150, "text_prefix": "q:"}),
    ("modernbert", {"model": "bert", "max_length": 160}),
]


def export(run, folder, *flags):
    return cli("export", f"--run_dir={run}", f"--export_dir={folder}", "--to=onnx", *flags)


@pytest.fixture
def toy_run(tmp_path):
    """A blended run, as the first release wrote it."""
    return shutil.copytree(RELEASED / "bert_peak", tmp_path / "run")


def assert_graph_scores_as_network(built, folder):
    generator = np.random.default_rng(0)
    built.blend = random_words(built.encoder.config.vocab_size, len(built.labels))
    for weight in (*built.head.weights, *built.blend.weights.values()):
        weight.assign(generator.normal(0.1, 0.3, weight.shape))
    built.blend.network_factor.assign(0.7)
    OnnxNetwork(built).write(folder / "model.onnx", int8=False)
    onnx.checker.check_model(folder / "model.onnx")
    session = open_session(folder / "model.onnx", threads=1)
    for rows, length in ((1, 0), (3, 0), (1, 1), (3, 7), (2, built.sequence.max_text_tokens)):
        ids = generator.integers(6, 20, (rows, length), np.int32)
        padded = np.pad(ids, [(0, 0), (0, int(not length))])
        expected = tf.sigmoid(built(tf.constant(padded), tf.fill([rows], length))["logits"])
        np.testing.assert_allclose(session.run(None, {"text_ids": ids})[0], expected, atol=1e-5)


def test_every_head_that_is_offered_is_tested():
    elsewhere = {"bert_shortlist"}  # In test_many_labels.py, with a blend that was fitted.
    assert {options["model"] for _, options in NETWORKS} == set(EXPORTABLE) - elsewhere


@pytest.mark.slow
@pytest.mark.both_stacks
@pytest.mark.parametrize(("model_type", "options"), NETWORKS, ids=lambda value: str(value))
def test_the_graph_scores_as_the_blended_network_does(model_type, options, tmp_path):
    encoder = RELEASED / "toy-bert" if model_type == "bert" else write_toy(tmp_path / "toy", model_type)
    assert_graph_scores_as_network(network(encoder=str(encoder), **{"max_length": 24, **options}), tmp_path)


def test_the_graph_keeps_an_approximate_gelu(tmp_path, monkeypatch):
    config = hugging_face.read_config(toy := write_toy(tmp_path / "toy", "distilbert"))
    monkeypatch.setattr(hugging_face, "read_config", lambda _: dataclasses.replace(config, approximate_gelu=True))
    assert_graph_scores_as_network(network(encoder=str(toy), model="bert_peak"), tmp_path)


@pytest.mark.slow
def test_a_hub_graph_is_exported_by_its_weights(hub_folder, tmp_path):
    assert_graph_scores_as_network(network(encoder=str(hub_folder), model="bert_mean"), tmp_path)


@pytest.mark.parametrize("version", ["1", "2"])
def test_the_runtime_runs_fused_attention_layer_norm_and_gelu(model_dir, version, tmp_path):
    onnxruntime = without_telemetry()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    onnxruntime.InferenceSession(str(model_dir / version / "model.onnx"), options)
    ops = Counter(node.op_type for node in onnx.load(tmp_path / "optimised.onnx").graph.node)
    assert (ops["MultiHeadAttention"], ops["LayerNormalization"], ops["BiasGelu"], ops["Erf"]) == (2, 5, 2, 0)
    assert ops["MatMulIntegerToFloat"] == (12 if version == "2" else 0)


def test_it_reports_its_check_and_int8_is_smaller(onnx_export, tuned_run):
    folder, (float32, int8) = onnx_export
    run = RunFolder(tuned_run)
    rows = [*run.held_out("test"), *run.held_out("val")]
    assert f"on {len(rows)} held-out rows" in float32.err and "scores differ from the run's by at most" in float32.err
    before, after = (Tagger(folder / version).predict([row.text for row in rows]) for version in "12")
    assert f"changes {np.mean([a != b for a, b in zip(before, after)]):.1%} of the answers" in int8.err
    hits = sum(len({*row.labels} & {*names}) for row, names in zip(rows, after))
    assert f"to {2 * hits / sum(map(len, [*after, *(row.labels for row in rows)])):.4f}." in int8.err
    assert sorted(path.name for path in (folder / "2").iterdir()) == [
        "README.md",
        "model.onnx",
        "tagger.json",
        "tokenizer.json",
    ]
    assert (folder / "2" / "model.onnx").stat().st_size < (folder / "1" / "model.onnx").stat().st_size / 3


def test_it_is_checked_on_the_cpu_stands_alone_and_answers_as_the_first_release_did(toy_run, tmp_path, monkeypatch):
    devices, convert = set(), OnnxNetwork.__init__

    def noting_devices(self, built):
        devices.update(tensor.device for tensor in (*built.stored_weights.values(), tf.ones([2]) * 2))
        convert(self, built)

    monkeypatch.setattr(OnnxNetwork, "__init__", noting_devices)
    with tf.device("/CPU:1"):  # It plays a GPU, on which TensorFlow would put whatever names no device.
        assert export(toy_run, tmp_path / "out").code == 0
    assert {device.rpartition("device:")[2] for device in devices} == {"CPU:0"}
    shutil.rmtree(toy_run)
    moved = (tmp_path / "out" / "1").rename(tmp_path / "moved")
    rows = cli("predict", f"--model_dir={moved}", f"--data={RELEASED / 'texts.jsonl'}").rows
    released = list(map(json.loads, (RELEASED / "bert_peak.predictions.jsonl").read_text().splitlines()))
    np.testing.assert_allclose(score_matrix(rows), score_matrix(released), atol=1e-5)
    assert [row["labels"] for row in rows] == [row["labels"] for row in released]


@pytest.mark.slow
def test_a_run_from_labels_alone_is_checked_on_their_names(tmp_path):
    (tmp_path / "labels.json").write_text('{"weather": "rain and snow", "billing": "charges and refunds"}')
    trained = cli("train", "--recipe=tiny", f"--labels={tmp_path / 'labels.json'}", f"--run_dir={tmp_path / 'run'}")
    result = export(tmp_path / "run", tmp_path / "out", "--int8")
    assert result.code == 0 and "labels' names" in result.err and "micro-F1 is unmeasured" in result.err, trained.err
    billing, weather = Tagger(tmp_path / "out").predict_proba(["snow and rain"])[0]
    assert weather > billing


def test_a_run_that_trained_on_all_its_rows_is_checked_on_those(toy_run, tmp_path):
    run = RunFolder(toy_run)
    run.publish(*run.open_model())  # In the current format, which does without validation rows.
    manifest = json.loads((toy_run / "run.json").read_bytes())
    (toy_run / "run.json").write_text(
        json.dumps({**manifest, "data": dict.fromkeys(("train", "folds"), manifest["data"]["val"])})
    )
    (toy_run / "held_out" / "val.jsonl").rename(toy_run / "held_out" / "folds.jsonl")
    assert "on 8 training rows" in export(toy_run, tmp_path / "out").err


def test_products_that_int8_spoils_stay_in_float32(tuned_run, tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_builder, "_LARGEST_WEIGHT", 1)
    result = export(tuned_run, tmp_path, "--int8")
    kept, products = map(int, re.search(r"(\d+) of (\d+) products stay in float32", result.err).groups())
    assert result.code == 0 and 0 < kept <= products == 8
    assert float(re.search(r"micro-F1 by (\S+),", result.err)[1]) > -0.02


def test_the_product_with_an_outlier_is_found_by_its_rounding_error():
    built = network(model="bert_mean")
    # One unit is huge and unused, so all that suffers is the rounding of the next product's input.
    weights = built.encoder.weights
    weights["transformer/layer_0/intermediate/bias"][0].assign(1000.0)
    unused = weights["transformer/layer_0/output/kernel"][0]
    unused.assign(np.zeros(unused.shape, np.float32))
    assert np.argmax(OnnxNetwork(built).rounding_errors([np.arange(6, 20, dtype=np.int32)])) == 3


def test_int8_that_costs_f1_draws_a_warning(tuned_run, tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_builder, "_LARGEST_WEIGHT", 1)
    monkeypatch.setattr(SelfCheck, "is_spoiled", lambda *_: False)
    result = export(tuned_run, tmp_path, "--int8")
    assert result.code == 0 and re.search(r"micro-F1 by -.*\nWarning: .* more than 0.005", result.err)


def test_a_graph_that_scores_otherwise_is_not_published(toy_run, tmp_path, monkeypatch):
    look_up = onnx_builder.Graph.look_up
    monkeypatch.setattr(onnx_builder.Graph, "look_up", lambda graph, table, ids: look_up(graph, table[::-1], ids))
    assert export(toy_run, tmp_path / "out").refused_with("scores differ", "SavedModel")
    assert not (tmp_path / "out").exists()


def test_a_tokenizer_that_gives_other_ids_is_not_published(toy_run, tmp_path, monkeypatch):
    pipeline = Tokenizer.pipeline
    monkeypatch.setattr(
        Tokenizer, "pipeline", lambda self: {**pipeline(self), "normalizer": {"type": "Prepend", "prepend": "x"}}
    )
    assert export(toy_run, tmp_path / "out").refused_with("scores differ")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("model", ["bert_labseq", "sgm", "br"])
def test_other_systems_are_refused_by_name(model, tmp_path):
    assert export(RELEASED / model, tmp_path / "out").refused_with(f"--model={model}", "bert_peak", "SavedModel")


def test_int8_is_refused_for_a_saved_model(tmp_path):
    assert cli("export", "--run_dir=run", f"--export_dir={tmp_path}", "--int8").refused_with("--to=onnx")


def test_only_a_shortlist_may_differ_a_little_on_a_few_texts():
    def passes(*largest, has_shortlist=True):
        return is_rounding(np.array([*largest, *[1e-6] * 2000]), has_shortlist)

    assert passes(*[6e-4] * 4) and passes(has_shortlist=False)
    assert not any([passes(6e-4, has_shortlist=False), passes(*[6e-4] * 40), passes(0.1), passes(np.nan)])
