"""`--blend_words`: fits TF-IDF SVMs, and mixes their margins into the network's logits as validation suggests."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression

from core_tf.answers.one_standard_error import is_significantly_better
from core_tf.answers.options import ThresholdOptions
from core_tf.answers.thresholds import fit_decision
from core_tf.data.labels.targets import Targets
from core_tf.evaluation.metrics import ENOUGH_ROWS, cross_entropies, micro_f1, standard_errors_of
from core_tf.evaluation.pairs import Pairs
from core_tf.models.words.alone import word_counts
from core_tf.models.words.svms import fit_sigmoid, fit_svms, fit_tf_idf
from core_tf.runs.validation import OutOfFold

log = logging.getLogger(__name__)
T = TypeVar("T", Sequence[Any], np.ndarray)
_MOST_ROWS = 100_000
_MOST_WEIGHTS = 50_000_000
_SVM_C = 0.5
_LEAST_ERRORS = 2.0  # Standard errors by which the SVMs must lower the loss.


class Rows(NamedTuple):
    ids: Sequence[np.ndarray]
    targets: Targets

    def take(self, rows: np.ndarray) -> Rows:
        return Rows([self.ids[row] for row in rows], self.targets[rows])


class Vocabulary(NamedTuple):
    size: int
    pad_id: int


class Svms(NamedTuple):
    """One linear SVM for each label, on the TF-IDF of a text's tokens."""

    tfidf: TfidfTransformer
    used: np.ndarray  # The token of each row of the kernel.
    kernel: np.ndarray
    bias: np.ndarray
    is_unjudged: np.ndarray  # Marks the labels that no training row judged.

    @classmethod
    def fit(cls, train: Rows, used: np.ndarray, vocabulary_size: int) -> Svms:
        features, tfidf = fit_tf_idf(train.ids, vocabulary_size)
        kernel, bias = fit_svms(features[:, used], train.targets, _SVM_C)
        return cls(tfidf, used, kernel, bias, train.targets.counts()[1] == 0)

    def margins(self, ids: Sequence[np.ndarray]) -> np.ndarray:
        return self.tfidf.transform(word_counts(ids, len(self.tfidf.idf_)))[:, self.used] @ self.kernel + self.bias


class Blend(NamedTuple):
    """The SVMs, and how their margins mix with the network's logits."""

    svms: Svms
    vocabulary: Vocabulary
    network_factor: float
    words_factor: float
    shift: float

    def mixed(self, logits: np.ndarray, margins: np.ndarray) -> np.ndarray:
        return (logits * self.network_factor + self._added(margins)).astype(np.float32)

    def _added(self, margins: np.ndarray) -> np.ndarray:
        """Gives what the words add to the logits. Of a label that they could not learn, they say nothing."""
        return (margins * self.words_factor + self.shift) * ~self.svms.is_unjudged

    def weights(self) -> dict[str, np.ndarray]:
        """Gives the weights with which `TfidfBlend` does the same in a network."""
        svms = self.svms
        # Every token that the training texts lack shares the row of the padding token, which stays zero.
        rows = np.full(self.vocabulary.size, np.searchsorted(svms.used, self.vocabulary.pad_id), np.int64)
        rows[svms.used] = np.arange(len(svms.used))
        floats = {
            "idf": svms.tfidf.idf_,
            "kernel": svms.kernel * self.words_factor,
            "bias": self._added(svms.bias),
            "network_factor": self.network_factor,
        }
        return {"words/rows": rows, **{f"words/{name}": np.array(value, np.float32) for name, value in floats.items()}}


def sample(train: T) -> T:
    """Takes as many of the training rows as the SVMs can learn from in good time."""
    return train[:: len(train) // _MOST_ROWS + 1]


def fit_held_out(train: Rows, val: Rows, vocabulary: Vocabulary) -> tuple[Svms, np.ndarray] | None:
    """Gives the SVMs, and their margins for the validation rows."""
    svms = _fit_svms(train, vocabulary)
    return (svms, svms.margins(val.ids)) if svms else None


def fit_out_of_fold(train: Rows, scores: OutOfFold, vocabulary: Vocabulary) -> tuple[Svms, np.ndarray] | None:
    """Does the same for a cross-validation. The SVMs are cross-validated on the network's folds."""
    rows = np.arange(len(train.ids))
    if not (svms := _fit_svms(train.take(sample(rows)), vocabulary)):
        return None
    margins = np.zeros(scores.logits.shape, np.float32)
    for fold in np.unique(scores.folds):
        left_out = scores.rows[scores.folds == fold]
        others = train.take(sample(np.setdiff1d(rows, left_out)))
        margins[scores.folds == fold] = Svms.fit(others, svms.used, vocabulary.size).margins(train.take(left_out).ids)
    return svms, margins


def _fit_svms(train: Rows, vocabulary: Vocabulary) -> Svms | None:
    used, labels = np.union1d(np.concatenate(train.ids), [vocabulary.pad_id]), train.targets.label_count
    if len(used) * labels > _MOST_WEIGHTS:
        log.info("No blend with word counts: %d labels are too many for it.", labels)
        return None
    log.info("Fitting a linear model on word counts, to blend with the network.")
    return Svms.fit(train, used, vocabulary.size)


def favoured(
    svms: Svms, vocabulary: Vocabulary, logits: np.ndarray, margins: np.ndarray, targets: Targets
) -> Blend | None:
    """Fits the mix, and keeps it unless it clearly costs micro-F1. The words go alone if they are better still."""
    truth, judged = targets.truth, targets.judged

    def best_labels(logits: np.ndarray) -> np.ndarray:
        """Decides by the logits' own best rule, so that the comparison is of the scores and not of two rules."""
        pairs = Pairs.of(targets, expit(logits))
        return pairs.given_by(fit_decision(pairs, ThresholdOptions()))

    best, given = None, best_labels(logits)
    if mix := _fit_mix(logits, margins, truth, judged & ~svms.is_unjudged):
        blend = Blend(svms, vocabulary, *mix)
        if not is_significantly_better(truth, given, blended := best_labels(blend.mixed(logits, margins))):
            best, given = blend, blended
    alone = Blend(svms, vocabulary, 0.0, *fit_sigmoid(margins[judged], truth[judged]))
    can_answer = len(truth) >= ENOUGH_ROWS and not svms.is_unjudged.any()
    if can_answer and micro_f1(truth, best_labels(alone.mixed(logits, margins))) > micro_f1(truth, given):
        log.info("The words alone score higher on the validation rows than the network, so they are the model.")
        return alone
    if not best:
        log.info("No blend with word counts: the validation rows do not favour one.")
    return best


def _fit_mix(
    logits: np.ndarray, margins: np.ndarray, truth: np.ndarray, judged: np.ndarray
) -> tuple[float, float, float] | None:
    """Fits two factors and a shift, the same for all labels, and goes towards them as far as their gain is sure.

    The gain is the fall of the rows' loss, beside that of the network's logits with a factor and shift of their own.
    """
    if truth[judged].all() or not truth.any() or len(truth) < 2:
        return None
    features = np.stack([logits, margins], axis=-1)
    alone, mix = (LogisticRegression().fit(features[judged][:, :count], truth[judged]) for count in (1, 2))

    def row_losses(model: LogisticRegression) -> np.ndarray:
        return cross_entropies(
            truth, features[:, :, : model.n_features_in_] @ model.coef_[0] + model.intercept_, judged
        )

    errors = standard_errors_of(row_losses(alone) - row_losses(mix))
    if errors <= _LEAST_ERRORS or mix.coef_.min() <= 0:
        return None
    trust = 1 - (_LEAST_ERRORS / errors) ** 2
    network_factor, words_factor = mix.coef_[0].tolist()
    return float(1 + trust * (network_factor - 1)), float(trust * words_factor), float(trust * mix.intercept_[0])
