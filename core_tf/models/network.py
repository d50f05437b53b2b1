from __future__ import annotations

import importlib
from collections.abc import Sequence
from types import ModuleType

import numpy as np
import tensorflow as tf

from core_tf.encoders.encoder import Encoder, named_weights, symbolic_inputs
from core_tf.encoders.tokenizer import Tokenizer
from core_tf.errors import UserError
from core_tf.models import MODELS
from core_tf.models.head import Head, Tensors
from core_tf.models.options import ModelOptions
from core_tf.models.sequence import JointSequence
from core_tf.models.word_scores import WordScores
from core_tf.nn.backend import keras

_WORDS_FOR_A_BERT_TOKEN = 8  # In the memory that a micro-batch takes.


def build_network(encoder: Encoder, labels: Sequence[str], options: ModelOptions) -> Network:
    return getattr(_module(options), "NETWORK", Network)(encoder, labels, options)


class Network:
    """An encoder and a head as one Keras functional model, with the tokenizer and sequence that feed it.

    Every model, from an SVM to SGM, is one of these, so no verb asks which it holds.
    """

    one_label_at_a_time = False
    rows_at_once = 256  # In scoring.

    def __init__(self, encoder: Encoder, labels: Sequence[str], options: ModelOptions) -> None:
        self.encoder, self.labels, self.kind = encoder, tuple(labels), MODELS[options.model]
        self.head: Head = _module(options).HEAD(len(labels), options)
        self.sequence = JointSequence(
            encoder.vocabulary,
            len(labels) if self.kind.label_tokens else 0,
            options.max_length,
            self.head.needs_fixed_length,
            self.one_label_at_a_time,
            tokens_per_unit=_WORDS_FOR_A_BERT_TOKEN if self.kind.family == "words" else 1,
        )
        self._check_encoder(options)
        self.tokenizer = Tokenizer(encoder.vocabulary)
        inputs = symbolic_inputs()
        self.model = keras.Model(inputs, self.head(self._encoded(inputs)), name=options.model)
        self.weights = named_weights(self.model)
        self.words: WordScores | None = None

    def __call__(self, text_ids: tf.Tensor, lengths: tf.Tensor) -> Tensors:
        outputs = self.outputs(text_ids, lengths)
        return self.words.add_to(outputs, text_ids, lengths) if self.words else outputs

    def outputs(self, text_ids: tf.Tensor, lengths: tf.Tensor) -> Tensors:
        return self.model(self.sequence.join(text_ids, lengths), training=False)

    def training_rows(self, targets: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The rows of a batch that a step trains on, and their targets as `row_losses` takes them."""
        return np.arange(len(targets)), targets

    def row_losses(self, text_ids: tf.Tensor, lengths: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
        tensors = self._encoded(self.sequence.join(text_ids, lengths), training=True)
        tensors["sequence_output"] = tf.cast(tensors["sequence_output"], tf.float32)
        return self.head.row_losses(tensors, targets)

    @property
    def stored_weights(self) -> dict[str, tf.Variable]:
        return {**self.weights, **(self.words.weights if self.words else {})}

    def bias(self) -> np.ndarray:
        """The part of each logit that no token accounts for."""
        own = self.head.output_bias
        return np.asarray(own * self.words.network_factor + self.words.bias if self.words else own)

    def start_bias_at_log_odds(self, targets: np.ndarray) -> None:
        """Else the first steps are spent on learning that most labels are rare."""
        positives = targets.sum(axis=0)
        self.head.output_bias.assign(np.log((positives + 0.5) / (len(targets) - positives + 0.5)))

    def _encoded(self, inputs: Tensors, **mode: bool) -> Tensors:
        encoded = self.encoder.layer(inputs, **mode)
        return {**inputs, **{name: encoded[name] for name in ("sequence_output", "pooled_output")}}

    def _check_encoder(self, options: ModelOptions) -> None:
        config = self.encoder.config
        if options.max_length > config.max_positions:
            raise UserError(
                f"--max_length={options.max_length} is more than the encoder's {config.max_positions} positions. "
                "Lower it; --windows scores longer texts."
            )
        if self.head.reads_pooler and not self.encoder.has_pooler:
            raise UserError(f"--model={options.model} needs a pooler, and the encoder has none. Try bert_mean.")
        if self.sequence.label_ids and config.type_vocab_size < 2:
            raise UserError(f"--model={options.model} needs two segments, and the encoder has one. Try bert_mean.")


def _module(options: ModelOptions) -> ModuleType:
    return importlib.import_module(f"core_tf.models.{options.model}")
