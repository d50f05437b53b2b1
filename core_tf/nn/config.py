"""The shape of an encoder."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Union


@dataclass(frozen=True)
class BertConfig:
    """The shape of a BERT or of a relative, from any hub. With no layers, it is a table of word vectors."""

    vocab_size: int
    hidden_size: int
    num_layers: int
    num_heads: int
    intermediate_size: int
    max_positions: int
    type_vocab_size: int  # Segments; 0 where the network has no such table.
    approximate_gelu: bool = False
    hidden_dropout: float = 0.1
    attention_dropout: float = 0.1
    layer_norm_epsilon: float = 1e-12
    relative_buckets: int = 0  # Of MPNet's attention bias by distance; 0 where there is none.


@dataclass(frozen=True)
class ModernBertConfig:
    """The shape of a ModernBERT."""

    vocab_size: int
    hidden_size: int
    num_layers: int
    num_heads: int
    intermediate_size: int
    max_positions: int
    local_layers: Sequence[int]  # The others attend to the whole sequence.
    local_reach: int  # In a local layer, a token sees this many on either side.
    global_theta: float  # The bases of the rotary positions.
    local_theta: float
    hidden_dropout: float
    attention_dropout: float
    layer_norm_epsilon: float

    def is_local(self, layer: int) -> bool:
        return layer in self.local_layers


@dataclass(frozen=True)
class ConvolutionConfig:
    """The shape of a word table under one convolution."""

    vocab_size: int
    hidden_size: int
    max_positions: int
    hidden_dropout: float
    num_layers: int = 1


EncoderConfig = Union[BertConfig, ModernBertConfig, ConvolutionConfig]
