"""What CNN-RNN, SGM and Seq2Set share: labels are emitted one by one, none twice, until an end token."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

from core_tf.models.head import Encoded, Tensors, TrainedApart, built, log_odds
from core_tf.nn.dropout import dropout_of_iteration

_NEVER = -1e9


class Paths(NamedTuple):
    """Label sequences under way. Every tensor leads with `[batch, paths]`."""

    state: Any
    last: tf.Tensor  # The last token. The end token, which is numbered after the labels, also starts a path.
    log_chances: tf.Tensor  # Of each token, at the latest step.
    peaks: tf.Tensor  # Each label's highest chance at any step.
    emitted: tf.Tensor  # Booleans, one for each label.
    ended: tf.Tensor
    log_probability: tf.Tensor


# Gives the paths to carry on, and the next token of each.
Chooser = Callable[[Paths], tuple[Paths, tf.Tensor]]


class LabelDecoder(TrainedApart):
    """Trained by the likelihood of the labels in order of frequency, and decoded by beam search."""

    label_weights = {"label_vectors": (-2,)}

    def build_tokens(self, vector_size: int, output_size: int) -> None:
        """Makes the weights that feed a token back, and that score the next one."""
        self.label_vectors = self.add_weight("label_vectors", [self.label_count, vector_size])
        self.start_vector = self.add_weight("start_vector", [1, vector_size])
        self.end = self.dense("end", output_size, 1, kernel_initializer="zeros")
        built(self.classifier, output_size)

    def encode(self, encoded: Encoded, training: bool) -> tuple[Any, Any]:
        """Reads the text: gives what every step may read, and the first state, whose tensors are `[batch, width]`."""
        raise NotImplementedError

    def step(self, memory: Any, paths: Paths, training: bool) -> tuple[tf.Tensor, Any]:
        """Gives the vector that each path's next token is read from, `[batch, paths, width]`, and its next state."""
        raise NotImplementedError

    def mixed_vectors(self, weights: tf.Tensor) -> tf.Tensor:
        """Mixes the tokens' vectors by `weights`, `[batch, paths, labels + 1]`."""
        return tf.tensordot(weights, tf.concat([self.label_vectors, self.start_vector], axis=0), axes=1)

    def last_vectors(self, paths: Paths) -> tf.Tensor:
        """Gives the vector of each path's last token, `[batch, paths, width]`."""
        return self.mixed_vectors(tf.one_hot(paths.last, self.label_count + 1))

    def call(self, encoded: Encoded) -> Tensors:
        """Decodes. A label's score is the probability of the beams that hold it, plus a part of the rest."""
        beams = self.beam_search(self.encode(encoded, training=False), self.options.beam_size)
        weights = tf.exp(beams.log_probability)[:, :, None]
        left_over = tf.maximum(1 - tf.reduce_sum(weights, axis=1), 1e-6)
        scores = tf.reduce_sum(weights * tf.cast(beams.emitted, tf.float32), axis=1) + left_over * beams.peaks[:, 0]
        return {"logits": log_odds(scores), "decoded": beams.emitted[:, 0]}

    def row_losses(self, encoded: Encoded, targets: tf.Tensor) -> tf.Tensor:
        def first_missing(paths: Paths) -> tuple[Paths, tf.Tensor]:
            missing = targets[:, None] * tf.cast(~paths.emitted, tf.float32)
            places = tf.where(missing > 0, tf.range(self.label_count), self.label_count)
            return paths, tf.reduce_min(places, axis=-1)

        paths = self.unroll(self.encode(encoded, training=True), first_missing, self.label_count, training=True)
        return -paths.log_probability[:, 0]

    def beam_search(self, start: tuple[Any, Any], width: int) -> Paths:
        """Finds `width` likely sequences for each text, best first."""

        def best(paths: Paths) -> tuple[Paths, tf.Tensor]:
            totals = paths.log_probability[:, :, None] + paths.log_chances
            places = tf.math.top_k(tf.reshape(totals, [-1, width * (self.label_count + 1)]), width).indices
            parents, tokens = places // (self.label_count + 1), places % (self.label_count + 1)
            return tf.nest.map_structure(lambda tensor: tf.gather(tensor, parents, batch_dims=1), paths), tokens

        return self.unroll(start, best, self.options.max_labels, width)

    def unroll(
        self, start: tuple[Any, Any], choose: Chooser, most_labels: int, width: int = 1, training: bool = False
    ) -> Paths:
        """Extends paths from `start`, the result of `encode`, by the tokens that `choose` picks, until all end."""
        memory, state = start

        def advance(count: tf.Tensor, paths: Paths) -> tuple[tf.Tensor, Paths]:
            with dropout_of_iteration(count):
                output, state = self.step(memory, paths, training)
            barred = paths.emitted | paths.ended[:, :, None] | (count >= most_labels)
            logits = [tf.where(barred, _NEVER, self.classifier(output)), self.end(output)]
            log_chances = tf.nn.log_softmax(tf.concat(logits, axis=-1))
            paths, tokens = choose(paths._replace(state=state, log_chances=log_chances))
            chosen = tf.one_hot(tokens, self.label_count + 1)
            return count + 1, Paths(
                paths.state,
                tokens,
                paths.log_chances,
                tf.maximum(paths.peaks, tf.exp(paths.log_chances[:, :, :-1])),
                paths.emitted | (chosen[:, :, :-1] > 0),
                paths.ended | tf.equal(tokens, self.label_count),
                paths.log_probability + tf.reduce_sum(chosen * paths.log_chances, axis=-1),
            )

        def is_unfinished(count: tf.Tensor, paths: Paths) -> tf.Tensor:
            return (count <= most_labels) & ~tf.reduce_all(paths.ended)

        return tf.while_loop(is_unfinished, advance, (0, self._first_paths(state, width)))[1]

    def _first_paths(self, state: Any, width: int) -> Paths:
        """Starts `width` paths for each text. They are all alike, so only the first counts."""
        state = tf.nest.map_structure(lambda tensor: tf.repeat(tensor[:, None], width, axis=1), state)
        shape = [tf.shape(tf.nest.flatten(state)[0])[0], width]
        last, zeros = tf.fill(shape, self.label_count), tf.zeros([*shape, self.label_count])
        only_first = tf.zeros(shape) + ([0.0] + [_NEVER] * (width - 1))
        certain = tf.one_hot(last, self.label_count + 1, on_value=0.0, off_value=_NEVER)
        return Paths(state, last, certain, zeros, zeros > 0, last < 0, only_first)
