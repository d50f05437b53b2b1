"""A linear SVM for each of very many labels, by LIBLINEAR. Worker processes import this, so it needs no TensorFlow.

Each SVM learns from its label's rows, the other rows that are most like those, and some at random. Rows that are far
away would hardly move it, so the time for a label does not grow with the data. Each keeps only its largest weights.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import sparse

from core_tf.data.labels.targets import Targets
from core_tf.models.words.svms import fit_svm, for_each_label

_C = 2.0
_TERMS_IN_FALSE_ROWS = 100_000  # So long texts get some 300 false rows, and titles 5,000.
_FALSE_ROWS_FOR_A_TRUE_ONE = 12
_RANDOM_SHARE = 0.2
_QUERY_TERMS = 40  # A label's heaviest terms, by which like rows are found.
_WEIGHTS_FOR_ONE_ROW = 120  # A label keeps this many, times the root of its rows.
_LABELS_FOR_ONE_PROCESS = 400
Svm = tuple[np.ndarray, np.ndarray, float]  # Its terms, their weights, and its bias.


def fit_sparse_svms(features: sparse.csr_matrix, targets: Targets) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Fits each label's SVM on judged rows of `features`, `[rows, terms]`. Gives `[terms, labels]`, and the biases."""
    count, fit = targets.label_count, partial(_fit_one, features, features.T.tocsr())
    fitted = dict(for_each_label(fit, targets, on_all_cores=count > _LABELS_FOR_ONE_PROCESS))
    terms, weights, biases = zip(*(fitted[label] for label in range(count)))
    content = np.concatenate(weights), np.concatenate(terms), np.cumsum([0, *map(len, terms)])
    return sparse.csc_matrix(content, (features.shape[1], count)).tocsr(), np.array(biases, np.float32)


def _fit_one(
    features: sparse.csr_matrix, by_term: sparse.csr_matrix, label: int, true: np.ndarray, not_false: np.ndarray
) -> Svm:
    false = _false_rows(features, by_term, true, not_false) if len(true) else true
    rows, scratch = features[np.concatenate([true, false])], np.empty(features.shape[1], np.int32)
    # Renumbers the terms that these rows have, without sorting: LIBLINEAR would otherwise fill millions of weights.
    places = np.arange(rows.nnz, dtype=np.int32)
    scratch[rows.indices] = places
    terms = rows.indices[scratch[rows.indices] == places]
    scratch[terms] = np.arange(len(terms))
    rows = sparse.csr_matrix((rows.data.astype(float), scratch[rows.indices], rows.indptr), (rows.shape[0], len(terms)))
    weights, bias = fit_svm(rows, np.arange(rows.shape[0]) < len(true), _C, tol=0.1, max_iter=20)  # It ranks as well.
    kept = _largest(np.abs(weights), int(_WEIGHTS_FOR_ONE_ROW * len(true) ** 0.5))
    return terms[kept], weights[kept], bias


def _false_rows(
    features: sparse.csr_matrix, by_term: sparse.csr_matrix, true: np.ndarray, not_false: np.ndarray
) -> np.ndarray:
    """Chooses rows that do not have the label: those most like the `true` rows, and then some at random."""
    own, rows = features[true], features.shape[0]
    terms, places = np.unique(own.indices, return_inverse=True)
    sums = np.bincount(places, own.data)
    query = _largest(sums, _QUERY_TERMS)
    likeness = by_term[terms[query]].T @ sums[query]
    likeness[not_false] = 0
    wanted = _TERMS_IN_FALSE_ROWS * rows // max(features.nnz, 1) + _FALSE_ROWS_FOR_A_TRUE_ONE * len(true)
    near = _largest(likeness, int(wanted * (1 - _RANDOM_SHARE)))
    is_free = np.ones(rows, bool)
    is_free[near] = is_free[not_false] = False
    free = np.flatnonzero(is_free)
    drawn = np.random.default_rng(true[0]).choice(free, min(wanted - len(near), len(free)), replace=False)
    return np.concatenate([near, drawn])


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """Gives the places of up to `count` of the largest values above 0."""
    places = np.flatnonzero(values > 0)
    return places[np.argpartition(-values[places], count)[:count]] if len(places) > count else places
