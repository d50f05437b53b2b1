"""CORE on a shortlist: the encoder reads a text together with that text's own candidates."""

from __future__ import annotations

import tensorflow as tf

from core_tf.data.labels.texts import spelled_out
from core_tf.encoders.encoder import INPUT_NAMES
from core_tf.models.bert_shortlist import ShortlistNetwork
from core_tf.models.head import Encoded, masked_softmax

_SHARPNESS = 10.0  # Of a label's attention, over its cosines with the words.


class Reranker:
    """Scores candidates with a trained shortlist's encoder and head, which go on learning.

    With `label_tokens`, each candidate is also one token of the sequence, made from its name. All of those have one
    position, so their order cannot matter. A candidate's logit then gains two terms that start at zero: one from its
    token's state, and one from the paper's G, the cosines of that state with the words'.
    """

    def __init__(self, network: ShortlistNetwork, label_tokens: bool) -> None:
        self.network, self._has_label_tokens = network, label_tokens
        self.weights = dict(network.weights)
        if label_tokens:
            table = network.encoder.word_table.numpy()
            names, _ = network.tokenizer.encode(list(map(spelled_out, network.labels)), network.encoded_tokens)
            self._tokens = tf.constant([table[ids].sum(axis=0) / max(len(ids), 1) ** 0.5 for ids in names], tf.float32)
            self._readout, self._g_factor = tf.Variable(tf.zeros(table.shape[1])), tf.Variable(0.0)
            self.weights.update(readout=self._readout, g_factor=self._g_factor)

    def __call__(self, text_ids: tf.Tensor, lengths: tf.Tensor, candidates: tf.Tensor, training: bool) -> tf.Tensor:
        """Gives the logits of `candidates`, `[batch, count]`."""
        network, head = self.network, self.network.head
        text = network.sequence.join(text_ids, lengths)
        inputs, length = network.sequence.encoder_inputs(text), tf.shape(text.token_ids)[1]
        if self._has_label_tokens:
            inputs = self._with_label_tokens(inputs, candidates)
        outputs = network.encoder.layer(inputs, training=training)
        states = outputs["sequence_output"]
        read = head.read(Encoded(text, states[:, :length], outputs["pooled_output"]), training)
        logits = head.pool(read, candidates)["pooled"]
        if not self._has_label_tokens:
            return logits
        labels = tf.math.l2_normalize(states[:, length:], axis=-1)
        g = tf.matmul(read["states"], labels, transpose_b=True) * _SHARPNESS
        attended = tf.reduce_sum(g * masked_softmax(g, read["mask"]), axis=1)
        return logits + self._g_factor * attended + _SHARPNESS * tf.linalg.matvec(labels, self._readout)

    def _with_label_tokens(self, inputs: dict[str, tf.Tensor], candidates: tf.Tensor) -> dict[str, tf.Tensor]:
        """Appends the candidates as the second segment. They follow the padding, which attention does not see."""
        encoder, ids = self.network.encoder, inputs["input_word_ids"]
        positions = encoder.weights["position_embedding/embeddings"]
        # The encoder adds each place's own position, so that is taken away here, and position 0 given to all.
        places = tf.shape(ids)[1] + tf.range(tf.shape(candidates)[1])
        labels = tf.gather(self._tokens, candidates) - tf.gather(positions, places) + positions[0]
        return {
            **{name: tf.concat([inputs[name], tf.ones_like(candidates)], axis=1) for name in INPUT_NAMES},
            "input_word_embeddings": tf.concat([tf.gather(encoder.word_table, ids), labels], axis=1),
        }
