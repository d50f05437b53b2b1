"""Scores labelled texts, and prints the paper's ten metrics as JSON."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from core_tf.cli import common
from core_tf.cli.console import print_json
from core_tf.compute.options import ComputeOptions
from core_tf.data.reading.options import ReadOptions
from core_tf.errors import UserError
from core_tf.options import Options, option


@dataclass(frozen=True)
class CompareFlags(Options):
    """Comparison"""

    against: Path | None = option(None, "Another run to compare with, on the same rows and with the same flags.")


OPTIONS = (
    common.ModelFlags,
    common.LabelledDataFlags,
    CompareFlags,
    common.ThresholdFlags,
    ReadOptions,
    ComputeOptions,
)


def run(values: common.Values) -> None:
    print_json(evaluate(values))


def evaluate(values: common.Values) -> dict[str, Any]:
    if "model_dir" in values:
        return _of_export(values)
    from core_tf.inference.held_out import words_alone
    from core_tf.reporting.comparison import compare
    from core_tf.reporting.summary import summarise

    predictor = common.open_predictor(values)
    against = CompareFlags.from_values(values).against
    other = common.open_predictor({**values, "run_dir": against}) if against else None
    scored = common.scored_rows(predictor, values, prefer="test")
    predictor.warn_of_cut_texts()
    summary = summarise(scored, predictor.decision, predictor.run.manifest, words_alone(predictor, scored))
    if not values.get("data"):
        summary["source"] = scored.source
    if other:
        summary["against"] = compare(scored, predictor, other, are_held_out=not values.get("data"))
    return summary


def _of_export(values: common.Values) -> dict[str, Any]:
    from core_tf.answers.scored import Scored, predict_all
    from core_tf.data.reading.reader import read_examples
    from core_tf.reporting.summary import summarise

    if "data" not in values or "against" in values:
        raise UserError("With --model_dir, give --data, a file of newly tagged rows, and leave out --against.")
    predictor: Any = common.open_run_or_export(values)
    model, path = predictor.model, values["data"]
    rows = read_examples(path, ReadOptions.from_values(values), model.reading, values.get("untagged") or model.untagged)
    rows = model.label_set.applied_to(rows)
    scored = Scored(rows, model, predict_all(predictor, rows), path.name)
    predictor.warn_of_cut_texts()
    return summarise(scored, predictor.decision)
