from __future__ import annotations

import numpy as np
import tensorflow as tf

from core_tf.encoders.encoder import INPUT_NAMES
from core_tf.encoders.vocabulary import Vocabulary
from core_tf.errors import UserError

_NO_LABEL_TOKENS = "--model=bert_mean needs no label tokens and takes any number of labels."


class JointSequence:
    """`[CLS] text [SEP] labels [SEP]`, then padding; with no label tokens, `[CLS] text [SEP]`.

    Each label is one unused token. The labels and their `[SEP]` are segment 1. Only the text is ever cut.
    With `one_label`, a sequence holds one of the labels, which `join` is told.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        label_count: int,
        max_length: int,
        fixed_length: bool = False,
        one_label: bool = False,
        tokens_per_unit: int = 1,
    ) -> None:
        unused = vocabulary.unused_ids()
        if label_count > len(unused):
            raise UserError(
                f"The data has {label_count} labels, but the encoder has only {len(unused)} unused tokens "
                f"to stand for them. {_NO_LABEL_TOKENS}"
            )
        self.label_ids = unused[:label_count]
        self.max_length = max_length
        self.fixed_length = fixed_length
        self.tokens_per_unit = tokens_per_unit  # How many of its tokens count as one of `--micro_batch_tokens`.
        self._cls, self._pad, sep = map(vocabulary.id_of, ("[CLS]", "[PAD]", "[SEP]"))
        self._tail = [sep, *self.label_ids[: 1 if one_label else None], sep] if label_count else [sep]
        self.overhead = 1 + len(self._tail)
        self.max_text_tokens = max_length - self.overhead
        if self.max_text_tokens < 1:
            raise UserError(
                f"{label_count} labels leave no position for the text in --max_length={max_length}. "
                f"Raise it well above {self.overhead}, if the encoder allows. {_NO_LABEL_TOKENS}"
            )

    def join(self, text_ids: tf.Tensor, lengths: tf.Tensor, labels: tf.Tensor | None = None) -> dict[str, tf.Tensor]:
        """Encoder inputs, `overhead` wider than `text_ids`, whose rows hold `lengths` pieces and padding."""
        if self.fixed_length:
            text_ids = tf.pad(text_ids, [[0, 0], [0, self.max_text_tokens - tf.shape(text_ids)[1]]])
        ids = tf.pad(text_ids, [[0, 0], [1, len(self._tail)]], constant_values=self._cls)
        into_tail = tf.range(tf.shape(ids)[1])[None] - lengths[:, None] - 1
        tail = tf.gather([*self._tail, self._pad], tf.clip_by_value(into_tail, 0, len(self._tail)))
        if labels is not None:
            tail = tf.where(into_tail == 1, tf.gather(self.label_ids, labels)[:, None], tail)
        mask = into_tail < len(self._tail)
        inputs = tf.where(into_tail < 0, ids, tail), mask, mask & (into_tail > 0)
        return {name: tf.cast(values, tf.int32) for name, values in zip(INPUT_NAMES, inputs)}

    @property
    def stride(self) -> int:
        """Windows overlap by a quarter, so that a phrase cut by one is whole in the next."""
        return self.max_text_tokens - self.max_text_tokens // 4

    def span(self, windows: int) -> int:
        """How many pieces that many windows cover."""
        return self.max_text_tokens + (windows - 1) * self.stride

    def windows(self, ids: np.ndarray) -> list[np.ndarray]:
        """Covers all of `ids`. The last window ends with the text, so each one is full."""
        last = max(len(ids) - self.max_text_tokens, 0)
        return [ids[start : start + self.max_text_tokens] for start in [*range(0, last, self.stride), last]]

    def windows_in_graph(self, ids: tf.RaggedTensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
        """`windows` for a batch: all the windows, and the row that each belongs to."""
        last = tf.maximum(ids.row_lengths() - self.max_text_tokens, 0)
        starts = tf.minimum(tf.ragged.range(0, last + self.stride, self.stride), last[:, None])
        owners = starts.value_rowids()
        first = tf.gather(ids.row_starts(), owners) + starts.values
        end = tf.minimum(first + self.max_text_tokens, tf.gather(ids.row_limits(), owners))
        return tf.gather(ids.values, tf.ragged.range(first, end)), owners


def lengths(inputs: dict[str, tf.Tensor]) -> tf.Tensor:
    """All but the padding; so at least `[CLS]` and `[SEP]`."""
    return tf.reduce_sum(inputs["input_mask"], axis=1)


def text_lengths(inputs: dict[str, tf.Tensor]) -> tf.Tensor:
    return tf.reduce_sum(inputs["input_mask"] - inputs["input_type_ids"], axis=1) - 2


def text_mask(inputs: dict[str, tf.Tensor]) -> tf.Tensor:
    """1.0 on the text's own pieces, `[batch, length]`."""
    positions = tf.range(tf.shape(inputs["input_mask"])[1])[None]
    return tf.cast((positions > 0) & (positions <= text_lengths(inputs)[:, None]), tf.float32)


def label_positions(inputs: dict[str, tf.Tensor], label_count: int) -> tf.Tensor:
    return text_lengths(inputs)[:, None] + 2 + tf.range(label_count)[None]


def other_positions(inputs: dict[str, tf.Tensor], label_count: int) -> tf.Tensor:
    """Every position that is not a label's, padding included, `[batch, length - label_count]`."""
    positions = tf.range(tf.shape(inputs["input_mask"])[1] - label_count)[None]
    return tf.where(positions < text_lengths(inputs)[:, None] + 2, positions, positions + label_count)
