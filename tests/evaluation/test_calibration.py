import numpy as np
import pytest
from scipy.special import expit

from core_tf.answers.calibration import Calibration, calibration_error, fit_calibration
from core_tf.evaluation.pairs import Pairs


def pairs_of(rows, seed, distort=lambda logits: logits, calibration=None):
    random = np.random.default_rng(seed)
    logits = random.normal(-2, 2.5, (rows, 10))
    scores = expit(distort(logits)).astype(np.float32)
    return Pairs.from_arrays(random.random(logits.shape) < expit(logits), (calibration or Calibration())(scores))


def too_sure(logits):
    return 2 * logits + 1


def test_the_error_is_over_the_judged_scores_of_a_tenth_or_more():
    scores = np.array([[0.85, 0.05, 0.25], [0.85, 0.05, 0.95]], np.float32)
    truth, judged = np.array([[1, 1, 0], [0, 1, 0]], bool), np.array([[1, 1, 1], [1, 1, 0]], bool)
    assert calibration_error(Pairs.from_arrays(truth, scores, judged)) == pytest.approx((2 * 0.35 + 0.25) / 3)
    assert calibration_error(Pairs.from_arrays(truth, scores / 20)) is None


def test_scores_become_true_on_new_rows_and_keep_their_order():
    curve = fit_calibration(pairs_of(1000, 0, too_sure))
    assert (
        calibration_error(pairs_of(5000, 1, too_sure))
        > 0.1
        > 0.02
        > calibration_error(pairs_of(5000, 1, too_sure, curve))
    )
    values = curve(np.linspace(0, 1, 1001))
    assert (np.diff(values) > 0).all() and (values[0], values[-1]) == (0, 1)


def test_true_scores_and_a_handful_of_rows_are_left_alone():
    assert sum(fit_calibration(pairs_of(100, seed)).changes_scores for seed in range(40)) <= 4
    assert not fit_calibration(pairs_of(5, 0, too_sure)).changes_scores


def test_a_later_calibration_takes_the_place_of_the_earlier():
    first = fit_calibration(pairs_of(1000, 0, too_sure))
    second = fit_calibration(pairs_of(1000, 2, lambda logits: too_sure(logits) + 2, first), first)
    assert calibration_error(pairs_of(5000, 3, lambda logits: too_sure(logits) + 2, second)) < 0.03
    raw = np.linspace(0, 1, 50)
    np.testing.assert_allclose(second.after(first)(first(raw)), second(raw), atol=1e-5)
