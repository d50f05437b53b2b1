"""The Python API for an ONNX export. It needs no TensorFlow."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from core_tf.answers.decision import Prediction
from core_tf.answers.restriction import Names
from core_tf.data.examples import Example
from core_tf.data.reading import in_memory
from core_tf.errors import UserError
from core_tf.serving.format import FILES, MANIFEST_FILE, read_files
from core_tf.serving.predictor import OnnxPredictor


class Tagger:
    """Gives each text its labels, by what `core-tf export --to=onnx` wrote. Threads may share one.

    `model_dir` is a version's folder, or the one above it for the newest. `threads` is the number of cores to score
    on: all that the process may use, unless given. `classes_` holds the labels' names, sorted.

    A text is a string, or a record with the columns that training read. A frame is a list of those.
    A forked process may use it too. Its pickle holds the whole model, for a process that cannot see the folder.
    """

    def __init__(self, model_dir: str | Path, *, threads: int | None = None) -> None:
        if threads is not None and threads < 1:
            raise UserError(f"threads={threads} is out of range: it must be at least 1.")
        self._predictor = OnnxPredictor(Path(model_dir).expanduser().absolute(), threads=threads)
        self._threads = threads
        self._files = {MANIFEST_FILE: (self._predictor.folder / MANIFEST_FILE).read_bytes()}
        labels = self._predictor.labels
        self._columns = sorted(range(len(labels)), key=labels.__getitem__)
        self.classes_ = np.array(labels)[self._columns]

    def predict(
        self,
        texts: Iterable[Any],
        top_k: int | None = None,
        *,
        only_labels: Names | None = None,
        without_labels: Names | None = None,
    ) -> list[list[str]]:
        """Gives each text's labels, as a sorted list of names; or its `top_k` best labels, best first.

        `only_labels` and `without_labels` are lists of names that restrict this call.
        """
        prediction = self._predict(texts, top_k, only_labels, without_labels)
        return prediction.names(self._predictor.labels, best_first=bool(top_k))

    def tag(
        self,
        texts: Iterable[Any],
        top_k: int | None = None,
        *,
        only_labels: Names | None = None,
        without_labels: Names | None = None,
    ) -> list[dict[str, Any]]:
        """Gives each text's `labels`, best first, their `scores`, and `suggested` or `sure` if it was tuned so."""
        return self._predict(texts, top_k, only_labels, without_labels).records(self._predictor.labels)

    def drift(self, texts: Iterable[Any]) -> dict[str, Any]:
        """Compares texts with those on which the model was validated, and gives what `core-tf drift` prints."""
        return self._predictor.drift(Example(*row) for row in enumerate(self._texts(texts), 1))

    def predict_proba(self, texts: Iterable[Any]) -> np.ndarray:
        """Gives each label's probability, `[texts, classes_]`. A label that is off a text's shortlist has 0."""
        return self._predict(texts).for_all_labels(len(self.classes_)).scores[:, self._columns]

    def __reduce__(self) -> tuple[Any, ...]:
        if len(files := self._files) < len(FILES):  # A Tagger that is never pickled need not hold its files twice.
            files = read_files(self._predictor.folder, files[MANIFEST_FILE])
        return Tagger._from_files, (files, self._threads)

    @classmethod
    def _from_files(cls, files: dict[str, bytes], threads: int | None) -> Tagger:
        with tempfile.TemporaryDirectory() as folder:
            for name in FILES:
                Path(folder, name).write_bytes(files[name])
            tagger = cls(folder, threads=threads)
        tagger._files = files
        return tagger

    def _texts(self, texts: Iterable[Any]) -> list[str]:
        return in_memory.texts(texts, self._predictor.model.reading)

    def _predict(
        self, texts: Iterable[Any], top_k: int | None = None, only: Names | None = None, without: Names | None = None
    ) -> Prediction:
        prediction = self._predictor.predict(self._texts(texts), top_k, self._predictor.allowed(only, without))
        self._predictor.warn_of_cut_texts()
        return prediction
