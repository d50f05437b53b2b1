"""Makes an encoder: from `--encoder`, with its pretrained weights, or from what a run folder keeps of one."""

from __future__ import annotations

import dataclasses
import logging
from collections import ChainMap
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from core_tf.encoders import saved
from core_tf.encoders.architectures import EncoderConfig, architecture_of
from core_tf.encoders.bert.architecture import BertConfig
from core_tf.encoders.convolution import config as convolution
from core_tf.encoders.encoder import INPUT_NAMES, Encoder, symbolic_inputs
from core_tf.encoders.options import EncoderOptions
from core_tf.encoders.sources import download, hugging_face
from core_tf.encoders.sources.hugging_face_tokenizer import read_tokenizer
from core_tf.encoders.tokenizers.kinds import load_tokenizer
from core_tf.encoders.tokenizers.tokenizer import Tokenizer
from core_tf.encoders.weights import load_weights
from core_tf.encoders.word_level import build_word_encoder
from core_tf.errors import UserError

log = logging.getLogger(__name__)
Scope = Callable[[], AbstractContextManager[Any]]


def load_pretrained(options: EncoderOptions, building: Scope = nullcontext) -> Encoder:
    """Loads `options.encoder`. Its layer is made inside `building()`, which sets its devices and its precision."""
    log.info("Loading the encoder %s.", options.encoder)
    name = options.encoder if "://" in options.encoder else str(Path(options.encoder).expanduser())
    if "://" not in name and not (Path(name) / "saved_model.pb").exists():
        return _load_hugging_face(name, options, building)
    if options.tuned_encoder:
        return _in_fast_encoder(_load_hub(name), options, building)
    with building():
        return _load_hub(name)


def load_saved_encoder(folder: Path, description: dict[str, Any], options: EncoderOptions) -> Encoder:
    """Rebuilds the encoder that `Encoder.save` and `describe` recorded. Its weights are to be loaded next.

    Of `options`, only the dropout and the freezing count: a run that starts from another may change them.
    """
    if description["hub_graph"]:
        return _load_hub(str(folder / saved.HUB_FOLDER))
    model_type = description["model_type"]
    config_type = (
        convolution.ConvolutionConfig
        if model_type == convolution.MODEL_TYPE
        else architecture_of(model_type).config_type
    )
    config = config_type(**description["config"])
    tokenizer = load_tokenizer(folder, description["tokenizer"])
    if isinstance(config, BertConfig) and not config.num_layers:
        return build_word_encoder(config, tokenizer)
    facts = {name: description[name] for name in ("has_pooler", "prompt", "revision")}
    return dataclasses.replace(build_encoder(config, tokenizer, options, model_type), **facts)


def with_fast_blocks(encoder: Encoder) -> Encoder:
    """Gives an encoder of the same results whose `config` tells all of its arithmetic, as a Hub graph's does not."""
    if not encoder.hub_folder:
        return encoder
    return _in_fast_encoder(encoder, EncoderOptions(encoder=str(encoder.hub_folder)), nullcontext)


def build_encoder(
    config: EncoderConfig, tokenizer: Tokenizer, options: EncoderOptions, model_type: str = "bert"
) -> Encoder:
    """Builds an encoder of that shape, whose weights are to be loaded next."""
    rates = {"hidden_dropout": options.encoder_dropout, "attention_dropout": options.attention_dropout}
    changes: dict[str, Any] = {name: rate for name, rate in rates.items() if rate is not None and hasattr(config, name)}
    config = dataclasses.replace(config, **changes)
    layer = config.of_family("layer").LAYER(config, options.freeze_word_table)
    layer(symbolic_inputs())
    return Encoder(layer, tokenizer, config, model_type=model_type)


def _load_hub(handle: str) -> Encoder:
    from core_tf.encoders.sources.hub import load_hub_encoder  # Its import is slow, and most runs do without.

    return load_hub_encoder(handle)


def _load_hugging_face(name: str, options: EncoderOptions, building: Scope) -> Encoder:
    # The small files come first, so that a model is refused before its weights are fetched.
    folder = download.hugging_face_folder(name, hugging_face.DESCRIBING_FILES)
    prefix = hugging_face.read_prompt(folder) if options.text_prefix is None else options.text_prefix
    tokenizer, config = read_tokenizer(folder, prefix), hugging_face.read_config(folder)
    if len(tokenizer.vocabulary.tokens) > config.vocab_size:
        raise UserError(
            f"{name} has a tokenizer of {len(tokenizer.vocabulary.tokens)} tokens, but vectors for only "
            f"{config.vocab_size}. Use the tokenizer that belongs to these weights."
        )
    values: Any = hugging_face.Weights(download.hugging_face_folder(name))
    with building():
        encoder = build_encoder(config, tokenizer, options, hugging_face.read_model_type(folder))
    # Only `--model=bert` reads a pooler, so it may be missing.
    lacking = {own: w.numpy() for own, w in encoder.weights.items() if "pooler" in own and own not in set(values)}
    load_weights(encoder.layer, ChainMap(lacking, values), name)
    revision = None if Path(name).is_dir() else folder.name  # The cache names a snapshot by its commit.
    return dataclasses.replace(
        encoder, has_pooler=not lacking, prompt=hugging_face.read_prompt(folder), revision=revision
    )


def _in_fast_encoder(original: Encoder, options: EncoderOptions, building: Scope) -> Encoder:
    """Moves a Hub graph's weights into the tuned encoder.

    The graph does not say which GELU it has, so both are tried. That happens outside `building()`: in float32, and
    on one device, since a layer that has several copies cannot be called directly.
    """
    values = {name: variable.numpy() for name, variable in original.weights.items()}
    probe = dict(
        zip(INPUT_NAMES, (tf.range(2000, 2032)[None], tf.ones([1, 32], tf.int32), tf.zeros([1, 32], tf.int32)))
    )
    expected = original.layer(probe, training=False)["sequence_output"]

    def tuned(approximate_gelu: bool, scope: Scope = nullcontext) -> Encoder:
        assert isinstance(original.config, BertConfig)
        config = dataclasses.replace(original.config, approximate_gelu=approximate_gelu)
        with scope():
            encoder = build_encoder(config, original.tokenizer, options)
        load_weights(encoder.layer, values, options.encoder)
        return encoder

    errors = {
        form: np.abs(tuned(form).layer(probe, training=False)["sequence_output"] - expected).max()
        for form in (False, True)
    }
    if min(errors.values()) > 0.05:  # Wide enough for a GPU's TensorFloat-32 products.
        raise UserError(f"{options.encoder} is not a standard BERT. Leave out --tuned_encoder.")
    return tuned(min(errors, key=errors.__getitem__), building)
