"""The blend of a shortlist: words and names add their candidates to the encoder's, and a small network ranks all.

`training.finish.shortlist` fits the weights, which are plain arrays. A run and both exports use this one graph.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from core_tf.models.head import Tensors
from core_tf.models.shortlist import terms
from core_tf.models.shortlist.head import BertShortlist
from core_tf.models.words.blend import PREFIX, blend_variables, occurrences

_NEVER = -1e4  # The logit of a candidate that an earlier source has proposed already.


class _TextTerms(NamedTuple):
    """The stem and the pair that end at each token, `[batch, 2 × tokens]`. Only a term's first place has a weight."""

    terms: tf.Tensor
    weights: tf.Tensor  # As `Terms.weigh` gives them.
    lead: tf.Tensor  # 1 at the start of the text, and falling.


class ShortlistBlend:
    """Holds the words' SVMs and the labels' names, each as an inverted index, and the network that combines them."""

    def __init__(self, weights: Mapping[str, np.ndarray]) -> None:
        self.weights = blend_variables(weights)
        self.arrays = own = {name.removeprefix(PREFIX): variable for name, variable in self.weights.items()}
        self._label_count, self._first_pair = own["svm_bias"].shape[0], int(weights[PREFIX + "stems"].max()) + 1
        self._buckets = own["idf"].shape[0] - self._first_pair

    def rerank(self, head: BertShortlist, read: Tensors, text_ids: tf.Tensor, lengths: tf.Tensor) -> Tensors:
        """Gives the best `shortlist` of all the sources' `candidates`, and its `logits`.

        Fitting reads the candidates' `features`, and `is_new`, which marks the first of equal candidates.
        """
        sources = self._sources(text_ids, lengths)
        candidates = tf.concat(self._proposals(read, sources), axis=1)
        features = self._features(head, read, sources, candidates)
        is_new = occurrences(candidates)[1]
        outputs = {"candidates": candidates, "features": features, "is_new": is_new}
        if "hidden_kernel" in self.arrays:
            logits, best = tf.math.top_k(tf.where(is_new, self._combine(features), _NEVER), read["shortlist"].shape[1])
            outputs.update(logits=logits, shortlist=tf.gather(candidates, best, batch_dims=1))
        return outputs

    def judge(
        self, head: BertShortlist, read: Tensors, text_ids: tf.Tensor, lengths: tf.Tensor, labels: tf.Tensor
    ) -> Tensors:
        """Gives the `logits` of `labels`, and marks the sources that `found` each, `[batch, count, sources]`."""
        sources = self._sources(text_ids, lengths)
        found = [tf.reduce_any(labels[:, :, None] == own[:, None], axis=2) for own in self._proposals(read, sources)]
        # A source fills its places even with labels of which it sees nothing.
        found[1] &= tf.gather(sources["margins"] - self.arrays["svm_bias"], labels, batch_dims=1) > 0
        found[2] &= tf.gather(sources["named"], labels, batch_dims=1) > 0
        return {"logits": self._combine(self._features(head, read, sources, labels)), "found": tf.stack(found, axis=2)}

    def _sources(self, text_ids: tf.Tensor, lengths: tf.Tensor) -> Tensors:
        """Scores all labels, `[batch, labels]`: the SVMs' `margins`, and the share of each name that is `named`."""
        text = self._terms(text_ids, lengths)
        tf_idf = tf.math.l2_normalize(text.weights * tf.gather(self.arrays["idf"], text.terms), axis=1)
        present = tf.sign(text.weights)
        (margins,) = self._products("svm", text.terms, [tf_idf])
        named, named_early = self._products("name", text.terms, [present, present * text.lead])
        return {
            "margins": margins + self.arrays["svm_bias"],
            "named": named,
            "named_early": named_early,
            "size": tf.math.log(1 + tf.reduce_sum(present, axis=1, keepdims=True)),
        }

    def _proposals(self, read: Tensors, sources: Tensors) -> list[tf.Tensor]:
        """Gives the candidates of the encoder, the words and the names, each `[batch, shortlist]`."""
        whole = tf.square(tf.square(sources["named"]))
        named = whole * (0.3 + sources["named_early"]) * self.arrays["name_trust"]
        size = read["shortlist"].shape[1]
        return [read["shortlist"], *(tf.math.top_k(values, size).indices for values in (sources["margins"], named))]

    def _features(self, head: BertShortlist, read: Tensors, sources: Tensors, labels: tf.Tensor) -> tf.Tensor:
        """Gathers what the combiner knows of `labels`: `[batch, count, features]`. None depends on the other labels."""
        pooled = head.pool(read, labels)
        margins, named, named_early = (
            tf.gather(sources[name], labels, batch_dims=1) for name in ("margins", "named", "named_early")
        )
        by_pair = [
            *(pooled["pooled"] - read["total"], pooled["mean"], pooled["peak"]),
            *(margins, margins - tf.reduce_max(sources["margins"], axis=1, keepdims=True)),
            *(named, named_early, tf.square(tf.square(named))),
            sources["size"] + tf.zeros_like(margins),
        ]
        return tf.concat([tf.stack(by_pair, axis=2), tf.gather(self.arrays["label_facts"], labels)], axis=2)

    def _combine(self, features: tf.Tensor) -> tf.Tensor:
        weights = self.arrays
        hidden = tf.tanh(tf.matmul(features, weights["hidden_kernel"]) + weights["hidden_bias"])
        return tf.reduce_sum(hidden * weights["output_kernel"], axis=2) + weights["output_bias"]

    def _terms(self, text_ids: tf.Tensor, lengths: tf.Tensor) -> _TextTerms:
        mask = tf.sequence_mask(lengths, tf.shape(text_ids)[1], tf.int64)
        # The place at the end keeps an empty text from making empty tensors.
        stems = tf.pad(tf.gather(self.arrays["stems"], text_ids) * mask, [[0, 0], [2, 1]])
        own, before = stems[:, 2:], tf.where(stems[:, 1:-1] == terms.NO_STEM, stems[:, :-2], stems[:, 1:-1])
        pairs = self._first_pair + (before * terms.PAIR_FACTOR + own) % self._buckets
        pairs *= tf.cast((own > terms.NO_STEM) & (before > terms.NO_STEM), tf.int64)
        lead = tf.exp(-tf.cast(tf.range(tf.shape(own)[1]), tf.float32) / terms.LEAD_TOKENS)[None]

        def weights(ids: tf.Tensor) -> tf.Tensor:
            counts, is_first = occurrences(ids)
            counted = tf.cast(is_first & (ids > terms.NO_STEM), tf.float32)
            return (1 + tf.math.log(counts)) * (1 + terms.LEAD_WEIGHT * lead) * counted

        both = tf.concat([weights(own), weights(pairs)], axis=1)
        return _TextTerms(tf.concat([own, pairs], axis=1), both, tf.concat([lead, lead], axis=1))

    def _products(self, index: str, text_terms: tf.Tensor, values: list[tf.Tensor]) -> list[tf.Tensor]:
        """Multiplies each of `values`, `[batch, terms]`, by a sparse `[all terms, labels]`. Gives `[batch, labels]`.

        The matrix is stored by rows, and only those of the terms that have a first value are read.
        """
        offsets, labels, weights = (self.arrays[f"{index}_{part}"] for part in ("offsets", "labels", "weights"))
        batch, width = tf.shape(text_terms)[0], tf.shape(text_terms)[1]
        flat = tf.reshape(text_terms, [-1])
        starts = tf.cast(tf.gather(offsets, flat), tf.int32)
        sizes = tf.cast(tf.gather(offsets, flat + 1), tf.int32) - starts
        sizes *= tf.cast(tf.reshape(values[0], [-1]) > 0, tf.int32)
        # Lays the terms' rows end to end, and finds the term that owns each entry.
        ends, total = tf.cumsum(sizes), tf.reduce_sum(sizes)
        ended = tf.math.unsorted_segment_sum(tf.ones_like(ends, tf.float32), ends, total + 1)
        owners = tf.cumsum(tf.cast(ended, tf.int32))[:-1]
        entries = tf.range(total) + tf.gather(starts + sizes - ends, owners)
        first_cells = tf.range(batch * width) // width * self._label_count
        cells = tf.gather(first_cells, owners) + tf.cast(tf.gather(labels, entries), tf.int32)
        entry_weights = tf.gather(weights, entries)

        def product(own: tf.Tensor) -> tf.Tensor:
            shares = entry_weights * tf.gather(tf.reshape(own, [-1]), owners)
            sums = tf.math.unsorted_segment_sum(shares, cells, batch * self._label_count)
            return tf.reshape(sums, [-1, self._label_count])

        return [product(own) for own in values]
