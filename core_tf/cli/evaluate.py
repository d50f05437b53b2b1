"""Scores labelled texts, and prints the paper's ten metrics as JSON."""

from __future__ import annotations

from typing import Any

from core_tf.cli import common
from core_tf.cli.console import print_json
from core_tf.compute.options import ComputeOptions
from core_tf.data.options import ReadOptions

OPTIONS = (common.RunFlags, common.LabelledDataFlags, common.ThresholdFlags, ReadOptions, ComputeOptions)


def run(values: common.Values) -> None:
    print_json(evaluate(values))


def evaluate(values: common.Values) -> dict[str, Any]:
    from core_tf.reporting.summary import summarise

    predictor = common.open_predictor(values)
    examples, _ = common.labelled_rows(predictor, values, prefer="test")
    prediction = predictor.predict([example.text for example in examples])
    predictor.warn_of_cut_texts()
    return summarise(examples, predictor.labels, prediction, predictor.decision, predictor.run.trained_rows())
