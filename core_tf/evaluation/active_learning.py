"""Chooses the untagged rows whose labels would teach a model most."""

from __future__ import annotations

import heapq
from collections.abc import Sequence

import numpy as np
from sklearn.metrics.pairwise import cosine_similarity

from core_tf.evaluation.similarity import MOST_TEXTS, text_similarity


def most_informative(texts: Sequence[str], scores: np.ndarray, count: int) -> list[int]:
    """Picks `count` rows, best first, that stand for as much as possible of the uncertainty in `scores`.

    One row stands for another as far as their texts are alike and the model is unsure of the same labels on both. So
    a second row of one kind adds little, and so does an odd row that is like no other. `scores` is `[rows, labels]`.
    """
    variances = scores * (1 - scores)
    uncertainty = variances.sum(axis=1)
    candidates, others = np.split(np.argsort(-uncertainty, kind="stable"), [MOST_TEXTS])
    similarity = text_similarity([texts[row] for row in candidates]) * cosine_similarity(variances[candidates])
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
