"""What `Predictor.answer` does to scores, in TensorFlow's ops."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from core_tf.answers.calibration import Calibration
from core_tf.answers.constraints import Constraints
from core_tf.answers.decision import Decision, SureRule
from core_tf.answers.predictor import Model


def answered(
    logits: tf.Tensor, decoded: tf.Tensor | None, model: Model, decision: Decision, shortlist_size: int
) -> dict[str, tf.Tensor]:
    """Gives `scores` and `predicted`, `[texts, labels]` as the logits are, and the rule's `further_keys`.

    Within, every tensor has a row for each label, since the segment ops work on rows.
    """
    logits = tf.transpose(logits)
    possible = _highest(logits, shortlist_size) if shortlist_size else tf.ones_like(logits, tf.bool)
    scores = tf.where(possible, tf.sigmoid(logits), 0.0)
    if model.constraints.depth:
        scores = _consistent(scores, model.constraints)
        possible = _highest(scores, shortlist_size) if shortlist_size else possible
    scores = tf.where(possible, _calibrated(scores, model.calibration or Calibration()), 0.0)

    def given_by(rule: Decision) -> tf.Tensor:
        passed = scores >= tf.constant(rule.thresholds)[:, None] if decoded is None else tf.transpose(decoded) > 0
        return _decided(scores, passed, possible, rule, model.constraints)

    answer = {"scores": scores, "predicted": (predicted := given_by(decision))}
    if decision.suggests:
        answer["suggested"] = given_by(decision.suggests) & ~predicted
    if decision.sure:
        answer["sure"] = _are_sure(scores, predicted, decision.sure)
    return {name: tf.transpose(values) for name, values in answer.items()}


def _consistent(scores: tf.Tensor, constraints: Constraints) -> tf.Tensor:
    low = scores
    for _ in range(constraints.depth):
        low = tf.minimum(low, tf.gather(low, np.array(constraints.parents)))
    return _raised(scores, constraints) * (1 - constraints.ancestors_weight) + low * constraints.ancestors_weight


def _raised(values: tf.Tensor, constraints: Constraints) -> tf.Tensor:
    """Lifts each label's value to the highest of its descendants."""
    for _ in range(constraints.depth):
        children = tf.math.unsorted_segment_max(values, np.array(constraints.parents), len(constraints.parents))
        values = tf.maximum(values, children)
    return values


def _calibrated(scores: tf.Tensor, calibration: Calibration) -> tf.Tensor:
    if not calibration.changes_scores:
        return scores
    raw, values, flat = np.array(calibration.raw), np.array(calibration.calibrated), tf.reshape(scores, [-1])
    flat = tf.cast(flat, tf.float64)
    lines = tf.searchsorted(raw[1:-1], flat, side="right")
    slopes = tf.gather(np.diff(values) / np.diff(raw), lines)
    on_lines = tf.gather(values, lines) + (flat - tf.gather(raw, lines)) * slopes
    return tf.reshape(tf.cast(on_lines, tf.float32), tf.shape(scores))


def _highest(values: tf.Tensor, count: int) -> tf.Tensor:
    """Marks each text's `count` highest values. Of equal ones, the first wins."""
    lowest = tf.math.top_k(tf.transpose(values), count).values[:, -1]
    above, level = values > lowest, values == lowest
    room = count - tf.reduce_sum(tf.cast(above, tf.int32), axis=0)
    return above | (level & (tf.cumsum(tf.cast(level, tf.int32)) <= room))


def _decided(
    scores: tf.Tensor, passed: tf.Tensor, possible: tf.Tensor, decision: Decision, constraints: Constraints
) -> tf.Tensor:
    """Makes answers of the labels that `passed` the rule. Only those that are `possible` can be given."""
    groups, indexes = np.array(constraints.groups), np.arange(len(constraints.groups), dtype=np.int32)[:, None]
    for members in constraints.members_by_round:
        own, is_member = np.where(members, groups, len(constraints.rounds)), members[:, None]
        values = tf.where(possible, scores, -1.0)
        is_best = values == tf.gather(tf.math.unsorted_segment_max(values, own, own.max() + 1), own)
        first = tf.math.unsorted_segment_min(tf.where(is_best, indexes, len(indexes)), own, own.max() + 1)
        wins = tf.gather(first, own) == indexes
        passed |= wins & (np.array([*constraints.required, False])[own, None] & (not decision.suggests))
        possible &= wins | ~is_member
        for _ in range(constraints.depth):
            possible &= tf.gather(possible, np.array(constraints.parents))
    given = _raised(tf.cast(passed & possible, tf.int32), constraints) > 0
    if decision.min_labels and not decision.by_decoder:
        ranks = tf.where(given, 2.0, tf.where(possible, scores, -1.0))
        given |= _highest(ranks, min(decision.min_labels, len(decision.thresholds))) & possible
    return given


def _are_sure(scores: tf.Tensor, predicted: tf.Tensor, rule: SureRule) -> tf.Tensor:
    confidence = tf.reduce_prod(tf.cast(tf.where(predicted, scores, 1 - scores), tf.float64), axis=0)
    return tf.where(tf.reduce_any(predicted, axis=0), confidence, confidence * rule.empty_trust) >= rule.least
