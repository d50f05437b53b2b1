"""Model Garden's BERT encoder, made faster, and able to take the shapes of BERT's relatives."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import tensorflow as tf

from core_tf.encoders.bert.architecture import BertConfig
from core_tf.encoders.bert.attention_bias import AttentionBias
from core_tf.encoders.bert.block import LayerNorm, TransformerBlock
from core_tf.encoders.weights import ADDED_ROWS, look_up
from core_tf.nn.dropout import SeededDropout

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # Model Garden imports Addons, which announces its end of life.
    from official.nlp.modeling import networks


class FastBertEncoder(networks.BertEncoderV2):
    """Keeps Model Garden's embeddings, pooler, interface and weight names; replaces blocks, mask, norm and dropout.

    Ids from `config.vocab_size` on stand for the rows that `add_rows` made.
    """

    def __init__(self, config: BertConfig, freeze_word_table: bool = False) -> None:
        super().__init__(
            vocab_size=config.vocab_size,
            hidden_size=config.hidden_size,
            num_layers=0,
            max_sequence_length=config.max_positions,
            type_vocab_size=config.type_vocab_size,
            initializer="zeros",
            name="bert",
        )
        self.config = config
        self.added_rows: tf.Variable | None = None
        self.get_embedding_layer().trainable = not freeze_word_table
        if not config.type_vocab_size:
            self._type_embedding_layer = lambda type_ids: 0.0
        self._embedding_norm_layer = LayerNorm(config.layer_norm_epsilon, name="embeddings/layer_norm")
        self._embedding_dropout = SeededDropout(config.hidden_dropout)
        self._attention_mask_layer = AttentionBias(config, name="relative_positions")
        self.transformer_layers.extend(
            TransformerBlock(config, name=f"transformer/layer_{index}") for index in range(config.num_layers)
        )

    def add_rows(self, vectors: np.ndarray) -> None:
        """Lengthens the word table by `vectors`, `[rows, hidden]`. They are a weight of their own, which trains."""
        self.added_rows = self.add_weight(
            ADDED_ROWS, vectors.shape, initializer=lambda shape, dtype: tf.constant(vectors, dtype)
        )

    def call(self, inputs: dict[str, tf.Tensor]) -> dict[str, Any]:
        inputs = dict(inputs)
        if self.config.type_vocab_size == 1:
            inputs["input_type_ids"] = tf.zeros_like(inputs["input_type_ids"])
        if self.added_rows is not None:
            inputs["input_word_embeddings"] = look_up(
                inputs["input_word_ids"], self.get_embedding_table(), self.added_rows
            )
        return super().call(inputs)


LAYER = FastBertEncoder
