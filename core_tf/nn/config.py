from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class BertConfig:
    """The shape of a BERT, whichever hub it came from. With no layers, it is a table of word vectors."""

    vocab_size: int
    hidden_size: int
    num_layers: int
    num_heads: int
    intermediate_size: int
    max_positions: int
    type_vocab_size: int
    approximate_gelu: bool = False
    hidden_dropout: float = 0.1
    attention_dropout: float = 0.1
