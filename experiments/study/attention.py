"""The weights behind Figure 5."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from core_tf.cli import common


def attention_on(text: str, run_dir: Path) -> tuple[list[tuple[str, float]], list[str]]:
    """Gives each word that a CORE run reads, with its weight; and the labels that the run predicts."""
    predictor = common.open_predictor({"run_dir": run_dir})
    shown, has_labels = predictor.explain(text)
    words = [(shown.word(word), float(weight)) for word, weight in enumerate(np.asarray(shown.attention))]
    return words, [evidence.label for evidence in shown.evidence if has_labels]
