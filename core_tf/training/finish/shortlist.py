"""`--blend_words` for a shortlist: fits its words and its names on the training rows, and combines them on others."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler, normalize

from core_tf.answers.decision import Prediction
from core_tf.answers.predictor import Predictor
from core_tf.answers.scored import Scored, predict_all
from core_tf.data.examples import Example
from core_tf.data.labels.label_set import LabelSet
from core_tf.data.labels.targets import UNJUDGED, Targets
from core_tf.data.labels.texts import label_words, spelled_out
from core_tf.data.splitting.splits import text_keys
from core_tf.models import SOURCES
from core_tf.models.shortlist.svms import fit_sparse_svms
from core_tf.models.shortlist.terms import Terms

Weights = dict[str, np.ndarray]
LEAST_TRUE_PAIRS = 100  # In the validation rows. Fewer cannot tell how to weigh the sources.
COMBINER_INPUTS = ("candidates", "features", "is_new")  # Among the outputs of `ShortlistBlend.rerank`.
_CROSS_FIT_PARTS = 3
_ROWS_AT_ONCE = 500
_WHOLE_NAME = 0.999
_PRIOR_MATCHES = 3  # A name's own matches outweigh those of all names from this many on.
_PAIR_WEIGHTS = {20: 0.5, 250: 1.25}  # By the texts' mean length: in a title, pairs would drown the stems.
_HIDDEN_UNITS = 16
_PENALTY = 25.0
_ITERATIONS = 100


def names_to_match(labels: LabelSet) -> list[str]:
    """Gives what to look for in a text: each label's name, without a last part in brackets.

    A code has its description in its place, if it has one.
    """
    words = label_words(labels.names, labels.descriptions)
    names = [
        own.description if own.description and not own.name else spelled_out(label) for label, own in words.items()
    ]
    return [re.sub(r"(?<=\S)\s+\([^()]*\)$", "", name) for name in names]


def fit_sources(terms: Terms, texts: Sequence[np.ndarray], targets: Targets, names: Sequence[np.ndarray]) -> Weights:
    """Fits the words and the names on training rows, and gives their weights as `ShortlistBlend` takes them."""
    features = terms.weigh(texts)
    text_counts = features.getnnz(axis=0)
    idf = np.log((len(texts) + 2) / (text_counts + 1)).astype(np.float32)
    name_terms = terms.weigh(names).sign() @ sparse.diags(idf)
    name_index = normalize(name_terms, "l1").T.tocsr()
    matches, right = _count_matches(features, name_index, targets)
    rows = targets.counts()[0]
    precision = (right + _PRIOR_MATCHES * (right.sum() + 1) / (matches.sum() + 2)) / (matches + _PRIOR_MATCHES)
    recall = (right + _PRIOR_MATCHES * (right.sum() + 1) / (rows.sum() + 2)) / (rows + _PRIOR_MATCHES)

    # The words leave out a stem that no text has, and a pair that only one has.
    pair_weight = np.interp(np.mean(list(map(len, texts))), list(_PAIR_WEIGHTS), list(_PAIR_WEIGHTS.values()))
    idf *= np.where(np.arange(terms.total) < terms.first_pair, text_counts > 0, pair_weight * (text_counts > 1))
    features.data *= idf[features.indices]
    features.eliminate_zeros()
    kernel, bias = fit_sparse_svms(normalize(features, copy=False), targets)
    facts = [np.log1p(rows), np.log(precision), recall, np.log1p(name_terms.sum(axis=1).A1), bias]
    floats = {"idf": idf, "svm_bias": bias, "name_trust": np.sqrt(precision), "label_facts": np.stack(facts, axis=1)}
    return _named({"stems": terms.stems, **floats, **_index("svm", kernel), **_index("name", name_index)})


def fit_combiner(outputs: Mapping[str, np.ndarray], targets: Targets, seed: int) -> tuple[Weights, Weights]:
    """Fits the network that ranks the candidates, from what `ShortlistBlend.rerank` gave for validation rows.

    Gives its weights, and the rows' `shortlist` and `logits` with them. It knows a label only by a few facts, so it
    holds for labels that these rows lack.
    """
    features, values = outputs["features"], targets.at(outputs["candidates"])
    usable = outputs["is_new"] & (values != UNJUDGED)
    scaler = StandardScaler()
    inputs = scaler.fit_transform(features[usable])
    network = MLPClassifier(
        (_HIDDEN_UNITS,), "tanh", solver="lbfgs", alpha=_PENALTY, max_iter=_ITERATIONS, tol=1e-7, random_state=seed
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        network.fit(inputs, values[usable] == 1)
    kernel = network.coefs_[0] / scaler.scale_[:, None]
    weights = {
        "hidden_kernel": kernel,
        "hidden_bias": network.intercepts_[0] - scaler.mean_ @ kernel,
        "output_kernel": network.coefs_[1][:, 0],
        "output_bias": network.intercepts_[1],
    }
    logits = np.tanh(features @ kernel + weights["hidden_bias"]) @ weights["output_kernel"] + weights["output_bias"]
    best = np.argsort(np.where(outputs["is_new"], -logits, np.inf), axis=1)[:, : logits.shape[1] // len(SOURCES)]
    ranked = {"logits": logits.astype(np.float32), "shortlist": outputs["candidates"]}
    return _named(weights), {name: np.take_along_axis(values, best, axis=1) for name, values in ranked.items()}


def answers_without_own_rows(
    predictor: Predictor[Any, Any], scored: Scored, fitting_rows: Sequence[Example], seed: int
) -> Prediction:
    """Gives the answers of `scored`, but each for a row that fitted the combiner is by one fitted without that row."""
    scorer, keys, fitting_keys = predictor.scorer, text_keys(scored.examples), text_keys(fitting_rows)
    if not (has_fitted := np.isin(keys, fitting_keys)).any():
        return scored.prediction
    ids = scorer.tokenizer.encode([row.text for row in fitting_rows], keep=scorer.text_windows.size)[0]
    outputs, targets = scorer.stacked(COMBINER_INPUTS, ids), Targets.of(fitting_rows, predictor.labels)
    variables, answers = scorer.network.blend.weights, Prediction.stack([scored.prediction])  # A copy.
    original: Weights = {}
    try:
        for part in np.unique(keys[has_fitted] % _CROSS_FIT_PARTS):
            others = np.flatnonzero(fitting_keys % _CROSS_FIT_PARTS != part)
            combiner, _ = fit_combiner({name: each[others] for name, each in outputs.items()}, targets[others], seed)
            for name, value in combiner.items():
                original.setdefault(name, variables[name].numpy())
                variables[name].assign(value)
            rows = np.flatnonzero(has_fitted & (keys % _CROSS_FIT_PARTS == part))
            for whole, own in zip(answers, predict_all(predictor, [scored.examples[row] for row in rows])):
                if whole is not None:
                    whole[rows] = own
    finally:
        for name, value in original.items():
            variables[name].assign(value)
    return answers


def _count_matches(features: sparse.csr_matrix, names: sparse.csr_matrix, targets: Targets) -> np.ndarray:
    """Counts, for each label, the judged rows in which its whole name occurs, and those of them that have the label."""
    counts = np.zeros((2, targets.label_count))
    for start in range(0, len(targets), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        occurs, known = features[rows].sign() @ names, targets[rows]
        occurs.data = occurs.data > _WHOLE_NAME  # Comparing the matrix would first sort its many partial matches.
        occurs.eliminate_zeros()
        counts[0] += known.judged_among(occurs).sum(axis=0)
        counts[1] += occurs.multiply(known.matrix).getnnz(axis=0)
    return counts


def _index(name: str, matrix: sparse.csr_matrix) -> Weights:
    return {f"{name}_offsets": matrix.indptr, f"{name}_labels": matrix.indices, f"{name}_weights": matrix.data}


def _named(weights: Weights) -> Weights:
    """Gives arrays the blend's prefix, and the two types that a GPU holds in variables."""
    return {
        f"words/{name}": np.ascontiguousarray(value, np.int64 if value.dtype.kind == "i" else np.float32)
        for name, value in weights.items()
    }
