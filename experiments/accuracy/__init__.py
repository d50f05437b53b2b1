"""Compares encoders on five small tasks, to find the most accurate settings."""
