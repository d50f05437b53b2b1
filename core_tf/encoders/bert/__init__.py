"""BERT, and the networks that have its blocks."""
