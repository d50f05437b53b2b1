"""The weights' names, which are TF-Hub BERT's for every encoder, and loading by those names."""

from __future__ import annotations

import re
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from core_tf.errors import UserError
from core_tf.nn.backend import keras

WORD_TABLE = "word_embeddings/embeddings"
ADDED_ROWS = "label_embeddings/embeddings"
# The first part of the names of the weights that come before the first block.
_EMBEDDINGS = (
    *("word_embeddings", "label_embeddings", "position_embedding", "type_embeddings", "embeddings"),
    "relative_positions",
)
_AFTER_BLOCKS = ("pooler_transform", "final_norm")
_ROOTS = {*_EMBEDDINGS, "transformer", *_AFTER_BLOCKS, "head"}


def named_weights(layer: keras.layers.Layer) -> dict[str, tf.Variable]:
    """The trainable weights by name, whatever scope they were made in. A classifier's own start with `head/`."""
    return {_unscoped(variable.name): variable for variable in layer.trainable_weights}


def look_up(ids: tf.Tensor, table: tf.Variable, added_rows: tf.Variable | None) -> tf.Tensor:
    """Gives the vectors of `ids`, `[batch, length, hidden]`. Those past the table's end are the added rows."""
    if added_rows is None:
        return tf.gather(table, ids)
    size = table.shape[0]
    own, added = tf.gather(table, tf.minimum(ids, size - 1)), tf.gather(added_rows, tf.maximum(ids - size, 0))
    return tf.where(ids[..., None] < size, own, added)


def depth(name: str, num_layers: int) -> int:
    """How many times layer-wise decay lowers a weight's rate, as ELECTRA's code counts."""
    root = name.split("/")[0]
    if root in _AFTER_BLOCKS:
        return 0
    if root in _EMBEDDINGS:
        return num_layers + 2
    if block := re.match(r"transformer/layer_(\d+)/", name):
        return num_layers + 1 - int(block[1])
    raise UserError(f"The encoder's weight {name} has no known depth for layer-wise decay. Use a standard BERT.")


def load_weights(layer: keras.layers.Layer, values: Mapping[str, np.ndarray], source: object) -> None:
    """Assigns `values` to the layer's weights, frozen ones too. A weight or a value that is left over is an error."""
    variables = named_weights(layer)
    variables.update({_unscoped(frozen.name): frozen for frozen in layer.non_trainable_weights})
    for problem, names in (
        ("lacks", variables.keys() - values.keys()),
        ("has no place here for", values.keys() - variables.keys()),
    ):
        if names:
            raise UserError(
                f"{source} {problem} {len(names)} weights, such as {min(names)}. Use a whole, standard model."
            )
    for name, variable in variables.items():
        value = values[name]
        # Model Garden keeps the attention's weights with an axis for the heads.
        if value.shape != variable.shape and not ("attention/" in name and value.size == np.prod(variable.shape)):
            raise UserError(
                f"{source} holds {name} with shape {value.shape}, but its configuration says {variable.shape}. "
                "Use the configuration that belongs to these weights."
            )
        variable.assign(value.reshape(variable.shape).astype(np.float32, copy=False))


def _unscoped(name: str) -> str:
    parts = name.removesuffix(":0").split("/")
    return "/".join(parts[next((index for index, part in enumerate(parts) if part in _ROOTS), 0) :])
