"""Hands weights to an encoder: an earlier run's, whose labels may differ, or the vectors of its label tokens."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from core_tf.encoders.encoder import Encoder
from core_tf.encoders.weights import ADDED_ROWS, WORD_TABLE


def take_weights(
    encoder: Encoder, stored: Mapping[str, np.ndarray], earlier_label_tokens: int, kept: Mapping[int, int]
) -> None:
    """Assigns the `stored` weights, frozen ones too, of a run that had this encoder and that many label tokens.

    `kept` maps a label's index to the one that it had. Such a label takes its token's vector along. A new label never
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
        encoder, {label: earlier_vectors[kept[label]] if label in kept else next(fresh) for label in range(count)}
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
