"""A shortlist gives the figures and the rules that all labels give, when those that are off it score 0."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from core_tf.answers.decision import Decision, Prediction
from core_tf.answers.one_standard_error import one_standard_error_rule
from core_tf.answers.options import ThresholdOptions
from core_tf.answers.predictor import Scores
from core_tf.answers.thresholds import fit_decision
from core_tf.data.labels.targets import UNJUDGED, Targets
from core_tf.evaluation.metrics import decision_metrics
from core_tf.evaluation.pairs import Pairs
from core_tf.evaluation.ranking import average_precisions, ranking_metrics, top_k_metrics
from core_tf.evaluation.selection import highest


def sample(seed, unjudged=0.1):
    """Gives the same rows as shortlists of 12 among 30 labels, and with all labels."""
    random = np.random.default_rng(seed)
    truth = random.random((80, 30)) < 0.15
    noisy = 1.5 * truth + random.normal(size=truth.shape)
    shortlist = np.argsort(-noisy, axis=1)[:, :12]
    scores = (1 / (1 + np.exp(2 - 2 * np.take_along_axis(noisy, shortlist, axis=1)))).astype(np.float32)
    targets = Targets.from_array(np.where(random.random(truth.shape) < unjudged, UNJUDGED, truth))
    everything = Prediction(scores, scores > 0.5, shortlist).for_all_labels(30)
    return Pairs.of(targets, scores, shortlist), Pairs.of(targets, everything.scores)


@pytest.mark.parametrize("seed", range(5))
def test_the_metrics_are_equal(seed):
    short, whole = sample(seed)
    assert short.truth[:, short.scored :].any() and short.truth.sum() == whole.truth.sum()
    rule = Decision(tuple(np.linspace(0.2, 0.8, 30)), min_labels=2)
    assert decision_metrics(short, short.given_by(rule)) == decision_metrics(whole, whole.given_by(rule))
    assert ranking_metrics(short) == pytest.approx(ranking_metrics(whole))
    assert top_k_metrics(short) == pytest.approx(top_k_metrics(whole))
    columns = zip(whole.truth.T, whole.scores.T, whole.judged.T)
    expected = [average_precision_score(truth[judged], scores[judged]) for truth, scores, judged in columns]
    np.testing.assert_allclose(average_precisions(short), expected)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("options", [{}, {"objective": "macro_f1"}, {"target_precision": 0.55}, {"min_labels": 2}])
def test_the_rules_are_equal(seed, options):
    short, whole = sample(seed)
    for own in (ThresholdOptions(**options), ThresholdOptions(**options, per_label=True)):
        assert fit_decision(short, own) == fit_decision(whole, own)
    assert one_standard_error_rule(short) == one_standard_error_rule(whole)


def test_the_metrics_of_the_best_five_are_napkinxcs():
    """The expected values are those of napkinXC 0.7.2 for these rows, with each row's lacking labels among the true."""
    short, _ = sample(0, unjudged=0)
    expected = {
        "precision_at_1": 0.725,
        "precision_at_3": 0.620833,
        "precision_at_5": 0.5075,
        "recall_at_1": 0.15129,
        "recall_at_3": 0.380557,
        "recall_at_5": 0.512646,
        "f1_at_5": 0.492965,
        "ndcg_at_5": 0.612861,
    }
    assert top_k_metrics(short, lacking=np.arange(80) % 3 // 2) == pytest.approx(expected, abs=1e-6)


def test_an_unjudged_label_takes_no_place_among_the_best():
    pairs = Pairs.of(Targets.from_array([[UNJUDGED, 1, 0]]), np.array([[0.9, 0.8, 0.7]]))
    assert top_k_metrics(pairs)["precision_at_1"] == 1


@pytest.mark.parametrize("count", [0, 1, 3, 8, 9])
def test_of_equal_scores_the_first_wins(count):
    values = np.random.default_rng(count).integers(3, size=(50, 8))
    assert (highest(values, count) == (np.argsort(-values, kind="stable").argsort() < count)).all()


def test_the_windows_of_a_text_give_each_label_its_highest_score():
    windows = Scores(np.array([[0.9, 0.3], [0.6, 0.5], [0.4, 0.1]]), shortlist=np.array([[7, 2], [7, 4], [1, 2]]))
    scores, _, shortlist = windows.of_texts(np.array([0, 2]))
    assert scores.tolist() == [[0.9, 0.5], [0.4, 0.1]] and shortlist.tolist() == [[7, 4], [1, 2]]
