"""Fixes the random choices of training, and leaves the host program's as they were."""

from __future__ import annotations

import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import config

from core_tf.nn.backend import keras


@contextmanager
def repeatable(seed: int, deterministic: bool) -> Iterator[None]:
    """Seeds the global generators, from which Keras draws new weights, for the block alone.

    With `deterministic`, the block also uses repeatable kernels only.
    """
    python_state, numpy_state, tensorflow_seed = random.getstate(), np.random.get_state(), context.global_seed()
    switches_kernels = deterministic and not config.is_op_determinism_enabled()
    keras.utils.set_random_seed(seed)
    if switches_kernels:
        config.enable_op_determinism()
    try:
        yield
    finally:
        if switches_kernels:
            config.disable_op_determinism()
        tf.random.set_seed(tensorflow_seed)
        np.random.set_state(numpy_state)
        random.setstate(python_state)
