"""Does CORE improve a shortlist? Trains rerankers with and without label tokens on a run's candidates.

    python -m experiments.many_labels.rerank --run_dir=RUN --train=train.jsonl --test=test.jsonl

It prints a line of JSON for the run, and for each reranker: its test scores alone, and blended with the run's. The
blend and the thresholds are fitted on the run's validation rows.
"""

from __future__ import annotations

import dataclasses
import json
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
import tensorflow as tf
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from core_tf import flags
from core_tf.data.examples import Example
from core_tf.data.labels.targets import Targets
from core_tf.data.reading.options import ReadOptions
from core_tf.data.reading.reader import read_examples
from core_tf.evaluation.metrics import micro_f1
from core_tf.evaluation.options import ThresholdOptions
from core_tf.evaluation.pairs import Pairs
from core_tf.evaluation.ranking import top_k_metrics
from core_tf.evaluation.row_ranking import as_logits
from core_tf.evaluation.thresholds import fit_decision
from core_tf.inference.run_predictor import RunPredictor
from core_tf.models.bert_shortlist import ShortlistNetwork, softmax_loss
from core_tf.nn.dropout import seeded_dropout
from core_tf.options import REQUIRED, Options, option
from core_tf.runs.folder import RunFolder
from core_tf.runs.settings import TrainingOptions
from core_tf.training.fit.optimizer import LayerwiseAdam, scheduled_rate
from core_tf.training.resolve.schedule import Schedule
from experiments.many_labels.reranker import Reranker

_ROWS = [tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None], tf.int32), tf.TensorSpec([None, None], tf.int32)]


@dataclass(frozen=True)
class RerankFlags(Options):
    """Reranking"""

    run_dir: Path = option(REQUIRED, "A run with a shortlist.")
    train: Path = option(REQUIRED, "Its training rows.")
    test: Path = option(REQUIRED, "The rows to score.")
    candidates: int = option(30, "The best of each shortlist that are reranked.", at_least=5)
    steps: int = option(200, "Steps of each reranker's training.", at_least=1)
    seeds: int = option(3, "Rerankers of each kind.", at_least=1)


class Rows(NamedTuple):
    """Texts with the run's candidates for them."""

    ids: Sequence[np.ndarray]
    targets: Targets
    candidates: np.ndarray
    logits: np.ndarray  # The run's.

    @classmethod
    def of(cls, examples: Sequence[Example], predictor: RunPredictor, count: int) -> Rows:
        texts, network = [example.text for example in examples], predictor.scorer.network
        prediction, (ids, _) = predictor.predict(texts), network.tokenizer.encode(texts, network.encoded_tokens)
        targets = Targets.of(examples, predictor.labels)
        return cls(ids, targets, prediction.labels[:, :count], as_logits(prediction.scores[:, :count]))

    def batch(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        lengths = np.array([len(self.ids[row]) for row in rows], np.int32)
        padded = [np.pad(self.ids[row], (0, lengths.max() - len(self.ids[row]))) for row in rows]
        return np.stack(padded), lengths, self.candidates[rows]


def train(reranker: Reranker, rows: Rows, options: TrainingOptions) -> None:
    optimizer = LayerwiseAdam(reranker.weights, reranker.network.encoder, options)

    def step(ids: tf.Tensor, lengths: tf.Tensor, candidates: tf.Tensor, *others: tf.Tensor) -> None:
        targets, seed, rate = others
        with tf.GradientTape() as tape, seeded_dropout(seed, False):
            loss = tf.reduce_mean(softmax_loss(targets, reranker(ids, lengths, candidates, True), 1.0))
        gradients = tape.gradient(loss, list(reranker.weights.values()), unconnected_gradients="zero")
        optimizer.apply(tf.clip_by_global_norm(list(map(tf.convert_to_tensor, gradients)), options.clip_norm)[0], rate)

    signature = [*_ROWS, tf.TensorSpec([None, None]), tf.TensorSpec([2], tf.int64), tf.TensorSpec([])]
    traced, schedule = tf.function(step, signature, autograph=False), Schedule(list(map(len, rows.ids)), options)
    for number, batch in enumerate(schedule.batches()):
        targets = rows.targets[batch].at(rows.candidates[batch]).astype(np.float32)
        traced(
            *rows.batch(batch), targets, [options.seed, number], scheduled_rate(number, schedule.total_steps, options)
        )


def reranked(reranker: Reranker, splits: Sequence[Rows]) -> Iterator[np.ndarray]:
    """Yields the reranker's logits for each split, as shares of a softmax over a text's candidates."""
    traced = tf.function(
        lambda ids, lengths, own: tf.nn.log_softmax(reranker(ids, lengths, own, False)), _ROWS, autograph=False
    )
    for rows in splits:
        logits = np.empty(rows.candidates.shape, np.float32)
        for batch in np.array_split(np.argsort(list(map(len, rows.ids))), len(rows.ids) // 32 + 1):
            logits[batch] = traced(*rows.batch(batch))
        yield logits


def figures(val: Rows, test: Rows, *features: Sequence[np.ndarray]) -> dict[str, float]:
    """Scores a logistic regression on `features`, each of which has an array for `val` and one for `test`."""
    inputs = [np.stack(own, axis=-1).reshape(-1, len(features)) for own in zip(*features)]
    model = LogisticRegression().fit(inputs[0], val.targets.at(val.candidates).ravel() == 1)
    on_val, on_test = (
        Pairs.of(rows.targets, expit(model.decision_function(own)).reshape(rows.candidates.shape), rows.candidates)
        for rows, own in zip((val, test), inputs)
    )
    rule, best = fit_decision(on_val, ThresholdOptions()), top_k_metrics(on_test)
    return {
        "val_micro_f1": micro_f1(on_val.truth, on_val.given_by(rule)),
        "micro_f1": micro_f1(on_test.truth, on_test.given_by(rule)),
        **{name: best[name] for name in ("precision_at_1", "precision_at_5")},
    }


def compare(options: RerankFlags) -> Iterator[dict[str, Any]]:
    run = RunFolder.trained(options.run_dir)
    predictor = RunPredictor(run)
    network = cast(ShortlistNetwork, predictor.scorer.network)
    splits = (
        read_examples(options.train, ReadOptions()),
        run.held_out("val"),
        read_examples(options.test, ReadOptions()),
    )
    rows, val, test = (Rows.of(examples, predictor, options.candidates) for examples in splits)
    own, start = (val.logits, test.logits), {name: weight.numpy() for name, weight in network.weights.items()}
    yield {"system": "the run", "alone": figures(val, test, own)}
    for seed in range(options.seeds):
        for label_tokens in (True, False):
            for name, value in start.items():
                network.weights[name].assign(value)
            reranker, started, settings = Reranker(network, label_tokens), time.process_time(), run.settings.training
            train(reranker, rows, dataclasses.replace(settings, seed=seed + 1, max_steps=options.steps))
            logits = list(reranked(reranker, (val, test)))
            yield {
                "system": "with label tokens" if label_tokens else "without label tokens",
                "seed": seed,
                "alone": figures(val, test, logits),
                "blended": figures(val, test, logits, own),
                "cpu_minutes": (time.process_time() - started) / 60,
            }


if __name__ == "__main__":
    for result in compare(RerankFlags.from_values(flags.parse(sys.argv[1:], [RerankFlags]))):
        print(json.dumps(result), flush=True)
