"""The networks that load from Hugging Face, by the `model_type` of their `config.json`.

A further one takes a file in this package that defines `ARCHITECTURE`, and a line here.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from core_tf.encoders.tokenizers.vocabulary import SpecialTokens
from core_tf.errors import UserError
from core_tf.nn.config import BertConfig, EncoderConfig

if TYPE_CHECKING:
    from core_tf.nn.backend import keras

MODEL_TYPES = {  # Each with its module.
    "bert": "bert",
    "distilbert": "distilbert",
    "modernbert": "modernbert",
    "mpnet": "mpnet",
    "roberta": "roberta",
    "xlm-roberta": "roberta",
}


def _bert_layer(config: BertConfig, freeze_word_table: bool) -> keras.layers.Layer:
    from core_tf.encoders.garden import FastBertEncoder  # Its import is slow, and word-level models do without.

    return FastBertEncoder(config, freeze_word_table)


@dataclass(frozen=True)
class Architecture:
    """How Hugging Face stores one kind of network, and how it is built. By default it has BERT's blocks."""

    # Turns the values of `config.json` into a shape. If `max_positions` is less than the stored table's rows, the
    # first rows are reserved, and are left out.
    read_config: Callable[[Mapping[str, Any]], EncoderConfig]
    prefix: str  # Of the encoder's weights, in a checkpoint that also holds a task's head.
    parts: tuple[str, ...]  # How the names of the encoder's own weights start, after the prefix.
    renames: Mapping[str, str]  # Regular expressions and their replacements, which turn those names into BERT's.
    special_tokens: SpecialTokens = SpecialTokens()  # Where the tokenizer's files name none.
    config_type: type[EncoderConfig] = BertConfig
    build_layer: Callable[[Any, bool], keras.layers.Layer] = _bert_layer  # From a shape and `--freeze_word_table`.


def architecture_of(model_type: str) -> Architecture:
    return importlib.import_module(f"{__name__}.{MODEL_TYPES[model_type]}").ARCHITECTURE


def check_supported(values: Mapping[str, Any], supported: Mapping[str, tuple[Any, ...]]) -> None:
    """Refuses a `config.json` that sets a key to another value than those `supported`."""
    for key, own in supported.items():
        if values.get(key, own[0]) not in own:
            raise UserError(
                f"The encoder has {key} {values[key]!r}, which is not supported. "
                f"Give one with {' or '.join(map(repr, own))}."
            )
