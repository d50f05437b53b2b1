"""The weights behind Figure 5."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from core_tf.cli import common
from core_tf.inference.explanation import explain


def attention_on(text: str, run_dir: Path) -> tuple[list[tuple[str, float]], list[str]]:
    """Each word that a CORE run reads, with its weight; and the labels that the run predicts."""
    run = common.open_run({"run_dir": run_dir})
    with common.silenced(), common.scoring(run, {"run_dir": run_dir}) as scorer:
        shown, predicted = explain(scorer, text, []), run.decision()(*scorer.predict([text]))[0]
    words = [(shown.word(word), float(weight)) for word, weight in enumerate(np.asarray(shown.attention))]
    return words, [label for label, is_predicted in zip(scorer.labels, predicted) if is_predicted]
