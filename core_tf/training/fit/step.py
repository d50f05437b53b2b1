"""One training step as TensorFlow's functions, on any number of replicas, with XLA or without."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from core_tf.compute.devices import Compute, with_xla
from core_tf.models.network import Network
from core_tf.nn.dropout import seeded_dropout
from core_tf.runs.settings import TrainingOptions
from core_tf.training.fit.feed import TrainingBatch, part_spec
from core_tf.training.fit.update import STEP_SPEC, Figures, Step, Sums, Update

_LONG_TEXT = 2048  # Tokens.


class OutOfMemory(tf.errors.ResourceExhaustedError):
    """A step's gradients did not fit, and the step has changed nothing."""

    def __init__(self, cause: tf.errors.OpError) -> None:
        super().__init__(cause.node_def, cause.op, cause.message)


class TrainStep:
    """Gradients are summed over micro-batches, then over replicas, and then go to the `Update`.

    If `whole`, every step has one micro-batch and one replica, and is one function.
    """

    def __init__(
        self, network: Network, update: Update, options: TrainingOptions, compute: Compute, compiled: bool, whole: bool
    ) -> None:
        self._network, self._update, self._options, self._compute = network, update, options, compute
        self._compiled, self._whole = compiled, whole

        def on_own_rows(function: Callable[..., Any]) -> Callable[..., Any]:
            return lambda *arguments: compute.on_own_rows(function, *arguments, compiled=compiled)

        def on_replicas(function: Callable[..., Any]) -> Callable[..., Any]:
            return lambda *arguments: compute.strategy.run(
                tf.autograph.experimental.do_not_convert(function), arguments
            )

        def traced(function: Callable[..., Any], *signature: Any) -> Any:
            return tf.function(function, autograph=False).get_concrete_function(*signature)

        part = part_spec(len(network.labels))
        if whole:
            self._take_whole = traced(on_own_rows(self._differentiate_and_apply), part, STEP_SPEC)
        else:
            self._differentiate_part = traced(
                on_own_rows(self._differentiate), part, STEP_SPEC.number, STEP_SPEC.number
            )
            sums = tf.nest.map_structure(tf.type_spec_from_value, self._differentiate_part.structured_outputs)
            self._add = traced(on_replicas(with_xla(_add, compiled)), sums, sums)
            self._apply = traced(on_replicas(self._reduce_and_apply), sums, STEP_SPEC)

    def take(self, parts: Sequence[TrainingBatch], step: Step, between: Callable[[], None] = lambda: None) -> tf.Tensor:
        """Hands a step to the devices, and gives its figures for `read`, without waiting for them.

        `between` runs after each part, while nothing has changed yet, so it may raise to abandon the step.
        """
        watched = self._compute.watched
        step = Step._make(tf.constant(value, spec.dtype) for value, spec in zip(step, STEP_SPEC))
        try:
            if self._whole:  # XLA takes all its memory before it starts.
                between()
                return self._take_whole(*parts, step)
            sums = self._accumulate(parts, step.number, between)
        except tf.errors.ResourceExhaustedError as error:
            raise OutOfMemory(error) from error
        return self._compute.strategy.experimental_local_results(watched(self._apply, sums, step))[0]

    def read(self, figures: Sequence[tf.Tensor]) -> list[Figures]:
        """Waits for the steps that gave these figures, and fetches them all at once."""
        rows = self._compute.watched(lambda: tf.stack(figures).numpy().tolist()) if figures else []
        return list(map(Figures._make, rows))

    def _accumulate(self, parts: Sequence[TrainingBatch], number: int, between: Callable[[], None]) -> Sums:
        def differentiate(index: int) -> Sums:
            return self._compute.watched(self._differentiate_part, parts[index], number, tf.constant(index, tf.int64))

        # One text of thousands of tokens takes gigabytes, and keeps all cores busy by itself.
        total, is_long = None, parts[0].batch.text_ids.shape[1] > _LONG_TEXT
        for sums in self._compute.map(differentiate, range(len(parts)), one_at_a_time=is_long):
            total = sums if total is None else self._add(total, sums)
            between()
        assert total is not None
        return total

    def _differentiate(self, part: TrainingBatch, number: tf.Tensor, index: tf.Tensor | int) -> Sums:
        replica = tf.cast(tf.distribute.get_replica_context().replica_id_in_sync_group, tf.int64)
        seed = tf.stack([tf.constant(self._options.seed, tf.int64), number * 2**24 + index])
        if self._compiled:  # XLA's `fold_in` would give steps 0 and 256 the same seed.
            own_seed = seed + tf.stack([replica * 2**32, 0])
        else:
            own_seed = tf.random.experimental.stateless_fold_in(seed, replica)
        with tf.GradientTape() as tape, seeded_dropout(own_seed, self._options.independent_dropout, self._compiled):
            losses = self._network.row_losses(part.batch.text_ids, part.batch.lengths, part.targets)
            loss = tf.reduce_sum(losses * part.row_weights)
            scaled = loss * self._update.loss_scale
        weights = list(self._network.weights.values())
        sums = Sums(loss, tape.gradient(scaled, weights, unconnected_gradients=tf.UnconnectedGradients.ZERO))
        return _dense(sums) if self._compiled else sums  # A sparse sum has another shape for each count of parts.

    def _differentiate_and_apply(self, part: TrainingBatch, step: Step) -> tf.Tensor:
        return self._update.apply(self._differentiate(part, step.number, 0), step, self._compiled)

    def _reduce_and_apply(self, sums: Sums, step: Step) -> tf.Tensor:
        sums = _dense(sums)
        if self._compute.replicas > 1:
            placed = list(map(tf.identity, tf.nest.flatten(sums)))  # Arguments have no device, and workers need one.
            loss, *gradients = tf.distribute.get_replica_context().all_reduce(tf.distribute.ReduceOp.SUM, placed)
            sums = Sums(loss, gradients)
        return with_xla(self._update.apply, self._compiled)(sums, step, self._compiled)


def _dense(sums: Sums) -> Sums:
    return Sums(sums.loss, list(map(tf.convert_to_tensor, sums.gradients)))


def _add(first: Sums, second: Sums) -> Sums:
    def add(a: Any, b: Any) -> Any:
        if isinstance(a, tf.IndexedSlices):
            values, indices = tf.concat([a.values, b.values], 0), tf.concat([a.indices, b.indices], 0)
            return tf.IndexedSlices(values, indices, a.dense_shape)
        return a + b

    return tf.nest.map_structure(add, first, second)
