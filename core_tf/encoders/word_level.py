"""The encoder of the models without BERT: a vocabulary of whole words, and a table of their vectors."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from core_tf import limits
from core_tf.data.reading.word_vectors import read_word_vectors
from core_tf.encoders.bert.architecture import BertConfig
from core_tf.encoders.encoder import Encoder, symbolic_inputs
from core_tf.encoders.options import EncoderOptions
from core_tf.encoders.tokenizers.kinds import WordRules, count_words, wordpiece
from core_tf.encoders.tokenizers.tokenizer import Tokenizer
from core_tf.encoders.tokenizers.vocabulary import Vocabulary
from core_tf.nn.backend import keras

log = logging.getLogger(__name__)
_SPECIAL_TOKENS = ("[PAD]", "[UNK]", "[CLS]", "[SEP]")
_RULES = WordRules(lower_case=True, strip_accents=False)


class WordEncoder(keras.layers.Layer):
    """BERT's interface on a BERT of no layers. An SVM reads the ids alone, and its table has no columns."""

    def __init__(self, config: BertConfig) -> None:
        super().__init__(name="word_embeddings", dtype=tf.float32)
        self.table_shape = [config.vocab_size, config.hidden_size]

    def build(self, input_shape: object) -> None:
        start = keras.initializers.RandomUniform(-0.25, 0.25)
        self.table = self.add_weight("embeddings", self.table_shape, initializer=start)

    def call(self, inputs: dict[str, tf.Tensor], training: bool = False) -> dict[str, tf.Tensor]:
        vectors = tf.gather(self.table, inputs["input_word_ids"])
        return {"sequence_output": vectors, "pooled_output": vectors[:, 0]}


def build_word_encoder(config: BertConfig, tokenizer: Tokenizer) -> Encoder:
    """An encoder of that shape, with random vectors."""
    layer = WordEncoder(config)
    layer(symbolic_inputs())
    return Encoder(layer, tokenizer, config)


def new_word_encoder(
    texts: Sequence[str], descriptions: Sequence[str], options: EncoderOptions, with_vectors: bool = True
) -> Encoder:
    """Makes an encoder of the most frequent words in `texts`, and of all those of the labels' `descriptions`.

    WordPiece on a vocabulary without `##` pieces looks up whole words, so the tokenizer is BERT's.
    """
    frequent = [word for word, _ in count_words(texts, _RULES).most_common(options.vocabulary_size)]
    tokens = tuple(dict.fromkeys([*_SPECIAL_TOKENS, *frequent, *count_words(descriptions, _RULES)]))
    vocabulary = Vocabulary(tokens)
    known = read_word_vectors(Path(options.word_vectors), vocabulary.ids) if options.word_vectors else {}
    width = len(next(iter(known.values()))) if known else options.embedding_size
    if not with_vectors:
        width = 0
    elif known:
        log.info(
            "%d of %d words start from the %d-wide vectors given; the rest at random.", len(known), len(tokens), width
        )
    else:
        log.warning("The word vectors start at random. --word_vectors takes a GloVe or word2vec text file.")
    config = BertConfig(
        len(tokens), width, 0, limits.WORDS_IN_A_SEQUENCE, num_heads=0, intermediate_size=0, type_vocab_size=1
    )
    encoder = build_word_encoder(config, wordpiece(vocabulary, _RULES))
    if known:
        table = encoder.layer.table.numpy()
        table[[vocabulary.ids[word] for word in known]] = np.stack(list(known.values()))
        encoder.layer.table.assign(table)
    return encoder
