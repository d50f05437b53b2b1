"""The network of step 0, and the seed that fixes it."""

from __future__ import annotations

import dataclasses
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import config

from core_tf.compute.devices import Compute
from core_tf.data.labels.targets import Targets, judged_weights
from core_tf.data.labels.texts import describe
from core_tf.encoders.loading import load_pretrained, load_saved_encoder
from core_tf.encoders.word_level import new_word_encoder
from core_tf.errors import UserError
from core_tf.markup import words_of
from core_tf.models.network import Network, build_network
from core_tf.nn.backend import keras
from core_tf.runs.loading import load_encoder
from core_tf.runs.settings import Settings
from core_tf.training.fit.transfer import EarlierRun
from core_tf.training.holdout import Holdout
from core_tf.training.resolve.plan import Plan


@contextmanager
def repeatable(seed: int, deterministic: bool) -> Iterator[None]:
    """Seeds the global generators, from which Keras draws new weights, for the block alone.

    With `deterministic`, the block also uses repeatable kernels only.
    """
    python_state, numpy_state, tensorflow_seed = random.getstate(), np.random.get_state(), context.global_seed()
    switches_kernels = deterministic and not config.is_op_determinism_enabled()
    keras.utils.set_random_seed(seed)
    if switches_kernels:
        config.enable_op_determinism()
    try:
        yield
    finally:
        if switches_kernels:
            config.disable_op_determinism()
        tf.random.set_seed(tensorflow_seed)
        np.random.set_state(numpy_state)
        random.setstate(python_state)


def start_network(plan: Plan, holdout: Holdout, earlier: EarlierRun | None, compute: Compute) -> Network:
    """Builds the network from pretrained weights, or an `earlier` run's. For a checkpoint, it only has the shape."""
    run, examples, labels, options, kind = plan.run, holdout.train, holdout.labels.names, plan.settings.model, plan.kind
    descriptions = []
    if "label_descriptions" in kind.flags and not run.has_checkpoint:
        file = Path(options.label_descriptions) if options.label_descriptions else None
        descriptions = describe(labels, file, holdout.labels.descriptions)
    if kind.is_pretrained and not (run.has_checkpoint or earlier):
        takes_weights = options.tuned_encoder or bool(_flags_beyond_hub_graph(plan.settings, compute))
        encoder = load_pretrained(dataclasses.replace(options, tuned_encoder=takes_weights), compute.building)
    else:
        with compute.building():
            if run.has_checkpoint:
                encoder = load_encoder(run)
            elif earlier:
                encoder = load_saved_encoder(earlier.run.path, earlier.run.manifest.encoder, options)
            else:
                texts = [words_of(example.text) if options.html else example.text for example in examples]
                encoder = new_word_encoder(texts, descriptions, options, kind.has_word_vectors)
    if encoder.hub_folder and (flags := _flags_beyond_hub_graph(plan.settings, compute)):
        raise UserError(
            f"--{flags[0]} cannot reach inside the Hub SavedModel that the weights were trained in, whose graph is "
            "fixed. Leave it out, or train anew with it."
        )
    with compute.building():
        network = build_network(encoder, labels, options)
    positives, judged = Targets.of(examples, labels).counts()
    network.head.loss_weights = judged_weights(judged, len(examples))
    if options.output_bias == "log_odds":
        # Few rows say little of each label's share, and a fold's fit must not know of the rows that it leaves out.
        if plan.is_few:
            positives, judged = positives.sum(), judged.sum()
        network.head.start_bias_at_log_odds(positives, judged)
    if earlier:
        earlier.transfer_encoder(network)
    if descriptions:
        _describe_labels(network, descriptions)
    if earlier:
        earlier.transfer_head(network)
    return network


def _describe_labels(network: Network, descriptions: Sequence[str]) -> None:
    table, unknown = network.encoder.word_table.numpy(), [network.encoder.vocabulary.unk_id]
    words, _ = network.tokenizer.encode(descriptions, keep=network.sequence.max_length)
    network.head.describe_labels(np.stack([table[ids if len(ids) else unknown].mean(axis=0) for ids in words]))


def _flags_beyond_hub_graph(settings: Settings, compute: Compute) -> list[str]:
    """Lists the flags that a Hub BERT can only follow once its weights are in our own blocks."""
    needs = {
        "precision": compute.precision != "float32",
        "deterministic": settings.training.deterministic,
        "freeze_word_table": settings.model.freeze_word_table,
        "encoder_dropout": settings.model.encoder_dropout is not None,
        "attention_dropout": settings.model.attention_dropout is not None,
    }
    return [flag for flag, needed in needs.items() if needed]
