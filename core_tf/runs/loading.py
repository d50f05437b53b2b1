from __future__ import annotations

from core_tf.compute.devices import Compute
from core_tf.encoders.loading import rebuild
from core_tf.errors import UserError
from core_tf.models.network import Network, build_network
from core_tf.models.word_scores import WordScores
from core_tf.runs import tensors
from core_tf.runs.folder import RunFolder


def load_network(run: RunFolder, compute: Compute) -> Network:
    """The run's best model."""
    if run.hub_folder and compute.precision != "float32":
        raise UserError("This run keeps a Hub graph, which is float32. Leave out --precision.")
    with compute.building():
        encoder = rebuild(run.encoder_config, run.vocabulary(), run.hub_folder)
        network = build_network(encoder, run.manifest.labels, run.settings.model)
        if "blend" in run.best_record():
            network.words = WordScores(encoder.config.vocab_size, len(network.labels))
    tensors.load(run.best_weights, network.stored_weights)
    return network
