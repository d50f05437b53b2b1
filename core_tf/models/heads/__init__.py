"""CORE's head, in `core.py`, with its controls and our own heads."""
