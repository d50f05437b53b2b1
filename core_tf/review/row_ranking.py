"""Ranks rows for a person to look at: given labels that are likely wrong, and untagged rows that would teach most.

`given` and `judged` are booleans and `logits` floats, all `[rows, width]` as in `Pairs`. A pair that is not
judged is never fitted.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Sequence

import numpy as np
from scipy import linalg, sparse
from scipy.special import log_expit, logit
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import cosine_similarity

from core_tf.answers.decision import Prediction
from core_tf.evaluation.pairs import Pairs, as_matrix

MOST_TEXTS = 3000  # That are compared at once. Memory grows with the square of this.
_CHARACTERS = 3000
_COMMON_SHARE = 0.03
_RIDGE = 0.5
_ROWS_TO_COMBINE = 50
_SURE_ENOUGH_TO_CHANGE = 0.75
_LEAST_SCORE = 1e-6  # float32 rounds a surer score to 1.


def leave_one_out_logits(texts: Sequence[str], pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
    """Scores each row by a linear model of the other rows. Many rows are dealt into blocks, each with its own model.

    Also marks the true pairs whose label is on no other row of the block, so that no row could speak for them.
    """
    logits, is_alone = np.empty(pairs.truth.shape, np.float32), np.empty(pairs.truth.shape, bool)
    order = np.random.default_rng(0).permutation(len(texts))
    for rows in np.array_split(order, math.ceil(len(texts) / MOST_TEXTS)):
        block = pairs[rows]
        true_rows, judged_rows = block.targets.counts()
        present = block.targets.columns(np.flatnonzero(true_rows))  # Any other label's margins are 0.
        margins = leave_one_out_margins(text_similarity([texts[row] for row in rows]), present.truth, present.judged)
        columns = np.cumsum(true_rows > 0) * (true_rows > 0)
        margins = np.take_along_axis(np.pad(margins, [(0, 0), (1, 0)]), columns[block.labels], axis=1)
        # Ridge regression shrinks a rare label's margins more than a common one's.
        prior = logit((true_rows[block.labels] - block.truth + 1) / (judged_rows[block.labels] - block.judged + 2))
        logits[rows] = _calibrated([margins, prior, margins * prior], block.truth, block.judged)
        is_alone[rows] = block.truth & (true_rows[block.labels] == 1)
    return logits, is_alone


def leave_one_out_margins(similarity: np.ndarray, given: np.ndarray, judged: np.ndarray) -> np.ndarray:
    """Gives what kernel ridge regression on all other judged rows predicts for each row.

    One inverse serves all rows, and all labels that are judged on the same rows.
    """
    kernel, margins = similarity + 1, np.empty(given.shape)  # The 1 is an intercept.
    for rows in {own.tobytes(): own for own in judged.T}.values():
        labels = (rows == judged.T).all(axis=1)
        truth = given[np.ix_(rows, labels)].astype(kernel.dtype)
        inverse = _inverse(kernel[np.ix_(rows, rows)] + _RIDGE * np.eye(len(truth), dtype=kernel.dtype))
        weights = inverse @ truth
        margins[np.ix_(rows, labels)] = truth - weights / np.diag(inverse)[:, None]
        margins[np.ix_(~rows, labels)] = kernel[np.ix_(~rows, rows)] @ weights
    return margins


def _inverse(positive_definite: np.ndarray) -> np.ndarray:
    """Inverts by Cholesky's factor, which takes a third of the arithmetic."""
    if not len(positive_definite):
        return positive_definite
    lower = linalg.get_lapack_funcs("potri", [positive_definite])(linalg.cholesky(positive_definite, True), True)[0]
    return lower + np.tril(lower, -1).T


def combined_logits(scores: np.ndarray, logits: np.ndarray, given: np.ndarray, judged: np.ndarray) -> np.ndarray:
    """Joins a network's `scores` of rows that it has not seen with their leave-one-out `logits`, on the same scale."""
    network = as_logits(scores)
    return _calibrated([network, logits], given, judged) if len(given) >= _ROWS_TO_COMBINE else network


def as_logits(scores: np.ndarray) -> np.ndarray:
    return logit(scores.astype(float).clip(_LEAST_SCORE, 1 - _LEAST_SCORE))


def suspicion(logits: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Adds the losses of each row's least likely label and of its likeliest missing or unjudged one, `[rows]`.

    The sum over all labels would favour rows with many.
    """
    losses = -log_expit(np.where(given, logits, -logits))
    return np.where(given, losses, 0).max(axis=1) + np.where(given, 0, losses).max(axis=1)


def corrected(logits: np.ndarray, given: np.ndarray, judged: np.ndarray) -> np.ndarray:
    """Changes a judgement only where the logits clearly disagree: a person made it, and is mostly right."""
    return np.where(~judged | (np.abs(logits) > logit(_SURE_ENOUGH_TO_CHANGE)), logits > 0, given)


def _calibrated(features: Sequence[np.ndarray], given: np.ndarray, judged: np.ndarray) -> np.ndarray:
    """Turns features into logits by a logistic regression. All labels share its few weights, so it recalls no row."""
    if given[judged].all() or not given[judged].any():
        return np.zeros(given.shape)
    cells = 10 * np.stack([feature.ravel() for feature in features], axis=1)  # Larger features are penalised less.
    fitted = LogisticRegression(max_iter=1000).fit(cells[judged.ravel()], given[judged])
    return fitted.decision_function(cells).reshape(given.shape)


def most_informative(texts: Sequence[str], prediction: Prediction, count: int) -> list[int]:
    """Picks `count` rows, best first, that stand for as much as possible of the uncertainty in their scores.

    One row stands for another as far as their texts are alike and the model is unsure of the same labels on both. So
    a second row of one kind adds little, and so does an odd row that is like no other.
    """
    labels = prediction.labels
    variances = prediction.scores * (1 - prediction.scores)
    uncertainty = variances.sum(axis=1)
    candidates, others = np.split(np.argsort(-uncertainty, kind="stable"), [MOST_TEXTS])
    doubts = variances[candidates]
    if prediction.shortlist is not None:
        doubts = as_matrix(doubts, labels[candidates], labels.max() + 1)
    similarity = text_similarity([texts[row] for row in candidates]) * cosine_similarity(doubts)
    chosen = candidates[facility_location(similarity, uncertainty[candidates], count)]
    return [*chosen.tolist(), *others[: count - len(chosen)].tolist()]


def facility_location(similarity: np.ndarray, weights: np.ndarray, count: int) -> list[int]:
    """Picks rows greedily, to raise the weighted sum of each row's similarity to the nearest one picked."""
    chosen: list[int] = []
    covered = np.zeros(len(weights), similarity.dtype)
    # A row's gain can only fall, so a fresh gain that still leads the heap's old ones is the best.
    heap = [(-np.inf, row) for row in range(len(weights))]
    while heap and len(chosen) < count:
        _, row = heapq.heappop(heap)
        entry = -float(np.maximum(similarity[row] - covered, 0) @ weights), row
        if heap and entry > heap[0]:
            heapq.heappush(heap, entry)
        else:
            chosen.append(row)
            covered = np.maximum(covered, similarity[row])
    return chosen


def text_similarity(texts: Sequence[str]) -> np.ndarray:
    """Gives the mean of two cosines of TF-IDF, `[texts, texts]`: of words and their pairs, and of 2 to 5 characters.

    It needs no knowledge of the language. At least one text must not be blank.
    """
    starts = [text[:_CHARACTERS] for text in texts]
    words = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), sublinear_tf=True, dtype=np.float32)
    # Each distinct word is cut into characters once, and not wherever it stands.
    spaced = CountVectorizer(token_pattern=r"\S+", dtype=np.float32)
    cutter = CountVectorizer(analyzer="char_wb", ngram_range=(2, 5), dtype=np.float32)
    counts = spaced.fit_transform(starts) @ cutter.fit_transform(spaced.get_feature_names_out())
    characters = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
    features = sparse.hstack([words.fit_transform(starts), characters], "csc")
    # A sparse product is slow on the features that many texts share.
    is_common = features.getnnz(axis=0) > _COMMON_SHARE * len(texts)
    common, rare = features[:, is_common].toarray(), features[:, ~is_common].tocsr()
    return (common @ common.T + (rare @ rare.T).toarray()) / 2
