"""Writes a SentencePiece `ModelProto`.

The sentencepiece package's own classes need a later protobuf than TensorFlow 2.15 allows, and only five fields are set.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable

NORMAL, UNKNOWN, CONTROL = 1, 2, 3  # The types of a piece. Only normal ones are matched with a text.


def unigram_model(pieces: Iterable[tuple[str, float, int]], charsmap: bytes) -> bytes:
    """Serialises a model from each piece's text, score and type, and from a precompiled normalisation table."""
    entries = (
        # 0x15 and 0x18 are the tags of the score, a float in field 2, and of the type, an integer in field 3.
        _field(1, _field(1, text.encode()) + struct.pack("<BfBB", 0x15, score, 0x18, kind))
        for text, score, kind in pieces
    )
    return b"".join(entries) + _field(3, _field(2, charsmap))


def _field(number: int, content: bytes) -> bytes:
    """A length-delimited field: its tag, its length in groups of seven bits, and its content."""
    header, length = [number << 3 | 2], len(content)
    while length >= 0x80:
        header.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*header, length]) + content
