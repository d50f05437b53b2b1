"""The sides of the serving comparison. Each imports its own libraries: the peer's environment has no TensorFlow."""

from __future__ import annotations

import logging
import statistics
from pathlib import Path
from typing import Any

import numpy as np

from core_tf.cli.process import configure_process
from core_tf.inference.onnx_scorer import without_telemetry
from experiments.bench.commands import answer_commands, read_job, seconds

_LATENCY_CALLS = 100


class Peer:
    """ONNX Runtime as its guides have it: a fast tokenizer, batches sorted by length, and all cores on each batch."""

    def __init__(self, job: dict[str, Any]) -> None:
        import tokenizers

        self.batch_size = 32
        self._labels = np.array(job["labels"])
        self._tokenizer = tokenizers.Tokenizer.from_file(str(Path(job["peer"]).with_name("tokenizer.json")))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(job["max_length"])
        self._session = without_telemetry().InferenceSession(job["peer"], providers=["CPUExecutionProvider"])

    def predict(self, texts: list[str]) -> list[list[str]]:
        return [self._labels[row].tolist() for row in self._scores(texts) >= 0.5]

    def predict_proba(self, texts: list[str]) -> np.ndarray:
        return self._scores(texts)[:, self._labels.argsort()]

    def _scores(self, texts: list[str]) -> np.ndarray:
        rows = [encoding.ids for encoding in self._tokenizer.encode_batch_fast(texts)]
        order = sorted(range(len(rows)), key=lambda index: -len(rows[index]))
        scores = np.empty((len(rows), len(self._labels)), np.float32)
        for start in range(0, len(order), self.batch_size):
            batch = order[start : start + self.batch_size]
            ids, mask = np.zeros((2, len(batch), len(rows[batch[0]])), np.int32)
            for place, index in enumerate(batch):
                ids[place, : len(rows[index])], mask[place, : len(rows[index])] = rows[index], 1
            (scores[batch],) = self._session.run(None, {"input_ids": ids, "attention_mask": mask})
        return scores


class SavedModel:
    """The default export, called as docs/serving.md shows."""

    def __init__(self, job: dict[str, Any]) -> None:
        import tensorflow as tf
        import tensorflow_text  # noqa: F401  Registers the tokenizer's operations.

        self._model, self._constant = tf.saved_model.load(job["saved_model"]), tf.constant

    def predict(self, texts: list[str]) -> list[list[bytes]]:
        answer = self._model.signatures["serving_default"](text=self._constant(texts))
        return [names[row].tolist() for names, row in zip(answer["label_names"].numpy(), answer["predicted"].numpy())]


def _tagger(job: dict[str, Any]) -> Any:
    from core_tf import Tagger

    return Tagger(job["tagger"])


def main() -> None:
    configure_process()
    logging.getLogger("core_tf").setLevel(logging.ERROR)  # Each turn would warn of the same truncated texts.
    job = read_job()
    side: Any = {"tagger": _tagger, "peer": Peer, "saved_model": SavedModel}[job["side"]](job)

    def latency() -> float:
        return statistics.median(seconds(lambda: side.predict([job["one_text"]])) for _ in range(_LATENCY_CALLS))

    answer_commands(
        {
            "ready": lambda: None,
            "configure": lambda batch_size: setattr(side, "batch_size", batch_size),
            "scores": lambda: side.predict_proba(
                [text for texts in job["texts"].values() for text in texts[:8]]
            ).tolist(),
            "tag": lambda kind: seconds(lambda: side.predict(job["texts"][kind])),
            "latency": latency,
        }
    )


if __name__ == "__main__":
    main()
