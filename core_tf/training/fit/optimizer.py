"""How weights change: ELECTRA's optimiser, and a running average of what it gives."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import tensorflow as tf

from core_tf.encoders.encoder import Encoder
from core_tf.runs.settings import TrainingOptions

_BETA_1, _BETA_2 = 0.9, 0.999
_STEPS_BETWEEN_AVERAGES = 5
_MEMORY = 1 / 5  # Of the steps so far, so that the poor early weights fade at any length of training.


def scheduled_rate(step: int, total_steps: int, options: TrainingOptions) -> float:
    """The base rate for a step, counted from 0."""
    warmup_steps = options.warmup * total_steps
    rise = min(1.0, step / warmup_steps) if warmup_steps else 1.0
    if options.optimizer == "adam":  # Its bias correction is a factor on the rate.
        return options.learning_rate * math.sqrt(1 - _BETA_2 ** (step + 1)) / (1 - _BETA_1 ** (step + 1)) * rise
    return options.learning_rate * (1 - step / total_steps) * rise


def average_share(steps: int, is_validated: bool) -> float:
    """How far the average moves towards the weights that so many steps have left: the more steps, the less."""
    is_due = is_validated or steps % _STEPS_BETWEEN_AVERAGES == 1
    return min(_STEPS_BETWEEN_AVERAGES / (_MEMORY * steps), 1.0) if is_due else 0.0


def assign(variable: tf.Variable, value: tf.Tensor) -> None:
    """Sets this replica's copy alone. All compute the same value, so they need not meet, as in `variable.assign`."""
    tf.raw_ops.AssignVariableOp(resource=variable.handle, value=value)


class LayerwiseAdam:
    """ELECTRA's Adam: no bias correction, decoupled weight decay, and a rate for each layer.

    It updates the weights of `encoder` and of a head, which are all the others in `weights`.
    A layer's factor scales its update, since Adam would cancel a factor on its gradient.
    """

    def __init__(self, weights: Mapping[str, tf.Variable], encoder: Encoder, options: TrainingOptions) -> None:
        self._weights = weights
        self._weight_decay = options.weight_decay
        self._epsilon = 1e-8 if options.optimizer == "adam" else 1e-6
        self._factors = dict.fromkeys(weights, options.head_rate_factor)
        self._factors.update({name: options.layer_decay ** encoder.depth(name) for name in encoder.weights})
        self._decayed = set(filter(encoder.is_decayed, weights))  # A head follows the encoder's rule.
        self.moments = {
            f"{moment}/{name}": tf.Variable(tf.zeros(weight.shape), trainable=False)
            for name, weight in weights.items()
            for moment in ("adam_m", "adam_v")
        }

    def apply(self, gradients: Sequence[tf.Tensor], base_rate: tf.Tensor, is_taken: tf.Tensor | bool = True) -> None:
        """Takes one step on this replica's copy, from finite gradients that are already summed over all replicas.

        Unless it `is_taken`, the same arithmetic leaves every weight and moment as it is.
        """
        base_rate = tf.where(is_taken, base_rate, 0.0)
        beta_1, beta_2 = tf.where(is_taken, _BETA_1, 1.0), tf.where(is_taken, _BETA_2, 1.0)
        for (name, weight), gradient in zip(self._weights.items(), gradients):
            rate = base_rate * self._factors[name]
            if self._weight_decay and name in self._decayed:
                assign(weight, weight * (1 - rate * self._weight_decay))
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle,
                m=self.moments[f"adam_m/{name}"].handle,
                v=self.moments[f"adam_v/{name}"].handle,
                beta1_power=0.0,  # Powers of zero switch the bias correction off.
                beta2_power=0.0,
                lr=rate,
                beta1=beta_1,
                beta2=beta_2,
                epsilon=self._epsilon,
                grad=gradient,
            )


class WeightAverage:
    """Keeps an average of each of `weights`, and can put them in their place. With no weights, it does nothing.

    The average scores better than the latest weights while the rate is still high.
    """

    def __init__(self, weights: Mapping[str, tf.Variable]) -> None:
        self._pairs = [(tf.Variable(tf.zeros(weight.shape), trainable=False), weight) for weight in weights.values()]
        self.variables = {f"average/{name}": average for name, (average, _) in zip(weights, self._pairs)}

    def move(self, share: tf.Tensor) -> None:
        """Moves this replica's averages that share of the way to their weights."""
        for average, weight in self._pairs:
            tf.raw_ops.AssignAddVariableOp(resource=average.handle, value=(weight - average) * share)

    @contextmanager
    def in_place_of_weights(self) -> Iterator[None]:
        """Within the block, the weights hold their averages."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for average, weight in self._pairs:
            latest = weight.read_value()
            weight.assign(average.read_value())
            average.assign(latest)
