"""MPNet (Song et al., 2020): BERT's blocks, a bias by relative position, no segments, and positions from 2."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from core_tf.encoders.architectures import Architecture
from core_tf.encoders.bert import architecture as bert
from core_tf.encoders.bert.architecture import BertConfig
from core_tf.encoders.tokenizers.vocabulary import SpecialTokens


def read_config(values: Mapping[str, Any]) -> BertConfig:
    positions = values["max_position_embeddings"] - 2
    config = bert.read_config({**values, "type_vocab_size": 0, "max_position_embeddings": positions})
    return dataclasses.replace(config, relative_buckets=32)  # Transformers uses 32, whatever the file says.


ARCHITECTURE = Architecture(
    BertConfig,
    read_config,
    prefix="mpnet.",
    parts=bert.PARTS,
    renames={
        r"attn\.q\.": "self.query.",
        r"attn\.k\.": "self.key.",
        r"attn\.v\.": "self.value.",
        r"attn\.o\.": "output.dense.",
        r"attention\.LayerNorm": "attention.output.LayerNorm",
        r"encoder\.relative_attention_bias\.weight": "relative_positions/bias",
    },
    special_tokens=SpecialTokens(cls="<s>", sep="</s>", pad="<pad>", unk="[UNK]"),
)
