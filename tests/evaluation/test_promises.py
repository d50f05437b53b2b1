"""Promises hold on new rows as often as they say, on simulated rows whose true chances are known."""

import re
from contextlib import suppress

import numpy as np
import pytest
from scipy.special import expit

from core_tf.answers.automation import automated_labels
from core_tf.answers.constraints import FLAT
from core_tf.answers.options import ThresholdOptions
from core_tf.answers.promises import share_interval
from core_tf.answers.scored import decided
from core_tf.answers.sureness import WholeRows, fit_sure_rule
from core_tf.answers.thresholds import fit_decision
from core_tf.errors import UserError
from core_tf.evaluation.pairs import Pairs


def pairs_of(rows, seed, spread=7):
    random = np.random.default_rng(seed)
    scores = expit(random.normal(-3, spread, (rows, 5))).astype(np.float32)
    return Pairs.from_arrays(random.random(scores.shape) < scores, scores)


def whole(pairs):
    return WholeRows.of(pairs, pairs.scores >= 0.5, np.zeros(len(pairs)))


def test_the_interval_is_clopper_pearsons():
    assert share_interval(9, 10) == pytest.approx((0.55498, 0.99747), abs=1e-5) and share_interval(0, 0) == (0, 1)


def test_sure_rows_keep_their_promise_and_are_many():
    fresh, figures = whole(pairs_of(20_000, 999, 11)), []
    for seed in range(60):
        with suppress(UserError):
            figures.append(fresh.figures(fit_sure_rule(whole(pairs_of(400, seed, 11)), 0.9)))
    assert len(figures) > 55 and sum(each["accuracy"] < 0.9 for each in figures) <= 6
    assert np.mean([each["coverage"] for each in figures]) > 0.45


def test_a_refusal_says_how_many_rows_it_would_take_and_that_many_do():
    def perfect(rows):
        return WholeRows(np.full((rows, 1), 0.9), np.ones((rows, 1), bool), np.ones(rows, bool))

    with pytest.raises(UserError, match="takes about 2[45] rows"):
        fit_sure_rule(perfect(20), 0.9)
    assert perfect(24).figures(fit_sure_rule(perfect(24), 0.9))["coverage"] == 1
    with pytest.raises(UserError, match="would hardly help"):
        fit_sure_rule(perfect(200)._replace(is_right=np.arange(200) % 2 == 0), 0.9)
    with pytest.raises(UserError, match="0 rows cannot"):
        fit_sure_rule(perfect(0), 0.9)


def test_a_partly_judged_row_vouches_for_nothing_and_an_unknown_label_is_a_mistake():
    truth, judged = np.array([[1, 0]] * 3, bool), np.array([[1, 1], [1, 0], [1, 1]], bool)
    rows = WholeRows.of(Pairs.from_arrays(truth, truth * 0.9, judged), truth, np.array([0, 0, 1]))
    assert rows.is_right.tolist() == [True, False]


def test_empty_answers_are_trusted_only_as_far_as_they_were_right():
    scores, predicted = np.repeat([[0.9], [0.01]], 100, axis=0), np.repeat([[True], [False]], 100, axis=0)
    rows = WholeRows(scores, predicted, predicted[:, 0] | (np.arange(200) % 2 == 0))
    assert np.array_equal(fit_sure_rule(rows, 0.9)(scores, predicted), predicted[:, 0])


def correlated_pairs(rows, seed):
    """Labels come in threes, which score alike and are right or wrong together."""
    random = np.random.default_rng(seed)
    logits = random.normal(-2, 5, (rows, 4))
    truth = (random.random(logits.shape) < expit(logits)).repeat(3, axis=1)
    return Pairs.from_arrays(truth, expit(logits.repeat(3, axis=1) + random.normal(0, 0.2, truth.shape)).astype("f4"))


@pytest.mark.parametrize("rule", [{}, {"per_label": True, "shrinkage": 0}], ids=["shared", "per label"])
def test_the_target_precision_holds_nine_times_in_ten_though_labels_are_correlated(rule):
    fresh, options, figures = correlated_pairs(20_000, 999), ThresholdOptions(target_precision=0.9, **rule), []
    for seed in range(40):
        with suppress(UserError):
            given = fresh.given_by(fit_decision(correlated_pairs(300, seed), options))
            figures.append((given & fresh.truth).sum() / np.array([given.sum(), fresh.truth.sum()]))
    precisions, recalls = np.transpose(figures)
    assert len(figures) > 30 and (precisions < 0.9).sum() <= 4 and recalls.mean() > 0.55
    with pytest.raises(UserError, match="at least 33 that get a label"):
        fit_decision(correlated_pairs(20, 0), options)


def with_a_weak_label(rows, seed):
    """The last label scores high on many rows, and is right on half of them, as a state of a workflow is."""
    pairs, random = pairs_of(rows, seed), np.random.default_rng(seed)
    scores, truth = random.uniform(0.6, 1, (rows, 1)), random.random((rows, 1)) < 0.5
    return Pairs.from_arrays(np.hstack([pairs.truth, truth]), np.hstack([pairs.scores, scores]).astype("f4"))


@pytest.mark.parametrize("seed", range(3))
def test_a_weak_label_is_suggested_and_spoils_nothing_for_the_others(seed):
    rule = fit_decision(with_a_weak_label(500, seed), ThresholdOptions(target_precision=0.9))
    fresh = with_a_weak_label(5000, 99)
    applied, suggested = (decided(fresh, rule)[key] for key in ("predicted", "suggested"))
    assert automated_labels(rule, FLAT).tolist() == [0, 1, 2, 3, 4] and suggested[:, 5].mean() > 0.5
    assert fresh.truth[applied].mean() > 0.9 and applied[:, :5][fresh.truth[:, :5]].mean() > 0.6
    assert not (applied & suggested).any()


def test_a_refusal_names_the_best_target_and_that_one_works():
    pairs = pairs_of(300, 0, spread=2)
    with pytest.raises(UserError, match="best that they can promise") as refusal:
        fit_decision(pairs, ThresholdOptions(target_precision=0.95))
    best = float(re.search(r"--target_precision=(0\.\d+)", str(refusal.value))[1])
    assert fit_decision(pairs, ThresholdOptions(target_precision=best)).precision == best
