"""The words behind a label's score, in the text's own spelling."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from core_tf.models import SOURCES

if TYPE_CHECKING:
    from core_tf.inference.scorer import NetworkScorer


@dataclass(frozen=True)
class Evidence:
    """What each word adds to one label's logit.

    With exact shares, `logit` = `bias` + `unattributed` + the sum of `weights`.
    """

    label: str
    score: float  # In an answer, the calibration and the structure stand between the logit and the score.
    logit: float
    bias: float
    weights: np.ndarray  # One for each word, in log-odds.
    unattributed: float  # Only `conv2d` has any: it also sums `[CLS]`, `[SEP]` and the padding.
    found_by: tuple[str, ...] | None = None  # With a shortlist: the sources that proposed the label.

    def top_words(self, count: int) -> list[int]:
        return [int(word) for word in np.argsort(-self.weights, kind="stable")[:count] if self.weights[word] > 0]


@dataclass(frozen=True)
class Explanation:
    """A text's words, and the evidence for each label that was asked about."""

    text: str
    spans: list[tuple[int, int]]  # Of the words that the model read.
    evidence: list[Evidence]
    attention: np.ndarray | None  # The paper's α, summed over each word's pieces.
    is_exact: bool  # Otherwise a weight is the fall of the logit when that word is deleted.

    def word(self, index: int) -> str:
        return self.text[slice(*self.spans[index])]


def explain(scorer: NetworkScorer, text: str, labels: Sequence[int], most_windows: int = 1) -> Explanation:
    """Weighs a text's words for the `labels` at those indices. Each is explained by the window that gave its score."""
    network, text = scorer.network, scorer.tokenizer.cleaned(text)
    ids, word_of_piece, spans = network.tokenizer.words(text, keep=network.sequence.text_windows.span(most_windows))
    windows, owners = network.sequence.text_windows.cut(ids), network.sequence.text_windows.cut(word_of_piece)

    judged, is_exact = scorer.judge(windows, labels), "shares" in network.model.output
    logits, found = judged["logits"], judged.get("found")
    # With a shortlist, a window only gives a score to a label that it found.
    best_windows = (logits if found is None else logits + 1e3 * found.any(axis=2)).argmax(axis=0).tolist()
    shares = {window: own[:, labels] for window, own in scorer.outputs("shares", windows)} if is_exact else {}
    by_word = {
        window: _summed_by_word(shares[window], owners[window], len(spans))
        if is_exact
        else _occluded(scorer, windows[window], owners[window], len(spans), labels, logits[window])
        for window in set(best_windows)
    }
    evidence, bias = [], network.bias()
    for place, (label, window) in enumerate(zip(labels, best_windows)):
        weights, logit = by_word[window][:, place], float(logits[window, place])
        rest = float(shares[window][:, place].sum() - weights.sum()) if is_exact else 0.0
        sources = None if found is None else tuple(compress(SOURCES, found[window, place]))
        name, score = network.labels[label], float(expit(logit))
        evidence.append(Evidence(name, score, logit, float(bias[label]), weights, rest, sources))
    attention = None
    if "attention" in network.model.output:
        alphas = scorer.outputs("attention", windows)
        attention = np.max([_summed_by_word(alpha, owners[window], len(spans)) for window, alpha in alphas], axis=0)
    return Explanation(text, spans, evidence, attention, is_exact)


def _summed_by_word(by_position: np.ndarray, owners: np.ndarray, words: int) -> np.ndarray:
    """Sums values `[length, ...]` into `[words, ...]`; `owners` holds the word of each piece."""
    sums = np.zeros((words, *by_position.shape[1:]))
    np.add.at(sums, owners, by_position[1 : 1 + len(owners)])  # Position 0 is [CLS].
    return sums


def _occluded(
    scorer: NetworkScorer, ids: np.ndarray, owners: np.ndarray, words: int, labels: Sequence[int], logits: np.ndarray
) -> np.ndarray:
    """How far the `logits` of `labels` fall when each word is deleted, `[words, labels]`."""
    falls = np.zeros((words, len(labels)))
    if len(present := np.unique(owners)):
        falls[present] = logits - scorer.judge([ids[owners != word] for word in present], labels)["logits"]
    return falls
