"""Model Garden's BERT encoder, with the layers that a profile blames replaced."""

from __future__ import annotations

import warnings

from core_tf.nn.block import TransformerBlock
from core_tf.nn.config import BertConfig
from core_tf.nn.dropout import SeededDropout

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # Model Garden imports Addons, which announces its end of life.
    from official.nlp.modeling import networks


class TunedBertEncoder(networks.BertEncoderV2):
    """Keeps Model Garden's embeddings, pooler, interface and weight names; replaces blocks and dropout."""

    def __init__(self, config: BertConfig) -> None:
        super().__init__(
            vocab_size=config.vocab_size,
            hidden_size=config.hidden_size,
            num_layers=0,
            max_sequence_length=config.max_positions,
            type_vocab_size=config.type_vocab_size,
            initializer="zeros",
            name="bert",
        )
        self._embedding_dropout = SeededDropout(config.hidden_dropout)
        self.transformer_layers.extend(
            TransformerBlock(config, name=f"transformer/layer_{index}") for index in range(config.num_layers)
        )
