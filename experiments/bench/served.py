"""The sides of the serving comparison. Each imports its own libraries: the peer's environment has no TensorFlow."""

from __future__ import annotations

import logging
import os
import statistics
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from core_tf.cli.process import configure_process
from core_tf.serving.predictor import usable_cores, without_telemetry
from experiments.bench.commands import answer_commands, read_job, seconds

_LATENCY_CALLS = 100


class Peer:
    """ONNX Runtime with a fast tokenizer and batches sorted by length.

    Each batch has all the cores, as is the default; or, as in the Tagger, batches run `side_by_side` on one core each.
    """

    def __init__(self, job: dict[str, Any]) -> None:
        import tokenizers

        self.configure(batch_size=32, side_by_side=False)
        self._labels = np.array(job["labels"])
        self._tokenizer = tokenizers.Tokenizer.from_file(str(Path(job["peer"]).with_name("tokenizer.json")))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(job["max_length"])
        onnxruntime, providers = without_telemetry(), ["CPUExecutionProvider"]
        one_core, all_cores = onnxruntime.SessionOptions(), onnxruntime.SessionOptions()
        one_core.intra_op_num_threads = 1
        if usable_cores() != os.cpu_count():  # By default it pins a thread to each core, even to those it may not use.
            all_cores.intra_op_num_threads = usable_cores()
        self._on_all_cores = onnxruntime.InferenceSession(job["peer"], all_cores, providers=providers)
        self._on_one_core = onnxruntime.InferenceSession(job["peer"], one_core, providers=providers)

    def configure(self, batch_size: int, side_by_side: bool) -> None:
        self._batch_size, self._side_by_side = batch_size, side_by_side

    def predict(self, texts: list[str]) -> list[list[str]]:
        return [self._labels[row].tolist() for row in self._scores(texts) >= 0.5]

    def predict_proba(self, texts: list[str]) -> np.ndarray:
        return self._scores(texts)[:, self._labels.argsort()]

    def _scores(self, texts: list[str]) -> np.ndarray:
        rows = [encoding.ids for encoding in self._tokenizer.encode_batch_fast(texts)]
        order = sorted(range(len(rows)), key=lambda index: -len(rows[index]))
        scores = np.empty((len(rows), len(self._labels)), np.float32)
        batches = [order[start : start + self._batch_size] for start in range(0, len(order), self._batch_size)]

        def score(batch: list[int], session: Any = self._on_one_core) -> None:
            ids, mask = np.zeros((2, len(batch), len(rows[batch[0]])), np.int32)
            for place, index in enumerate(batch):
                ids[place, : len(rows[index])], mask[place, : len(rows[index])] = rows[index], 1
            (scores[batch],) = session.run(None, {"input_ids": ids, "attention_mask": mask})

        if self._side_by_side and len(batches) > 1:
            with ThreadPoolExecutor(usable_cores()) as pool:
                list(pool.map(score, batches))
        else:
            for batch in batches:
                score(batch, self._on_all_cores)
        return scores


class SavedModel:
    """The default export, called as docs/guide/serving.md shows."""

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
            "configure": lambda *setting: side.configure(*setting),
            "scores": lambda: side.predict_proba(
                [text for texts in job["texts"].values() for text in texts[:8]]
            ).tolist(),
            "tag": lambda kind: seconds(lambda: side.predict(job["texts"][kind])),
            "latency": latency,
        }
    )


if __name__ == "__main__":
    main()
