import numpy as np
import pytest

from experiments.bench.processes import ratio_interval


@pytest.mark.parametrize("turns", [6, 11, 40])
def test_the_interval_of_a_speed_ratio_holds_the_true_ratio_95_times_in_100(turns):
    samples = np.random.default_rng(turns).lognormal(0, 0.3, (1000, 2, turns))
    held = [low <= 1.5 <= high for low, high in (ratio_interval(ours, 1.5 * theirs) for ours, theirs in samples)]
    assert 0.94 < np.mean(held) < 0.995 and ratio_interval([1] * 5, [1] * 5) is None
