"""The scripts behind the figures in the docs."""

import numpy as np
import pytest

from experiments import deletion
from experiments.accuracy.search import best_rate
from experiments.bench.processes import ratio_interval
from tests.support import TICKETS, cli


def test_deleting_the_top_words_lowers_a_score_more_than_deleting_random_ones(run_dir):
    result = cli(f"--run_dir={run_dir}", f"--data={TICKETS}", "--rows=40", "--words=2", script=deletion).json
    assert result["rows"] == 40
    assert result["fall_without_top_words"] > max(1.5 * result["fall_without_random_words"], 0)


@pytest.mark.parametrize("best", [1, 4, 8, 32])
def test_the_search_climbs_to_the_best_rate_from_either_side(best):
    assert best_rate(8, lambda rate: -abs(np.log(rate / best))) == best


@pytest.mark.parametrize("turns", [6, 11, 40])
def test_the_interval_of_a_speed_ratio_holds_the_true_ratio_95_times_in_100(turns):
    samples = np.random.default_rng(turns).lognormal(0, 0.3, (1000, 2, turns))
    held = [low <= 1.5 <= high for low, high in (ratio_interval(ours, 1.5 * theirs) for ours, theirs in samples)]
    assert 0.94 < np.mean(held) < 0.995 and ratio_interval([1] * 5, [1] * 5) is None
