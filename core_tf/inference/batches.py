"""Rows of word-piece ids become padded micro-batches, each small enough for a device."""

from __future__ import annotations

import bisect
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import tensorflow as tf

from core_tf.compute.devices import Compute
from core_tf.models.sequence import JointSequence

log = logging.getLogger(__name__)
T = TypeVar("T")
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


class Shapes(NamedTuple):
    """The only shapes that micro-batches may have: so many `rows` for each replica, at one of the rising `lengths`."""

    rows: int
    lengths: tuple[int, ...]


def micro_batches(
    texts: Sequence[np.ndarray],
    rows: Sequence[int],
    sequence: JointSequence,
    compute: Compute,
    most_rows: int,
    shapes: Shapes | None = None,
) -> Iterator[MicroBatch]:
    """Cuts `rows` into micro-batches, longest first. Without `shapes`, `--xla` pads to multiples of 32 tokens."""
    ordered = sorted(rows, key=lambda row: -len(texts[row]))
    start = 0
    while start < len(ordered):
        pieces, left = len(texts[ordered[start]]), len(ordered) - start
        if shapes:
            own_rows, length = (
                shapes.rows,
                shapes.lengths[bisect.bisect_left(shapes.lengths, pieces + sequence.overhead)],
            )
        else:
            length = _padded_length(pieces, sequence, compute)
            fitting = max(compute.micro_batch_tokens * sequence.tokens_per_unit // length, 1)
            own_rows = min(fitting, math.ceil((most_rows if compute.xla else min(most_rows, left)) / compute.replicas))
        height = own_rows * compute.replicas
        yield _padded(texts, ordered[start : start + height], height, length - sequence.overhead)
        start += height


def on_micro_batches(
    function: Callable[[MicroBatch], T],
    texts: Sequence[np.ndarray],
    rows: Sequence[int],
    sequence: JointSequence,
    compute: Compute,
    most_rows: int,
) -> Iterator[T]:
    """Applies `function` to micro-batches of `rows`. If one does not fit, the rows that are left are cut smaller."""

    def attempt(batch: MicroBatch) -> tuple[MicroBatch, T | Exception]:
        try:
            return batch, function(batch)
        except tf.errors.ResourceExhaustedError as error:
            return batch, error

    left = set(rows)
    while left:
        for batch, result in compute.map(attempt, micro_batches(texts, sorted(left), sequence, compute, most_rows)):
            if isinstance(result, Exception):
                if shrink_after(batch, sequence, compute):
                    break
                raise result
            left.difference_update(batch.rows.tolist())
            yield result


def shrink_after(batch: MicroBatch, sequence: JointSequence, compute: Compute) -> bool:
    """Makes later micro-batches half the size of one that did not fit in memory, and says whether it could."""
    own_rows, length = batch.text_ids.shape[0] // compute.replicas, batch.text_ids.shape[1] + sequence.overhead
    if own_rows == 1 or not compute.may_shrink:
        return False
    tokens = math.ceil(own_rows / 2) * length // sequence.tokens_per_unit
    compute.micro_batch_tokens = tokens if tokens < compute.micro_batch_tokens else compute.micro_batch_tokens // 2
    log.info("Memory ran out, so micro-batches now have %s tokens.", f"{compute.micro_batch_tokens:,}")
    return True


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
