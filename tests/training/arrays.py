"""Runs `train`, `tune` and `evaluate` with a table of scores in the network's place, so that policy needs no training.

Every stage but `fit` is the real one.
"""

import re
from types import SimpleNamespace

import numpy as np
from scipy.special import expit

from core_tf.answers.predictor import Scores
from core_tf.data.examples import Example
from core_tf.data.labels.targets import Targets
from core_tf.encoders.tokenizers.windows import Windows
from core_tf.runs.folder import RunFolder
from core_tf.runs.validation import OutOfFold, OutOfFoldRecord, Validation
from core_tf.training.holdout import CrossValidated, HeldOut
from core_tf.training.publish import Selection, record_start
from tests.support import write_jsonl

LABELS = ("billing", "login", "delivery")
_RANDOM = np.random.default_rng(0)
TRUTH = _RANDOM.random((3000, 3)) < 0.4
NOISE = _RANDOM.normal(size=TRUTH.shape)


def rows(numbers):
    return [Example(n, f"ticket {n}", tuple(np.array(LABELS)[TRUTH[n]].tolist())) for n in numbers]


def write_rows(path, numbers):
    return write_jsonl(path, [{"text": row.text, "labels": row.labels} for row in rows(numbers)])


def numbers_of(examples):
    return [int(re.search(r"\d+", example.text)[0]) for example in examples]


class TableScorer:
    """Reads a text as its number. Its one weight, `skill`, says how far its logits follow the truth."""

    text_windows, max_length, vocabulary_size = Windows(8), 10, len(TRUTH) + 1
    coverage = SimpleNamespace(warn_once=lambda texts: None)

    def __init__(self, labels, weights):
        self.network = SimpleNamespace(stored_weights=dict(weights))
        self.tokenizer = SimpleNamespace(encode=self._encode, vocabulary=SimpleNamespace(pad_id=len(TRUTH)))
        self._logits = ((2 * TRUTH - 1) * weights["skill"] + NOISE)[:, list(map(LABELS.index, labels))]

    def _encode(self, texts, keep):
        return [np.array(list(map(int, re.findall(r"\d+", text))), np.int32)[:keep] for text in texts], 0

    def logits(self, ids):
        return self._logits[[row[0] for row in ids]].astype(np.float32)

    def label_outputs(self, ids):
        return {"logits": self.logits(ids)}

    def scores(self, ids):
        return Scores(expit(self.logits(ids)))


def load_scorer(run, stored, options, one_device=False):
    return TableScorer(stored.model.labels, stored.weights)


def fit(plan, holdout, compute, monitor):
    """Leaves weights in the run as the real stage does. Each of `--epochs` adds skill, until 8 and more overfit."""
    labels, epochs = holdout.labels.names, plan.options.epochs or 1
    encoder = SimpleNamespace(describe=dict, save=lambda folder: None, frozen_weights={})
    record_start(plan, holdout, encoder, plan.start_from and RunFolder(plan.start_from).published().objective)
    weights = {"skill": np.array(0.5 + epochs / 2 if epochs < 8 else 0.1, np.float32)}
    record, scored = {"step": epochs}, []
    if isinstance(holdout, HeldOut):
        scored = holdout.val
    elif isinstance(holdout, CrossValidated):
        scored = [holdout.train[row] for fold in holdout.folds for row in fold]
    if scored:
        logits = TableScorer(labels, weights).logits([[number] for number in numbers_of(scored)])
        record = {**Validation.of({"logits": logits}, Targets.of(scored, labels), plan.options).to_json(), **record}
    if isinstance(holdout, CrossValidated):
        name, sizes = OutOfFold.file_name(plan.options), list(map(len, holdout.folds))
        folds = np.repeat(np.arange(len(sizes)), sizes)
        OutOfFold(np.concatenate(holdout.folds), folds, logits).write(plan.run.held_out_file(name))
        record["out_of_fold"] = OutOfFoldRecord(len(scored), len(sizes), name)
    Selection(plan.run, holdout.labels, plan.data.reading).offer(weights, Validation(**record))
    return 0.0
