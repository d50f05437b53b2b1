"""Runs a network forward, in micro-batches, on all replicas."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, cast

import numpy as np
import tensorflow as tf
from scipy.special import expit

from core_tf.answers.predictor import Scores
from core_tf.compute.devices import Compute
from core_tf.compute.failures import explaining_failures
from core_tf.inference.batches import FILLER, MICRO_BATCH_SPEC, MicroBatch, on_micro_batches
from core_tf.models.head import Tensors
from core_tf.models.network import Network
from core_tf.nn.ops import fused_layer_norm

if TYPE_CHECKING:
    from core_tf.models.shortlist.network import ShortlistNetwork


class NetworkScorer:
    """TensorFlow's `Scorer`: runs a network on rows sorted by length, and gives the results in the order asked."""

    def __init__(self, network: Network, compute: Compute) -> None:
        self.network, self.labels = network, network.labels
        self.tokenizer, self.coverage = network.tokenizer, network.encoder.coverage
        self.text_windows, self.max_length = network.sequence.text_windows, network.sequence.max_length
        self.vocabulary_size = network.encoder.config.vocab_size
        self._compute = compute
        self._functions: dict[tuple[str, ...], Callable[[MicroBatch, tf.Tensor], Tensors]] = {}

    def add_blend(self, weights: Mapping[str, np.ndarray]) -> None:
        """Gives the network a blend, in place of any that it has."""
        with self._compute.building():
            self.network.add_blend(weights)
        self._functions.clear()

    def scores(self, ids: Sequence[np.ndarray]) -> Scores:
        outputs = self.label_outputs(ids)
        return Scores(expit(outputs["logits"]), outputs.get("decoded"), outputs.get("shortlist"))

    def logits(self, ids: Sequence[np.ndarray]) -> np.ndarray:
        return self.label_outputs(ids)["logits"] if len(ids) else np.zeros((0, len(self.labels)), np.float32)

    def label_outputs(
        self, ids: Sequence[np.ndarray], between: Callable[[], None] = lambda: None
    ) -> dict[str, np.ndarray]:
        """Gives `logits`, and `decoded` or `shortlist` if the model has that. All have one shape."""
        kind = self.network.kind
        return self.stacked(["logits", *["decoded"] * kind.decodes, *["shortlist"] * kind.shortlists], ids, between)

    def judge(self, ids: Sequence[np.ndarray], labels: Sequence[int]) -> dict[str, np.ndarray]:
        """Gives the `logits` of those labels, `[rows, labels]`, and for a shortlist which sources `found` them."""
        if not self.network.kind.shortlists:
            return {"logits": self.logits(ids)[:, labels]}
        return self.stacked(["logits", "found"], ids, labels=labels)

    def stacked(
        self,
        names: Sequence[str],
        ids: Sequence[np.ndarray],
        between: Callable[[], None] = lambda: None,
        labels: Sequence[int] = (),
    ) -> dict[str, np.ndarray]:
        """Gives outputs that have one shape for every row, `[rows, ...]`, in the order of `ids`.

        `between` is called after each micro-batch. `labels` are those that `judge` asks about.
        """
        results: dict[str, np.ndarray] = {}
        for rows, outputs in self._batches(tuple(names), ids, labels):
            for name, values in outputs.items():
                if name not in results:
                    results[name] = np.empty((len(ids), *values.shape[1:]), values.dtype)
                results[name][rows] = values
            between()
        return results

    def outputs(self, name: str, ids: Sequence[np.ndarray]) -> Iterator[tuple[int, np.ndarray]]:
        """Yields one of the head's outputs for each row, with the row's index, as they are ready."""
        for rows, outputs in self._batches((name,), ids):
            yield from zip(rows, outputs[name])

    def _batches(
        self, names: tuple[str, ...], ids: Sequence[np.ndarray], labels: Sequence[int] = ()
    ) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
        forward, network, asked = self._forward(names), self.network, tf.constant(labels, tf.int32)

        def run(batch: MicroBatch) -> tuple[np.ndarray, dict[str, np.ndarray]]:
            real = batch.rows != FILLER
            return batch.rows[real], {name: values.numpy()[real] for name, values in forward(batch, asked).items()}

        with explaining_failures():
            yield from on_micro_batches(
                run, ids, range(len(ids)), network.sequence, self._compute, network.rows_at_once
            )

    def _forward(self, names: tuple[str, ...]) -> Callable[[MicroBatch, tf.Tensor], Tensors]:
        """Traces the graph that gives these outputs, once."""

        def chosen(batch: MicroBatch, labels: tf.Tensor) -> Tensors:
            with fused_layer_norm(not (self._compute.gpus or self._compute.xla)):
                if "found" in names:
                    for_each = tf.zeros_like(batch.lengths)[:, None] + labels
                    outputs = cast("ShortlistNetwork", self.network).judge(batch.text_ids, batch.lengths, for_each)
                else:
                    outputs = self.network(batch.text_ids, batch.lengths)
            return {name: outputs[name] for name in names}

        def forward(batch: MicroBatch, labels: tf.Tensor) -> Tensors:
            parts = self._compute.on_own_rows(chosen, batch, labels, compiled=bool(self._compute.xla))
            return {name: self._compute.gather_rows(parts[name]) for name in names}

        if names not in self._functions:
            self._functions[names] = tf.function(forward, autograph=False).get_concrete_function(
                MICRO_BATCH_SPEC, tf.TensorSpec([None], tf.int32)
            )
        return self._functions[names]
