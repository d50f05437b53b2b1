"""From `--encoder` to a layer with its pretrained weights."""

from __future__ import annotations

import dataclasses
import logging
from collections import ChainMap
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from core_tf.encoders import download, hugging_face
from core_tf.encoders.encoder import INPUT_NAMES, Encoder, load_weights, named_weights, symbolic_inputs
from core_tf.encoders.options import EncoderOptions
from core_tf.encoders.vocabulary import Vocabulary
from core_tf.encoders.words import rebuild_word_encoder
from core_tf.errors import UserError
from core_tf.nn.backend import keras
from core_tf.nn.config import BertConfig

log = logging.getLogger(__name__)


def load_pretrained(options: EncoderOptions) -> Encoder:
    log.info("Loading the encoder %s.", options.encoder)
    name = options.encoder if "://" in options.encoder else str(Path(options.encoder).expanduser())
    if "://" not in name and not (Path(name) / "saved_model.pb").exists():
        return _load_hugging_face(name, options)
    encoder = _load_hub(name)
    return _retuned(encoder, options) if options.tuned_encoder else encoder


def rebuild(config: BertConfig, vocabulary: Vocabulary, hub_folder: Path | None = None) -> Encoder:
    """An encoder of a known shape, for weights that are loaded next."""
    if hub_folder:
        return _load_hub(str(hub_folder))
    if not config.num_layers:
        return rebuild_word_encoder(config, vocabulary)
    from core_tf.encoders.garden import TunedBertEncoder  # Its import is slow, and only BERT needs it.

    layer = TunedBertEncoder(config)
    layer(symbolic_inputs())
    return Encoder(layer, vocabulary, config)


def with_dropout(config: BertConfig, options: EncoderOptions) -> BertConfig:
    rates = {"hidden_dropout": options.encoder_dropout, "attention_dropout": options.attention_dropout}
    changes: dict[str, Any] = {name: rate for name, rate in rates.items() if rate is not None}
    return dataclasses.replace(config, **changes)


def _load_hub(handle: str) -> Encoder:
    from core_tf.encoders.hub import load_hub_encoder  # Its import is slow, and most runs do without.

    return load_hub_encoder(handle)


def _load_hugging_face(name: str, options: EncoderOptions) -> Encoder:
    folder = download.hugging_face_folder(name)
    config = with_dropout(hugging_face.read_config(folder), options)
    encoder = rebuild(config, hugging_face.read_vocabulary(folder))
    weights: Any = hugging_face.Weights(folder)
    if "pooler_transform/kernel" not in weights:  # A model saved for masked words has none; only `bert` minds.
        encoder = dataclasses.replace(encoder, has_pooler=False)
        unused = {name: w.numpy() for name, w in named_weights(encoder.layer).items() if "pooler" in name}
        weights = ChainMap(unused, weights)
    load_weights(encoder.layer, weights, name)
    return encoder


def _retuned(original: Encoder, options: EncoderOptions) -> Encoder:
    """A Hub graph does not say which GELU it has, so keep the one that gives the graph's own outputs."""
    weights = {name: variable.numpy() for name, variable in named_weights(original.layer).items()}
    probe = dict(
        zip(INPUT_NAMES, (tf.range(2000, 2032)[None], tf.ones([1, 32], tf.int32), tf.zeros([1, 32], tf.int32)))
    )
    expected = original.layer(probe, training=False)["sequence_output"]
    policy = keras.mixed_precision.global_policy()

    def tuned(approximate_gelu: bool) -> Encoder:
        config = dataclasses.replace(with_dropout(original.config, options), approximate_gelu=approximate_gelu)
        encoder = rebuild(config, original.vocabulary)
        load_weights(encoder.layer, weights, options.encoder)
        return encoder

    keras.mixed_precision.set_global_policy("float32")
    errors = {
        form: np.abs(tuned(form).layer(probe, training=False)["sequence_output"] - expected).max()
        for form in (False, True)
    }
    keras.mixed_precision.set_global_policy(policy)
    if min(errors.values()) > 0.05:  # Wide enough for a GPU's TensorFloat-32 products.
        raise UserError(f"{options.encoder} is not a standard BERT. Leave out --tuned_encoder.")
    return tuned(min(errors, key=errors.__getitem__))
