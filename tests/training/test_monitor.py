"""The estimate of the time that training will take."""

import logging
from contextlib import closing

import pytest

from core_tf.training.fit.monitor import Monitor


@pytest.mark.parametrize(
    ("is_large_for_cpu", "seconds", "expected", "names_english"),
    [(True, 9.0, "2.5 hours", True), (True, 0.6, "10.0 minutes", False), (False, 9.0, "2.5 hours", False)],
)
def test_hours_for_a_large_encoder_on_a_cpu_name_english(caplog, is_large_for_cpu, seconds, expected, names_english):
    monitor = Monitor(0, 503, shown=False, steps_after=500, is_large_for_cpu=is_large_for_cpu)
    with caplog.at_level(logging.INFO, "core_tf"), closing(monitor):
        for step_seconds in (60.0, seconds, seconds):  # The first step also builds the graph.
            monitor.step_done(1.0, 1e-4, 1.0, step_seconds)
    assert f"about {expected}" in caplog.text
    assert ("--recipe=english" in caplog.text) == names_english
