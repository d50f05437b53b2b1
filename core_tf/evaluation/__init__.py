"""Metrics and thresholds, on NumPy alone."""
