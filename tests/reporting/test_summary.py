from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit

from core_tf.answers.decision import Decision, Prediction
from core_tf.answers.scored import Scored
from core_tf.data.examples import Example
from core_tf.data.labels.structure import Structure
from core_tf.reporting.summary import summarise
from core_tf.reporting.verdict import verdict
from tests.support import model_of


def at_one_half(examples, labels, scores):
    decision = Decision.shared(0.5, len(labels))
    scored = Scored(examples, model_of(labels), Prediction(scores, decision(scores)), "", {})
    return summarise(scored, decision)


def test_no_metric_takes_an_argmax():
    summary = at_one_half([Example(1, "", ("a", "b"))], ("a", "b", "c"), np.array([[0.9, 0.8, 0.1]]))
    assert (summary["micro_f1"], summary["ranking_loss"], summary["macro_auc"]) == (1, 0, None)


def test_low_scores_point_to_tune(caplog):
    summary = at_one_half([Example(1, "", ("a",))] * 2, ("a", "b", "c"), np.full((2, 3), 0.1))
    assert (summary["rows"], summary["micro_f1"], summary["empty_predictions"]) == (2, 0, 1)
    assert "tune" in caplog.text


def test_an_unknown_label_is_counted_and_its_treatment_stated():
    summary = at_one_half([Example(1, "", ("a", "c"))], ("a", "b"), np.array([[0.9, 0.1]]))
    assert (summary["micro_f1"], summary["unknown_labels"]) == (2 / 3, {"c": 1})
    assert "count as missed" in summary["unknown_labels_note"]


def test_a_single_label_has_metrics():
    summary = at_one_half([Example(1, "", ("a",)), Example(2, "")], ("a",), np.array([[0.9], [0.2]]))
    assert (summary["macro_f1"], summary["macro_auc"], summary["coverage"]) == (1, 1, 0)


def test_macro_f1_is_also_given_over_the_labels_that_occur():
    rows, scores = [Example(1, "", ("a",)), Example(2, "", ("b",))], np.array([[0.9, 0.1, 0.1], [0.9, 0.9, 0.1]])
    summary = at_one_half(rows, "abc", scores)
    assert (summary["macro_f1"], summary["macro_f1_present_labels"]) == pytest.approx((5 / 9, 5 / 6))
    assert "macro_f1_present_labels" not in at_one_half(rows, "ab", scores[:, :2])


def test_without_training_rows_the_baseline_takes_the_scored_rows_labels():
    rows = [Example(1, "", ("b",)), Example(2, "", ("b",)), Example(3, "", ("a", "b"))]
    summary = at_one_half(rows, "ab", np.full((3, 2), 0.9))
    assert (summary["baseline"]["labels"], summary["baseline"]["micro_f1"]) == (["b"], pytest.approx(6 / 7))
    assert "these rows" in summary["baseline"]["method"] and "less sure" in summary["micro_f1_interval_note"]


@pytest.mark.parametrize("seed", range(5))
def test_no_figure_depends_on_the_score_of_an_unjudged_pair(seed):
    random = np.random.default_rng(seed)
    states, names = random.choice(["yes", "no", "unjudged"], (60, 4)), np.array(list("abcd"))
    rows = [Example(1, "", tuple(names[row == "yes"]), unjudged=tuple(names[row == "unjudged"])) for row in states]
    scores = random.uniform(0.3, 1, states.shape)
    low, high = (at_one_half(rows, "abcd", np.where(states == "unjudged", score, scores)) for score in (0.01, 0.99))
    assert {key for key in low if low[key] != high[key]} <= {"empty_predictions"}
    assert low["unjudged_counts"] == dict(zip("abcd", (states == "unjudged").sum(axis=0)))


def test_labels_that_the_model_lacks_are_counted_and_only_a_few_are_named():
    examples = [Example(row, "", ("a", f"new {row}")) for row in range(50)]
    scores, decision = np.tile([0.9, 0.1], (50, 1)), Decision.shared(0.5, 2)
    scored = Scored(examples, model_of("ab"), Prediction(scores, decision(scores)), "", {})
    manifest = SimpleNamespace(
        structure=Structure(), labels="ab", label_counts=[40, 3], unjudged_counts={}, data={"train": {"rows": 40}}
    )
    summary = summarise(scored, decision, manifest)
    assert (summary["micro_f1"], summary["micro_f1_all_labels"], summary["recall_at_5"]) == (2 / 3, 2 / 3, 0.5)
    assert (summary["unknown_label_count"], summary["unknown_pairs"], len(summary["unknown_labels"])) == (50, 50, 20)
    bands = [(band["training_rows"], band["true_pairs"], band["recall_at_5"]) for band in summary["by_frequency"]]
    assert bands == [("1 to 10", 0, 0), ("11 to 100", 50, 1)]


def test_each_label_gets_a_verdict():
    random, labels = np.random.default_rng(0), ["clear", "hinted", "rare", "state"]
    truth = random.random((600, 4)) < [0.3, 0.3, 0.003, 0.5]
    scores = expit((2 * truth - 1) * [4, 0.7, 1, 0] + random.normal(size=truth.shape)).astype("f4")
    rows = [Example(row, f"text {row}", tuple(np.array(labels)[own].tolist())) for row, own in enumerate(truth)]
    found = verdict(Scored(rows, model_of(labels), Prediction(scores, scores > 0.5), ""), truth.sum(axis=0))
    assert found["groups"] == {"apply": ["clear"], "suggest": ["hinted"], "needs_rows": ["rare"], "not_told": ["state"]}
