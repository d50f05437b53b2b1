"""One training step, on any number of replicas."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from core_tf.compute.devices import Compute
from core_tf.models.network import Network
from core_tf.nn.dropout import seeded_dropout
from core_tf.runs.settings import TrainingOptions
from core_tf.training.fit.feed import TrainingBatch, part_spec
from core_tf.training.fit.optimizer import LayerwiseAdam

_SCALAR = tf.TensorSpec([])

_LONG_TEXT = 2048  # Tokens.


class Sums(NamedTuple):
    """Each replica's loss and gradients, summed over some of a step's parts."""

    loss: tf.Tensor
    gradients: list[Any]  # The word embeddings' is sparse until the update.


class TrainStep:
    """One update: gradients are summed over micro-batches, then over replicas, then clipped, then applied."""

    def __init__(self, network: Network, options: TrainingOptions, compute: Compute) -> None:
        self._network, self._options, self._compute = network, options, compute
        with compute.strategy.scope():
            self.optimizer = LayerwiseAdam(network.weights, network.encoder, options)

        def differentiate(part: TrainingBatch, seed: tf.Tensor, loss_scale: tf.Tensor) -> Sums:
            return compute.on_own_rows(self._differentiate, part, seed, loss_scale)

        self._differentiate_part = tf.function(differentiate, autograph=False).get_concrete_function(
            part_spec(len(network.labels)), tf.TensorSpec([2], tf.int64), _SCALAR
        )
        sums = tf.nest.map_structure(tf.type_spec_from_value, self._differentiate_part.structured_outputs)
        self._add = self._on_replicas(_add, sums, sums)
        self._update = self._on_replicas(self._update_replica, sums, _SCALAR, _SCALAR)

    def accumulate(
        self,
        parts: Sequence[TrainingBatch],
        step: int,
        loss_scale: float = 1.0,
        between: Callable[[], None] = lambda: None,
    ) -> Sums:
        """Sums the loss and the gradients of a step's `parts`.

        It changes nothing, so `between`, which runs after each part, may raise to abandon the step.
        """

        def differentiate(index: int) -> Sums:
            seed = tf.constant([self._options.seed, step << 24 | index], tf.int64)
            return self._differentiate_part(parts[index], seed, tf.constant(loss_scale))

        # One text of thousands of tokens takes gigabytes, and keeps all cores busy by itself.
        total, is_long = None, parts[0].batch.text_ids.shape[1] > _LONG_TEXT
        for sums in self._compute.map(differentiate, range(len(parts)), one_at_a_time=is_long):
            total = sums if total is None else self._add(total, sums)
            between()
        assert total is not None
        return total

    def update(self, sums: Sums, rate: float, loss_scale: float = 1.0) -> tuple[float, float]:
        """Returns the loss and the gradient's norm, and updates the weights if both are finite."""
        results = self._update(sums, tf.constant(rate), tf.constant(loss_scale))
        loss, norm = self._compute.strategy.experimental_local_results(results)[0]
        return float(loss), float(norm)

    def _differentiate(self, part: TrainingBatch, seed: tf.Tensor, loss_scale: tf.Tensor) -> Sums:
        replica = tf.cast(tf.distribute.get_replica_context().replica_id_in_sync_group, tf.int64)
        own_seed = tf.random.experimental.stateless_fold_in(seed, replica)
        with tf.GradientTape() as tape, seeded_dropout(own_seed, self._options.independent_dropout):
            losses = self._network.row_losses(part.batch.text_ids, part.batch.lengths, part.targets)
            loss = tf.reduce_sum(losses * part.row_weights)
            scaled = loss * loss_scale
        weights = list(self._network.weights.values())
        return Sums(loss, tape.gradient(scaled, weights, unconnected_gradients=tf.UnconnectedGradients.ZERO))

    def _update_replica(self, sums: Sums, rate: tf.Tensor, loss_scale: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        dense = [sums.loss, *map(tf.convert_to_tensor, sums.gradients)]
        if self._compute.replicas > 1:
            placed = list(map(tf.identity, dense))  # A function's arguments have no device, and workers need one.
            dense = tf.distribute.get_replica_context().all_reduce(tf.distribute.ReduceOp.SUM, placed)
        loss, *gradients = dense
        norm = tf.linalg.global_norm(gradients) / loss_scale
        factor = self._options.clip_norm / tf.maximum(norm, self._options.clip_norm) / loss_scale
        tf.cond(
            tf.math.is_finite(loss + norm),
            lambda: self.optimizer.apply([gradient * factor for gradient in gradients], rate),
            lambda: None,
        )
        return loss, norm

    def _on_replicas(self, function: Callable[..., Any], *signature: Any) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            return self._compute.strategy.run(tf.autograph.experimental.do_not_convert(function), arguments)

        return tf.function(run, autograph=False).get_concrete_function(*signature)


def _add(first: Sums, second: Sums) -> Sums:
    def add(a: Any, b: Any) -> Any:
        if isinstance(a, tf.IndexedSlices):
            values, indices = tf.concat([a.values, b.values], 0), tf.concat([a.indices, b.indices], 0)
            return tf.IndexedSlices(values, indices, a.dense_shape)
        return a + b

    return tf.nest.map_structure(add, first, second)
