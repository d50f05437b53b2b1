"""The estimate of the time that training will take."""

import logging

import pytest

from core_tf.training.fit.monitor import Monitor
from core_tf.training.fit.update import Figures


@pytest.mark.parametrize(
    ("is_large_for_cpu", "seconds", "expected", "names_english"),
    [(True, 9.0, "2.5 hours", True), (True, 0.6, "10.0 minutes", False), (False, 9.0, "2.5 hours", False)],
)
def test_hours_for_a_large_encoder_on_a_cpu_name_english(caplog, is_large_for_cpu, seconds, expected, names_english):
    with caplog.at_level(logging.INFO, "core_tf"), Monitor() as monitor:
        monitor.expect(1003)
        monitor.start(0, 503, is_large_for_cpu, 0)
        for step_seconds in (60.0, seconds, seconds):  # The first step also builds the graph.
            monitor.steps_done([Figures(1.0, 1.0, 1.0)], 1e-4, step_seconds)
    assert f"about {expected}" in caplog.text
    assert ("--recipe=english" in caplog.text) == names_english


def test_the_estimate_counts_all_steps_of_a_read_and_tells_of_the_patience(caplog):
    with caplog.at_level(logging.INFO, "core_tf"), Monitor() as monitor:
        monitor.start(0, 18_060, False, 3600)
        for step_seconds in (3.0, 0.5, 0.5):
            monitor.steps_done([Figures(1.0, 1.0, 1.0)] * 20, 1e-4, step_seconds)
    assert "about 2.5 hours more" in caplog.text and "not risen for about 30.0 minutes" in caplog.text
