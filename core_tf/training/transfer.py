"""`--init_from`: start from an earlier run's weights, with labels matched by name."""

from __future__ import annotations

import logging

import numpy as np

from core_tf.encoders.encoder import WORD_EMBEDDINGS
from core_tf.models.network import Network
from core_tf.models.options import ModelOptions
from core_tf.runs import tensors
from core_tf.runs.folder import RunFolder

log = logging.getLogger(__name__)


def transfer_weights(earlier: RunFolder, network: Network, options: ModelOptions) -> None:
    """What belongs to a new label keeps its fresh start."""
    old_labels = {name: index for index, name in enumerate(earlier.manifest.labels)}
    new = [index for index, name in enumerate(network.labels) if name in old_labels]
    old = [old_labels[network.labels[index]] for index in new]
    before = earlier.settings.model
    same_head = _head(before) == _head(options)
    stored = tensors.read_values(earlier.best_weights)
    for name, variable in network.weights.items():
        if not name.startswith("head/"):
            variable.assign(stored[name])
        elif same_head:
            value = variable.numpy()
            axes = network.head.label_axes(name)
            value[_cells(value.shape, axes, new)] = stored[name][_cells(value.shape, axes, old)]
            variable.assign(value)
    if same_head and network.sequence.label_ids:
        table, unused = stored[WORD_EMBEDDINGS].copy(), np.array(network.encoder.vocabulary.unused_ids())
        # The rows trade places, so that a new label never inherits the token of an old one.
        spare = unused[len(old_labels) :].tolist() + np.delete(unused[: len(old_labels)], old).tolist()
        sources = dict(zip(new, unused[old]))
        for index, token in enumerate(network.sequence.label_ids):
            table[token] = stored[WORD_EMBEDDINGS][sources[index] if index in sources else spare.pop(0)]
        network.weights[WORD_EMBEDDINGS].assign(table)
    if not same_head:
        log.warning("%s has another head (another --model, or other sizes): only its encoder is taken.", earlier.path)
    log.info(
        "Starting from %s: %d labels kept, %d new, %d gone.",
        earlier.path,
        len(new),
        len(network.labels) - len(new),
        len(old_labels) - len(new),
    )


def _head(options: ModelOptions) -> tuple[object, ...]:
    """What decides the head's weights. Seq2Set has SGM's."""
    shaping = ("attention", "window", "filters", "hidden_size", "recurrent_layers", "global_embedding")
    return (options.model.replace("seq2set", "sgm"), *(getattr(options, name) for name in shaping))


def _cells(shape: tuple[int, ...], label_axes: tuple[int, ...], labels: list[int]) -> tuple[np.ndarray, ...]:
    return np.ix_(*(labels if axis - len(shape) in label_axes else range(size) for axis, size in enumerate(shape)))
