"""Linear SVMs by scikit-learn. Worker processes import this module, so it must not import TensorFlow."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from sklearn.utils.parallel import Parallel, delayed
from tqdm import tqdm

from core_tf import limits
from core_tf.data.labels.targets import UNJUDGED, judged_weights
from core_tf.errors import UserError

_WORK_FOR_ONE_PROCESS = 2e8  # Non-zero features times classifiers: some seconds.


def word_counts(texts: Sequence[np.ndarray], vocabulary_size: int) -> sparse.csr_matrix:
    """Counts each token id in each text, `[texts, vocabulary]`."""
    ends = np.cumsum([0, *map(len, texts)])
    counts = sparse.csr_matrix((np.ones(ends[-1]), np.concatenate(texts), ends), shape=(len(texts), vocabulary_size))
    counts.sum_duplicates()
    return counts


def fit_tf_idf(texts: Sequence[np.ndarray], vocabulary_size: int) -> tuple[sparse.csr_matrix, TfidfTransformer]:
    """Gives the texts' TF-IDF, `[texts, vocabulary]`, and the transformer that makes it from `word_counts`."""
    transformer = TfidfTransformer(sublinear_tf=True)
    return transformer.fit_transform(word_counts(texts, vocabulary_size)), transformer


def fit_svms(
    features: sparse.csr_matrix, targets: np.ndarray | sparse.spmatrix, c: float, chained: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Fits an SVM on the judged rows of each column of `targets`. Gives their kernel, `[features, SVMs]`, and bias.

    If `chained`, each also reads the columns before its own, whose weights follow the features' in the kernel.
    """
    columns = sparse.csc_matrix(targets)
    count = columns.shape[1]
    shape = features.shape[1] + chained * count, count
    if shape[0] * count > limits.SVM_WEIGHTS:
        raise UserError(
            f"{count:,} SVMs on {features.shape[1]:,} words are over the limit of {limits.SVM_WEIGHTS:,} weights. "
            "Lower --vocabulary_size, or raise --min_label_count."
        )
    kernel, bias = np.zeros(shape, np.float32), np.zeros(count, np.float32)
    pool = Parallel(n_jobs=-1 if features.nnz * count > _WORK_FOR_ONE_PROCESS else 1, return_as="generator")
    tasks = (delayed(_fit_svm)(features, columns[:, : index * chained], columns[:, index], c) for index in range(count))
    for index, (weights, intercept) in enumerate(tqdm(pool(tasks), total=count, unit="SVM", delay=30, mininterval=10)):
        kernel[: len(weights), index], bias[index] = weights, intercept
    return kernel, bias


def _fit_svm(
    features: sparse.csr_matrix, earlier: sparse.csc_matrix, column: sparse.csc_matrix, c: float
) -> tuple[np.ndarray, float]:
    values = column.toarray()[:, 0]
    judged = values != UNJUDGED
    truth = values[judged] == 1
    if truth.all() or not truth.any():
        return np.zeros(0), 1.0 if truth.any() else -1.0
    if earlier.shape[1]:
        features = sparse.hstack([features, earlier.tocsr()], "csr")
    c *= float(judged_weights(len(truth), len(values)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Validation judges the result.
        svm = LinearSVC(C=c, dual=True, random_state=0).fit(features if judged.all() else features[judged], truth)
    return svm.coef_[0].astype(np.float32), svm.intercept_[0]


def fit_sigmoid(margins: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """Fits Platt's scaling, with one slope and one shift for all labels, so that few rows settle them."""
    if truth.all() or not truth.any():
        return 1.0, 0.0
    fitted = LogisticRegression().fit(margins.reshape(-1, 1), truth.ravel())
    return (float(fitted.coef_[0, 0]), float(fitted.intercept_[0])) if fitted.coef_[0, 0] > 0 else (1.0, 0.0)
