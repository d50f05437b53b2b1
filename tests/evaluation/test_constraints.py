"""Every answer keeps the labels' structure, in NumPy and in TensorFlow's ops alike."""

import dataclasses
from collections import Counter

import numpy as np
import pytest

from core_tf.answers.calibration import Calibration
from core_tf.answers.constraints import Constraints
from core_tf.answers.decision import Decision, SureRule
from core_tf.answers.options import ThresholdOptions
from core_tf.answers.predictor import Predictor, Scores
from core_tf.answers.thresholds import fit_decision
from core_tf.data.labels.label_set import LabelSet
from core_tf.data.labels.structure import Structure
from core_tf.errors import UserError
from core_tf.evaluation.pairs import Pairs
from tests.support import model_of

LABELS = [f"l{index:02}" for index in range(14)]
CURVE = Calibration((0, 0.2, 0.9, 1), (0, 0.4, 0.7, 1))


def random_model(random):
    while True:
        parents = {
            name: LABELS[random.integers(index)] for index, name in enumerate(LABELS) if index > 3 * random.random() + 1
        }
        groups = {name: f"g{random.integers(3)}" for name in LABELS if random.random() < 0.4}
        structure = Structure(parents, groups, ["g0"])
        try:
            structure.check(LABELS)
        except UserError:
            continue
        rule = Decision(tuple(random.random(len(LABELS)).tolist()), int(random.integers(4)), sure=SureRule(1e-3, 0.5))
        return structure, model_of(LABELS, structure, decision=rule, calibration=CURVE)


def random_scores(random, shortlist, has_ties=True):
    scores = (random.random((40, len(LABELS))) ** 3).astype(np.float32)
    scores = (scores.round(2) if has_ties else scores) + 0.001
    if not shortlist:
        return Scores(scores.clip(0, 1))
    best = np.argsort(-scores, axis=1, kind="stable")[:, :shortlist]
    return Scores(np.take_along_axis(scores, best, 1).clip(0, 1), shortlist=best)


@pytest.mark.parametrize("shortlist", [0, 6])
@pytest.mark.parametrize("top_k", [None, 1, 4])
def test_no_answer_breaks_the_structure(shortlist, top_k):
    for seed in range(30):
        random = np.random.default_rng(seed)
        structure, model = random_model(random)
        answer = Predictor(model, None).answer(random_scores(random, shortlist), top_k)
        scores = answer.for_all_labels(len(LABELS)).scores
        for child, parent in structure.parents.items():
            assert (scores[:, LABELS.index(child)] <= scores[:, LABELS.index(parent)]).all()
        for names in answer.names(LABELS, best_first=True):
            assert set(structure.with_ancestors(names)) == set(names) and len(names) <= (top_k or len(LABELS))
            assert max(Counter(filter(None, map(structure.groups.get, names))).values(), default=0) <= 1


def test_a_group_gives_its_best_label_and_a_losers_children_go_with_it():
    structure = Structure({"refund": "money"}, {"money": "area", "tech": "area", "low": "p", "high": "p"}, ["p"])
    labels = ["money", "tech", "refund", "low", "high"]
    scores = np.array([[0.6, 0.9, 0.8, 0.2, 0.1], [0.6, 0.6, 0.8, 0.6, 0.7], [0.1, 0.1, 0.1, 0.1, 0.1]], np.float32)
    predictor = Predictor(model_of(labels, structure), None)
    assert predictor.answer(Scores(scores)).names(labels, False) == [
        ["low", "tech"],
        ["high", "money", "refund"],
        ["low"],
    ]

    def restricted(top_k=None, **names):
        return predictor.answer(Scores(scores), top_k, predictor.allowed(**names)).names(labels, False)

    assert restricted(without_labels=["money", "low"]) == [["tech"], ["high"], []]
    assert restricted(only_labels=["refund"]) == [[], ["refund"], []]
    assert restricted(1, only_labels=["low", "high"]) == [["low"], ["high"], ["low"]]
    for names, phrase in (
        ({"only_labels": ["refunds"]}, "'refund'"),
        ({"only_labels": "low"}, "list"),
        ({"only_labels": []}, "no label"),
    ):
        with pytest.raises(UserError, match=phrase):
            predictor.allowed(**names)


def test_a_child_and_its_parent_meet_halfway_unless_no_row_has_taught_them():
    scores, structure = np.array([[0.2, 0.8]], np.float32), Structure({"b": "a"})
    for rows, expected in ((1, [0.5, 0.5]), (0, [0.8, 0.8])):
        constraints = Constraints.of(LabelSet(dict.fromkeys("ab", rows), structure=structure))
        assert constraints.consistent(scores)[0][0] == pytest.approx(expected)


def test_the_threshold_is_fitted_to_the_answers_that_the_structure_gives():
    model = model_of("ab", Structure(groups={"a": "g", "b": "g"}))
    truth = np.array([[1, 0]] * 10 + [[1, 0]] * 3, bool)
    scores = np.array([[0.9, 0.6]] * 10 + [[0.3, 0.1]] * 3, np.float32)
    flat = Pairs.from_arrays(truth, scores)
    options, grouped = ThresholdOptions(min_labels=0), dataclasses.replace(flat, constraints=model.constraints)
    assert fit_decision(flat, options).thresholds[0] > 0.6 and fit_decision(grouped, options).thresholds[0] <= 0.3


@pytest.mark.parametrize("shortlist", [0, 6])
def test_the_saved_models_ops_give_the_same_answers(shortlist):
    from scipy.special import logit

    from core_tf.export.graph_rule import answered

    for seed in range(15):
        random = np.random.default_rng(seed)
        _, model = random_model(random)
        raw = random_scores(random, shortlist, has_ties=False)  # But for those that the tree makes.
        expected = Predictor(model, None).answer(raw).for_all_labels(len(LABELS))
        logits = np.full(expected.scores.shape, np.finfo(np.float32).min)
        places = raw.shortlist if shortlist else np.arange(len(LABELS))[None]
        np.put_along_axis(logits, places, logit(raw.probabilities.clip(0, 1 - 1e-7)), 1)
        actual = answered(logits, None, model, model.decision, shortlist)
        np.testing.assert_allclose(actual["scores"], expected.scores, atol=1e-5)
        assert np.array_equal(actual["predicted"], expected.predicted) and np.array_equal(actual["sure"], expected.sure)
