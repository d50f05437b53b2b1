"""Gives a function a hand-derived gradient."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import record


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
