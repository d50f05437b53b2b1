"""Fits thresholds on validation data, and stores them for predict, evaluate and export."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from core_tf.cli import common
from core_tf.cli.console import print_json
from core_tf.compute.options import ComputeOptions
from core_tf.data.examples import Example
from core_tf.data.options import ReadOptions
from core_tf.errors import UserError
from core_tf.evaluation.threshold_options import ThresholdOptions

if TYPE_CHECKING:
    from core_tf.evaluation.decision import Decision
    from core_tf.inference.scorer import Scorer

log = logging.getLogger(__name__)
OPTIONS = (common.RunFlags, common.LabelledDataFlags, ThresholdOptions, ReadOptions, ComputeOptions)


def run(values: common.Values) -> None:
    from core_tf.data.labels import label_matrix
    from core_tf.data.splits import text_key
    from core_tf.evaluation.thresholds import fit_decision

    options, folder = ThresholdOptions.from_values(values), common.open_run(values)
    examples, source = common.labelled_rows(folder, values, prefer="val")
    truth = label_matrix(examples, folder.manifest.labels)
    if not truth.any():
        raise UserError(f"No row of {source} has a label that the model knows. Check the file with `core-tf inspect`.")
    test = folder.held_out("test")
    if {text_key(row.text) for row in test} & {text_key(row.text) for row in examples}:
        log.warning("%s holds some of the run's test rows, so they no longer give a fair figure.", source)
    before = folder.decision()
    with common.scoring(folder, values) as scorer:
        prediction = scorer.predict([example.text for example in examples])
        after = fit_decision(truth, prediction[0], options)
        result = {
            "thresholds": dict(zip(scorer.labels, after.thresholds)),
            "min_labels": after.min_labels,
            "fitted_on": _comparison(examples, prediction, scorer, before, after),
        }
        if test:
            result["held_out_test"] = _comparison(
                test, scorer.predict([row.text for row in test]), scorer, before, after
            )
    folder.store_decision(after, {**dataclasses.asdict(options), "rows": len(examples), "windows": scorer.windows})
    log.info("Stored in %s. Export again to serve with them.", folder.thresholds)
    print_json(result)


def _comparison(
    examples: Sequence[Example], prediction: Any, scorer: Scorer, before: Decision, after: Decision
) -> dict[str, Any]:
    from core_tf.data.labels import label_matrix
    from core_tf.evaluation.metrics import decision_metrics

    truth = label_matrix(examples, scorer.labels)
    return {
        "rows": len(examples),
        "before": decision_metrics(truth, before(*prediction)),
        "after": decision_metrics(truth, after(*prediction)),
    }
