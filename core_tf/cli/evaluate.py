"""Scores labelled texts, and prints the paper's ten metrics as JSON."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from core_tf.cli import common
from core_tf.cli.console import print_json
from core_tf.compute.options import ComputeOptions
from core_tf.data.reading.options import ReadOptions
from core_tf.options import Options, option


@dataclass(frozen=True)
class CompareFlags(Options):
    """Comparison"""

    against: Path | None = option(None, "Another run to compare with, on the same rows and with the same flags.")


OPTIONS = (common.RunFlags, common.LabelledDataFlags, CompareFlags, common.ThresholdFlags, ReadOptions, ComputeOptions)


def run(values: common.Values) -> None:
    print_json(evaluate(values))


def evaluate(values: common.Values) -> dict[str, Any]:
    from core_tf.reporting.comparison import compare
    from core_tf.reporting.summary import summarise

    predictor = common.open_predictor(values)
    against = CompareFlags.from_values(values).against
    other = common.open_predictor({**values, "run_dir": against}) if against else None
    scored = common.scored_rows(predictor, values, prefer="test")
    predictor.warn_of_cut_texts()
    summary = summarise(scored, predictor.decision, predictor.run.manifest)
    if not values.get("data"):
        summary["source"] = scored.source
    if other:
        summary["against"] = compare(scored, predictor, other, are_held_out=not values.get("data"))
    return summary
