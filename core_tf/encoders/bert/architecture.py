"""BERT (Devlin et al., 2019), and the models that keep its network: MiniLM, E5 and many more."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from core_tf.encoders.architectures import Architecture, EncoderConfig, check_supported

_APPROXIMATE_GELU = {"gelu": False, "gelu_new": True, "gelu_pytorch_tanh": True}
_SUPPORTED = {"hidden_act": tuple(_APPROXIMATE_GELU), "position_embedding_type": ("absolute",), "is_decoder": (False,)}
PARTS = ("embeddings.", "encoder.", "pooler.")


@dataclass(frozen=True)
class BertConfig(EncoderConfig):
    """The shape of a BERT or of a relative, from any hub. With no layers, it is a table of word vectors."""

    num_heads: int
    intermediate_size: int
    type_vocab_size: int  # Segments; 0 where the network has no such table.
    approximate_gelu: bool = False
    hidden_dropout: float = 0.1
    attention_dropout: float = 0.1
    layer_norm_epsilon: float = 1e-12
    relative_buckets: int = 0  # Of MPNet's attention bias by distance; 0 where there is none.


def read_config(values: Mapping[str, Any]) -> BertConfig:
    check_supported(values, _SUPPORTED)
    return BertConfig(
        vocab_size=values["vocab_size"],
        hidden_size=values["hidden_size"],
        num_layers=values["num_hidden_layers"],
        num_heads=values["num_attention_heads"],
        intermediate_size=values["intermediate_size"],
        max_positions=values["max_position_embeddings"],
        type_vocab_size=values["type_vocab_size"],
        approximate_gelu=_APPROXIMATE_GELU[values["hidden_act"]],
        hidden_dropout=values["hidden_dropout_prob"],
        attention_dropout=values["attention_probs_dropout_prob"],
        layer_norm_epsilon=values.get("layer_norm_eps", 1e-12),
    )


ARCHITECTURE = Architecture(BertConfig, read_config, prefix="bert.", parts=PARTS, renames={})
