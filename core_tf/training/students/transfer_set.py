"""The texts that a student trains on, with its teacher's probabilities as their targets."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from core_tf.data.labels.targets import Targets
from core_tf.inference.scorer import NetworkScorer
from core_tf.runs.settings import TrainingOptions
from core_tf.terminal import progress_bar
from core_tf.training.fit.feed import Tokenized

log = logging.getLogger(__name__)
_DROPPED_SHARE, _MOST_SWAPPED = 0.1, 0.3
_SIMILAR_TOKENS, _COSINES_AT_ONCE = 32, 20_000_000
_LEAST_PROBABILITY = 1e-3
_ROWS_AT_ONCE, _TIMED_TEXTS = 4096, 512


def transfer_set(
    ids: Sequence[np.ndarray], teacher: NetworkScorer, columns: np.ndarray, options: TrainingOptions
) -> Tokenized:
    """Adds `--made_up_texts` to the real ones, and has the teacher score each just as the student will see it.

    `columns` holds the teacher's index for each of the student's labels.
    """
    log.info(
        "The teacher scores %s texts, and %s that are made of them.", f"{len(ids):,}", f"{options.made_up_texts:,}"
    )
    random = np.random.default_rng(options.seed)
    longest = max(len(own[: options.crop]) for own in ids)
    similar = similar_tokens(teacher.network.encoder.word_table.numpy(), ids)
    ids = [*ids, *made_up_texts(ids, options.made_up_texts, longest, similar, random)]
    return Tokenized(ids, Targets.all_judged(probabilities(teacher, ids, _LEAST_PROBABILITY)[:, columns]))


def texts_within(seconds: float, ids: Sequence[np.ndarray], teacher: NetworkScorer, crop: int | None) -> int:
    """Times the teacher, and counts the made-up texts that it could score in that time, after the real ones."""
    sample = [own[:crop] for own in ids[:: len(ids) // _TIMED_TEXTS + 1]]
    started = time.monotonic()
    teacher.scores(sample)
    each = (time.monotonic() - started) / len(sample)
    real_texts = sum(map(len, ids)) / max(float(np.mean(list(map(len, sample)))), 1)  # Counted as crops.
    return max(int(seconds / each - real_texts), 0)


def probabilities(teacher: NetworkScorer, ids: Sequence[np.ndarray], least: float) -> sparse.csr_matrix:
    """Gives the scores, `[texts, labels]`. Those below `least` count as 0, which keeps them sparse."""
    parts = []
    with progress_bar(total=len(ids), unit="text", delay=5) as progress:
        for start in range(0, len(ids), _ROWS_AT_ONCE):
            scores, _, shortlist = teacher.scores(ids[start : start + _ROWS_AT_ONCE])
            rows, places = np.nonzero(scores >= least)
            labels = places if shortlist is None else shortlist[rows, places]
            parts.append(sparse.csr_matrix((scores[rows, places], (rows, labels)), (len(scores), len(teacher.labels))))
            progress.update(len(scores))
    return sparse.vstack(parts, format="csr")


def made_up_texts(
    texts: Sequence[np.ndarray], count: int, longest: int, similar: np.ndarray, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """Joins stretches of two texts, swaps some tokens for `similar` ones, and drops a tenth.

    The teacher has all but memorised its training texts. Its scores of new ones show what it has learnt beyond them.
    """

    def stretch(ids: np.ndarray, share: float) -> np.ndarray:
        length = min(len(ids), max(round(min(len(ids), longest) * share), 1))
        start = random.integers(len(ids) - length + 1)
        return ids[start : start + length]

    for first, second in random.integers(len(texts), size=(count, 2)):
        share = random.random()
        joined = np.concatenate([stretch(texts[first], share), stretch(texts[second], 1 - share)])
        swapped = similar[joined, random.integers(similar.shape[1], size=len(joined))]
        joined = np.where(random.random(len(joined)) < random.uniform(0, _MOST_SWAPPED), swapped, joined)
        yield joined[random.random(len(joined)) >= _DROPPED_SHARE][:longest]


def similar_tokens(word_table: np.ndarray, texts: Sequence[np.ndarray]) -> np.ndarray:
    """Gives each of the texts' tokens its nearest ones, `[vocabulary, 32]`. They teach words that no text has."""
    units, used, count = directions(word_table), np.unique(np.concatenate(texts)), min(_SIMILAR_TOKENS, len(word_table))
    similar = np.zeros((len(units), count), np.int32)
    for tokens in np.array_split(used, len(used) * len(units) // _COSINES_AT_ONCE + 1):
        similar[tokens] = np.argpartition(-units[tokens] @ units.T, count - 1)[:, :count]
    return similar


def directions(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-9)
