import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge

from core_tf.answers.decision import Prediction
from core_tf.evaluation.pairs import Pairs
from core_tf.review import row_ranking
from core_tf.review.row_ranking import facility_location, most_informative, text_similarity

TOPICS = ["退款申请", "无法登录", "包裹延误", "发票错误"]


def chinese_rows(count, seed):
    """Texts without spaces, each with the phrase of one label among random characters."""
    random = np.random.default_rng(seed)
    topics = random.integers(len(TOPICS), size=count)
    filler = ["".join(map(chr, random.integers(0x5000, 0x5040, size=6))) for _ in topics]
    return [own[:3] + TOPICS[topic] + own[3:] for own, topic in zip(filler, topics)], np.eye(4, dtype=bool)[topics]


def test_a_rows_margins_are_those_of_a_model_fitted_to_the_other_judged_rows():
    texts, given = chinese_rows(12, seed=0)
    kernel = text_similarity(texts).astype(float) + 1
    judged = np.random.default_rng(0).random(given.shape) < [1, 1, 0.7, 0.4]
    margins = row_ranking.leave_one_out_margins(kernel - 1, given & judged, judged)
    for row, label in np.ndindex(given.shape):
        others = judged[:, label] & (np.arange(12) != row)
        fitted = KernelRidge(alpha=0.5, kernel="precomputed").fit(kernel[others][:, others], given[others, label] * 1.0)
        np.testing.assert_allclose(margins[row, label], fitted.predict(kernel[[row]][:, others])[0], atol=1e-6)


def test_an_unjudged_pair_is_no_evidence_against_a_label_and_leads_where_it_is_likely():
    texts, truth = chinese_rows(200, seed=0)
    judged = np.ones_like(truth)
    judged[40:, 0] = judged[:, 3] = False
    given = truth & judged
    logits, _ = row_ranking.leave_one_out_logits(texts, Pairs.from_arrays(given, np.zeros(given.shape), judged))
    assert (row_ranking.corrected(logits, given, judged) == truth)[:, :3].all()
    hidden = np.flatnonzero(truth[:, 0] & ~judged[:, 0])
    assert set(np.argsort(-row_ranking.suspicion(logits[:, :3], given[:, :3]))[: len(hidden)]) == set(hidden)


@pytest.mark.parametrize("block", [1000, 70])
def test_wrong_labels_lead_and_are_mended_in_a_language_without_spaces(block, monkeypatch):
    monkeypatch.setattr(row_ranking, "MOST_TEXTS", block)
    texts, truth = chinese_rows(200, seed=block)
    given = np.concatenate([np.roll(truth[:6], 1, axis=1), truth[6:]])
    logits, _ = row_ranking.leave_one_out_logits(texts, Pairs.from_arrays(given, np.zeros(given.shape)))
    assert set(np.argsort(-row_ranking.suspicion(logits, given))[:6]) == set(range(6))
    assert (row_ranking.corrected(logits, given, np.ones_like(given)) == truth).all()


@pytest.mark.parametrize("seed", range(5))
def test_the_lazy_choice_is_the_greedy_one(seed):
    random = np.random.default_rng(seed)
    similarity, weights, greedy = random.random((20, 20)), random.random(20), []
    for _ in range(5):
        greedy.append(max(range(20), key=lambda row: similarity[[*greedy, row]].max(axis=0) @ weights))
    assert facility_location(similarity, weights, 5) == greedy


def test_the_rows_chosen_are_unsure_and_varied():
    texts = [f"{words} {number}" for words in ("refund my order", "cannot log in", "parcel late") for number in "123"]
    scores = np.repeat([[0.5, 0.0, 0.0], [0.0, 0.3, 0.0], [0.0, 0.0, 0.999]], 3, axis=0)
    assert [row // 3 for row in most_informative(texts, Prediction(scores, scores > 0.5), 2)] == [0, 1]


def test_more_rows_than_are_compared_can_be_chosen(monkeypatch):
    monkeypatch.setattr(row_ranking, "MOST_TEXTS", 5)
    texts, _ = chinese_rows(12, seed=0)
    scores = np.random.default_rng(0).random((12, 4))
    assert sorted(most_informative(texts, Prediction(scores, scores > 0.5), 50)) == list(range(12))
