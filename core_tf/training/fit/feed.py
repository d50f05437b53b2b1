"""The `tf.data` pipeline: each step's rows, as micro-batches with their targets."""

from __future__ import annotations

import logging
import weakref
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from core_tf.compute.devices import Compute
from core_tf.data.examples import Example
from core_tf.data.labels.targets import Targets
from core_tf.inference.batches import FILLER, MICRO_BATCH_SPEC, MicroBatch, Shapes, micro_batches
from core_tf.models.network import Network

log = logging.getLogger(__name__)


class Tokenized(NamedTuple):
    """Rows as token ids, with their targets."""

    ids: Sequence[np.ndarray]
    targets: Targets

    @property
    def lengths(self) -> list[int]:
        return list(map(len, self.ids))

    def take(self, rows: np.ndarray) -> Tokenized:
        return Tokenized([self.ids[row] for row in rows], self.targets[rows])

    def cropped(self, pieces: int, random: np.random.Generator) -> Tokenized:
        """Cuts each text down to that many pieces: its start, where a title stands, and a random stretch."""
        gaps, head = random.integers([max(len(ids) - pieces, 0) + 1 for ids in self.ids]), pieces // 6
        crops = [np.concatenate([ids[:head], ids[head + gap : pieces + gap]]) for ids, gap in zip(self.ids, gaps)]
        return Tokenized(crops, self.targets)


def tokenize(examples: Sequence[Example], network: Network, split: str | None = None) -> Tokenized:
    """Cuts each text to what the encoder reads. With the name of the `split`, it says what could not be read."""
    texts, most = [example.text for example in examples], network.encoded_tokens
    ids, cut = network.tokenizer.encode(texts, keep=most)
    if split:
        network.encoder.coverage.warn_once(texts)
    if cut and split:
        reads_on = network.sequence.max_text_tokens
        note = f" for the encoder; the words and the names read {reads_on}" * (reads_on > most)
        log.info("%d of %d %s texts are truncated to %d tokens%s.", cut, len(ids), split, most, note)
    return Tokenized(ids, Targets.of(examples, network.labels))


class StepRows(NamedTuple):
    """The rows of one step, with dense `targets`, `[rows, labels]`."""

    ids: Sequence[np.ndarray]
    targets: np.ndarray
    text_count: int | None = None  # If a text has several rows, as it has one for each label in BERT_onelab.


class TrainingBatch(NamedTuple):
    """A micro-batch of one step."""

    batch: MicroBatch
    targets: tf.Tensor
    row_weights: tf.Tensor  # 1 / the step's texts, so that parts and replicas simply add up; 0 for a filler.


def part_spec(label_count: int) -> TrainingBatch:
    return TrainingBatch(MICRO_BATCH_SPEC, tf.TensorSpec([None, label_count]), tf.TensorSpec([None]))


def feed(
    steps: Iterable[StepRows], network: Network, batch_size: int, compute: Compute, shapes: Shapes | None = None
) -> Iterator[list[TrainingBatch]]:
    """Yields each step's micro-batches, which are prepared ahead of the step."""

    def parts() -> Iterator[tuple[TrainingBatch, bool]]:
        for ids, targets, text_count in steps:
            batches = list(micro_batches(ids, range(len(ids)), network.sequence, compute, batch_size, shapes))
            for batch in batches:
                weights = (batch.rows != FILLER) / (text_count or len(ids))
                yield TrainingBatch(batch, targets[batch.rows], weights), batch is batches[-1]

    signature = part_spec(len(network.labels)), tf.TensorSpec([], tf.bool)
    options = tf.data.Options()
    options.autotune.enabled = False  # Closing the pipeline would often wait for the tuner's thread to wake up.
    source = parts()
    # TensorFlow keeps this argument for ever, so a strong reference would keep the network's weights too.
    dataset = tf.data.Dataset.from_generator(weakref.ref(source), output_signature=signature)
    step: list[TrainingBatch] = []
    for part, is_last in dataset.prefetch(16).with_options(options):
        step.append(part)
        if is_last:
            yield step
            step = []
