"""`--label_words`: starts each label from what the encoder makes of its name and its description."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf
from scipy.special import expit, logit
from scipy.stats import rankdata

from core_tf.compute.devices import Compute
from core_tf.data.labels.texts import LabelText, as_within_a_text
from core_tf.inference.batches import FILLER, MICRO_BATCH_SPEC, MicroBatch, on_micro_batches
from core_tf.models.heads.bert_peak import BertPeak
from core_tf.models.network import Network
from core_tf.models.shortlist.head import BertShortlist
from core_tf.training.fit.feed import Tokenized
from core_tf.training.fit.transfer import EarlierRun, set_label_tokens

_MOST_ROWS, _READ_TOKENS = 2000, 64  # On which the names' reliability is measured.
_MISSED_SHARE = 0.3  # Of a label's rows, those that even a good name does not single out.
_STEEPNESS = 5  # The others rank as the best of so many random rows does.
_ROUNDS = 50


class LabelStart:
    """Holds each label's vector, and the training rows' cosine similarity to it by the encoder as it starts.

    The labels that an `earlier` run trained keep their weights.
    """

    def __init__(
        self,
        network: Network,
        words: Mapping[str, LabelText],
        train: Tokenized,
        earlier: EarlierRun | None,
        compute: Compute,
    ) -> None:
        self._network, self._compute = network, compute
        self._trained = set(earlier.trained_labels(network) if earlier else ())
        self._words = [words[label] for label in network.labels]
        shape = len(network.labels), network.encoder.config.hidden_size
        traced = tf.function(self._on_replicas, autograph=False)
        self._forward = traced.get_concrete_function(MICRO_BATCH_SPEC, tf.TensorSpec([None, shape[1]]))
        self._vectors = np.zeros(shape, np.float32)
        by_kind = [self._encode("mean", self._pieces(texts), shape[1]) for texts in zip(*self._words)]
        self._vectors = _unit(np.sum([_centred(vectors) for vectors in by_kind], axis=0))
        # With a shortlist, most labels have too few rows to judge a name by, and its blend learns whom to trust.
        judging = 0 if network.kind.shortlists else len(train.ids)
        self._sample = np.arange(judging)[:: judging // _MOST_ROWS + 1]
        self._truth = train.targets[self._sample].truth
        self._similarity = self._encode("similarity", [train.ids[row][:_READ_TOKENS] for row in self._sample], shape[0])
        if isinstance(network.head, BertPeak) and earlier and self._trained and not earlier.options.label_words:
            lengths = self._encode("length", train.take(self._sample).ids, 1)
            network.head.scale_labels(sorted(self._trained), float(np.median(lengths)))

    def apply(self, left_out: Sequence[int] = ()) -> dict[str, LabelText]:
        """Starts the labels whose words resemble their training rows, but for those `left_out`. Gives those words."""
        network, rows, spelled = self._network, ~np.isin(self._sample, left_out), np.flatnonzero(self._vectors.any(1))
        kept = spelled[reliable_names(self._truth[rows][:, spelled], self._similarity[rows][:, spelled])].tolist()
        new = [label for label in kept if label not in self._trained]
        if network.encoder.label_ids:
            texts = [" ".join(self._words[label]) for label in new]
            set_label_tokens(network.encoder, dict(zip(new, map(self._token_vector, self._pieces(texts)))))
        if isinstance(network.head, (BertPeak, BertShortlist)):
            network.head.start_labels(new, self._vectors[new])
        return {network.labels[label]: self._words[label] for label in kept}

    def _token_vector(self, ids: np.ndarray) -> np.ndarray:
        """Gives the mean direction of the word pieces' vectors, at their mean length."""
        pieces = tf.gather(self._network.encoder.word_table, ids).numpy()
        return _unit(pieces.mean(axis=0)) * np.linalg.norm(pieces, axis=1).mean()

    def _pieces(self, texts: Sequence[str]) -> list[np.ndarray]:
        network = self._network
        ids, _ = network.tokenizer.encode(as_within_a_text(texts), keep=network.encoded_tokens)
        return [row[row != network.encoder.vocabulary.unk_id] for row in ids]

    def _encode(self, output: str, ids: Sequence[np.ndarray], width: int) -> np.ndarray:
        """Gives one output of `_summaries` for each text, `[texts, width]`; zeros for an empty one."""
        results, network = np.zeros((len(ids), width), np.float32), self._network
        filled = [row for row in range(len(ids)) if len(ids[row])]
        vectors = tf.constant(self._vectors if output == "similarity" else self._vectors[:1], tf.float32)

        def run(batch: MicroBatch) -> tuple[np.ndarray, np.ndarray]:
            real = batch.rows != FILLER
            return batch.rows[real], self._forward(batch, vectors)[output].numpy()[real]

        for rows, values in on_micro_batches(run, ids, filled, network.sequence, self._compute, network.rows_at_once):
            results[rows] = values
        return results

    def _on_replicas(self, batch: MicroBatch, vectors: tf.Tensor) -> dict[str, tf.Tensor]:
        parts = self._compute.on_own_rows(self._summaries, batch, vectors, compiled=bool(self._compute.xla))
        return {name: self._compute.gather_rows(part) for name, part in parts.items()}

    def _summaries(self, batch: MicroBatch, vectors: tf.Tensor) -> dict[str, tf.Tensor]:
        """Computes each text's `mean` state but for its length, its states' mean `length`, and its `similarity`.

        That is its best token's cosine with each vector.
        """
        network = self._network
        first_label = tf.zeros_like(batch.lengths) if network.one_label_at_a_time else None
        encoded = network.encode(network.sequence.join(batch.text_ids, batch.lengths, first_label), training=False)
        states, mask = tf.cast(encoded.states, tf.float32), encoded.sequence.text_mask[:, :, None]
        cosines = tf.matmul(tf.math.l2_normalize(states, axis=-1), vectors, transpose_b=True)
        lengths = tf.norm(states, axis=-1, keepdims=True) * mask
        return {
            "mean": tf.reduce_sum(states * mask, axis=1),
            "length": tf.reduce_sum(lengths, axis=1) / tf.maximum(tf.reduce_sum(mask, axis=1), 1),
            "similarity": tf.reduce_max(cosines + 2 * mask - 2, axis=1),
        }


def _centred(vectors: np.ndarray) -> np.ndarray:
    """Takes away what the labels share, such as the frame of a sentence. Among very few, that is only in part."""
    vectors, present = _unit(vectors), vectors.any(axis=1, keepdims=True)
    return _unit(vectors - vectors.sum(axis=0) / (present.sum() + 1)) * present


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


def reliable_names(truth: np.ndarray, similarity: np.ndarray) -> np.ndarray:
    """Marks the labels whose names help, `[labels]`, from each row's cosine `similarity` to each, `[rows, labels]`.

    Under a reliable name a label's own rows rank high among all rows; under a code name they rank anywhere. The labels
    together show how common reliable names are, which decides for one that has few rows. One with none is always kept.
    """
    has_rows = truth.any(axis=0)
    if not has_rows.any():
        return ~has_rows
    ranks = (rankdata(similarity, axis=0) - 0.5) / len(truth)
    odds = _MISSED_SHARE + (1 - _MISSED_SHARE) * _STEEPNESS * ranks ** (_STEEPNESS - 1)
    # A frequent label's rows cannot all be at the top, so only a share of their evidence counts.
    evidence = (np.log(odds) * truth).sum(axis=0) * (1 - truth.mean(axis=0))
    share = 0.5
    for _ in range(_ROUNDS):
        share = (expit(evidence + logit(share))[has_rows].sum() + 1) / (has_rows.sum() + 2)
    return (evidence + logit(share) > 0) | ~has_rows
