"""`--blend_words`: fits TF-IDF SVMs, and mixes their margins into the best weights' logits as validation suggests."""

from __future__ import annotations

import logging

import numpy as np
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression

from core_tf.compute.devices import Compute
from core_tf.compute.options import ComputeOptions
from core_tf.inference.scorer import Scorer
from core_tf.models.svm_fitting import fit_svms, word_counts
from core_tf.models.word_scores import WordScores
from core_tf.runs import tensors
from core_tf.runs.folder import RunFolder
from core_tf.runs.loading import load_network
from core_tf.runs.settings import Settings
from core_tf.training.feed import Tokenized
from core_tf.training.validation import validation_record

log = logging.getLogger(__name__)
_MOST_ROWS = 100_000
_MOST_WEIGHTS = 50_000_000
_SVM_C = 0.5


def blend_words(run: RunFolder, train: Tokenized, val: Tokenized, settings: Settings) -> None:
    """Writes the best weights again with the words' model, so that the two never part."""
    record, size, labels = run.best_record(), run.manifest.encoder["config"]["vocab_size"], train.targets.shape[1]
    if "blend" in record:
        return
    if size * labels > _MOST_WEIGHTS:
        log.info("No blend with word counts: %d labels are too many for it.", labels)
        return
    log.info("Fitting a linear model on word counts, to blend with the network.")
    train = train.take(np.arange(len(train.ids))[:: len(train.ids) // _MOST_ROWS + 1])
    tfidf = TfidfTransformer(sublinear_tf=True)
    kernel, bias = fit_svms(tfidf.fit_transform(word_counts(train.ids, size)), train.targets, _SVM_C)
    margins = tfidf.transform(word_counts(val.ids, size)) @ kernel + bias

    options = ComputeOptions(micro_batch_tokens=settings.compute.micro_batch_tokens)
    compute = Compute(options, one_device=True)
    network = load_network(run, compute)
    logits = Scorer(network, compute).logits(val.ids)
    mix = _fit_mix(logits, margins, val.targets)
    if not mix:
        log.info("No blend with word counts: the validation rows do not favour one.")
        return
    network_factor, words_factor, shift = mix
    words = WordScores(size, labels)
    words.idf.assign(tfidf.idf_)
    words.kernel.assign(kernel * words_factor)
    words.bias.assign(bias * words_factor + shift)
    words.network_factor.assign(network_factor)

    blended = (logits * network_factor + margins * words_factor + shift).astype(np.float32)
    validated = validation_record({"logits": blended}, val.targets, settings.training.fit_threshold)
    f1 = validated["val_micro_f1"]
    blend = {"network_factor": network_factor, "words_factor": words_factor, "val_micro_f1": f1}
    notes = {**record, **{name: validated[name] for name in ("threshold", "min_labels", "by_decoder")}, "blend": blend}
    run.thresholds.unlink(missing_ok=True)  # They were fitted to other scores.
    tensors.save(run.best_weights, {**network.weights, **words.weights}, notes)
    log.info("Validation micro-F1 is %.4f with the blend, and %.4f without.", f1, record["val_micro_f1"])


def _fit_mix(logits: np.ndarray, margins: np.ndarray, truth: np.ndarray) -> tuple[float, float, float] | None:
    """Two factors and a shift for all labels, so that even a few validation rows settle them."""
    if truth.all() or not truth.any():
        return None
    mix = LogisticRegression().fit(np.stack([logits.ravel(), margins.ravel()], axis=1), truth.ravel())
    network_factor, words_factor = mix.coef_[0].tolist()
    return (network_factor, words_factor, float(mix.intercept_[0])) if min(network_factor, words_factor) > 0 else None
