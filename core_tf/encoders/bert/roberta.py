"""RoBERTa (Liu et al., 2019) and XLM-R: BERT's network with one segment. Positions start after the padding's id."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from core_tf.encoders.architectures import Architecture
from core_tf.encoders.bert import architecture as bert
from core_tf.encoders.bert.architecture import BertConfig
from core_tf.encoders.tokenizers.vocabulary import SpecialTokens


def read_config(values: Mapping[str, Any]) -> BertConfig:
    positions = values["max_position_embeddings"] - values.get("pad_token_id", 1) - 1
    return bert.read_config({**values, "max_position_embeddings": positions})


ARCHITECTURE = Architecture(
    BertConfig,
    read_config,
    prefix="roberta.",
    parts=bert.PARTS,
    renames={},
    special_tokens=SpecialTokens(cls="<s>", sep="</s>", pad="<pad>", unk="<unk>"),
)
