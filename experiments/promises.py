"""Measures how often a run's sure answers keep their promise, and how often `drift` is right."""

from __future__ import annotations

import sys
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from core_tf.answers.options import ThresholdOptions
from core_tf.answers.scored import Scored
from core_tf.answers.sureness import WholeRows, fit_sure_rule
from core_tf.cli import common, main
from core_tf.cli.console import print_json
from core_tf.data.examples import Example
from core_tf.data.reading.reader import read_examples
from core_tf.data.splitting.splits import first_of_each_text
from core_tf.drift import check_drift
from core_tf.errors import UserError
from core_tf.evaluation.pairs import Pairs
from core_tf.inference.held_out import drift_reference, fit_rule, score_rows
from core_tf.inference.run_predictor import RunPredictor
from core_tf.options import REQUIRED, Options, option

_HALVINGS, _SAMPLES, _SAMPLE_ROWS, _FOREIGN_SHARE = 50, 20, 300, 0.2
_THRESHOLDS = 1 / (1 + np.exp(-np.arange(-1, 7, 0.1)))


@dataclass(frozen=True)
class PromiseFlags(Options):
    """Data"""

    data: Path = option(REQUIRED, "The test rows. The halvings are of these and the run's validation rows.")
    foreign: Path = option(REQUIRED, "Labelled texts of another kind, which make a fifth of each drifted sample.")


OPTIONS = (common.RunFlags, PromiseFlags)


def run(values: common.Values) -> None:
    flags, predictor = PromiseFlags.from_values(values), common.open_predictor(values)
    test = read_examples(flags.data)
    rows = [*predictor.run.held_out("val"), *test]
    scored = score_rows(predictor, list(compress(rows, first_of_each_text(rows))), "")
    with common.silenced():
        print_json(
            {
                "sure_accuracy": {target: sure_halvings(scored, target) for target in (0.8, 0.85, 0.9)},
                "precision_held": {target: precision_halvings(scored.pairs, target) for target in (0.8, 0.9)},
                "drift_alarms": drift_alarms(predictor, list(test), list(read_examples(flags.foreign))),
            }
        )


def _halves(rows: int) -> list[list[np.ndarray]]:
    return [np.array_split(np.random.default_rng(seed).permutation(rows), 2) for seed in range(_HALVINGS)]


def sure_halvings(scored: Scored, target: float) -> dict[str, Any]:
    """Fits the thresholds and the sure rule on one half, as `tune` does, and grades them on the other."""
    figures = []
    for halves in _halves(len(scored.pairs)):
        rule = fit_rule(scored.pairs[halves[0]], ThresholdOptions())
        fitted, graded = (
            WholeRows.of(scored.pairs[rows], scored.pairs[rows].predicted_by(rule), scored.lacking[rows])
            for rows in halves
        )
        with suppress(UserError):
            figures.append(graded.figures(fit_sure_rule(fitted, target)))
    held = sum(each["coverage"] == 0 or each["accuracy"] >= target for each in figures)
    coverage = float(np.mean([each["coverage"] for each in figures])) if figures else None
    return {"refused": _HALVINGS - len(figures), "held": held, "broken": len(figures) - held, "coverage": coverage}


def precision_halvings(pairs: Pairs, target: float) -> dict[str, Any]:
    """Fits the rule on one half. On the other, it counts its labels beside those of two choices in hindsight."""
    held, counts = [], []
    for fitted, graded in _halves(len(pairs)):
        own, given = pairs[graded], np.zeros(1, bool)
        with suppress(UserError):
            given = own.given_by(fit_rule(pairs[fitted], ThresholdOptions(target_precision=target)))
            held.append(bool((given & own.truth).sum() >= target * given.sum()))
        by_label = _counts_by_threshold(own)
        shared = max(_most_labels(by_label[:, place, None], target) for place in range(len(_THRESHOLDS)))
        counts.append([given.sum(), shared, _most_labels(by_label, target), own.truth.sum()])
    applied, *others = np.sum(counts, axis=0)
    names = "of_hindsight_with_one_threshold", "of_hindsight_with_one_for_each_label", "of_true_labels"
    outcomes = {"refused": _HALVINGS - len(held), "held": sum(held), "broken": len(held) - sum(held)}
    return {**outcomes, **{name: float(applied / count) for name, count in zip(names, others)}}


def _counts_by_threshold(pairs: Pairs) -> np.ndarray:
    """Counts what is given and what is right, `[labels, thresholds, 2]`."""
    marks = (pairs.judged & (pairs.scores >= threshold) for threshold in _THRESHOLDS)
    return np.array([[pairs.by_label(own), pairs.by_label(own & pairs.truth)] for own in marks]).transpose(2, 0, 1)


def _most_labels(counts: np.ndarray, target: float) -> int:
    """Gives each label one of its thresholds or none, for the most labels at that precision, by a Lagrange factor."""
    counts, best = np.pad(counts, [(0, 0), (1, 0), (0, 0)]), 0
    for least in np.linspace(0.3, 0.999, 100):
        chosen = (counts[..., 1] - least * counts[..., 0]).argmax(axis=1)
        given, right = counts[np.arange(len(counts)), chosen].sum(axis=0)
        best = max(best, given * (right >= target * given))
    return best


def drift_alarms(predictor: RunPredictor, test: list[Example], foreign: list[Example]) -> dict[str, int]:
    """Counts the alarms on samples of the test rows, and on such samples of which a fifth is foreign."""
    reference, random = drift_reference(predictor, predictor), np.random.default_rng(0)
    assert reference

    def is_alarm(strangers: int) -> bool:
        parts = (test, _SAMPLE_ROWS - strangers), (foreign, strangers)
        sample = [rows[row] for rows, count in parts for row in random.choice(len(rows), count, replace=False)]
        return check_drift(predictor, reference, sample)["drifted"]

    kinds = {"unchanged": 0, "drifted": round(_SAMPLE_ROWS * _FOREIGN_SHARE)}
    return {"samples": _SAMPLES, **{kind: sum(is_alarm(n) for _ in range(_SAMPLES)) for kind, n in kinds.items()}}


if __name__ == "__main__":
    main.run_script(sys.modules[__name__])
