"""The sequence that an encoder reads: a text joined with the labels, and where each part lies."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from core_tf.encoders.encoder import INPUT_NAMES
from core_tf.encoders.tokenizers.vocabulary import Vocabulary
from core_tf.encoders.tokenizers.windows import Windows
from core_tf.errors import UserError
from core_tf.nn.backend import keras


class Joined(NamedTuple):
    """A batch of joined sequences, with the lengths and positions of their parts."""

    token_ids: tf.Tensor  # [batch, length]
    padding_mask: tf.Tensor  # [batch, length]: 1 on every token, 0 on the padding.
    segment_ids: tf.Tensor  # [batch, length]
    lengths: tf.Tensor  # [batch]: all but the padding, so at least `[CLS]` and `[SEP]`.
    text_lengths: tf.Tensor  # [batch]: the text's own tokens, which start at position 1.
    text_mask: tf.Tensor  # [batch, length]: 1.0 on the text's own tokens.
    label_positions: tf.Tensor  # [batch, label tokens]
    other_positions: tf.Tensor  # [batch, length - label tokens]: all but the labels', padding included.


class JointSequence:
    """Lays out `[CLS] text [SEP] labels [SEP]`, then padding; with no label tokens, `[CLS] text [SEP]`.

    Each label is one token. The labels and their `[SEP]` are segment 1. Only the text is ever cut.
    With `one_label`, a sequence holds one of the labels, which `join` is told.

    A `prefix` stands after `[CLS]`, but only for the encoder. Its states are dropped, so that for every head the text
    starts at position 1.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        label_ids: Sequence[int],
        max_length: int,
        fixed_length: bool = False,
        one_label: bool = False,
        tokens_per_unit: int = 1,
        prefix: Sequence[int] = (),
    ) -> None:
        self.label_ids, self.prefix = list(label_ids), list(prefix)
        self.max_length = max_length
        self.fixed_length = fixed_length
        self.tokens_per_unit = tokens_per_unit  # How many of its tokens count as one of `--micro_batch_tokens`.
        self._cls, self._pad, sep = vocabulary.cls_id, vocabulary.pad_id, vocabulary.sep_id
        self._tail = [sep, *self.label_ids[: 1 if one_label else None], sep] if label_ids else [sep]
        self._label_tokens = max(len(self._tail) - 2, 0)
        self.overhead = 1 + len(self.prefix) + len(self._tail)
        self.max_text_tokens = max_length - self.overhead
        self.text_windows = Windows(self.max_text_tokens)
        if self.max_text_tokens < 1:
            raise UserError(
                f"{len(label_ids)} labels{' and the text prefix' * bool(prefix)} leave no position for the text in "
                f"--max_length={max_length}. "
                f"Raise it well above {self.overhead}, if the encoder allows. "
                "--model=bert_mean needs no label tokens."
            )

    def join(self, text_ids: tf.Tensor, lengths: tf.Tensor, labels: tf.Tensor | None = None) -> Joined:
        """Joins `text_ids`, `[batch, tokens]`, whose rows hold `lengths` tokens, with the other tokens."""
        if self.fixed_length:
            text_ids = tf.pad(text_ids, [[0, 0], [0, self.max_text_tokens - tf.shape(text_ids)[1]]])
        ids = tf.pad(text_ids, [[0, 0], [1, len(self._tail)]], constant_values=self._cls)
        positions = tf.range(tf.shape(ids)[1])[None]
        into_tail = positions - lengths[:, None] - 1
        tail = tf.gather([*self._tail, self._pad], tf.clip_by_value(into_tail, 0, len(self._tail)))
        if labels is not None:
            tail = tf.where(into_tail == 1, tf.gather(self.label_ids, labels)[:, None], tail)
        mask = into_tail < len(self._tail)
        first_label = lengths[:, None] + 2
        others = positions[:, self._label_tokens :] - self._label_tokens
        return Joined(
            token_ids=tf.where(into_tail < 0, ids, tail),
            padding_mask=tf.cast(mask, tf.int32),
            segment_ids=tf.cast(mask & (into_tail > 0), tf.int32),
            lengths=lengths + 1 + len(self._tail),
            text_lengths=lengths,
            text_mask=tf.cast((positions > 0) & (into_tail < 0), tf.float32),
            label_positions=first_label + tf.range(self._label_tokens),
            other_positions=tf.where(others < first_label, others, others + self._label_tokens),
        )

    def encoder_inputs(self, joined: Joined) -> dict[str, tf.Tensor]:
        inputs = joined.token_ids, joined.padding_mask, joined.segment_ids
        if not self.prefix:
            return dict(zip(INPUT_NAMES, inputs))
        column = tf.zeros_like(joined.lengths)[:, None]
        inserted = self.prefix, [1] * len(self.prefix), [0] * len(self.prefix)
        return {
            name: tf.concat([values[:, :1], column + tf.constant([own]), values[:, 1:]], axis=1)
            for name, values, own in zip(INPUT_NAMES, inputs, inserted)
        }

    def without_prefix(self, states: tf.Tensor) -> tf.Tensor:
        return tf.concat([states[:, :1], states[:, 1 + len(self.prefix) :]], axis=1) if self.prefix else states

    def symbolic(self) -> Joined:
        """Makes the Keras inputs that stand for what `join` gives."""
        shapes = {"lengths": [], "text_lengths": [], "label_positions": [self._label_tokens]}
        return Joined._make(
            keras.Input(shapes.get(name, [None]), dtype=tf.float32 if name == "text_mask" else tf.int32, name=name)
            for name in Joined._fields
        )

    def windows_in_graph(self, ids: tf.RaggedTensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
        """Does `text_windows.cut` for a batch, `[batch, (tokens)]`: gives all the windows, and the row of each."""
        last = tf.maximum(ids.row_lengths() - self.max_text_tokens, 0)
        stride = self.text_windows.stride
        starts = tf.minimum(tf.ragged.range(0, last + stride, stride), last[:, None])
        owners = starts.value_rowids()
        first = tf.gather(ids.row_starts(), owners) + starts.values
        end = tf.minimum(first + self.max_text_tokens, tf.gather(ids.row_limits(), owners))
        return tf.gather(ids.values, tf.ragged.range(first, end)), owners
