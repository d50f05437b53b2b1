"""Compares each encoder with Hugging Face's own."""
