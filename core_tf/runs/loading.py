"""Builds the network of a stored model."""

from __future__ import annotations

from core_tf.compute.devices import Compute
from core_tf.encoders.encoder import Encoder
from core_tf.encoders.loading import load_saved_encoder
from core_tf.errors import UserError
from core_tf.models.network import Network, build_network
from core_tf.runs import tensors
from core_tf.runs.folder import RunFolder
from core_tf.runs.published import StoredModel


def load_network(run: RunFolder, stored: StoredModel, compute: Compute) -> Network:
    """Builds the run's network on the devices of `compute`, with the `stored` weights."""
    with compute.building():
        encoder = load_encoder(run)
        if encoder.hub_folder and compute.precision != "float32":
            raise UserError("This run keeps a Hub graph, which is float32. Leave out --precision.")
        network = build_network(encoder, stored.model.labels, run.settings.model)
        if stored.model.validation.blend:
            network.add_blend(stored.weights)
    stored.weights.assign_to(network.stored_weights)
    return network


def load_encoder(run: RunFolder) -> Encoder:
    """Builds the run's encoder, with its frozen weights. The others are to be loaded next."""
    encoder = load_saved_encoder(run.path, run.manifest.encoder, run.settings.model)
    if encoder.frozen_weights:
        tensors.load(run.frozen_weights, encoder.frozen_weights)
    return encoder
