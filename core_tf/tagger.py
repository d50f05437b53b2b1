"""The Python API for an ONNX export. It needs no TensorFlow."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from core_tf.data.reading import in_memory
from core_tf.errors import UserError
from core_tf.evaluation.decision import Prediction
from core_tf.runtime.predictor import OnnxPredictor


class Tagger:
    """Gives each text its labels, by what `core-tf export --to=onnx` wrote. Threads may share one.

    `model_dir` is a version's folder, or the one above it for the newest. `threads` is the number of cores to score
    on: all that the process may use, unless given. `classes_` holds the labels' names, sorted.
    """

    def __init__(self, model_dir: str | Path, *, threads: int | None = None) -> None:
        if threads is not None and threads < 1:
            raise UserError(f"threads={threads} is out of range: it must be at least 1.")
        self._predictor = OnnxPredictor(Path(model_dir).expanduser(), threads=threads)
        labels = self._predictor.labels
        self._columns = sorted(range(len(labels)), key=labels.__getitem__)
        self.classes_ = np.array(labels)[self._columns]

    def predict(self, texts: Iterable[str], top_k: int | None = None) -> list[list[str]]:
        """Gives each text's labels, as a sorted list of names; or its `top_k` best labels, best first."""
        return self._predict(texts, top_k).names(self._predictor.labels, best_first=bool(top_k))

    def predict_proba(self, texts: Iterable[str]) -> np.ndarray:
        """Gives each label's probability, `[texts, classes_]`. A label that is off a text's shortlist has 0."""
        return self._predict(texts).for_all_labels(len(self.classes_)).scores[:, self._columns]

    def _predict(self, texts: Iterable[str], top_k: int | None = None) -> Prediction:
        prediction = self._predictor.predict(in_memory.texts(texts), top_k)
        self._predictor.warn_of_cut_texts()
        return prediction
