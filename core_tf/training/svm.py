"""What takes the loop's place for BR, CC and LP: a fit for each C, of which validation keeps one."""

from __future__ import annotations

import logging

import numpy as np
from sklearn.feature_extraction.text import TfidfTransformer

from core_tf.compute.devices import Compute
from core_tf.files import write_json
from core_tf.inference.scorer import Scorer
from core_tf.models.network import Network
from core_tf.models.svm_fitting import word_counts
from core_tf.runs import tensors
from core_tf.runs.folder import RunFolder
from core_tf.runs.settings import TrainingOptions
from core_tf.training.feed import Tokenized
from core_tf.training.validation import cross_entropy, selection_score, validation_record

log = logging.getLogger(__name__)


def fit_svm_model(
    network: Network, train: Tokenized, val: Tokenized, run: RunFolder, options: TrainingOptions, compute: Compute
) -> None:
    """Each C counts as a step. Its result is saved at once, so a stopped run loses only the fit under way."""
    history = run.read_history() if run.best_weights.exists() else []
    if len(history) == len(options.svm_c):
        log.info("Training already finished.")
        return
    tfidf, scorer = TfidfTransformer(sublinear_tf=True), Scorer(network, compute)
    features = tfidf.fit_transform(word_counts(train.ids, network.encoder.config.vocab_size))
    network.head.idf.assign(tfidf.idf_.astype(np.float32))
    sample = train.take(np.arange(len(train.ids))[:: len(train.ids) // 1000 + 1])
    for step, c in list(enumerate(map(float, options.svm_c), 1))[len(history) :]:
        network.head.fit(features, train.targets, c)
        network.head.calibrate(scorer.whole(["margins"], val.ids)["margins"], val.targets)
        record = {
            "step": step,
            "svm_c": c,
            "train_loss": cross_entropy(scorer.logits(sample.ids), sample.targets),
            **validation_record(scorer.verdicts(val.ids), val.targets, options.fit_threshold),
        }
        log.info("C = %g: validation micro-F1 %.4f.", c, record["val_micro_f1"])
        if not run.best_weights.exists() or selection_score(record) > selection_score(run.best_record()):
            tensors.save(run.best_weights, network.weights, record)
        history.append(record)
        write_json(run.history, history)
