"""The texts that a student trains on, with its teacher's probabilities as their targets."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse
from tqdm import tqdm

from core_tf.answers.predictor import Scorer
from core_tf.data.labels.targets import Targets
from core_tf.runs.settings import TrainingOptions
from core_tf.training.fit.feed import Tokenized

log = logging.getLogger(__name__)
_DROPPED_SHARE = 0.1
_LEAST_PROBABILITY = 1e-3  # Lower ones count as 0, which keeps the targets sparse.
_ROWS_AT_ONCE = 4096


def transfer_set(
    ids: Sequence[np.ndarray], teacher: Scorer, columns: np.ndarray, options: TrainingOptions
) -> Tokenized:
    """Adds `--made_up_texts` to the real ones, and has the teacher score each just as the student will see it.

    `columns` holds the student's index for each of the teacher's labels.
    """
    log.info(
        "The teacher scores %s texts, and %s that are made of them.", f"{len(ids):,}", f"{options.made_up_texts:,}"
    )
    random = np.random.default_rng(options.seed)
    longest = min(options.crop or teacher.text_windows.size, max(map(len, ids)))
    ids = [*ids, *made_up_texts(ids, options.made_up_texts, longest, random)]
    parts = []
    with tqdm(total=len(ids), unit="text", delay=5, mininterval=2, disable=None) as progress:
        for start in range(0, len(ids), _ROWS_AT_ONCE):
            scores, _, shortlist = teacher.scores(ids[start : start + _ROWS_AT_ONCE])
            rows, places = np.nonzero(scores >= _LEAST_PROBABILITY)
            labels = columns[places if shortlist is None else shortlist[rows, places]]
            parts.append(
                Targets.all_judged(
                    sparse.csr_matrix((scores[rows, places], (rows, labels)), (len(scores), len(columns)))
                )
            )
            progress.update(len(scores))
    return Tokenized(ids, Targets.stack(parts))


def made_up_texts(
    texts: Sequence[np.ndarray], count: int, longest: int, random: np.random.Generator
) -> Iterator[np.ndarray]:
    """Joins a stretch of one text to a stretch of another, and drops a tenth of the tokens.

    The teacher has all but memorised its training texts. Its scores of new ones show what it has learnt beyond them.
    """

    def stretch(ids: np.ndarray, share: float) -> np.ndarray:
        length = min(len(ids), max(round(min(len(ids), longest) * share), 1))
        start = random.integers(len(ids) - length + 1)
        return ids[start : start + length]

    for first, second in random.integers(len(texts), size=(count, 2)):
        share = random.random()
        joined = np.concatenate([stretch(texts[first], share), stretch(texts[second], 1 - share)])
        yield joined[random.random(len(joined)) >= _DROPPED_SHARE][:longest]
