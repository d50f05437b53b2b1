"""Answers from an ONNX export, without TensorFlow. The Tagger, `predict` and `serve` go through it."""

from __future__ import annotations

import ctypes
import os
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from core_tf.answers.decision import Prediction
from core_tf.answers.predictor import Predictor, Scores
from core_tf.data.examples import Example
from core_tf.drift import NO_REFERENCE, check_drift
from core_tf.encoders.tokenizers.coverage import Coverage
from core_tf.encoders.tokenizers.tokenizer import Tokenizer
from core_tf.encoders.tokenizers.windows import Windows
from core_tf.errors import UserError
from core_tf.limits import usable_cores
from core_tf.serving.format import (
    GRAPH_FILE,
    GRAPH_INPUT,
    GRAPH_OUTPUT,
    GRAPH_SHORTLIST,
    TOKENIZER_FILE,
    ExportedModel,
    version_folders,
)

_ONLY_FATAL = 4  # A failure is raised, so the library need not print it too.


class OnnxScorer:
    """ONNX Runtime's `Scorer`. Threads may call it at once.

    A micro-batch holds rows of one length, so no time goes on padding, and a row's scores are the same in any company.
    Micro-batches run side by side on one core each, which is faster than sharing each among the cores. Only one that
    is alone is shared. That takes two sessions, each with its own copy of the weights, unless `threads` is 1.
    """

    def __init__(self, folder: Path, model: ExportedModel, threads: int) -> None:
        self.tokenizer = Tokenizer.from_file(folder / TOKENIZER_FILE, model.unknown_id, model.reads_html)
        self.coverage = Coverage(self.tokenizer, whole_words=False)
        self.text_windows, self.max_length = Windows(model.max_text_tokens), model.max_length
        self._threads, self._micro_batch_tokens = threads, model.micro_batch_tokens
        self._overhead = model.max_length - model.max_text_tokens
        self._on_one_core = open_session(folder / GRAPH_FILE, threads=1)
        self._on_all_cores = (
            self._on_one_core if self._threads == 1 else open_session(folder / GRAPH_FILE, self._threads)
        )
        self._calls: list[None] = []  # One item for each call in progress. A list needs no lock.
        outputs = self._on_one_core.get_outputs()
        self.width, self._has_shortlist = outputs[0].shape[1], len(outputs) > 1
        if self.width != len(model.labels) and not self._has_shortlist:
            raise UserError(f"{folder} names other labels than its graph scores. Copy or export it again.")
        _scorers.add(self)

    def forget_threads(self) -> None:
        """Gives up the session whose threads stayed behind in a fork. Freeing it would wait for them for ever."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._on_all_cores))
        self._on_all_cores, self._calls = self._on_one_core, []

    def scores(self, rows: Sequence[np.ndarray]) -> Scores:
        results = {GRAPH_OUTPUT: np.empty((len(rows), self.width), np.float32)}
        if self._has_shortlist:
            results[GRAPH_SHORTLIST] = np.empty((len(rows), self.width), np.int32)
        batches = list(self._micro_batches(rows))

        def score(batch: list[int], session: Any = self._on_one_core) -> None:
            outputs = session.run(list(results), {GRAPH_INPUT: np.array([rows[index] for index in batch])})
            for result, output in zip(results.values(), outputs):
                result[batch] = output

        with self._counted_call() as is_only_call:
            if len(batches) == 1:
                score(batches[0], self._on_all_cores if is_only_call else self._on_one_core)
            else:
                with ThreadPoolExecutor(self._threads) as pool:
                    list(pool.map(score, batches))
        return Scores(results[GRAPH_OUTPUT], shortlist=results.get(GRAPH_SHORTLIST))

    def _micro_batches(self, rows: Sequence[np.ndarray]) -> Iterator[list[int]]:
        """Groups the rows' indices. The longest come first, so that the cores finish together."""
        by_length = defaultdict(list)
        for index, row in enumerate(rows):
            by_length[len(row)].append(index)
        for length, indices in sorted(by_length.items(), reverse=True):
            size = max(self._micro_batch_tokens // (length + self._overhead), 1)
            yield from (indices[start : start + size] for start in range(0, len(indices), size))

    @contextmanager
    def _counted_call(self) -> Iterator[bool]:
        """Yields whether no other call is in progress."""
        self._calls.append(None)
        try:
            yield len(self._calls) == 1
        finally:
            self._calls.pop()


_scorers: weakref.WeakSet[OnnxScorer] = weakref.WeakSet()


def _after_fork() -> None:
    for scorer in _scorers:
        scorer.forget_threads()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class OnnxPredictor(Predictor[ExportedModel, OnnxScorer]):
    """The `Predictor` of an ONNX export. `changes` are that class's.

    `model_dir` is a version's folder, or the one above it for the newest. It is not read again later.
    """

    def __init__(self, model_dir: Path, *, threads: int | None = None, **changes: Any) -> None:
        self.folder, self.threads = version_folders(model_dir)[0], threads or usable_cores()
        model = ExportedModel.read(self.folder)
        scorer = OnnxScorer(self.folder, model, self.threads)
        super().__init__(model, lambda: scorer, **changes)
        self.load()
        self.warn_if_rule_does_not_fit()

    def drift(self, examples: Iterable[Example], answers: Prediction | None = None) -> dict[str, Any]:
        if not self.model.reference:
            raise UserError(f"{NO_REFERENCE} If an earlier release made this export, export the run again.")
        return check_drift(self, self.model.reference, examples, answers)


def without_telemetry() -> Any:
    """Imports ONNX Runtime, which reports its use to its maker unless a variable is set before it starts."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime


def open_session(graph: Path | bytes, threads: int) -> Any:
    """Loads a graph, from its file or its content, to run on that many cores."""
    onnxruntime = without_telemetry()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _ONLY_FATAL
    options.enable_mem_pattern = False  # It would keep a plan for each shape that it has seen.
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Between calls the cores are free.
    source, name = (graph, "the graph") if isinstance(graph, bytes) else (str(graph), graph)
    try:
        return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # The library's errors have no base class of their own.
        raise UserError(f"ONNX Runtime cannot load {name} ({error}). Upgrade it, or export again.") from error
