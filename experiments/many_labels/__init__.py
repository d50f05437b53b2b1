"""Measurements with hundreds to tens of thousands of labels. docs/reference/measurements.md has the results."""
