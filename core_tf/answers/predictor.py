"""The one way from texts to answers, for a run and for an ONNX export alike."""

from __future__ import annotations

import dataclasses
import logging
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from core_tf.answers.calibration import Calibration
from core_tf.answers.constraints import Constraints
from core_tf.answers.decision import Decision, Prediction
from core_tf.answers.restriction import Names, allowed_labels
from core_tf.data.reading.options import Schema
from core_tf.errors import UserError
from core_tf.evaluation.selection import best_distinct

if TYPE_CHECKING:
    from core_tf.encoders.tokenizers.coverage import Coverage
    from core_tf.encoders.tokenizers.tokenizer import Tokenizer
    from core_tf.encoders.tokenizers.windows import Windows

log = logging.getLogger(__name__)


class Scores(NamedTuple):
    """What a network says of rows of tokens. The arrays have one shape, as those of a `Prediction` do."""

    probabilities: np.ndarray
    decoded: np.ndarray | None = None  # The labels by the model's own decoder, if it has one.
    shortlist: np.ndarray | None = None

    @classmethod
    def stack(cls, parts: Sequence[Scores]) -> Scores:
        fields: list[Any] = [None if arrays[0] is None else np.concatenate(arrays) for arrays in zip(*parts)]
        return cls(*fields)

    def rows(self, rows: slice) -> Scores:
        fields: list[Any] = [None if array is None else array[rows] for array in self]
        return Scores(*fields)

    def of_texts(self, starts: np.ndarray) -> Scores:
        """Gives each label its highest score in a text's windows. `starts` holds each text's first row."""
        if len(starts) == len(self.probabilities):
            return self
        if self.shortlist is None:
            decoded = None if self.decoded is None else np.maximum.reduceat(self.decoded, starts)
            return Scores(np.maximum.reduceat(self.probabilities, starts), decoded)
        kept = [
            best_distinct(scores.reshape(1, -1), labels.reshape(1, -1), self.shortlist.shape[1])
            for scores, labels in zip(np.split(self.probabilities, starts[1:]), np.split(self.shortlist, starts[1:]))
        ]
        scores, shortlist = map(np.concatenate, zip(*kept))
        return Scores(scores, shortlist=shortlist)


class Model(Protocol):
    """What a run's published model and an export's manifest both say about answers."""

    @property
    def labels(self) -> tuple[str, ...]: ...

    @property
    def decision(self) -> Decision: ...

    @property
    def windows(self) -> int: ...

    @property
    def reading(self) -> Schema: ...

    @property
    def calibration(self) -> Calibration | None: ...

    @property
    def constraints(self) -> Constraints: ...


class Scorer(Protocol):
    """Runs a model's network, in TensorFlow or in ONNX Runtime."""

    tokenizer: Tokenizer
    coverage: Coverage
    text_windows: Windows
    max_length: int

    def scores(self, ids: Sequence[np.ndarray]) -> Scores: ...


ModelT = TypeVar("ModelT", bound=Model)
ScorerT = TypeVar("ScorerT", bound=Scorer)


class Predictor(Generic[ModelT, ScorerT]):
    """Gives texts their scores and labels. `windows`, `threshold` and `top_k` take the place of the model's own.

    The scorer is loaded at its first use, so that bad input is refused before that wait.
    """

    def __init__(
        self,
        model: ModelT,
        load_scorer: Callable[[], ScorerT],
        *,
        windows: int | None = None,
        threshold: float | None = None,
        top_k: int | None = None,
    ) -> None:
        self.model, self.labels, self.decision = model, model.labels, model.decision
        self.windows = windows or model.windows
        self.has_callers_rule = threshold is not None or top_k is not None
        if self.has_callers_rule:
            self.decision = Decision((threshold or 0.0,) * len(self.labels), max_labels=top_k)
        elif self.windows != model.windows:  # The promise is for the scores that it was fitted to.
            self.decision = dataclasses.replace(self.decision, sure=None)
        self.texts_cut, self._has_warned_of_short_list = 0, False
        self._load_scorer: Callable[[], ScorerT] | None = load_scorer
        self._loading = threading.Lock()

    @property
    def scorer(self) -> ScorerT:
        return self.load()

    def load(self) -> ScorerT:
        """Loads the scorer, unless that is done. Threads may call it at once."""
        if self._load_scorer is not None:  # Before the lock too, which a forked process may inherit closed.
            with self._loading:
                if self._load_scorer is not None:
                    self._scorer = self._load_scorer()
                    self._load_scorer = None  # It holds the weights' file, whose mapped pages count as memory in use.
        return self._scorer

    @property
    def kept_tokens(self) -> int:
        """The number of a text's tokens that the windows cover."""
        return self.scorer.text_windows.span(self.windows)

    def allowed(self, only_labels: Names | None = None, without_labels: Names | None = None) -> np.ndarray | None:
        """Turns a caller's restriction into what `predict` takes."""
        return allowed_labels(self.labels, self.model.constraints, only_labels, without_labels)

    def predict(self, texts: Sequence[str], top_k: int | None = None, allowed: np.ndarray | None = None) -> Prediction:
        """Answers for each text: by the rule, or with its `top_k` best labels; of those that are `allowed`."""
        if top_k is not None and not (isinstance(top_k, (int, np.integer)) and top_k >= 1):
            raise UserError(f"top_k={top_k!r} is out of range: it must be a whole number of at least 1.")
        return self.answer(self.scores(texts), top_k, allowed)

    def scores(self, texts: Sequence[str]) -> Scores:
        """Runs the network. A text that is read in several windows gets each label's highest score."""
        if not len(texts):
            none = np.zeros((0, len(self.labels)), np.float32)
            return Scores(none, none > 0)
        scorer = self.scorer
        ids, cut = scorer.tokenizer.encode(texts, keep=self.kept_tokens)
        self.texts_cut += cut
        scorer.coverage.warn_once(texts)
        windows, starts = scorer.text_windows.cut_all(ids)
        return scorer.scores(windows).of_texts(starts)

    def answer(self, raw: Scores, top_k: int | None = None, allowed: np.ndarray | None = None) -> Prediction:
        """Takes a network's scores of texts through the structure and the calibration to the rule."""
        model, rule = self.model, Decision((0.0,) * len(self.labels), max_labels=top_k) if top_k else self.decision
        scores, shortlist = model.constraints.consistent(raw.probabilities, raw.shortlist)
        scores = model.calibration(scores) if model.calibration else scores
        if scores.shape[1] < min(rule.max_labels or rule.min_labels, len(self.labels)):
            self._warn_of_short_list(scores.shape[1])
        constraints = model.constraints.for_callers_rule if top_k or self.has_callers_rule else model.constraints
        inputs = scores, raw.decoded, shortlist, constraints.choices(scores, shortlist)
        whole = rule(*inputs)
        sure = rule.sure(scores, whole) if rule.sure else None  # Part of a right answer is right too.
        suggested = rule.suggests(*inputs, allowed) & ~whole if rule.suggests else None
        return Prediction(scores, whole if allowed is None else rule(*inputs, allowed), shortlist, sure, suggested)

    def _warn_of_short_list(self, size: int) -> None:
        if not self._has_warned_of_short_list:
            log.warning("The model shortlists %d labels for a text, so no text gets more.", size)
        self._has_warned_of_short_list = True

    def warn_if_rule_does_not_fit(self) -> None:
        """Says when the model's calibration or its rule was not fitted to the scores that it is about to get."""
        model = self.model
        fitted = ["thresholds"] * (not (self.has_callers_rule or self.decision.by_decoder))
        fitted += ["calibrated scores"] * bool(model.calibration and model.calibration.changes_scores)
        if self.windows != model.windows and fitted:
            log.warning(
                "The %s are for --windows=%d, and --windows=%d gives other scores. `core-tf tune --windows=%d` "
                "fits them to those.",
                *(" and the ".join(fitted), model.windows, self.windows, self.windows),
            )
        if model.decision.sure and not self.decision.sure:
            log.warning("No answer is marked as sure: that promise is only for the rule and the windows of `tune`.")

    def warn_of_cut_texts(self) -> None:
        """Says how many texts were too long since the last call."""
        count, self.texts_cut = self.texts_cut, 0
        if count:
            log.warning(
                "%d texts were truncated to %d tokens (the run's length is %d). More --windows would read on.",
                *(count, self.kept_tokens, self.scorer.max_length),
            )
