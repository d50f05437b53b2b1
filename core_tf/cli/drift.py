"""Says whether a file's texts still resemble those on which the model was validated. It needs no labels."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from pathlib import Path

from core_tf.cli import common
from core_tf.cli.console import print_json
from core_tf.compute.options import ComputeOptions
from core_tf.data.reading.options import ReadOptions
from core_tf.options import REQUIRED, Options, option

log = logging.getLogger(__name__)
_MEANINGS = {
    "distance": "Texts with unfamiliar words",
    "unsure": "Rows on which the model is unsure",
    "no_label": "Rows that get no label",
}


@dataclass(frozen=True)
class DriftFlags(Options):
    """Data"""

    data: Path = option(REQUIRED, "A file of recent texts; a few hundred are enough.")


OPTIONS = (common.ModelFlags, DriftFlags, ReadOptions, ComputeOptions)


def run(values: common.Values) -> None:
    from core_tf.serving.predictor import OnnxPredictor

    predictor = common.open_run_or_export(values)
    _, examples = common.unlabelled_rows(predictor.model.reading, values)
    if isinstance(predictor, OnnxPredictor):
        result = predictor.drift(examples)
    else:
        from core_tf.inference.held_out import drift_of_run  # The light install lacks what that needs.

        result = drift_of_run(predictor, examples)
    moves = [(meaning, result[name]) for name, meaning in _MEANINGS.items() if name in result["moved"]]
    for what, move in moves + [(f"Rows that get {move['label']!r}", move) for move in result["labels"][:10]]:
        log.warning("%s went from %.1f%% to %.1f%%.", what, 100 * move["before"], 100 * move["now"])
    print_json(result)
