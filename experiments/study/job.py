"""One run of the study: trains or resumes, scores the test split, and leaves what the tables need."""

from __future__ import annotations

import sys
import time

import numpy as np

from core_tf.answers.options import ThresholdOptions
from core_tf.cli import common, train
from core_tf.cli.main import run_script
from core_tf.errors import Diverged
from core_tf.evaluation.metrics import decision_metrics
from core_tf.evaluation.ranking import ranking_metrics
from core_tf.files import write_json, written_whole
from core_tf.inference.held_out import fit_rule, score_own_rows
from experiments.study.results import DIVERGED_FILE, PREDICTED_FILE, RESULT_FILE

OPTIONS = (train.TrainFlags, common.LabelledDataFlags, *train.RECIPE_OPTIONS)


def run(values: common.Values) -> None:
    started, values = time.monotonic(), {**values, "untagged": "keep"}  # The tables count every row of a split.
    try:
        train.train_from_files({**values, "keep_checkpoint": False})  # Gigabytes a run, which nothing will need.
    except Diverged:
        (values["run_dir"] / DIVERGED_FILE).touch()
        raise
    predictor = common.open_predictor(values)
    folder = predictor.run
    test, val = common.scored_rows(predictor, values, prefer="test"), score_own_rows(predictor, prefer="val")
    pairs, predicted = test.pairs, test.prediction.predicted
    fitted = pairs.predicted_by(fit_rule(val.pairs, ThresholdOptions()))
    with written_whole(folder.path / PREDICTED_FILE) as partial:
        np.savez_compressed(partial, predicted=predicted, fitted=fitted, labels=predictor.labels)
    metrics = {**decision_metrics(pairs, test.given), **ranking_metrics(pairs)}
    metrics.update({f"fitted_{name}": value for name, value in decision_metrics(pairs, pairs.given(fitted)).items()})
    result = {"metrics": metrics, "seconds": time.monotonic() - started, "settings": folder.settings.values()}
    write_json(folder.path / RESULT_FILE, result)


if __name__ == "__main__":
    run_script(sys.modules[__name__])
