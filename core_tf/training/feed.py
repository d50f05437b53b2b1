"""The `tf.data` pipeline: each step's rows, as micro-batches with their targets."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from core_tf.compute.devices import Compute
from core_tf.inference.batches import FILLER, MICRO_BATCH_SPEC, MicroBatch, micro_batches
from core_tf.models.sequence import JointSequence


class Tokenized(NamedTuple):
    ids: Sequence[np.ndarray]
    targets: np.ndarray

    def take(self, rows: np.ndarray) -> Tokenized:
        return Tokenized([self.ids[row] for row in rows], self.targets[rows])

    def cropped(self, pieces: int, random: np.random.Generator) -> Tokenized:
        """Each text cut down to a random stretch of that many pieces."""
        starts = random.integers([max(len(ids) - pieces, 0) + 1 for ids in self.ids])
        return Tokenized([ids[start : start + pieces] for ids, start in zip(self.ids, starts)], self.targets)


class Part(NamedTuple):
    """A micro-batch of one step."""

    batch: MicroBatch
    targets: tf.Tensor
    row_weights: tf.Tensor  # 1 / the step's rows, so that parts and replicas simply add up; 0 for a filler.


def part_spec(label_count: int) -> Part:
    return Part(MICRO_BATCH_SPEC, tf.TensorSpec([None, label_count]), tf.TensorSpec([None]))


def feed(
    steps: Iterable[Tokenized], label_count: int, batch_size: int, sequence: JointSequence, compute: Compute
) -> Iterator[list[Part]]:
    def parts() -> Iterator[tuple[Part, bool]]:
        for ids, targets in steps:
            batches = list(micro_batches(ids, range(len(ids)), sequence, compute, batch_size))
            for batch in batches:
                weights = (batch.rows != FILLER) / len(ids)
                yield Part(batch, targets[batch.rows], weights), batch is batches[-1]

    signature = part_spec(label_count), tf.TensorSpec([], tf.bool)
    step: list[Part] = []
    for part, is_last in tf.data.Dataset.from_generator(parts, output_signature=signature).prefetch(16):
        step.append(part)
        if is_last:
            yield step
            step = []
