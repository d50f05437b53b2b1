"""The one way from texts to answers, for a run and for an ONNX export alike."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from core_tf.errors import UserError
from core_tf.evaluation.decision import Decision, Prediction, highest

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

    def of_texts(self, starts: np.ndarray) -> Scores:
        """Gives each label its highest score in a text's windows. `starts` holds each text's first row."""
        if len(starts) == len(self.probabilities):
            return self
        if self.shortlist is None:
            decoded = None if self.decoded is None else np.maximum.reduceat(self.decoded, starts)
            return Scores(np.maximum.reduceat(self.probabilities, starts), decoded)
        kept = []
        for start, end in zip(starts, [*starts[1:], len(self.shortlist)]):
            best_first = np.argsort(-self.probabilities[start:end], axis=None, kind="stable")
            _, firsts = np.unique(self.shortlist[start:end].ravel()[best_first], return_index=True)
            kept.append(start * self.shortlist.shape[1] + best_first[np.sort(firsts)[: self.shortlist.shape[1]]])
        return Scores(self.probabilities.take(kept), shortlist=self.shortlist.take(kept))


class Model(Protocol):
    """What a run's published model and an export's manifest both say about answers."""

    @property
    def labels(self) -> tuple[str, ...]: ...

    @property
    def decision(self) -> Decision: ...

    @property
    def windows(self) -> int: ...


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
        self.texts_cut, self._has_warned_of_short_list = 0, False
        self._load_scorer: Callable[[], ScorerT] | None = load_scorer
        self._loading = threading.Lock()

    @property
    def scorer(self) -> ScorerT:
        return self.load()

    def load(self) -> ScorerT:
        """Loads the scorer, unless that is done. Threads may call it at once."""
        with self._loading:
            if self._load_scorer:
                self._scorer = self._load_scorer()
                self._load_scorer = None  # It holds the weights' file, whose mapped pages count as memory in use.
            return self._scorer

    @property
    def kept_tokens(self) -> int:
        """The number of a text's tokens that the windows cover."""
        return self.scorer.text_windows.span(self.windows)

    def predict(self, texts: Sequence[str], top_k: int | None = None) -> Prediction:
        """Answers for each text: by the rule, or with its `top_k` best labels.

        A text that is read in several windows gets each label's highest score.
        """
        if top_k is not None and not (isinstance(top_k, (int, np.integer)) and top_k >= 1):
            raise UserError(f"top_k={top_k!r} is out of range: it must be a whole number of at least 1.")
        if not len(texts):
            return Prediction(*(np.zeros((0, len(self.labels)), dtype) for dtype in (np.float32, bool)))
        scorer = self.scorer
        ids, cut = scorer.tokenizer.encode(texts, keep=self.kept_tokens)
        self.texts_cut += cut
        scorer.coverage.warn_once(texts)
        windows, starts = scorer.text_windows.cut_all(ids)
        scores, decoded, shortlist = scorer.scores(windows).of_texts(starts)
        if scores.shape[1] < min(top_k or self.decision.max_labels or self.decision.min_labels, len(self.labels)):
            self._warn_of_short_list(scores.shape[1])
        predicted = highest(scores, top_k) if top_k else self.decision(scores, decoded, shortlist)
        return Prediction(scores, predicted, shortlist)

    def _warn_of_short_list(self, size: int) -> None:
        if not self._has_warned_of_short_list:
            log.warning("The model shortlists %d labels for a text, so no text gets more.", size)
        self._has_warned_of_short_list = True

    def warn_if_rule_does_not_fit(self) -> None:
        """Says when the model's thresholds were not fitted to the scores that they are about to decide on."""
        if self.windows != self.model.windows and not (self.has_callers_rule or self.decision.by_decoder):
            log.warning(
                "The thresholds are for --windows=%d, and --windows=%d gives other scores. `core-tf tune --windows=%d` "
                "fits them to those.",
                *(self.model.windows, self.windows, self.windows),
            )

    def warn_of_cut_texts(self) -> None:
        """Says how many texts were too long since the last call."""
        count, self.texts_cut = self.texts_cut, 0
        if count:
            log.warning(
                "%d texts were truncated to %d tokens (the run's length is %d). More --windows would read on.",
                *(count, self.kept_tokens, self.scorer.max_length),
            )
