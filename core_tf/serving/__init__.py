"""Exports of a published model."""
