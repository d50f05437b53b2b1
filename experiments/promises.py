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
from core_tf.answers.sureness import WholeRows, fit_sure_rule
from core_tf.cli import common, main
from core_tf.cli.console import print_json
from core_tf.data.examples import Example
from core_tf.data.reading.reader import read_examples
from core_tf.data.splitting.splits import first_of_each_text
from core_tf.drift import check_drift
from core_tf.errors import UserError
from core_tf.inference.held_out import Scored, drift_reference, fit_rule, score_rows
from core_tf.inference.run_predictor import RunPredictor
from core_tf.options import REQUIRED, Options, option

_HALVINGS, _SAMPLES, _SAMPLE_ROWS, _FOREIGN_SHARE = 50, 20, 300, 0.2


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
                "precision_held": {target: precision_halvings(scored, target) for target in (0.9, 0.95)},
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


def precision_halvings(scored: Scored, target: float) -> dict[str, int]:
    held = []
    for fitted, graded in _halves(len(scored.pairs)):
        options, pairs = ThresholdOptions(target_precision=target), scored.pairs[graded]
        with suppress(UserError):
            given = pairs.given_by(fit_rule(scored.pairs[fitted], options))
            held.append(bool((given & pairs.truth).sum() >= target * given.sum()))
    return {"refused": _HALVINGS - len(held), "held": sum(held), "broken": len(held) - sum(held)}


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
