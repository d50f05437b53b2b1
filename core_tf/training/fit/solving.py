"""What takes the loop's place for a head that is solved: a fit for each value of C, of which validation keeps one."""

from __future__ import annotations

import dataclasses
import logging

import numpy as np

from core_tf.compute.devices import Compute
from core_tf.evaluation.metrics import cross_entropies
from core_tf.files import write_json
from core_tf.inference.scorer import NetworkScorer
from core_tf.models.baselines.br import BinaryRelevance
from core_tf.models.network import Network
from core_tf.runs.settings import TrainingOptions
from core_tf.runs.validation import Validation
from core_tf.training.fit.feed import Tokenized
from core_tf.training.publish import Selection

log = logging.getLogger(__name__)
_ROWS_FOR_TRAINING_LOSS = 1000


def solve(
    network: Network, train: Tokenized, val: Tokenized, selection: Selection, options: TrainingOptions, compute: Compute
) -> None:
    """Tries each value of C as a step. Its result is saved at once, so a stopped run loses only the fit under way."""
    run, head, scorer = selection.run, network.head, NetworkScorer(network, compute)
    assert isinstance(head, BinaryRelevance)
    candidates = [float(c) for c in options.svm_c]
    history = run.read_history() if run.best_weights.exists() else []
    if len(history) == len(candidates):
        log.info("Training already finished.")
        return
    log.info("Fitting %d candidates, and scoring them on %s.", len(candidates) - len(history), compute.describe())
    sample = train.take(np.arange(len(train.ids))[:: len(train.ids) // _ROWS_FOR_TRAINING_LOSS + 1])
    for step, c in list(enumerate(candidates, 1))[len(history) :]:
        head.solve(train.ids, train.targets, network.encoder.config.vocab_size, c)
        head.calibrate(scorer.stacked(["margins"], val.ids)["margins"], val.targets)
        loss = cross_entropies(sample.targets.truth, scorer.logits(sample.ids), sample.targets.judged).mean()
        validation = Validation.of(scorer.label_outputs(val.ids), val.targets, options, selection.constraints)
        validation = dataclasses.replace(validation, step=step, svm_c=c, train_loss=float(loss))
        log.info("--svm_c=%g: validation micro-F1 %.4f.", c, validation.micro_f1)
        selection.offer(network.weights, validation)
        history.append(validation.to_json())
        write_json(run.history, history)
