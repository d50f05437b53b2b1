"""ModernBERT's network, with the interface of a TF-Hub BERT."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from core_tf.encoders.modernbert.architecture import ModernBertConfig
from core_tf.encoders.modernbert.block import ModernBlock, Norm, reach_of
from core_tf.encoders.weights import ADDED_ROWS, WORD_TABLE, look_up
from core_tf.nn.backend import keras
from core_tf.nn.dropout import SeededDropout


class ModernBertEncoder(keras.layers.Layer):
    """Has no segments and no pooler: `pooled_output` is the first token's state.

    Ids from `config.vocab_size` on stand for the rows that `add_rows` made.
    """

    def __init__(self, config: ModernBertConfig, freeze_word_table: bool = False) -> None:
        super().__init__(name="modernbert")
        self.config, self._is_frozen = config, freeze_word_table
        self.added_rows: tf.Variable | None = None
        self.first_norm = Norm(config.layer_norm_epsilon, name="embeddings/layer_norm")
        self.dropout = SeededDropout(config.hidden_dropout, dtype=tf.float32)
        self.blocks = [
            ModernBlock(config, is_first=not index, name=f"transformer/layer_{index}")
            for index in range(config.num_layers)
        ]
        self.final_norm = Norm(config.layer_norm_epsilon, name="final_norm")

    def build(self, input_shape: Any) -> None:
        shape = [self.config.vocab_size, self.config.hidden_size]
        self.table = self.add_weight(
            WORD_TABLE, shape, initializer="zeros", trainable=not self._is_frozen, experimental_autocast=False
        )

    def get_embedding_table(self) -> tf.Variable:
        return self.table

    def add_rows(self, vectors: np.ndarray) -> None:
        """Lengthens the word table by `vectors`, `[rows, hidden]`. They are a weight of their own, which trains."""
        start = lambda shape, dtype: tf.constant(vectors, dtype)  # noqa: E731
        self.added_rows = self.add_weight(ADDED_ROWS, vectors.shape, initializer=start, experimental_autocast=False)

    def call(self, inputs: dict[str, tf.Tensor], training: bool = False) -> dict[str, tf.Tensor]:
        config, ids = self.config, inputs["input_word_ids"]
        kinds = {config.is_local(index) for index in range(config.num_layers)}
        reaches = {kind: reach_of(inputs["input_mask"], config, kind, self.compute_dtype) for kind in sorted(kinds)}
        x = tf.reshape(look_up(ids, self.table, self.added_rows), [-1, config.hidden_size])
        x = self.dropout(self.first_norm(x, training=training), training=training)
        for index, block in enumerate(self.blocks):
            x = block(x, reaches[config.is_local(index)], training=training)
        states = tf.reshape(self.final_norm(x, training=training), [-1, tf.shape(ids)[1], config.hidden_size])
        return {"sequence_output": states, "pooled_output": states[:, 0]}


LAYER = ModernBertEncoder
