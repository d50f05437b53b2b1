"""Fits a model, and publishes it in a run folder."""
