"""Each head against NumPy written from the paper, one unpadded row at a time."""

import numpy as np
import pytest
import tensorflow as tf
from scipy.special import softmax

from core_tf.models.head import Encoded
from core_tf.models.heads.bert import Bert
from core_tf.models.heads.bert_mean import BertMean
from core_tf.models.heads.bert_peak import BertPeak
from core_tf.models.heads.core import Core
from core_tf.models.heads.core_peak import CorePeak
from core_tf.models.options import ModelOptions
from core_tf.models.sequence import JointSequence

LABELS, HIDDEN, WINDOW, LENGTHS = 5, 8, 10, [12, 3, 1]


def run(kind, vocabulary, **options):
    random = np.random.default_rng(0)
    head = kind(LABELS, ModelOptions(**options))
    label_ids = range(1, LABELS + 1) if kind in (Core, CorePeak) else []
    sequence = JointSequence(vocabulary, label_ids, 24, head.needs_fixed_length)
    inputs = sequence.join(tf.fill([3, max(LENGTHS)], 2000), tf.constant(LENGTHS))
    states = random.normal(size=(*inputs.token_ids.shape, HIDDEN)).astype(np.float32)
    pooled = np.tanh(states.sum(axis=1))  # Unlike any state, so that a head that reads one in its place fails.
    inputs = Encoded(inputs, tf.constant(states), tf.constant(pooled))
    head(inputs)
    head.set_weights([random.normal(scale=0.5, size=weight.shape) for weight in head.get_weights()])
    return head, states, {name: value.numpy() for name, value in head(inputs).items()}


def unit(states):
    return states / np.linalg.norm(states, axis=1, keepdims=True)


def phrases(g, axis):
    """Every window along an axis, padded as TensorFlow's SAME pads an even width."""
    padding = [(4, 5) if index in np.atleast_1d(axis) else (0, 0) for index in range(2)]
    return np.lib.stride_tricks.sliding_window_view(np.pad(g, padding), [WINDOW] * np.size(axis), axis)


@pytest.mark.parametrize("form", ["conv1d", "shared"])
def test_core_equations_1_to_5(vocabulary, form):
    head, states, outputs = run(Core, vocabulary, attention=form)
    (kernel, bias), (w, b) = head.convolution.get_weights(), head.classifier.get_weights()
    for row, m in enumerate(LENGTHS):
        hx, hy = states[row, 1 : 1 + m], states[row, 2 + m : 2 + m + LABELS]
        g = unit(hx) @ unit(hy).T
        if form == "conv1d":
            convolved = np.einsum("tlw,wlk->tk", phrases(g, 0), kernel)
        else:
            convolved = phrases(g, 0) @ kernel.ravel()
        alpha = np.tanh(softmax(np.maximum(convolved + bias, 0).max(axis=1)))
        np.testing.assert_allclose(outputs["attention"][row, 1 : 1 + m], alpha, atol=1e-5)
        np.testing.assert_allclose(outputs["logits"][row], alpha @ hx @ w + b, atol=1e-5)
    np.testing.assert_allclose(outputs["shares"].sum(axis=1) + b, outputs["logits"], atol=1e-5)


def test_core_as_in_the_authors_code(vocabulary):
    head, states, outputs = run(Core, vocabulary, attention="conv2d")
    (kernel, bias), (w, b) = head.convolution.get_weights(), head.classifier.get_weights()
    for row, m in enumerate(LENGTHS):
        labels = np.arange(2 + m, 2 + m + LABELS)
        hx, hy = unit(np.delete(states[row], labels, axis=0)), unit(states[row, labels])
        convolved = np.einsum("tlij,ijf->tlf", phrases(hx @ hy.T, (0, 1)), kernel[:, :, 0]) + bias
        alpha = np.tanh(np.maximum(convolved, 0).max(axis=2).max(axis=1))
        assert len(alpha) == 24 - LABELS
        np.testing.assert_allclose(outputs["logits"][row], alpha @ hx @ w + b, atol=1e-4)


def test_bert_reads_the_pooled_state(vocabulary):
    head, states, outputs = run(Bert, vocabulary)
    w, b = head.classifier.get_weights()
    np.testing.assert_allclose(outputs["logits"], np.tanh(states.sum(axis=1)) @ w + b, atol=1e-5)


def test_bert_mean_averages_the_text_alone(vocabulary):
    head, states, outputs = run(BertMean, vocabulary)
    w, b = head.classifier.get_weights()
    means = [states[row, 1 : 1 + m].mean(axis=0) for row, m in enumerate(LENGTHS)]
    np.testing.assert_allclose(outputs["logits"], means @ w + b, atol=1e-5)


@pytest.mark.parametrize("kind", [BertPeak, CorePeak])
def test_a_peak_head_pools_each_label_by_its_own_logits(vocabulary, kind):
    head, states, outputs = run(kind, vocabulary)
    w, b = head.classifier.get_weights()
    for row, m in enumerate(LENGTHS):
        hx, hy = states[row, 1 : 1 + m], states[row, 2 + m : 2 + m + LABELS]
        alpha = softmax(hx @ w + (unit(hx) @ unit(hy).T if kind is CorePeak else 0), axis=0)
        np.testing.assert_allclose(outputs["logits"][row], (alpha * (hx @ w)).sum(axis=0) + b, atol=1e-5)
