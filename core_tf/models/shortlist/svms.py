"""A linear SVM for each of very many labels, by LIBLINEAR. Worker processes import this, so it needs no TensorFlow.

Each SVM learns from its label's rows, the other rows that are most like those, and some at random. Rows that are far
away would hardly move it, so the time for a label does not grow with the data. Each keeps only its largest weights.
"""

from __future__ import annotations

import warnings

import numpy as np
import sklearn
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC
from sklearn.utils.parallel import Parallel, delayed
from tqdm import tqdm

from core_tf.data.labels.targets import Targets

_C = 2.0
_TERMS_IN_FALSE_ROWS = 100_000  # So long texts get some 300 false rows, and titles 5,000.
_FALSE_ROWS_FOR_A_TRUE_ONE = 12
_RANDOM_SHARE = 0.2
_QUERY_TERMS = 40  # A label's heaviest terms, by which like rows are found.
_WEIGHTS_FOR_ONE_ROW = 120  # A label keeps this many, times the root of its rows.
_LABELS_IN_A_TASK = 200
_LABELS_FOR_ONE_PROCESS = 400
Svm = tuple[np.ndarray, np.ndarray, float]  # Its terms, their weights, and its bias.


def fit_sparse_svms(features: sparse.csr_matrix, targets: Targets) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Fits each label's SVM on judged rows of `features`, `[rows, terms]`. Gives `[terms, labels]`, and the biases."""
    count, by_term, by_label = targets.label_count, features.T.tocsr(), targets.matrix.T.tocsr()
    # Labels come in order of frequency, so dealing them out gives the tasks a like size.
    task_count = count // _LABELS_IN_A_TASK + 1
    tasks = [np.arange(first, count, task_count) for first in range(task_count)]
    pool = Parallel(n_jobs=-1 if count > _LABELS_FOR_ONE_PROCESS else 1, return_as="generator")
    fitted: dict[int, Svm] = {}
    with tqdm(total=count, unit="SVM", delay=30, mininterval=30) as progress:
        for labels, svms in zip(tasks, pool(delayed(_fit_some)(features, by_term, by_label[own]) for own in tasks)):
            fitted.update(zip(labels, svms))
            progress.update(len(labels))
    terms, weights, biases = zip(*(fitted[label] for label in range(count)))
    content = np.concatenate(weights), np.concatenate(terms), np.cumsum([0, *map(len, terms)])
    return sparse.csc_matrix(content, (features.shape[1], count)).tocsr(), np.array(biases, np.float32)


def _fit_some(features: sparse.csr_matrix, by_term: sparse.csr_matrix, by_label: sparse.csr_matrix) -> list[Svm]:
    scratch = np.empty(features.shape[1], np.int32)
    with warnings.catch_warnings(), sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        warnings.simplefilter("ignore", ConvergenceWarning)  # A rough fit ranks as well.
        return [_fit_one(features, by_term, row.indices[row.data == 1], row.indices, scratch) for row in by_label]


def _fit_one(
    features: sparse.csr_matrix,
    by_term: sparse.csr_matrix,
    true: np.ndarray,
    not_false: np.ndarray,
    scratch: np.ndarray,
) -> Svm:
    false = _false_rows(features, by_term, true, not_false) if len(true) else true
    rows = features[np.concatenate([true, false])]
    if not (len(false) and rows.nnz):
        return np.zeros(0, np.int32), np.zeros(0, np.float32), 1.0 if len(true) and not len(false) else -1.0
    # Renumbers the terms that these rows have, without sorting: LIBLINEAR would otherwise fill millions of weights.
    places = np.arange(rows.nnz, dtype=np.int32)
    scratch[rows.indices] = places
    terms = rows.indices[scratch[rows.indices] == places]
    scratch[terms] = np.arange(len(terms))
    rows = sparse.csr_matrix((rows.data.astype(float), scratch[rows.indices], rows.indptr), (rows.shape[0], len(terms)))
    svm = LinearSVC(C=_C, dual=True, tol=0.1, max_iter=20, random_state=0)
    weights = svm.fit(rows, np.arange(rows.shape[0]) < len(true)).coef_[0]
    kept = _largest(np.abs(weights), int(_WEIGHTS_FOR_ONE_ROW * len(true) ** 0.5))
    return terms[kept], weights[kept].astype(np.float32), float(svm.intercept_[0])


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
