import numpy as np
import pytest
from sklearn import metrics as sk

from core_tf.data.examples import Example
from core_tf.evaluation.decision import Decision
from core_tf.evaluation.metrics import decision_metrics, ranking_metrics
from core_tf.reporting.summary import summarise

HALF = Decision.shared(0.5, 3)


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
    assert decision_metrics(truth, predicted) == pytest.approx(expected)

    def wrong_pairs(t, s):
        return (s[t][:, None] < s[~t]).mean() if t.any() and not t.all() else 0

    assert ranking_metrics(truth, scores) == pytest.approx(
        {
            "macro_auc": np.mean([1 - wrong_pairs(t, s) for t, s in zip(truth.T, scores.T) if 0 < t.mean() < 1]),
            "ranking_loss": np.mean([wrong_pairs(t, s) for t, s in zip(truth, scores)]),
            "coverage": np.mean([(s > s[t].min()).sum() for t, s in zip(truth, scores) if t.any()]) / shape[1],
        }
    )


def test_the_papers_counts_give_its_row():
    cells = np.repeat([[1, 1], [0, 1], [1, 0], [0, 0]], [1704, 418, 717, 54000 - 2839], axis=0).astype(bool)
    row = decision_metrics(*cells.T.reshape(2, 1000, 54))
    assert [round(row[f"micro_{name}"], 3) for name in ("precision", "recall", "f1")] == [0.803, 0.704, 0.750]
    assert round(row["hamming_loss"], 4) == 0.0210


def test_s2_no_metric_takes_an_argmax():
    summary = summarise([Example(1, "", ("a", "b"))], ("a", "b", "c"), np.array([[0.9, 0.8, 0.1]]), HALF)
    assert (summary["micro_f1"], summary["ranking_loss"], summary["macro_auc"]) == (1, 0, None)


def test_s3_low_scores_point_to_tune(caplog):
    summary = summarise([Example(1, "", ("a",))] * 2, ("a", "b", "c"), np.full((2, 3), 0.1), HALF)
    assert (summary["rows"], summary["micro_f1"], summary["empty_predictions"]) == (2, 0, 1)
    assert "tune" in caplog.text


def test_s5_an_unknown_label_is_counted_and_its_treatment_stated():
    summary = summarise([Example(1, "", ("a", "c"))], ("a", "b"), np.array([[0.9, 0.1]]), Decision.shared(0.5, 2))
    assert (summary["micro_f1"], summary["unknown_labels"]) == (1, {"c": 1})
    assert "left out" in summary["unknown_labels_note"]


def test_a_single_label_has_metrics():
    summary = summarise([Example(1, "", ("a",)), Example(2, "")], ("a",), np.array([[0.9], [0.2]]), Decision((0.5,)))
    assert (summary["macro_f1"], summary["macro_auc"], summary["coverage"]) == (1, 1, 0)
