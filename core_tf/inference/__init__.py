"""Runs a run's network in TensorFlow: for answers, for grading and for explanations."""
