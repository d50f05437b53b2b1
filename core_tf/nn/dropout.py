"""Dropout that follows from one seed, so that a resumed run repeats it, and that draws few random numbers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import tensorflow as tf

from core_tf.nn.backend import keras

_ALIGNMENT = 32  # TensorFlow slices without copying when a slice starts on a 64-byte boundary.
_OFFSETS = 2048


class _Masks:
    """The dropout masks of one forward pass.

    Drawing costs more than the product it masks, so like tensors take random windows of one draw, unless the masks
    are to be `independent`.
    """

    def __init__(self, seed: tf.Tensor, independent: bool) -> None:
        self._seed, self._independent = seed, independent
        self._seeds_used = 0
        self._draws: dict[object, tf.Tensor] = {}

    def mask(self, like: tf.Tensor, rate: float, group: object) -> tf.Tensor:
        size = tf.size(like)
        if self._independent:
            return tf.reshape(tf.slice(self._draw(size, rate, like.dtype), [0], [size]), tf.shape(like))
        if group not in self._draws:
            self._draws[group] = self._draw(size + _ALIGNMENT * _OFFSETS, rate, like.dtype)
        start = _ALIGNMENT * tf.random.stateless_uniform([1], self.next_seed(), 0, _OFFSETS, tf.int32)
        return tf.reshape(tf.slice(self._draws[group], start, [size]), tf.shape(like))

    def _draw(self, size: tf.Tensor, rate: float, dtype: tf.DType) -> tf.Tensor:
        words = tf.random.stateless_uniform([size // 2 + 1], self.next_seed(), None, None, tf.int32)
        halves = tf.reshape(tf.bitcast(words, tf.int16), [-1])
        return tf.cast(halves >= math.floor(rate * 2**16) - 2**15, dtype) * (1 / (1 - rate))

    def next_seed(self) -> tf.Tensor:
        self._seeds_used += 1
        return tf.random.experimental.stateless_fold_in(self._seed, tf.constant(self._seeds_used, tf.int64))


class _HashedMasks(_Masks):
    """The masks of a pass that XLA compiles: a hash of each element's place, under two keys for each mask.

    XLA can compute that within the kernel that uses it. It would compile anew for each start of a window, and its own
    generators drop the upper halves of a seed.
    """

    def __init__(self, seed: tf.Tensor) -> None:
        super().__init__(seed, independent=True)
        self._keys = tf.constant([1, 2], tf.uint32)
        for word in tf.unstack(tf.reshape(tf.bitcast(seed, tf.uint32), [4])):
            self._keys = _hashed(self._keys, word)

    def mask(self, like: tf.Tensor, rate: float, group: object) -> tf.Tensor:
        self._seeds_used += 1
        keys, shape = _hashed(self._keys, self._seeds_used), tf.shape(like)
        rows, columns = (tf.cast(tf.range(count), tf.uint32) for count in (tf.reduce_prod(shape[:-1]), shape[-1]))
        # The key comes first, or TensorFlow would fold all the places into one large constant.
        places = (rows * tf.cast(shape[-1], tf.uint32) + keys[0])[:, None] + columns
        is_kept = tf.reshape(_hashed(places, keys[1]) >= math.floor(rate * 2**32), shape)
        return tf.cast(is_kept, like.dtype) * (1 / (1 - rate))


def _hashed(bits: tf.Tensor, key: tf.Tensor | int) -> tf.Tensor:
    """Mixes 32 bits by MurmurHash3's finaliser, with a key between its two products."""
    bits *= 0x9E3779B9  # Without this, some places a fixed distance apart are slightly correlated.
    bits = (bits ^ tf.bitwise.right_shift(bits, 16)) * 0x85EBCA6B + key
    bits = (bits ^ tf.bitwise.right_shift(bits, 13)) * 0xC2B2AE35
    return bits ^ tf.bitwise.right_shift(bits, 16)


_masks: ContextVar[_Masks | None] = ContextVar("masks", default=None)


@contextmanager
def seeded_dropout(seed: tf.Tensor, independent: bool = False, compiled: bool = False) -> Iterator[None]:
    """Wraps one forward pass, whose masks all follow from `seed` (two int64 values)."""
    token = _masks.set(_HashedMasks(seed) if compiled else _Masks(seed, independent))
    try:
        yield
    finally:
        _masks.reset(token)


def dropout_of_iteration(iteration: tf.Tensor) -> AbstractContextManager[None]:
    """Wraps the body of a graph's loop. It is traced once, so its masks would be the same in each iteration."""
    masks = _masks.get()
    if not masks:
        return nullcontext()
    seed = tf.random.experimental.stateless_fold_in(masks.next_seed(), tf.cast(iteration, tf.int64))
    return seeded_dropout(seed, independent=True)


def dropout_mask(like: tf.Tensor, rate: float, group: object) -> tf.Tensor:
    """Draws zeros and 1 / (1 - rate) in the shape of `like`. One `group` has one size, one rate and one type."""
    masks = _masks.get()
    return masks.mask(like, rate, group) if masks else tf.nn.dropout(tf.ones_like(like), rate)


def next_seed() -> tf.Tensor:
    """A new seed, two int64 values, for whatever else a training pass draws."""
    masks = _masks.get()
    return masks.next_seed() if masks else tf.random.uniform([2], maxval=2**62, dtype=tf.int64)


class SeededDropout(keras.layers.Layer):
    """Keras's `Dropout`, with masks that follow from the seed of `seeded_dropout`."""

    def __init__(self, rate: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rate = rate

    def call(self, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        return inputs * dropout_mask(inputs, self.rate, group=id(self)) if training and self.rate else inputs
