"""The networks that load from Hugging Face, by the `model_type` of their `config.json`.

A further one takes a module that defines `ARCHITECTURE`, and a line here. One with blocks of its own is a new family.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from core_tf.encoders.tokenizers.vocabulary import SpecialTokens
from core_tf.errors import UserError

MODEL_TYPES = {  # Each with its module in `core_tf.encoders`.
    "bert": "bert.architecture",
    "distilbert": "bert.distilbert",
    "modernbert": "modernbert.architecture",
    "mpnet": "bert.mpnet",
    "roberta": "bert.roberta",
    "xlm-roberta": "bert.roberta",
}


@dataclass(frozen=True)
class EncoderConfig:
    """The shape of an encoder. Each family has a folder with a subclass, a `layer.LAYER` and an `onnx.NODES`."""

    vocab_size: int
    hidden_size: int
    num_layers: int
    max_positions: int

    def of_family(self, module: str) -> ModuleType:
        """Imports one of the family's modules. Model Garden and ONNX are slow to import, and not always needed."""
        return importlib.import_module(f"{type(self).__module__.rpartition('.')[0]}.{module}")


@dataclass(frozen=True)
class Architecture:
    """How Hugging Face stores one kind of network."""

    config_type: type[EncoderConfig]
    # Turns the values of `config.json` into a shape. If `max_positions` is less than the stored table's rows, the
    # first rows are reserved, and are left out.
    read_config: Callable[[Mapping[str, Any]], EncoderConfig]
    prefix: str  # Of the encoder's weights, in a checkpoint that also holds a task's head.
    parts: tuple[str, ...]  # How the names of the encoder's own weights start, after the prefix.
    renames: Mapping[str, str]  # Regular expressions and their replacements, which turn those names into BERT's.
    special_tokens: SpecialTokens = SpecialTokens()  # Where the tokenizer's files name none.


def architecture_of(model_type: str) -> Architecture:
    return importlib.import_module(f"core_tf.encoders.{MODEL_TYPES[model_type]}").ARCHITECTURE


def check_supported(values: Mapping[str, Any], supported: Mapping[str, tuple[Any, ...]]) -> None:
    """Refuses a `config.json` that sets a key to another value than those `supported`."""
    for key, own in supported.items():
        if values.get(key, own[0]) not in own:
            raise UserError(
                f"The encoder has {key} {values[key]!r}, which is not supported. "
                f"Give one with {' or '.join(map(repr, own))}."
            )
