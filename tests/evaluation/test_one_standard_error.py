"""What training concludes from rows: the rule, and which labels' words to trust."""

import numpy as np
import pytest
from scipy.special import expit

from core_tf.answers.one_standard_error import DEFAULT_THRESHOLD, is_significantly_better, one_standard_error_rule
from core_tf.answers.options import ThresholdOptions
from core_tf.answers.thresholds import fit_decision
from core_tf.evaluation.metrics import micro_f1
from core_tf.evaluation.pairs import Pairs
from core_tf.training.fit.label_start import reliable_names


def scored(seed, rows, shift=0.0):
    random = np.random.default_rng(seed)
    logits = random.normal(-2.5, 2.5, (rows, 8))
    return random.random(logits.shape) < expit(logits), expit(logits + shift)


def test_on_few_rows_it_does_better_than_the_best_fit():
    truth, scores = scored(0, 5000)
    samples = [scored(seed, 40) for seed in range(1, 41)]
    cautious = [micro_f1(truth, one_standard_error_rule(Pairs.from_arrays(*sample))(scores)) for sample in samples]
    fitted = [
        micro_f1(truth, fit_decision(Pairs.from_arrays(*sample), ThresholdOptions())(scores)) for sample in samples
    ]
    assert np.mean(cautious) > np.mean(fitted)
    assert one_standard_error_rule(Pairs.from_arrays(*scored(1, 20, shift=4))).thresholds[0] == DEFAULT_THRESHOLD


@pytest.mark.parametrize("shift", [-3, 3])
def test_many_rows_move_it_as_far_as_it_must_go(shift):
    truth, scores = scored(0, 5000, shift)
    best = micro_f1(truth, fit_decision(Pairs.from_arrays(truth, scores), ThresholdOptions())(scores))
    assert micro_f1(truth, one_standard_error_rule(Pairs.from_arrays(truth, scores))(scores)) > best - 0.005


def test_a_least_number_of_labels_needs_every_row_to_have_them():
    random = np.random.default_rng(0)
    truth = np.eye(8, dtype=bool)[random.integers(8, size=200)]
    scores = expit(3 * truth + random.normal(size=truth.shape) + random.normal(-3, 2, (200, 1)))
    assert one_standard_error_rule(Pairs.from_arrays(truth, scores)).min_labels == 1
    truth[0] = False
    assert one_standard_error_rule(Pairs.from_arrays(truth, scores)).min_labels == 0


def test_one_row_is_no_gain_and_twenty_are():
    truth = np.ones((100, 1), bool)
    rows = np.arange(100)[:, None]
    assert not is_significantly_better(truth, rows < 52, (rows > 1) & (rows < 53))
    assert is_significantly_better(truth, rows < 70, rows < 50) and not is_significantly_better(
        truth, rows < 50, rows < 70
    )


@pytest.mark.parametrize("seed", range(10))
def test_words_are_kept_where_the_rows_bear_them_out(seed):
    random = np.random.default_rng(seed)
    truth = random.random((60, 40)) < 0.05
    truth[:, 0] = False
    noise = random.normal(size=truth.shape)
    assert reliable_names(truth, noise + 2 * truth).mean() > 0.9
    meaningless = reliable_names(truth, noise)
    assert meaningless[0] and meaningless[truth.any(axis=0)].mean() < 0.2


def test_a_code_name_among_telling_ones_is_found_once_it_has_rows():
    random = np.random.default_rng(0)
    truth = random.random((400, 10)) < 0.1
    assert reliable_names(truth, random.normal(size=truth.shape) + 2 * truth * (np.arange(10) > 1)).tolist() == [
        label > 1 for label in range(10)
    ]
