"""The arithmetic of a transformer block, in the forms that TensorFlow runs fastest.

Prediction uses oneDNN's fused kernels. Training cannot, since it keeps what a fused kernel throws away, so it has
hand-derived gradients that make fewer passes over memory.
"""

from __future__ import annotations

import functools
import math
import platform
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import record
from tensorflow.python.framework import kernels, op_def_library

MASKED = -1e4  # A hidden key's score. It is finite in float16, and its exponential is zero in float32.
_ONEDNN_LAYER_NORM = "_MklLayerNorm"
_QUERIES_AT_ONCE = 256
_fusing: ContextVar[bool] = ContextVar("fusing", default=False)


def with_gradient(function: Callable[..., tuple[tf.Tensor, Callable[..., Any]]]) -> Callable[..., tf.Tensor]:
    """Decorates a function that returns its result and its backward pass, as `tf.custom_gradient` does.

    Positional arguments are the tensors to differentiate by; keyword arguments are constants.
    `tf.custom_gradient` enters each traced call in a registry that never lets go of it, and so of the whole model.
    """

    @functools.wraps(function)
    def recorded(*tensors: tf.Tensor, **constants: Any) -> tf.Tensor:
        with record.stop_recording():
            result, backward = function(*tensors, **constants)
        record.record_operation(function.__name__, [result], list(tensors), lambda g: tf.nest.flatten(backward(g)))
        return result

    return recorded


@contextmanager
def fused_layer_norm(enabled: bool) -> Iterator[None]:
    """Makes `layer_norm` use oneDNN's kernel, if this TensorFlow has it, in the graph that the block traces.

    Only for a graph that runs on this process's CPU, without XLA: nothing else has the kernel.
    """
    token = _fusing.set(enabled and _has_onednn_layer_norm())
    try:
        yield
    finally:
        _fusing.reset(token)


def softmax(scores: tf.Tensor) -> tf.Tensor:
    """Normalises the last axis, as a matrix: oneDNN's kernel for two axes is twice as fast as its kernel for four."""
    shape = tf.shape(scores)
    return tf.reshape(tf.nn.softmax(tf.reshape(scores, [-1, shape[-1]])), shape)


def attention_weights(query: tf.Tensor, key: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    """Computes each query's weights over the keys, `[batch, heads, length, length]`."""
    return softmax(tf.matmul(query, key, transpose_b=True) * query.shape[-1] ** -0.5 + bias)


@with_gradient
def attention_with_dropout(
    query: tf.Tensor,
    key: tf.Tensor,
    value: tf.Tensor,
    bias: tf.Tensor,
    *,
    mask_for: Callable[[tf.Tensor], tf.Tensor],
) -> tuple[tf.Tensor, Callable]:
    """Attends with dropped weights. `query`, `key`, `value` and the result are `[batch, heads, length, head_dim]`.

    `bias` is added to the scores. As `[batch, heads, length, length]` it gets a gradient. As `[batch, 1, 1, length]` it
    only hides the padding, and gets none.
    """
    weights = attention_weights(query, key, bias)
    mask = mask_for(weights)
    kept = weights * mask
    context = tf.matmul(kept, value)

    def backward(upstream: tf.Tensor) -> tuple[tf.Tensor, ...]:
        # The softmax gradient's sum over keys equals this much shorter sum over features.
        expected = tf.reduce_sum(upstream * context, -1, keepdims=True)
        d_scores = (tf.matmul(upstream, value, transpose_b=True) * mask - expected) * weights
        scale = query.shape[-1] ** -0.5
        return (
            tf.matmul(d_scores, key) * scale,
            tf.matmul(d_scores, query, transpose_a=True) * scale,
            tf.matmul(kept, upstream, transpose_a=True),
            None if bias.shape[1:3] == [1, 1] else d_scores,
        )

    return context, backward


@with_gradient
def attention_in_pieces(
    query: tf.Tensor, key: tf.Tensor, value: tf.Tensor, *, bias: tf.Tensor
) -> tuple[tf.Tensor, Callable]:
    """Attends for some hundred queries at a time, and computes their weights again in the backward pass.

    So no `[length, length]` matrix is ever held. The shapes are those of `attention_with_dropout`, and `bias` only
    hides the padding.
    """
    batch, length, (heads, _, size) = tf.shape(query)[0], tf.shape(query)[2], query.shape[1:]
    count = (length - 1) // _QUERIES_AT_ONCE + 1
    rows = (length - 1) // count + 1

    def cut(values: tf.Tensor) -> tf.Tensor:
        padded = tf.pad(values, [[0, 0], [0, 0], [0, count * rows - length], [0, 0]])
        return tf.transpose(tf.reshape(padded, [batch, heads, count, rows, size]), [2, 0, 1, 3, 4])

    def looped(step: Callable[..., tuple[tf.Tensor, ...]], *totals: tf.Tensor) -> list[tf.Tensor]:
        """Joins the first result of `step` for each piece, and adds its others to the totals."""

        def body(index: tf.Tensor, results: tf.TensorArray, *sums: tf.Tensor) -> tuple[Any, ...]:
            result, *parts = step(index)
            added = (tf.ensure_shape(total + part, total.shape) for total, part in zip(sums, parts))
            return index + 1, results.write(index, result), *added

        first = tf.constant(0), tf.TensorArray(query.dtype, count, infer_shape=False), *totals
        _, results, *sums = tf.while_loop(
            lambda index, *_: index < count, body, first, parallel_iterations=1, maximum_iterations=count
        )
        joined = tf.reshape(tf.transpose(results.stack(), [1, 2, 0, 3, 4]), [batch, heads, count * rows, size])
        return [joined[:, :, :length], *sums]

    queries = cut(query)
    (context,) = looped(lambda index: (tf.matmul(attention_weights(queries[index], key, bias), value),))

    def backward(upstream: tf.Tensor) -> list[tf.Tensor]:
        upstreams, contexts = cut(upstream), cut(context)

        def step(index: tf.Tensor) -> tuple[tf.Tensor, ...]:
            weights, own = attention_weights(queries[index], key, bias), upstreams[index]
            expected = tf.reduce_sum(own * contexts[index], -1, keepdims=True)
            d_scores = (tf.matmul(own, value, transpose_b=True) - expected) * weights
            return (
                tf.matmul(d_scores, key) * size**-0.5,
                tf.matmul(d_scores, queries[index], transpose_a=True) * size**-0.5,
                tf.matmul(weights, own, transpose_a=True),
            )

        return looped(step, tf.zeros_like(key), tf.zeros_like(value))

    return context, backward


@with_gradient
def gelu_for_training(x: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    """Computes the exact GELU of each element."""
    scaled = x * math.sqrt(0.5)
    cdf = tf.math.erf(scaled) * 0.5 + 0.5

    def backward(upstream: tf.Tensor) -> tf.Tensor:
        return (tf.exp(-0.5 * math.log(math.pi) - tf.square(scaled)) * scaled + cdf) * upstream

    return x * cdf, backward


@with_gradient
def layer_norm_for_training(
    x: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor, *, epsilon: float
) -> tuple[tf.Tensor, Callable]:
    """Normalises each row of `x`, `[tokens, hidden]`, then scales and shifts it."""
    normal, inverse_std = _normalised(x, epsilon)

    def backward(upstream: tf.Tensor) -> tuple[tf.Tensor, ...]:
        product = upstream * normal
        mean_weights = gamma[:, None] / gamma.shape[0]
        d_x = upstream * gamma - tf.matmul(upstream, mean_weights) - normal * tf.matmul(product, mean_weights)
        return d_x * inverse_std, tf.reduce_sum(product, 0), tf.reduce_sum(upstream, 0)

    return tf.nn.bias_add(normal * gamma, beta), backward


def layer_norm(x: tf.Tensor, gamma: tf.Tensor, beta: tf.Tensor, *, epsilon: float) -> tf.Tensor:
    """Computes `layer_norm_for_training`'s result for prediction, from float32 tensors."""
    if not _fusing.get():
        return tf.nn.bias_add(_normalised(x, epsilon)[0] * gamma, beta)
    # The kernel is named outright. Grappler only reaches it from a batch norm, and one that it fails to rewrite
    # corrupts the heap when two calls overlap.
    return op_def_library.apply_op(_ONEDNN_LAYER_NORM, "layer_norm", x=x, scale=gamma, offset=beta, epsilon=epsilon)


@functools.cache
def _has_onednn_layer_norm() -> bool:
    """Whether the kernel can be used. It has been tried only on x86-64."""
    return platform.machine() == "x86_64" and bool(kernels.get_registered_kernels_for_op(_ONEDNN_LAYER_NORM).kernel)


def _normalised(x: tf.Tensor, epsilon: float) -> tuple[tf.Tensor, tf.Tensor]:
    centred = x - tf.reduce_mean(x, -1, keepdims=True)
    inverse_std = tf.math.rsqrt(tf.reduce_mean(tf.square(centred), -1, keepdims=True) + epsilon)
    return centred * inverse_std, inverse_std
