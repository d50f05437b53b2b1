import numpy as np
import pytest
from sklearn import metrics as sk

from core_tf.evaluation.metrics import decision_metrics
from core_tf.evaluation.pairs import Pairs
from core_tf.evaluation.ranking import ranking_metrics


@pytest.mark.parametrize("seed", range(20))
def test_against_scikit_learn_and_the_definitions(seed):
    random = np.random.default_rng(seed)
    shape = (random.integers(6, 30), random.integers(2, 7))
    truth, scores = random.random(shape) < 0.3, random.random(shape)
    predicted = scores > random.random()
    expected = {"hamming_loss": sk.hamming_loss(truth, predicted)}
    for average in ("micro", "macro"):
        values = sk.precision_recall_fscore_support(truth, predicted, average=average, zero_division=0)
        expected.update(zip((f"{average}_precision", f"{average}_recall", f"{average}_f1"), values))
    assert decision_metrics(Pairs.from_arrays(truth, scores), predicted) == pytest.approx(expected)

    def wrong_pairs(t, s):
        return (s[t][:, None] < s[~t]).mean() if t.any() and not t.all() else 0

    assert ranking_metrics(Pairs.from_arrays(truth, scores)) == pytest.approx(
        {
            "macro_auc": np.mean([1 - wrong_pairs(t, s) for t, s in zip(truth.T, scores.T) if 0 < t.mean() < 1]),
            "ranking_loss": np.mean([wrong_pairs(t, s) for t, s in zip(truth, scores)]),
            "coverage": np.mean([(s > s[t].min()).sum() for t, s in zip(truth, scores) if t.any()]) / shape[1],
        }
    )


def test_the_papers_counts_give_its_row():
    cells = np.repeat([[1, 1], [0, 1], [1, 0], [0, 0]], [1704, 418, 717, 54000 - 2839], axis=0).astype(bool)
    truth, predicted = cells.T.reshape(2, 1000, 54)
    row = decision_metrics(Pairs.from_arrays(truth, predicted), predicted)
    assert [round(row[f"micro_{name}"], 3) for name in ("precision", "recall", "f1")] == [0.803, 0.704, 0.750]
    assert round(row["hamming_loss"], 4) == 0.0210
