"""Linear SVMs by scikit-learn. Worker processes import this module, so it must not import TensorFlow."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np
import sklearn
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from sklearn.utils.parallel import Parallel, delayed
from tqdm import tqdm

from core_tf import limits
from core_tf.data.labels.targets import Targets, judged_weights
from core_tf.errors import UserError
from core_tf.models.words.alone import word_counts

T = TypeVar("T")
_LABELS_IN_A_TASK, _LEAST_TASKS = 200, 8
_WORK_FOR_ONE_PROCESS = 2e8  # Non-zero features times classifiers: some seconds.


def fit_tf_idf(texts: Sequence[np.ndarray], vocabulary_size: int) -> tuple[sparse.csr_matrix, TfidfTransformer]:
    """Gives the texts' TF-IDF, `[texts, vocabulary]`, and the transformer that makes it from `word_counts`."""
    transformer = TfidfTransformer(sublinear_tf=True)
    return transformer.fit_transform(word_counts(texts, vocabulary_size)), transformer


def fit_svms(
    features: sparse.csr_matrix, targets: Targets, c: float, chained: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Fits an SVM on the judged rows of each label. Gives their kernel, `[features, SVMs]`, and bias.

    If `chained`, each also reads the labels before its own, whose weights follow the features' in the kernel.
    """
    count = targets.label_count
    shape = features.shape[1] + chained * count, count
    if shape[0] * count > limits.SVM_WEIGHTS:
        raise UserError(
            f"{count:,} SVMs on {features.shape[1]:,} words are over the limit of {limits.SVM_WEIGHTS:,} weights. "
            "Lower --vocabulary_size, or raise --min_label_count."
        )
    kernel, bias = np.zeros(shape, np.float32), np.zeros(count, np.float32)
    is_large, earlier = features.nnz * count > _WORK_FOR_ONE_PROCESS, targets.matrix.tocsc() if chained else None
    fit = partial(_fit_on_judged_rows, features, earlier, c)
    for label, (weights, intercept) in for_each_label(fit, targets, is_large):
        kernel[: len(weights), label], bias[label] = weights, intercept
    return kernel, bias


def for_each_label(
    fit: Callable[[int, np.ndarray, np.ndarray], T], targets: Targets, on_all_cores: bool
) -> Iterator[tuple[int, T]]:
    """Calls `fit` with each label, the rows that have it, and the rows that are no "no" for it."""
    count = targets.label_count
    # Labels come in order of frequency, so dealing them out gives the tasks a like size.
    task_count = min(count, max(count // _LABELS_IN_A_TASK, _LEAST_TASKS))
    tasks = [np.arange(first, count, task_count) for first in range(task_count)]
    pool = Parallel(n_jobs=-1 if on_all_cores else 1, return_as="generator")
    with tqdm(total=count, unit="SVM", delay=30, mininterval=30) as progress:
        for labels, svms in zip(tasks, pool(delayed(_fit_some)(fit, own, targets.columns(own)) for own in tasks)):
            yield from zip(labels, svms)
            progress.update(len(labels))


def fit_svm(features: sparse.csr_matrix, truth: np.ndarray, c: float, **roughness: Any) -> tuple[np.ndarray, float]:
    """Gives one SVM's weights and bias. Rows that are all of one kind give no weights."""
    if truth.all() or not truth.any() or not features.nnz:
        return np.zeros(0, np.float32), 1.0 if len(truth) and truth.all() else -1.0
    svm = LinearSVC(C=c, dual=True, random_state=0, **roughness).fit(features, truth)
    return svm.coef_[0].astype(np.float32), float(svm.intercept_[0])


def _fit_some(fit: Callable[[int, np.ndarray, np.ndarray], T], labels: np.ndarray, targets: Targets) -> list[T]:
    with warnings.catch_warnings(), sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        warnings.simplefilter("ignore", ConvergenceWarning)  # Validation judges the result.
        return [fit(label, *rows) for label, rows in zip(labels, targets.rows_of_labels())]


def _fit_on_judged_rows(
    features: sparse.csr_matrix,
    chain: sparse.csc_matrix | None,
    c: float,
    label: int,
    true: np.ndarray,
    not_false: np.ndarray,
) -> tuple[np.ndarray, float]:
    if chain is not None and label:
        features = sparse.hstack([features, chain[:, :label].tocsr()], "csr")
    truth, judged = np.zeros(features.shape[0], bool), np.ones(features.shape[0], bool)
    judged[not_false], judged[true], truth[true] = False, True, True
    c *= float(judged_weights(judged.sum(), len(judged)))
    return fit_svm(features if judged.all() else features[judged], truth[judged], c)


def fit_sigmoid(margins: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """Fits Platt's scaling, with one slope and one shift for all labels, so that few rows settle them."""
    if truth.all() or not truth.any():
        return 1.0, 0.0
    fitted = LogisticRegression().fit(margins.reshape(-1, 1), truth.ravel())
    return (float(fitted.coef_[0, 0]), float(fitted.intercept_[0])) if fitted.coef_[0, 0] > 0 else (1.0, 0.0)
