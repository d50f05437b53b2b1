"""From files and Python values to examples, without TensorFlow."""
