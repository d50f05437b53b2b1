"""Summaries, comparisons and pages."""
