"""Keras 2, which Model Garden and TF Hub are built on, whichever TensorFlow is installed."""

import tensorflow as tf

# From 2.16 on, `tf.keras` is Keras 3 unless a variable is set for the whole process, which a library must not do.
if tf.__version__.startswith("2.15."):
    keras = tf.keras
else:
    import tf_keras

    keras = tf_keras
