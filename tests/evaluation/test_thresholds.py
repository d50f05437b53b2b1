import numpy as np
import pytest
from scipy.special import expit, logit

from core_tf.answers.decision import Decision
from core_tf.answers.options import ThresholdOptions
from core_tf.answers.thresholds import fit_decision
from core_tf.errors import UserError
from core_tf.evaluation.metrics import decision_metrics
from core_tf.evaluation.pairs import Pairs


def sample(seed, rows=400):
    """Labels of falling frequency, each with scores that are off by an amount of its own."""
    random = np.random.default_rng(seed)
    truth = random.random((rows, 5)) < [0.5, 0.3, 0.1, 0.05, 0.01]
    return truth, expit(3 * truth + random.normal(size=truth.shape) + random.uniform(-4, -1, 5))


def fitted(truth, scores, **options):
    return decision_metrics(
        Pairs.from_arrays(truth, scores),
        fit_decision(Pairs.from_arrays(truth, scores), ThresholdOptions(**options))(scores),
    )


def test_a_rule_keeps_its_threshold_and_its_bounds_on_the_count():
    scores = np.array([[0.6, 0.8, 0.1], [0.3, 0.1, 0.2]])
    assert Decision.shared(0.7, 3)(scores).tolist() == [[0, 1, 0], [0, 0, 0]]
    assert Decision((0.5, 0.9, 0.05), min_labels=2)(scores).tolist() == [[1, 0, 1], [1, 0, 1]]
    assert Decision((0.5,) * 3, max_labels=1)(scores).tolist() == [[0, 1, 0], [0, 0, 0]]


@pytest.mark.parametrize("objective", ["micro_f1", "macro_f1"])
@pytest.mark.parametrize("seed", range(5))
def test_no_shared_threshold_does_better_and_one_for_each_label_does(seed, objective):
    truth, scores = sample(seed)
    shared = fitted(truth, scores, objective=objective)[objective]
    assert (
        shared
        >= max(
            decision_metrics(Pairs.from_arrays(truth, scores), scores >= t)[objective] for t in np.linspace(0, 1, 101)
        )
        - 0.01
    )
    assert shared >= decision_metrics(Pairs.from_arrays(truth, scores), scores >= 0.5)[objective]
    assert fitted(truth, scores, objective=objective, per_label=True, shrinkage=0)[objective] > shared


@pytest.mark.parametrize("per_label", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_a_target_precision_is_met(seed, per_label):
    metrics = fitted(*sample(seed), target_precision=0.9, per_label=per_label)
    assert metrics["micro_precision"] >= 0.9 and metrics["micro_recall"] > 0.2


def test_a_precision_out_of_reach_is_an_error():
    truth, scores = sample(0)
    with pytest.raises(UserError, match="can promise none"):
        fitted(truth, np.where(truth, 0.1, 0.9), target_precision=0.9)


def test_rare_labels_stay_near_the_shared_threshold():
    truth, scores = sample(1)
    truth[:, 4] = False
    shared, own, pulled = (
        logit(fit_decision(Pairs.from_arrays(truth, scores), ThresholdOptions(**options)).thresholds)
        for options in ({}, {"per_label": True, "shrinkage": 0}, {"per_label": True})
    )
    counts = truth.sum(axis=0)
    np.testing.assert_allclose(pulled - shared, (own - shared) * counts / (counts + 20), atol=1e-4)


def test_a_least_number_of_labels_is_fitted_only_if_every_row_has_it():
    truth = np.eye(3, dtype=bool)[[0, 1, 2, 0]]
    scores = (truth + 0.5) * [[0.6], [0.1], [0.01], [0.3]]
    assert fit_decision(Pairs.from_arrays(truth, scores), ThresholdOptions()).min_labels == 1
    truth[3] = False
    assert fit_decision(Pairs.from_arrays(truth, scores), ThresholdOptions()).min_labels == 0
