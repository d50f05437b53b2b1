"""A shortlist's encoder, head and blend as one network."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from core_tf.encoders.encoder import Encoder
from core_tf.models.head import Tensors, log_odds
from core_tf.models.network import Network
from core_tf.models.options import ModelOptions
from core_tf.models.sequence import JointSequence
from core_tf.models.shortlist.blend import ShortlistBlend
from core_tf.models.shortlist.head import SHORTLIST, BertShortlist

_READ_TOKENS = 512  # By the words and the names, which cost little beside the encoder.


class ShortlistNetwork(Network):
    """Its encoder reads `--max_length` tokens of a text, and its blend reads on to 512."""

    rows_at_once = 64
    head: BertShortlist
    blend: ShortlistBlend | None  # type: ignore[assignment]

    def __init__(self, encoder: Encoder, labels: Sequence[str], options: ModelOptions) -> None:
        super().__init__(encoder, labels, options)
        self.sequence = JointSequence(
            encoder.vocabulary, [], max(options.max_length, _READ_TOKENS), prefix=self.sequence.prefix
        )
        self.shortlist_size = min(SHORTLIST, len(labels))

    def add_blend(self, weights: Mapping[str, np.ndarray]) -> None:
        self.blend = ShortlistBlend(weights)

    def encoder_text(self, text_ids: tf.Tensor, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return text_ids[:, : self.encoded_tokens], tf.minimum(lengths, self.encoded_tokens)

    def blended(self, outputs: Tensors, text_ids: tf.Tensor, lengths: tf.Tensor) -> Tensors:
        return self.blend.rerank(self.head, outputs, text_ids, lengths) if self.blend else outputs

    def tables(self) -> list[tuple[dict[str, Any], str]]:
        arrays = self.blend.arrays if self.blend else {}
        return [(self.head.__dict__, "vectors"), *((arrays, name) for name in arrays)]

    def bias(self) -> np.ndarray:
        """Gives zeros: a logit depends on the other labels' too, so no part of it is fixed."""
        return np.zeros(len(self.labels))

    def judge(self, text_ids: tf.Tensor, lengths: tf.Tensor, labels: tf.Tensor) -> Tensors:
        """Gives the `logits` of each text's own `labels`, on its shortlist or not, and which sources `found` them."""
        outputs = self.outputs(text_ids, lengths)
        if self.blend:
            return self.blend.judge(self.head, outputs, text_ids, lengths, labels)
        found = tf.reduce_any(labels[:, :, None] == outputs["shortlist"][:, None], axis=2, keepdims=True)
        return {
            "logits": log_odds(tf.exp(self.head.pool(outputs, labels)["pooled"] - outputs["total"])),
            "found": found,
        }


HEAD, NETWORK = BertShortlist, ShortlistNetwork
