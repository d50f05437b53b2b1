"""Pretrained networks, each with its own tokenizer."""
