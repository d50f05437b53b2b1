"""Rows of word-piece ids become padded micro-batches, each small enough for a device."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from core_tf.compute.devices import Compute
from core_tf.models.sequence import JointSequence

_XLA_LENGTH_STEP = 32
FILLER = -1


class MicroBatch(NamedTuple):
    """Texts padded to one length: `rows` and `lengths` are `[batch]`, and `text_ids` is `[batch, tokens]`."""

    rows: np.ndarray  # Each row's index; FILLER where an empty row only evens out the shape.
    text_ids: np.ndarray
    lengths: np.ndarray


MICRO_BATCH_SPEC = MicroBatch(
    tf.TensorSpec([None], tf.int32), tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None], tf.int32)
)


def micro_batches(
    texts: Sequence[np.ndarray], rows: Sequence[int], sequence: JointSequence, compute: Compute, most_rows: int
) -> Iterator[MicroBatch]:
    """Cuts `rows` into micro-batches, longest first. Under XLA there is one shape for each multiple of 32 tokens."""
    ordered = sorted(rows, key=lambda row: -len(texts[row]))
    start = 0
    while start < len(ordered):
        length = _padded_length(len(texts[ordered[start]]), sequence, compute)
        fitting = compute.micro_batch_tokens * sequence.tokens_per_unit // length
        per_replica = min(max(fitting, 1), math.ceil(most_rows / compute.replicas))
        taken = ordered[start : start + per_replica * compute.replicas]
        if not compute.xla:
            per_replica = math.ceil(len(taken) / compute.replicas)
        yield _padded(texts, taken, per_replica * compute.replicas, length - sequence.overhead)
        start += len(taken)


def _padded_length(pieces: int, sequence: JointSequence, compute: Compute) -> int:
    if sequence.fixed_length:
        return sequence.max_length
    step = _XLA_LENGTH_STEP if compute.xla else 1
    return min(math.ceil((max(pieces, 1) + sequence.overhead) / step) * step, sequence.max_length)


def _padded(texts: Sequence[np.ndarray], rows: Sequence[int], height: int, width: int) -> MicroBatch:
    batch = MicroBatch(
        np.full(height, FILLER, np.int32), np.zeros((height, width), np.int32), np.zeros(height, np.int32)
    )
    for place, row in enumerate(rows):
        batch.rows[place], batch.lengths[place] = row, len(texts[row])
        batch.text_ids[place, : len(texts[row])] = texts[row]
    return batch
