import numpy as np
import pytest

from core_tf.training.fit.names_alone import least_logits


def scored(labels, texts, seed=0):
    """Logits of the labels' words, and of texts that each have one label."""
    random = np.random.default_rng(seed)
    truth = np.eye(labels)[random.integers(labels, size=texts)]
    return (
        np.eye(labels) * 7 + random.normal(0, 0.7, (labels, labels)),
        truth * 5 + random.normal(0, 0.7, truth.shape),
        truth,
    )


@pytest.mark.parametrize("untagged", [0, 200])
@pytest.mark.parametrize("labels", [1, 2, 7, 1500])
def test_a_text_gets_its_label_and_few_others_among_any_number(labels, untagged):
    words, texts, truth = scored(labels, 200)
    given = texts >= least_logits(words, np.arange(labels), texts[:untagged])
    assert given[truth == 1].mean() > 0.95 and given.sum(axis=1).mean() < (1.2 if labels < 10 else 3)


@pytest.mark.parametrize("untagged", [0, 200])
def test_the_answers_do_not_depend_on_an_encoders_spread_or_on_a_label_that_is_near_to_everything(untagged):
    words, texts, _ = scored(7, 200)
    offsets = np.linspace(0, 2, 7)
    plain = texts >= least_logits(words, np.arange(7), texts[:untagged])
    words, texts = words * 0.3 + offsets, texts * 0.3 + offsets
    assert np.array_equal(texts >= least_logits(words, np.arange(7), texts[:untagged]), plain)
