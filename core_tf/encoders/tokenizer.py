from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import tensorflow as tf
import tensorflow_text as text_ops

from core_tf import limits
from core_tf.encoders.vocabulary import Vocabulary
from core_tf.encoders.word_spans import CHINESE_RANGES

_CHINESE = "".join(rf"\x{{{first:X}}}-\x{{{last:X}}}" for first, last in CHINESE_RANGES)
_LONGEST_WORD = 100
_TEXTS_AT_ONCE = 512


class Tokenizer(tf.Module):
    """Reference BERT's tokenizer in TensorFlow ops, so that training and the export share it.

    TensorFlow Text's own `BertTokenizer` folds case with NFKC, which changes `ß`, `½` and `…`.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self._lower_case, self._strip_accents = vocabulary.lower_case, vocabulary.strip_accents
        vocabulary.id_of("[UNK]")
        pieces = tf.lookup.KeyValueTensorInitializer(
            list(vocabulary.ids), np.fromiter(vocabulary.ids.values(), np.int64)
        )
        self._table = tf.lookup.StaticHashTable(pieces, default_value=-1)
        self._wordpiece = text_ops.WordpieceTokenizer(self._table, max_bytes_per_word=4 * _LONGEST_WORD)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def __call__(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Word-piece ids, `[batch, (pieces)]`."""
        words = _split_words(texts, self._lower_case, self._strip_accents)
        return tf.cast(self._wordpiece.tokenize(words).merge_dims(1, 2), tf.int32)

    def encode(self, texts: Sequence[str], keep: int) -> tuple[list[np.ndarray], int]:
        """The first `keep` ids of each text, and the number of texts that had more."""
        rows: list[np.ndarray] = []
        cut = 0
        for ids in map(self, _chunks(texts)):
            whole = np.split(ids.values.numpy(), ids.row_splits.numpy()[1:-1])
            rows += [row[:keep].copy() for row in whole]
            cut += sum(len(row) > keep for row in whole)
        return rows, cut


def count_words(texts: Sequence[str]) -> Counter[str]:
    """In lower case, as the tokenizer splits them."""
    counts: Counter[bytes] = Counter()
    for chunk in _chunks(texts):
        counts.update(_split_words(chunk, lower_case=True, strip_accents=False).values.numpy())
    return Counter({word.decode(): count for word, count in counts.items()})


def _chunks(texts: Sequence[str]) -> Iterator[tf.Tensor]:
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        yield tf.constant([text.encode(errors="ignore") for text in texts[start : start + _TEXTS_AT_ONCE]], tf.string)


def _split_words(texts: tf.Tensor, lower_case: bool, strip_accents: bool) -> tf.RaggedTensor:
    replace = tf.strings.regex_replace
    texts = tf.strings.substr(texts, 0, limits.TOKENIZED_BYTES)
    texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8", errors="replace")
    texts = replace(texts, r"[\t\n\r]|[^\P{Z} ]", " ")
    texts = replace(texts, r"[\p{Cc}\p{Cf}\p{Co}\x{FFFD}]", "")
    if lower_case:
        texts = tf.strings.lower(texts, encoding="utf-8")
    if strip_accents:
        texts = replace(text_ops.normalize_utf8(texts, "NFD"), r"\p{Mn}", "")
    texts = replace(texts, rf"([[:punct:]\p{{P}}{_CHINESE}])", r" \1 ")
    words = tf.strings.split(texts)
    too_long = tf.strings.length(words.values, unit="UTF8_CHAR") > _LONGEST_WORD
    return words.with_values(tf.where(too_long, "[UNK]", words.values))
