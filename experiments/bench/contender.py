"""What both sides of the benchmark do. Each runs in its own environment, so this imports neither framework."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from experiments.bench.commands import answer_commands, read_job, seconds
from experiments.memory import peak_host_bytes

LABELS, WINDOW, RATE = 54, 10, 5e-5
Batches = list[list[str]]


class Model(NamedTuple):
    """The model that both sides build: `bert_peak`, or `core` with `conv1d` attention."""

    head: str
    max_length: int
    crop: int  # The most tokens of a text in training.
    attention_dropout: float

    @property
    def added_tokens(self) -> int:
        return LABELS + 3 if self.head == "core" else 2


class Contender(ABC):
    @abstractmethod
    def __init__(self, encoder: str, model: Model, precision: str) -> None: ...

    @abstractmethod
    def own_commands(self) -> dict[str, Callable[..., Any]]:
        """What the benchmark asks only of this side."""

    @abstractmethod
    def scores(self, batches: Batches) -> np.ndarray:
        """Scores raw texts, `[texts, labels]`; so tokenizing counts."""

    @abstractmethod
    def trainer(self, batches: Batches) -> Callable[[], None]:
        """Tokenizes and crops, and returns a function that takes one whole optimiser step on each batch."""

    @abstractmethod
    def token_ids(self, texts: list[str]) -> list[list[int]]: ...

    @abstractmethod
    def states(self, texts: list[str]) -> np.ndarray:
        """The encoder's output at every position that is not padding."""

    @abstractmethod
    def multiplier(self, size: int) -> Callable[[], None]:
        """A function that multiplies two square matrices, and waits for the result."""

    @abstractmethod
    def gpu(self) -> tuple[str, int] | None:
        """The GPU's name and its peak memory."""


def head_weights(hidden: int) -> tuple[np.ndarray, np.ndarray]:
    """The same convolution and classifier for both, so that their scores can be compared."""
    random = np.random.default_rng(0)
    shapes = (WINDOW, LABELS, LABELS), (hidden, LABELS)
    convolution, classifier = (random.normal(0, 0.05, shape).astype(np.float32) for shape in shapes)
    return convolution, classifier


def targets(rows: int) -> np.ndarray:
    return np.random.default_rng(0).random((rows, LABELS)) < 2.4 / LABELS


def serve(kind: type[Contender]) -> None:
    """Answers each command on standard input with one line of JSON."""
    job = read_job()
    contender = kind(job["encoder"], Model(*job["model"]), job["precision"])
    contender.scores([job["one_text"]])
    trainers: list[Callable[[], None]] = []

    def train() -> float:
        trainers[:] = trainers or [contender.trainer(job["train"])]
        return seconds(trainers[0])

    def multiply() -> float:
        size = 8192 if contender.gpu() else 1536
        run = contender.multiplier(size)
        return 2 * size**3 / min(seconds(run) for _ in range(15))

    def outputs() -> dict[str, Any]:
        texts = job["compared"]
        states, scores = contender.states(texts), contender.scores([texts])
        return {"ids": contender.token_ids(job["all"]), "states": states.tolist(), "scores": scores.tolist()}

    commands: dict[str, Callable[[], Any]] = {
        "ready": contender.gpu,
        "predict": lambda: seconds(lambda: contender.scores(job["predict"])),
        "latency": lambda: np.median([seconds(lambda: contender.scores([job["one_text"]])) for _ in range(3)]),
        "train": train,
        "memory": lambda: gpu[1] if (gpu := contender.gpu()) else peak_host_bytes(),
        "multiply": multiply,
        "outputs": outputs,
    }
    answer_commands({**commands, **contender.own_commands()})
