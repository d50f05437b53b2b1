from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tensorflow as tf

from core_tf.encoders.vocabulary import Vocabulary
from core_tf.errors import UserError
from core_tf.nn.backend import keras
from core_tf.nn.config import BertConfig

INPUT_NAMES = ("input_word_ids", "input_mask", "input_type_ids")
WORD_EMBEDDINGS = "word_embeddings/embeddings"


@dataclass(frozen=True)
class Encoder:
    """A layer with TF-Hub BERT's inputs and outputs, and what is needed to feed and rebuild it."""

    layer: keras.layers.Layer
    vocabulary: Vocabulary
    config: BertConfig
    hub_folder: Path | None = None  # Set when `layer` runs a Hub SavedModel's own graph.
    has_pooler: bool = True


def symbolic_inputs() -> dict[str, tf.Tensor]:
    return {name: keras.Input([None], dtype=tf.int32, name=name) for name in INPUT_NAMES}


def named_weights(layer: keras.layers.Layer) -> dict[str, tf.Variable]:
    """The trainable weights under TF-Hub BERT's names, whatever scope they were made in."""
    return {_hub_name(variable.name): variable for variable in layer.trainable_weights}


def load_weights(layer: keras.layers.Layer, values: Mapping[str, np.ndarray], source: object) -> None:
    """Every weight gets a value and every value a weight, or it is an error."""
    variables = named_weights(layer)
    for problem, names in (
        ("lacks", variables.keys() - values.keys()),
        ("has no place here for", values.keys() - variables.keys()),
    ):
        if names:
            raise UserError(
                f"{source} {problem} {len(names)} weights, such as {min(names)}. Use a whole, standard BERT."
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


def _hub_name(name: str) -> str:
    parts = name.removesuffix(":0").split("/")
    roots = {"word_embeddings", "position_embedding", "type_embeddings", "embeddings", "transformer"}
    roots |= {"pooler_transform", "head"}
    return "/".join(parts[next((index for index, part in enumerate(parts) if part in roots), 0) :])
