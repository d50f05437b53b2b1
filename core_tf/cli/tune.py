"""Fits thresholds on validation data, and a rule for sure answers, and publishes them for every verb."""

from __future__ import annotations

import logging
from typing import Any

from core_tf.answers.options import ThresholdOptions
from core_tf.cli import common
from core_tf.cli.console import print_json
from core_tf.compute.options import ComputeOptions
from core_tf.data.labels.label_set import listed
from core_tf.data.reading.options import ReadOptions

log = logging.getLogger(__name__)
OPTIONS = (common.RunFlags, common.LabelledDataFlags, ThresholdOptions, ReadOptions, ComputeOptions)
_HEADLINE_METRICS = {
    "micro_f1": "micro-F1",
    "micro_precision": "precision",
    "micro_recall": "recall",
    "macro_f1": "macro-F1",
}


def run(values: common.Values) -> None:
    from core_tf.inference.run_predictor import RunPredictor
    from core_tf.runs.objective import TuningRows
    from core_tf.training.finish.tuning import tune

    folder, path = common.open_run(values), values.get("data")
    with folder.claimed():
        predictor = RunPredictor(folder, ComputeOptions.from_values(values), windows=values.get("windows"))
        scored = common.scored_rows(predictor, values, prefer="val")
        rows = TuningRows.of(scored.examples, path, ReadOptions.from_values(values)) if path else None
        result = tune(predictor, scored, values, rows)
    predictor.warn_of_cut_texts()
    lines = _headlines(result, scored.source, predictor.windows)
    for line in lines + (_sure_lines(result) if "sure" in result else []):
        log.info("%s", line)
    if never := result["never_given"]:
        log.warning(
            "The rule never gives %d of the %d labels on these rows, so expect them on hardly any text: %s.",
            *(len(never), len(predictor.labels), listed(never, most=30)),
        )
    print_json(result)


def _headlines(result: dict[str, Any], source: str, windows: int) -> list[str]:
    """Says the new rule and what it changes, ahead of the JSON."""
    lowest, highest = min(result["thresholds"].values()), max(result["thresholds"].values())
    rule = f"a threshold of {lowest:.3g}" if lowest == highest else f"thresholds from {lowest:.3g} to {highest:.3g}"
    rule += f", at least {result['min_labels']} on each text" if result["min_labels"] else ""
    rule += f", in up to {windows} windows" if windows > 1 else ""
    lines = [f"The run now gives labels by {rule}. Export again to serve with that."]
    if automated := result.get("automated_labels"):
        saved = result["automation"]
        lines = [
            f"The run now applies {len(automated):,} of its {len(result['thresholds']):,} labels: "
            f"{listed(automated, most=30)}. Whatever else is likely, it suggests. Export again to serve with that.",
            f"That applies {saved['true_labels_applied']:.0%} of the true labels, and "
            f"{saved['rows_without_a_person']:.0%} of the rows need no person.",
        ]
    titles = {
        "fitted_on": f"Fitted on {source}",
        "cross_fitted": "With each row decided by a rule that was fitted without it",
        "held_out_test": "On the held-out test rows",
    }
    for key, title in titles.items():
        if scores := result.get(key):
            changes = (
                f"{name} {scores['before'][metric]:.3f} -> {scores['after'][metric]:.3f}"
                for metric, name in _HEADLINE_METRICS.items()
            )
            low, high = scores["precision_interval"]
            interval = f"The new precision has a 95% interval of {low:.3f} to {high:.3f}."
            lines.append(f"{title} ({scores['rows']:,}): {', '.join(changes)}. {interval}")
    return lines


def _sure_lines(result: dict[str, Any]) -> list[str]:
    """Says what share of the rows is sure, also for other targets."""
    sure = result["sure"]
    lines = [
        f"{sure['coverage']:.0%} of the {sure['rows']:,} rows are sure. With {sure['confidence']:.0%} confidence, at "
        f"least {100 * sure['target']:g}% of the sure rows among new ones like them get exactly the right labels.",
        "  Target  Sure rows  Right among them",
    ]
    for line in sure["targets"]:
        accuracy = "" if line["accuracy"] is None else f"{line['accuracy']:.1%}"
        lines.append(f"  {line['target']:<6g}  {line['coverage']:>9.0%}  {accuracy:>16}")
    for key, title in {"held_out_test": "Of the test rows", "cross_fitted": "By cuts fitted without them"}.items():
        if (fair := result.get(key, {}).get("sure")) and fair["accuracy"] is not None:
            lines.append(f"{title}, {fair['coverage']:.0%} are sure, and {fair['accuracy']:.1%} of those are right.")
    return lines
