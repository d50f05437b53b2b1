import pytest


@pytest.fixture
def never_words_alone(monkeypatch):
    """Keeps the network in the model, as the releases that made the recordings did, even where the words beat it."""
    monkeypatch.setattr("core_tf.training.finish.svm_blend.ENOUGH_ROWS", float("inf"))
