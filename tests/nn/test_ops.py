"""The hand-derived gradients, against automatic differentiation of the plain formulas."""

import functools

import numpy as np
import pytest
import tensorflow as tf

from core_tf.nn import ops
from core_tf.nn.dropout import dropout_mask, seeded_dropout


def assert_same_with_gradients(fast, plain, *shapes):
    random = np.random.default_rng(0)
    inputs = [tf.constant(random.normal(size=shape), tf.float32) for shape in shapes]
    results = []
    for function in (fast, plain):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            output = function(*inputs)
            loss = tf.sin(output)
        results.append([output, *tape.gradient(loss, inputs)])
    for got, expected in zip(*results):
        np.testing.assert_allclose(got, expected, atol=1e-5)


def test_gelu():
    assert_same_with_gradients(ops.gelu_for_training, tf.nn.gelu, (9, 16))


def test_layer_norm():
    def plain(x, gamma, beta):
        mean, variance = tf.nn.moments(x, [1], keepdims=True)
        return (x - mean) / tf.sqrt(variance + 0.01) * gamma + beta

    assert_same_with_gradients(
        functools.partial(ops.layer_norm_for_training, epsilon=0.01), plain, (9, 16), (16,), (16,)
    )


def test_attention_with_dropout():
    mask, bias = tf.nn.dropout(tf.ones([2, 3, 5, 5]), 0.3), tf.constant([[[[0, 0, 0, 0, -1e4]]]])
    assert_same_with_gradients(
        lambda q, k, v: ops.attention_with_dropout(q, k, v, bias, mask_for=lambda _: mask),
        lambda q, k, v: (tf.nn.softmax(tf.matmul(q, k, transpose_b=True) / 2 + bias) * mask) @ v,
        *[(2, 3, 5, 4)] * 3,
    )


def test_attention_with_dropout_trains_a_learned_bias():
    mask = tf.nn.dropout(tf.ones([2, 3, 5, 5]), 0.3)
    assert_same_with_gradients(
        lambda q, k, v, bias: ops.attention_with_dropout(q, k, v, bias, mask_for=lambda _: mask),
        lambda q, k, v, bias: (tf.nn.softmax(tf.matmul(q, k, transpose_b=True) / 2 + bias) * mask) @ v,
        *[(2, 3, 5, 4)] * 3,
        (2, 3, 5, 5),
    )


def test_compiled_masks_have_the_rate_and_no_pattern():
    @tf.function(jit_compile=True)
    def two_masks(seed):
        with seeded_dropout(seed, compiled=True):
            return [dropout_mask(tf.ones([4, 256, 256]), 0.1, "group") for _ in range(2)]

    masks = np.array([two_masks(tf.constant([0, seed], tf.int64)) for seed in (1, 1 + 2**32)]).reshape(4, -1)
    assert np.abs((masks == 0).mean(axis=1) - 0.1).max() < 0.003 and np.abs(masks.mean(axis=1) - 1).max() < 0.003
    neighbours = [np.roll(masks[0], 2**power) for power in range(17)]
    assert np.abs(np.corrcoef([*masks, *neighbours]) - np.eye(21)).max() < 0.01
    assert np.array_equal(np.ravel(two_masks(tf.constant([0, 1], tf.int64))[1]), masks[1])


@pytest.mark.parametrize("independent", [False, True])
def test_masks_have_the_rate_are_uncorrelated_and_follow_from_the_seed(independent):
    def two_masks(seed):
        with seeded_dropout(tf.constant([0, seed], tf.int64), independent):
            return [dropout_mask(tf.ones([300, 300]), 0.1, "group").numpy().ravel() for _ in range(2)]

    first, second = two_masks(1)
    assert abs((first == 0).mean() - 0.1) < 0.005 and abs(first.mean() - 1) < 0.005
    assert abs(np.corrcoef([first, second, two_masks(2)[0]]) - np.eye(3)).max() < 0.02
    assert np.array_equal(two_masks(1)[1], second)
    overlap = (first[-1000:].tobytes() in second.tobytes()) or (second[-1000:].tobytes() in first.tobytes())
    assert overlap != independent
