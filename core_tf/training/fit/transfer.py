"""`--init_from`: start from an earlier run's weights, with labels matched by name or by the label map."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from core_tf.data.labels.inheritance import new_renames
from core_tf.data.labels.label_set import LabelMap
from core_tf.encoders.encoder import Encoder
from core_tf.encoders.weights import ADDED_ROWS, WORD_TABLE
from core_tf.models import MODELS
from core_tf.models.network import Network
from core_tf.models.options import ModelOptions
from core_tf.runs import tensors
from core_tf.runs.folder import RunFolder

log = logging.getLogger(__name__)
_SHAPING = ("attention", "window", "filters", "hidden_size", "recurrent_layers", "global_embedding")


class EarlierRun:
    """The model that a run has published, opened once and checked, so that a later one cannot mix with it."""

    def __init__(self, path: Path, label_map: LabelMap | None = None) -> None:
        self.run = RunFolder.trained(path)
        self.options = self.run.settings.model
        self.model, weights = self.run.open_model()
        self._weights, self._renames = weights.verified(), new_renames(self.run.labels, label_map or {})

    def transfer_encoder(self, network: Network) -> None:
        """Gives `network` this run's encoder, in which each label that stays keeps its token's vector."""
        frozen = tensors.read_values(self.run.frozen_weights) if self.options.freeze_word_table else {}
        label_tokens = len(self.model.labels) if MODELS[self.options.model].label_tokens else 0
        take_weights(network.encoder, {**self._weights, **frozen}, label_tokens, self._kept_labels(network))

    def transfer_head(self, network: Network) -> None:
        """Gives `network` this run's head, if it has the same kind. A new label's weights keep their fresh start."""
        kept = self._kept_labels(network)
        if self._has_same_head(network):
            for name in (network.weights.keys() - network.encoder.weights.keys()) & self._weights.keys():
                value, axes = network.weights[name].numpy(), network.head.label_axes(name)
                taken = self._weights[name]
                for axis in axes:
                    taken = _merged(taken, axis, kept.values())
                value[_cells(value.shape, axes, list(kept))] = taken
                network.weights[name].assign(value)
        else:
            log.warning(
                "%s has another head (another --model, or other sizes): only its encoder is taken.", self.run.path
            )
        renamed = [self._renames[name] for name in self.model.labels if name in self._renames]
        log.info(
            "Starting from %s: %d labels kept, %d new, %d renamed or merged, %d dropped.",
            *(self.run.path, len(kept), len(network.labels) - len(kept)),
            *(len(renamed) - renamed.count(None), renamed.count(None)),
        )

    def trained_labels(self, network: Network) -> list[int]:
        """Lists the labels of `network` whose weights in the head come from this run."""
        return list(self._kept_labels(network)) if self._has_same_head(network) else []

    def _kept_labels(self, network: Network) -> dict[int, list[int]]:
        """Maps the index of each label that carries on to its index in this run; or, if it is merged, to several."""
        parts: dict[str | None, list[int]] = {}
        for index, name in enumerate(self.model.labels):
            parts.setdefault(self._renames.get(name, name), []).append(index)
        return {index: parts[name] for index, name in enumerate(network.labels) if name in parts}

    def _has_same_head(self, network: Network) -> bool:
        """Compares what shapes the head's weights. `--label_words` only adds one, so it may be switched on."""
        options = network.head.options
        return _head(self.options) == _head(options) and self.options.label_words <= options.label_words


def _head(options: ModelOptions) -> tuple[object, ...]:
    stage = MODELS[options.model].first_stage  # A second stage has the weights of its first.
    return (stage.model if stage else options.model, *(getattr(options, name) for name in _SHAPING))


def _merged(values: np.ndarray, axis: int, parts: Iterable[list[int]]) -> np.ndarray:
    """Gives each label, along a label axis, the mean of the earlier labels that it is made of."""
    by_label = np.moveaxis(values, axis, 0)
    means = np.array([by_label[own].mean(axis=0) for own in parts]).reshape(-1, *by_label.shape[1:])
    return np.moveaxis(means, 0, axis)


def _cells(shape: tuple[int, ...], label_axes: tuple[int, ...], labels: list[int]) -> tuple[np.ndarray, ...]:
    """An index that takes `labels` along the label axes, and everything along the others."""
    return np.ix_(*(labels if axis - len(shape) in label_axes else range(size) for axis, size in enumerate(shape)))


def take_weights(
    encoder: Encoder, stored: Mapping[str, np.ndarray], earlier_label_tokens: int, kept: Mapping[int, list[int]]
) -> None:
    """Assigns the `stored` weights, frozen ones too, of a run that had this encoder and that many label tokens.

    `kept` maps a label's index to those of its parts. It takes their tokens' vectors along. A new label never
    inherits the vector of an old one.
    """
    for name, variable in encoder.weights.items():
        if name not in (WORD_TABLE, ADDED_ROWS):
            variable.assign(stored[name])
    encoder.word_table.assign(stored[WORD_TABLE])
    if not encoder.label_ids:
        return

    table, unused = encoder.word_table.numpy(), encoder.vocabulary.unused_ids()
    added = stored.get(ADDED_ROWS, table[:0])
    lent = earlier_label_tokens - len(added)
    earlier_vectors = np.concatenate([table[unused[:lent]], added])
    fresh = iter([*table[unused[lent:]], *encoder.random_rows(len(encoder.label_ids))])
    kept = kept if earlier_label_tokens else {}
    count = len(encoder.label_ids)
    set_label_tokens(
        encoder,
        {label: earlier_vectors[kept[label]].mean(axis=0) if label in kept else next(fresh) for label in range(count)},
    )


def set_label_tokens(encoder: Encoder, vectors: Mapping[int, np.ndarray]) -> None:
    """Gives the token of each label, by the label's index, its vector."""
    size = encoder.config.vocab_size
    for variable, first in ((encoder.word_table, 0), (encoder.weights.get(ADDED_ROWS), size)):
        rows = {encoder.label_ids[label] - first: vector for label, vector in vectors.items()}
        rows = {row: vector for row, vector in rows.items() if variable is not None and 0 <= row < variable.shape[0]}
        if variable is not None and rows:
            values = variable.numpy()
            values[list(rows)] = list(rows.values())
            variable.assign(values)
