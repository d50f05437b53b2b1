"""The sources of a shortlist, and its loss."""

import numpy as np
import pytest
import tensorflow as tf

from core_tf.data.labels.label_set import LabelSet
from core_tf.data.labels.targets import UNJUDGED, Targets
from core_tf.encoders.tokenizers.vocabulary import Vocabulary
from core_tf.models.shortlist.blend import ShortlistBlend
from core_tf.models.shortlist.head import softmax_loss
from core_tf.models.shortlist.svms import fit_sparse_svms
from core_tf.models.shortlist.terms import Terms
from core_tf.training.finish.shortlist import fit_sources, names_to_match

TOKENS = ("[PAD]", "[UNK]", "-", "cast", "iron", "▁Eggs", "##egg", "c", "#", "寿", "司", "Über", "uber", "pan")
TERMS = Terms.of(Vocabulary(TOKENS), len(TOKENS), 1000)


def ids(text):
    return np.array(list(map(TOKENS.index, text.split())), np.int32)


def sources(weights, texts):
    padded = np.stack([np.pad(own, (0, max(map(len, texts)) - len(own)), constant_values=3) for own in texts])
    outputs = ShortlistBlend(weights)._sources(tf.constant(padded), tf.constant(list(map(len, texts))))
    return {name: value.numpy() for name, value in outputs.items()}


@pytest.mark.parametrize("seed", range(3))
def test_the_graph_gives_the_margins_of_the_fitted_svms(seed):
    from scipy import sparse
    from sklearn.preprocessing import normalize

    random = np.random.default_rng(seed)
    texts = [random.integers(len(TOKENS), size=length, dtype=np.int32) for length in range(40)]
    weights = fit_sources(TERMS, texts, Targets.from_array(random.random((40, 5)) < 0.3), texts[:5])
    own = {name.removeprefix("words/"): value for name, value in weights.items()}
    kernel = sparse.csr_matrix((own["svm_weights"], own["svm_labels"], own["svm_offsets"]), (TERMS.total, 5))
    expected = (normalize(TERMS.weigh(texts).multiply(own["idf"])) @ kernel).toarray() + own["svm_bias"]
    assert kernel.nnz > 100
    np.testing.assert_allclose(sources(weights, texts)["margins"], expected, atol=1e-5)


def test_a_name_is_found_across_case_accents_plurals_and_hyphens_and_in_a_language_without_spaces():
    names = list(map(ids, ["cast iron", "##egg", "c #", "寿 司", "uber"]))
    texts = list(map(ids, ["cast - iron pan", "pan ▁Eggs", "c # pan", "pan 寿 司", "Über", "iron cast c 司 [UNK]"]))
    weights = fit_sources(TERMS, texts, Targets.from_array(np.eye(6, 5)), names)
    named = sources(weights, texts)["named"]
    np.testing.assert_allclose(named[:5], np.eye(5), atol=1e-6)
    assert named[5].max() < 0.8


def test_a_name_is_matched_whole_but_for_its_qualifier_and_a_code_by_its_description():
    labels = LabelSet(dict.fromkeys(["Firefox 1.5", "Sohle (Wasserbau)", "E11", "E12"], 1), {}, {"E11": "outage"})
    assert names_to_match(labels) == ["Firefox 1.5", "Sohle", "outage", "E12"]


def test_an_unjudged_row_teaches_the_words_and_the_names_nothing():
    texts = [ids("cast iron")] * 20 + [ids("pan c")] * 10
    values = np.array([[1]] * 3 + [[UNJUDGED]] * 17 + [[0]] * 10)
    features = TERMS.weigh(texts)
    margins = [
        (features @ kernel).toarray()[0, 0] + bias[0]
        for kernel, bias in (fit_sparse_svms(features, Targets.from_array(own)) for own in (values, values.clip(0)))
    ]
    assert margins[0] > 0.5 > 0 > margins[1]
    assert fit_sources(TERMS, texts, Targets.from_array(values), texts[:1])["words/name_trust"][0] > 0.9


def test_the_loss_moves_no_unjudged_label_and_true_labels_do_not_compete():
    logits, targets = tf.Variable([[2.0, 0.0, 1.0, 3.0]] * 2), tf.constant([[1.0, 1, 0, UNJUDGED], [1, 1, 1, UNJUDGED]])
    with tf.GradientTape() as tape:
        losses = softmax_loss(targets, logits, 1.0)
    np.testing.assert_allclose(losses, [np.logaddexp(0, -1) + np.logaddexp(0, 1), 0], atol=1e-6)
    assert np.sign(tape.gradient(losses, logits)).tolist() == [[-1, -1, 1, 0], [0, 0, 0, 0]]
