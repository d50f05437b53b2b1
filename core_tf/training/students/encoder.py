"""Makes a student's encoder of its teacher's. It keeps the tokenizer, and so the languages."""

from __future__ import annotations

import dataclasses

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from core_tf.encoders.convolution import config as convolution
from core_tf.encoders.encoder import Encoder
from core_tf.encoders.loading import Scope, build_encoder
from core_tf.inference.scorer import NetworkScorer
from core_tf.runs.settings import Settings
from core_tf.training.students.transfer_set import directions, probabilities

_SHARE_FOR_SCORES = 3 / 8  # Of a vector's width.
_LEAST_PROBABILITY = 1e-6


def student_encoder(teacher: NetworkScorer, settings: Settings, building: Scope) -> Encoder:
    """Puts new convolutions on a table of what the teacher knows of each token."""
    own, layers = teacher.network.encoder, settings.training.student_layers
    assert layers
    scores = probabilities(teacher, list(np.arange(own.config.vocab_size, dtype=np.int32)[:, None]), _LEAST_PROBABILITY)
    scores.data = np.log(scores.data / _LEAST_PROBABILITY)
    table = student_table(own.word_table.numpy(), scores, settings.training.student_width)
    config = convolution.ConvolutionConfig(len(table), table.shape[1], layers, own.max_positions, hidden_dropout=0)
    with building():
        student = build_encoder(config, own.tokenizer, settings.model, convolution.MODEL_TYPE)
    student.word_table.assign(table)
    return dataclasses.replace(student, prompt=own.prompt)


def student_table(word_table: np.ndarray, scores: sparse.csr_matrix, width: int) -> np.ndarray:
    """Joins the main components of each token's `scores` as a text by itself to those of the rest of its vector.

    The scores say what a token means for the labels, also where no training text has it.
    """
    for_labels = _components(scores, max(int(width * _SHARE_FOR_SCORES), 1))
    meanings = directions(word_table)
    meanings -= meanings.mean(axis=0)
    meanings -= for_labels @ np.linalg.lstsq(for_labels, meanings, rcond=None)[0]
    return np.hstack([for_labels, _components(meanings, max(width - for_labels.shape[1], 1))])[:, :width]


def _components(matrix: np.ndarray | sparse.csr_matrix, count: int) -> np.ndarray:
    """Gives at most `count` columns, with means of 0, and a variance of 1 on average."""
    left, sizes, _ = randomized_svd(matrix, count, random_state=0)
    components = (left - left.mean(axis=0)) * sizes
    return components / max(components.std(), 1e-9)
