"""What a step does with its gradients: clipping, Adam, the weights' average and the loss scale of float16."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import tensorflow as tf

from core_tf.compute.devices import Compute
from core_tf.models.network import Network
from core_tf.runs.settings import TrainingOptions
from core_tf.training.fit.optimizer import LayerwiseAdam, WeightAverage, assign

_STEPS_BETWEEN_DOUBLINGS = 2000


class Step(NamedTuple):
    """What the schedule says of one step."""

    number: int  # From 0.
    rate: float
    average_share: float = 0.0  # How far the average moves towards the new weights.


STEP_SPEC: Any = Step(tf.TensorSpec([], tf.int64), tf.TensorSpec([]), tf.TensorSpec([]))


class Sums(NamedTuple):
    """The loss and the scaled gradients, summed over some of a step's rows."""

    loss: tf.Tensor
    gradients: list[Any]  # Without XLA, the word embeddings' is sparse until the update.


class Figures(NamedTuple):
    """What a step reports."""

    loss: float
    norm: float
    loss_scale: float  # For the next attempt, at this step or at the one after it.

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.loss + self.norm)


class Update:
    """Applies steps in order, and keeps on the device all that decides whether one counts.

    A step that is not finite changes no weight, and neither does any later one until it has been taken again. So the
    host may hand over many steps before it reads their figures, and how many makes no difference to the weights.
    """

    def __init__(self, network: Network, options: TrainingOptions, compute: Compute) -> None:
        self._clip_norm, self.scales_loss = options.clip_norm, compute.precision == "float16"
        with compute.strategy.scope():
            self.optimizer = LayerwiseAdam(network.weights, network.encoder, options)
            self.average = WeightAverage(network.weights if options.average_weights else {})
            self.loss_scale = tf.Variable(1.0, trainable=False)
            self._due = tf.Variable(0, dtype=tf.int64, trainable=False)

    def start_at(self, number: int, loss_scale: float) -> None:
        self._due.assign(number)
        self.loss_scale.assign(loss_scale if self.scales_loss else 1.0)

    def apply(self, sums: Sums, step: Step, compiled: bool) -> tf.Tensor:
        """Updates this replica's copy from the dense `sums` of all replicas. Gives the `Figures`, as one tensor."""
        scale, is_due = self.loss_scale.read_value(), tf.equal(step.number, self._due)
        norm = tf.linalg.global_norm(sums.gradients) / scale
        is_taken = is_due & tf.math.is_finite(sums.loss + norm)
        # Zeros stand in for a branch, at which a GPU would wait for the host.
        factor = tf.where(is_taken, self._clip_norm / tf.maximum(norm, self._clip_norm) / scale, 0.0)
        self.optimizer.apply([tf.math.multiply_no_nan(each, factor) for each in sums.gradients], step.rate, is_taken)
        share = tf.where(is_taken, step.average_share, 0.0)
        if compiled:
            self.average.move(share)
        elif self.average.variables:  # Unfused, it is too dear to do for nothing.
            tf.cond(share > 0, lambda: self.average.move(share), lambda: None)

        assign(self._due, self._due + tf.cast(is_taken, tf.int64))
        if self.scales_loss:
            growth = tf.where((step.number + 1) % _STEPS_BETWEEN_DOUBLINGS == 0, 2.0, 1.0)
            scale *= tf.where(is_taken, growth, tf.where(is_due, 0.5, 1.0))
            assign(self.loss_scale, scale)
        return tf.stack([sums.loss, norm, scale])
