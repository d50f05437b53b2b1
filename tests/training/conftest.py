import pytest

from tests.training import arrays


@pytest.fixture
def on_arrays(monkeypatch, tmp_path):
    """Puts a table of scores in the network's place, and goes to an empty folder."""
    monkeypatch.setattr("core_tf.training.fit.fitting.fit", arrays.fit)
    monkeypatch.setattr("core_tf.training.pipeline.load_scorer", arrays.load_scorer)
    monkeypatch.setattr("core_tf.inference.run_predictor.load_scorer", arrays.load_scorer)
    # The table has no words to blend, so a command without a recipe gets none.
    monkeypatch.setattr("core_tf.training.resolve.plan.with_default_recipe", lambda flags, data, run: flags)
    monkeypatch.chdir(tmp_path)
