"""The study's runs, and what the finished ones found."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from core_tf.evaluation.metrics import decision_metrics, micro_f1
from core_tf.evaluation.pairs import Pairs
from core_tf.evaluation.ranking import ranking_metrics
from core_tf.files import read_json
from core_tf.runs.folder import RunFolder
from core_tf.runs.settings import Settings
from core_tf.runs.validation import selection_score
from experiments.study.corpus import Corpus
from experiments.study.systems import System, as_arguments

RESULT_FILE, PREDICTED_FILE, DIVERGED_FILE = "result.json", "predicted.npz", "diverged"
_NO_CHANGE_OF_RESULT = {"micro_batch_tokens", "checkpoint_steps", "keep_checkpoint", "xla"}


@dataclass(frozen=True)
class Job:
    corpus: Corpus
    system: System
    seed: int
    runs_dir: Path

    @property
    def folder(self) -> Path:
        """The run's folder. Other data or flags give another, so an old result is never taken for a new one."""
        values = {name: value for name, value in self.system.values.items() if name not in _NO_CHANGE_OF_RESULT}
        identity = repr([self.corpus.fingerprint, self.system.rows, sorted(as_arguments(values))])
        return self.runs_dir / f"{self.system.name}-seed{self.seed}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"

    @property
    def is_finished(self) -> bool:
        return (self.folder / RESULT_FILE).exists()

    @property
    def is_over(self) -> bool:
        """Whether it finished or diverged. After any other failure, it may still succeed."""
        return self.is_finished or (self.folder / DIVERGED_FILE).exists()

    @property
    def has_weights(self) -> bool:
        """Whether its model is still there. The tables need only its history, its result and its answers."""
        return RunFolder(self.folder).best_weights.exists()

    @property
    def rate(self) -> float:
        return Settings.from_values(self.system.values).training.learning_rate

    @property
    def history(self) -> list[dict[str, Any]]:
        return RunFolder(self.folder).read_history()

    @property
    def validation_score(self) -> tuple[float, float]:
        """Ranks it among other runs, as its checkpoints were ranked. One that did not finish comes last."""
        return max(map(selection_score, self.history)) if self.is_finished else (-1.0, 0.0)

    def arguments(self) -> list[str]:
        files = self.corpus.dataset.files
        train = self.corpus.training_file(self.system.rows, self.runs_dir)
        own = {"train": train, "val": files["val"], "data": files["test"], "run_dir": self.folder, "seed": self.seed}
        return as_arguments({**self.system.values, **own})


@dataclass(frozen=True)
class Result:
    """One system's. Each list has an entry for each seed."""

    system: System
    metrics: list[dict[str, float | None]]
    predicted: list[np.ndarray]  # On the test split, in the corpus's order of labels.
    fitted: list[np.ndarray] = field(default_factory=list)  # The same, at a fitted threshold.
    histories: list[list[dict[str, Any]]] = field(default_factory=list)


def load_result(jobs: Sequence[Job]) -> Result:
    metrics = [read_json(job.folder / RESULT_FILE)["metrics"] for job in jobs]
    predicted, fitted = ([each for job in jobs for each in _answers(job, rule)] for rule in ("predicted", "fitted"))
    return Result(jobs[0].system, metrics, predicted, fitted, [job.history for job in jobs])


def most_frequent_labels(corpus: Corpus) -> Result:
    """The floor: every text gets the same labels, as many as validation favours."""
    places, val, test = np.arange(len(corpus.labels)), corpus.truth["val"], corpus.truth["test"]
    count = max(places + 1, key=lambda count: micro_f1(val, np.broadcast_to(places < count, val.shape)))
    predicted, scores = (np.tile(row, (len(test), 1)) for row in (places < count, corpus.truth["train"].mean(axis=0)))
    pairs = Pairs.from_arrays(test, scores)
    metrics = {**decision_metrics(pairs, predicted), **ranking_metrics(pairs)}
    return Result(System("frequent", "Most frequent labels"), [metrics], [predicted])


def _answers(job: Job, rule: str) -> list[np.ndarray]:
    """Gives a run's test answers by that rule, if it stored them. One on a sample has its own labels, in its order."""
    with np.load(job.folder / PREDICTED_FILE) as stored:
        if rule not in stored:
            return []
        columns = dict(zip(stored["labels"], stored[rule].T))
    never = np.zeros(len(job.corpus.truth["test"]), bool)
    return [np.stack([columns.get(label, never) for label in job.corpus.labels], axis=1)]
