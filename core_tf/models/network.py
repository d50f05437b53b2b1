"""An encoder and a head, joined into the network that every verb runs."""

from __future__ import annotations

import dataclasses
import importlib
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np
import tensorflow as tf

from core_tf.encoders.encoder import Encoder
from core_tf.encoders.weights import named_weights
from core_tf.errors import UserError
from core_tf.models import BASELINES, MODELS
from core_tf.models.head import Encoded, Head, Tensors, TrainedApart
from core_tf.models.options import ModelOptions
from core_tf.models.sequence import Joined, JointSequence
from core_tf.models.words.blend import TfidfBlend
from core_tf.nn.backend import keras

_WORDS_FOR_A_BERT_TOKEN = 8  # In the memory that a micro-batch takes.


def build_network(encoder: Encoder, labels: Sequence[str], options: ModelOptions) -> Network:
    """Puts the head that `options` names on `encoder`."""
    return getattr(_module(options), "NETWORK", Network)(encoder, labels, options)


def head_class(options: ModelOptions) -> type[Head]:
    return _module(options).HEAD


class Network:
    """An encoder and a head as one Keras functional model, with the tokenizer and sequence that feed it.

    Every model, from an SVM to SGM, is one of these, so no verb asks which it holds.
    """

    one_label_at_a_time = False
    rows_at_once = 256  # In scoring.
    shortlist_size = 0  # If it has a shortlist, `logits` are those of the labels in the output `shortlist`.

    def __init__(self, encoder: Encoder, labels: Sequence[str], options: ModelOptions) -> None:
        self.encoder, self.labels, self.kind = encoder, tuple(labels), MODELS[options.model]
        self.head: Head = head_class(options)(len(labels), options)
        self.sequence = JointSequence(
            encoder.vocabulary,
            encoder.reserve_label_tokens(len(labels) if self.kind.label_tokens else 0),
            options.max_length,
            self.head.needs_fixed_length,
            self.one_label_at_a_time,
            tokens_per_unit=_WORDS_FOR_A_BERT_TOKEN if self.kind.family == "word_level" else 1,
            prefix=_prefix_ids(encoder, options),
        )
        self.encoded_tokens = self.sequence.max_text_tokens  # Of a text. A blend may read more.
        self._check_encoder(options)
        self.tokenizer = dataclasses.replace(encoder.tokenizer, reads_html=options.html)
        inputs = self.sequence.symbolic()
        self.model = keras.Model(inputs._asdict(), self.head(self.encode(inputs)), name=options.model)
        self.weights = named_weights(self.model)
        self.blend: TfidfBlend | None = None

    def __call__(self, text_ids: tf.Tensor, lengths: tf.Tensor) -> Tensors:
        """Scores `text_ids`, `[batch, tokens]`, whose rows hold `lengths` tokens: the head's outputs, blended."""
        return self.blended(self.outputs(text_ids, lengths), text_ids, lengths)

    def outputs(self, text_ids: tf.Tensor, lengths: tf.Tensor) -> Tensors:
        """Gives the head's outputs, without the blend."""
        return self.model(self.sequence.join(*self.encoder_text(text_ids, lengths))._asdict(), training=False)

    def encoder_text(self, text_ids: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Gives the part of the texts that the encoder reads."""
        return text_ids, lengths

    def blended(self, outputs: Tensors, text_ids: tf.Tensor, lengths: tf.Tensor) -> Tensors:
        return self.blend.add_to(outputs, text_ids, lengths) if self.blend else outputs

    def add_blend(self, weights: Mapping[str, np.ndarray]) -> None:
        """Gives the network the blend whose arrays are among `weights`."""
        self.blend = TfidfBlend(weights)

    def training_rows(self, targets: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Chooses the rows of a batch that a step trains on, and their targets as `row_losses` takes them."""
        return np.arange(len(targets)), targets

    def row_losses(self, text_ids: tf.Tensor, lengths: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        """Computes each row's training loss, `[batch]`."""
        joined = self.sequence.join(text_ids, lengths)
        if isinstance(self.head, TrainedApart):
            encoded = self.encode(joined, training=True)
            return self.head.row_losses(encoded._replace(states=tf.cast(encoded.states, tf.float32)), targets)
        return self.head.loss(self.model(joined._asdict(), training=True)["logits"], targets)

    @property
    def stored_weights(self) -> dict[str, tf.Variable]:
        return {**self.weights, **(self.blend.weights if self.blend else {})}

    def tables(self) -> list[tuple[dict[str, Any], str]]:
        """Lists where the weights are kept that grow with the labels or the terms: each as a namespace and a key."""
        return []

    def bias(self) -> np.ndarray:
        """Gives the part of each logit that no token accounts for, `[labels]`."""
        own = self.head.output_bias
        return np.asarray(own * self.blend.network_factor + self.blend.bias if self.blend else own)

    def encode(self, sequence: Joined, **mode: bool) -> Encoded:
        """Runs the encoder on joined sequences. `mode` may hold `training`."""
        outputs = self.encoder.layer(self.sequence.encoder_inputs(sequence), **mode)
        return Encoded(sequence, self.sequence.without_prefix(outputs["sequence_output"]), outputs["pooled_output"])

    def _check_encoder(self, options: ModelOptions) -> None:
        positions = self.encoder.max_positions
        if options.max_length > positions:
            raise UserError(
                f"--max_length={options.max_length} is more than the encoder's {positions} positions. "
                "Lower it; --windows scores longer texts."
            )
        if self.head.reads_pooler and not self.encoder.has_pooler:
            raise UserError(f"--model={options.model} needs a pooler, and the encoder has none. Try bert_mean.")


def _prefix_ids(encoder: Encoder, options: ModelOptions) -> list[int]:
    prefix = encoder.prompt if options.text_prefix is None else options.text_prefix
    return encoder.tokenizer.ids_of_prefix(prefix.strip())


def _module(options: ModelOptions) -> ModuleType:
    folder = "baselines" if options.model in BASELINES else "heads"
    return importlib.import_module(f"core_tf.models.{MODELS[options.model].module or f'{folder}.{options.model}'}")
