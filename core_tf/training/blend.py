"""`--blend_words`: fits TF-IDF SVMs, and mixes their margins into the best weights' logits as validation suggests."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression

from core_tf.data.examples import Example
from core_tf.inference.scorer import Scorer
from core_tf.models.svm_fitting import fit_svms, fit_tf_idf, word_counts
from core_tf.models.word_scores import WordScores
from core_tf.training.feed import tokenize
from core_tf.training.validation import validation_record

log = logging.getLogger(__name__)
_MOST_ROWS = 100_000
_MOST_WEIGHTS = 50_000_000
_SVM_C = 0.5


def blend_words(
    scorer: Scorer, train_rows: Sequence[Example], val_rows: Sequence[Example], fit_threshold: bool
) -> dict[str, Any]:
    """Adds the words' model to the scorer's network, if validation favours one.

    Returns what that changes in the weights' validation record: nothing, if there is no blend.
    """
    network = scorer.network
    size, labels = network.encoder.config.vocab_size, len(network.labels)
    train, val = tokenize(train_rows[:: len(train_rows) // _MOST_ROWS + 1], network), tokenize(val_rows, network)
    # Every token that the training texts lack shares the row of the padding token, which stays zero.
    padding = network.encoder.vocabulary.pad_id
    used = np.union1d(np.concatenate(train.ids), [padding])
    if len(used) * labels > _MOST_WEIGHTS:
        log.info("No blend with word counts: %d labels are too many for it.", labels)
        return {}
    log.info("Fitting a linear model on word counts, to blend with the network.")
    features, tfidf = fit_tf_idf(train.ids, size)
    kernel, bias = fit_svms(features[:, used], train.targets, _SVM_C)
    margins = tfidf.transform(word_counts(val.ids, size))[:, used] @ kernel + bias
    logits = scorer.logits(val.ids)
    mix = _fit_mix(logits, margins, val.targets)
    if not mix:
        log.info("No blend with word counts: the validation rows do not favour one.")
        return {}
    network_factor, words_factor, shift = mix
    network.words = words = WordScores(size, labels, len(used))
    rows = np.full(size, np.searchsorted(used, padding))
    rows[used] = np.arange(len(used))
    words.weights["words/rows"].assign(rows)
    words.idf.assign(tfidf.idf_)
    words.kernel.assign(kernel * words_factor)
    words.bias.assign(bias * words_factor + shift)
    words.network_factor.assign(network_factor)

    blended = (logits * network_factor + margins * words_factor + shift).astype(np.float32)
    validated = validation_record({"logits": blended}, val.targets, fit_threshold)
    blend = {
        "network_factor": network_factor,
        "words_factor": words_factor,
        "kernel_rows": len(used),
        "val_micro_f1": validated["val_micro_f1"],
    }
    return {**{name: validated[name] for name in ("threshold", "min_labels", "by_decoder")}, "blend": blend}


def _fit_mix(logits: np.ndarray, margins: np.ndarray, truth: np.ndarray) -> tuple[float, float, float] | None:
    """Fits two factors and a shift, the same for all labels, so that even a few validation rows settle them."""
    if truth.all() or not truth.any():
        return None
    mix = LogisticRegression().fit(np.stack([logits.ravel(), margins.ravel()], axis=1), truth.ravel())
    network_factor, words_factor = mix.coef_[0].tolist()
    return (network_factor, words_factor, float(mix.intercept_[0])) if min(network_factor, words_factor) > 0 else None
