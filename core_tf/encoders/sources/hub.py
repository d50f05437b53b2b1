"""Reads a TF-Hub BERT, by handle or from a folder."""

from __future__ import annotations

from pathlib import Path

import tensorflow as tf
import tensorflow_hub as hub

from core_tf.encoders.bert.architecture import BertConfig
from core_tf.encoders.encoder import Encoder, symbolic_inputs
from core_tf.encoders.sources import download
from core_tf.encoders.tokenizers.kinds import WordRules, wordpiece
from core_tf.encoders.tokenizers.vocabulary import Vocabulary, read_tokens
from core_tf.encoders.weights import WORD_TABLE, named_weights
from core_tf.errors import UserError


def load_hub_encoder(handle: str, afresh: bool = False) -> Encoder:
    """Loads an encoder that runs the SavedModel's own graph."""
    folder = download.hub_folder(handle, afresh)
    try:
        layer = hub.KerasLayer(str(folder), trainable=True, name="bert")
        layer(symbolic_inputs())["sequence_output"]
        saved = layer.resolved_object
        lower_case = bool(saved.do_lower_case.numpy())
        tokens = read_tokens(Path(saved.vocab_file.asset_path.numpy().decode()))
        tokenizer = wordpiece(Vocabulary(tokens), WordRules(lower_case, strip_accents=lower_case))
        return Encoder(layer, tokenizer, _read_config(layer), folder)
    except (AttributeError, KeyError, OSError, TypeError, ValueError, tf.errors.OpError) as error:
        if handle.startswith("http") and not afresh:  # The cached copy may be damaged.
            return load_hub_encoder(handle, afresh=True)
        raise UserError(
            f"{handle} does not load as a TF-Hub BERT ({type(error).__name__}). It must be a whole SavedModel "
            "with dictionary inputs and its vocabulary, as versions 3 and 4 of bert_en_uncased are."
        ) from error


def _read_config(layer: hub.KerasLayer) -> BertConfig:
    shapes = {name: variable.shape for name, variable in named_weights(layer).items()}
    return BertConfig(
        vocab_size=shapes[WORD_TABLE][0],
        hidden_size=shapes[WORD_TABLE][1],
        num_layers=sum(name.endswith("/query/kernel") for name in shapes),
        num_heads=shapes["transformer/layer_0/self_attention/query/kernel"][1],
        intermediate_size=shapes["transformer/layer_0/intermediate/kernel"][1],
        max_positions=shapes["position_embedding/embeddings"][0],
        type_vocab_size=shapes["type_embeddings/embeddings"][0],
    )
