"""DistilBERT (Sanh et al., 2019): BERT's blocks under other names, with no segments and no pooler."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from core_tf.encoders.architectures import Architecture
from core_tf.encoders.bert import architecture as bert
from core_tf.encoders.bert.architecture import BertConfig

_BERT_KEYS = {
    "dim": "hidden_size",
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "hidden_dim": "intermediate_size",
    "activation": "hidden_act",
    "dropout": "hidden_dropout_prob",
    "attention_dropout": "attention_probs_dropout_prob",
}


def read_config(values: Mapping[str, Any]) -> BertConfig:
    renamed = {bert_key: values[key] for key, bert_key in _BERT_KEYS.items()}
    return bert.read_config({**values, **renamed, "type_vocab_size": 0, "layer_norm_eps": 1e-12})


ARCHITECTURE = Architecture(
    BertConfig,
    read_config,
    prefix="distilbert.",
    parts=("embeddings.", "transformer."),
    renames={
        r"^transformer\.": "encoder.",
        "q_lin": "self.query",
        "k_lin": "self.key",
        "v_lin": "self.value",
        "out_lin": "output.dense",
        "sa_layer_norm": "attention.output.LayerNorm",
        r"ffn\.lin1": "intermediate.dense",
        r"ffn\.lin2": "output.dense",
        "output_layer_norm": "output.LayerNorm",
    },
)
