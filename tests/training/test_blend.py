import numpy as np
import pytest
import tensorflow as tf
from sklearn.feature_extraction.text import TfidfTransformer

from core_tf.compute.devices import Compute
from core_tf.compute.options import ComputeOptions
from core_tf.inference.explanation import explain
from core_tf.inference.scorer import NetworkScorer
from core_tf.models.words.blend import occurrences
from core_tf.models.words.svms import word_counts
from core_tf.runs.folder import RunFolder
from core_tf.training.finish import svm_blend as blend
from tests.support import TEXTS, TICKETS, cli, network, random_words, score_matrix, write_texts


def test_the_graphs_tf_idf_is_scikit_learns():
    random = np.random.default_rng(0)
    texts = [random.integers(0, 9, length) for length in (0, 1, 5, 30)]
    tfidf, words = TfidfTransformer(sublinear_tf=True), random_words(9, 3)
    expected = tfidf.fit_transform(word_counts(texts, 9)) @ words.kernel.numpy() + words.bias.numpy()
    words.idf.assign(tfidf.idf_)
    padded = tf.constant([[*ids, *[0] * (30 - len(ids))] for ids in texts])
    outputs = words.add_to({"logits": tf.ones([4, 3])}, padded, tf.constant([0, 1, 5, 30]))
    np.testing.assert_allclose(outputs["logits"], expected + words.network_factor.numpy(), atol=1e-5)


@pytest.mark.parametrize("head", [{"model": "bert_peak"}, {"attention": "conv2d"}], ids=str)
def test_shares_still_add_up(head):
    blended = network(**head)
    blended.blend = random_words(blended.encoder.config.vocab_size, 3)
    scorer = NetworkScorer(blended, Compute(ComputeOptions()))
    for text in ("", "Refund, refund the parcel! " * 9):
        for evidence in explain(scorer, text, [0, 2], 2).evidence:
            parts = evidence.bias + evidence.weights.sum() + evidence.unattributed
            assert parts == pytest.approx(evidence.logit, abs=1e-4)


def test_a_useless_side_is_not_mixed_in():
    random = np.random.default_rng(0)
    truth, judged = random.random((200, 5)) < 0.3, np.ones((200, 5), bool)
    first, second = (truth + random.normal(size=truth.shape) for _ in range(2))
    assert blend._fit_mix(first, second, truth, judged)[:2] == pytest.approx([1, 1], abs=0.25)
    assert blend._fit_mix(first, -second, truth, judged) is None
    assert blend._fit_mix(first, second, truth & False, judged) is None


def test_the_scores_of_unjudged_pairs_do_not_move_the_mix():
    random = np.random.default_rng(0)
    judged = random.random((200, 5)) < 0.7
    truth = (random.random((200, 5)) < 0.3) & judged
    first, second = (truth + random.normal(size=truth.shape) for _ in range(2))
    mix = blend._fit_mix(first, second, truth, judged)
    assert mix and blend._fit_mix(first + 9 * ~judged, second - 9 * ~judged, truth, judged) == mix


@pytest.mark.slow
def test_a_finished_run_gains_a_blend_that_every_verb_uses(toy, tmp_path):
    """After so few steps the network knows little, so the validation rows favour the words."""
    folder, data = tmp_path / "run", write_texts(tmp_path / "texts.jsonl", TEXTS)
    command, run = ("train", f"--train={TICKETS}", *toy, "--max_steps=30", "--val_share=0.3"), f"--run_dir={folder}"
    assert cli(*command, run).code == cli("tune", run, "--objective=macro_f1").code == 0
    before = score_matrix(cli("predict", run, f"--data={data}").rows)
    best = cli(*command, run, "--blend_words").json["best"]
    assert (
        cli(*command, run, "--blend_words").json["best"] == best == RunFolder(folder).published().validation.to_json()
    )
    assert cli(*command, run).refused_with("--blend_words was True")
    assert 100 < best["blend"]["kernel_rows"] < 1000  # Of all tokens, those that the tickets use.

    validated = cli("evaluate", run, f"--data={folder / 'held_out' / 'val.jsonl'}").json
    tuned_afresh = cli("tune", run, "--objective=macro_f1").json["fitted_on"]  # The rule was fitted to the blend.
    assert validated["macro_f1"] == tuned_afresh["after"]["macro_f1"] and validated["fitted_rows"] == validated["rows"]
    after = score_matrix(cli("predict", run, f"--data={data}").rows)
    assert np.abs(after - before).max() > 0.01
    served = tf.saved_model.load(cli("export", run, f"--export_dir={tmp_path / 'out'}").out.strip())
    for texts, expected in ((TEXTS, after), ([""], after[1:2]), ([], after[:0])):
        scores = served.signatures["serving_default"](text=tf.constant(texts, tf.string))["scores"]
        np.testing.assert_allclose(scores, expected, atol=1e-5)


@pytest.mark.parametrize("width", [0, 1, 40])
def test_occurrences_are_counted_without_comparing_all_pairs(width):
    ids = np.random.default_rng(width).integers(-1, 6, (3, width))
    alike = ids[:, :, None] == ids[:, None]
    counts, is_first = occurrences(ids)
    assert np.array_equal(counts, alike.sum(axis=2)) and np.array_equal(is_first, ~np.tril(alike, -1).any(axis=2))


@pytest.mark.slow
def test_the_words_are_the_model_if_they_beat_the_network(toy, tmp_path):
    flags = "--blend_words", "--fit_threshold", "--max_steps=1", "--val_share=0.3", "--model=bert_mean"
    best = cli("train", f"--train={TICKETS}", *toy, *flags, f"--run_dir={tmp_path}").json["best"]
    figures = cli("evaluate", f"--run_dir={tmp_path}", f"--data={tmp_path}/held_out/val.jsonl").json
    assert best["blend"]["network_factor"] == 0 and figures["words_alone"] == pytest.approx(
        figures["micro_f1"], abs=0.05
    )
