import numpy as np
import pytest
from sklearn.metrics import f1_score, hamming_loss

from experiments.study.gains import label_gains

TRUTH = np.random.default_rng(0).random((400, 6)) < 0.3
GROUPS = {"all": np.ones(6, bool), "first two": np.arange(6) < 2, "the rest": np.arange(6) >= 2}


def noisy(share, seed):
    return TRUTH ^ (np.random.default_rng(seed).random(TRUTH.shape) < share)


def test_the_differences_are_scikit_learns_averaged_over_seeds():
    good, poor = [noisy(0.05, 1), noisy(0.1, 2)], [noisy(0.2, 3)]
    gains = label_gains(TRUTH, good, poor, GROUPS)
    losses = [np.mean([hamming_loss(TRUTH, run) for run in runs]) for runs in (good, poor)]
    assert gains["Hamming loss"][0] == pytest.approx(losses[0] - losses[1])
    for name, members in GROUPS.items():
        f1 = [np.mean([f1_score(TRUTH, run, average=None)[members] for run in runs]) for runs in (good, poor)]
        difference, low, high = gains[name]
        assert difference == pytest.approx(f1[0] - f1[1]) and 0 < low < difference < high


def test_the_interval_of_hamming_loss_is_the_normal_one():
    first, second = noisy(0.1, 1), noisy(0.2, 2)
    of_rows = (first != TRUTH).mean(axis=1) - (second != TRUTH).mean(axis=1)
    _, low, high = label_gains(TRUTH, [first], [second], {})["Hamming loss"]
    assert high - low == pytest.approx(2 * 1.96 * of_rows.std() / np.sqrt(len(TRUTH)), rel=0.1)


def test_a_gain_shows_only_in_the_group_that_has_it():
    poor = noisy(0.2, 1)
    gains = label_gains(TRUTH, [np.where(GROUPS["first two"], TRUTH, poor)], [poor], GROUPS)
    assert gains["first two"][1] > 0 and gains["the rest"] == (0, 0, 0)


def test_seeds_that_disagree_leave_the_sign_open():
    _, low, high = label_gains(TRUTH, [noisy(0.02, 1), noisy(0.3, 2)], [noisy(0.2, 3)], GROUPS)["all"]
    assert low < 0 < high
