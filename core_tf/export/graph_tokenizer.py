"""A run's tokenizer in TensorFlow Text's ops, with which a SavedModel takes raw text."""

from __future__ import annotations

import base64
import hashlib
import struct
import weakref
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_text as text_ops
from tensorflow.python.eager import context
from tensorflow_text.python.ops.sentencepiece_tokenizer import gen_sentencepiece_tokenizer as kernels

from core_tf import limits
from core_tf.encoders.tokenizers.kinds import LONGEST_WORD, WordRules
from core_tf.encoders.tokenizers.tokenizer import Tokenizer
from core_tf.encoders.tokenizers.vocabulary import Vocabulary
from core_tf.export.graph_markup import words_in_graph
from core_tf.markup import MOST_CHARACTERS

_CHINESE = "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002ceaf\U0002f800-\U0002fa1f"
_SPACES = "\t\n\r \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
_LOCAL_CAPITALS = "İĮÌÍĨ"  # Turkish, Azerbaijani or Lithuanian lowers these in its own way, and I and J too.
_NORMAL, _UNKNOWN, _CONTROL = 1, 2, 3  # SentencePiece's types of a piece. Only normal ones are matched with a text.
_BEST_PIECES_ONLY = {"nbest_size": 0, "alpha": 1.0, "add_bos": False, "add_eos": False, "reverse": False}


class GraphTokenizer(tf.Module):
    """Gives UTF-8 texts the ids that `tokenizer` gives them, `[batch, (pieces)]`."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        super().__init__()
        self._reads_html = tokenizer.reads_html
        self._model = (
            _WordPiece(tokenizer.vocabulary, WordRules(**tokenizer.description["rules"]))
            if tokenizer.description["kind"] == "wordpiece"
            else _SentencePiece(tokenizer.pipeline())
        )

    def __call__(self, texts: tf.Tensor) -> tf.RaggedTensor:
        if self._reads_html:
            whole = tf.strings.unicode_transcode(tf.strings.substr(texts, 0, MOST_CHARACTERS), "UTF-8", "UTF-8")
            may_be_html = tf.reduce_any(tf.strings.regex_full_match(whole, "(?s).*<.*"))
            texts = tf.cond(may_be_html, lambda: words_in_graph(whole), lambda: whole)
        texts = tf.strings.substr(texts, 0, limits.TOKENIZED_BYTES)
        texts = tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8", errors="replace")
        return tf.cast(self._model.ids_by_word(texts).merge_dims(1, 2), tf.int32)


class _WordPiece(tf.Module):
    """Does as reference BERT does. TensorFlow Text's `BertTokenizer` folds case with NFKC, which changes ß, ½ and …."""

    def __init__(self, vocabulary: Vocabulary, rules: WordRules) -> None:
        super().__init__()
        self._rules, self._unknown = rules, vocabulary.special.unk
        ids = np.fromiter(vocabulary.ids.values(), np.int64)
        self._table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(list(vocabulary.ids), ids), -1)
        weakref.finalize(self, _free, self._table.resource_handle).atexit = False
        self._wordpiece = text_ops.WordpieceTokenizer(
            self._table, max_bytes_per_word=4 * LONGEST_WORD, unknown_token=self._unknown
        )

    def ids_by_word(self, texts: tf.Tensor) -> tf.RaggedTensor:
        replace = tf.strings.regex_replace
        texts = replace(texts, r"[\t\n\r]|[^\P{Z} ]", " ")
        texts = replace(texts, r"[\p{Cc}\p{Cf}\p{Co}\x{FFFD}]", "")
        if self._rules.lower_case:
            texts = _lower(texts)
        if self._rules.strip_accents:
            texts = replace(text_ops.normalize_utf8(texts, "NFD"), r"\p{Mn}", "")
        texts = replace(texts, rf"([[:punct:]\p{{P}}{_CHINESE if self._rules.split_chinese else ''}])", r" \1 ")
        words = tf.strings.split(texts)
        too_long = tf.strings.length(words.values, unit="UTF8_CHAR") > LONGEST_WORD
        return self._wordpiece.tokenize(words.with_values(tf.where(too_long, self._unknown, words.values)))


def _lower(texts: tf.Tensor) -> tf.Tensor:
    """Lowers the case alike in every locale.

    With an encoding, `tf.strings.lower` follows the locale of the process that serves the model. So the letters on
    which locales disagree are lowered before it sees them.
    """
    texts = tf.strings.lower(texts)  # ASCII only.
    for capital in _LOCAL_CAPITALS:
        texts = tf.strings.regex_replace(texts, capital, capital.lower())
    return tf.strings.lower(texts, encoding="utf-8")


def _free(table: tf.Tensor) -> None:
    """Destroys a lookup table, which TensorFlow would keep until the process ends."""
    with context.eager_mode():  # The collector may run while a graph is traced.
        tf.raw_ops.DestroyResourceOp(resource=table)


class _SentencePiece(tf.saved_model.experimental.TrackableResource):
    """The unigram model of a `tokenizer.json`. The model's own SentencePiece file has its ids in another order.

    TensorFlow Text's `SentencepieceTokenizer` loses its model when anything sets TensorFlow's random seed, which
    clears the kernel that owns it. This model is named by its content, so it lasts, and a process holds it once.
    """

    def __init__(self, pipeline: dict[str, Any]) -> None:
        super().__init__()
        self._proto = _model_proto(pipeline)
        self.resource_handle  # noqa: B018  Makes the resource now, outside any graph.

    def ids_by_word(self, texts: tf.Tensor) -> tf.RaggedTensor:
        words = tf.strings.split(tf.strings.regex_replace(texts, f"[{_SPACES}]+", " "), " ")
        ids, splits = kernels.sentencepiece_tokenize_op(self.resource_handle, words.values, **_BEST_PIECES_ONLY)
        return words.with_values(tf.RaggedTensor.from_row_splits(ids, splits, validate=False))

    def _create_resource(self) -> tf.Tensor:
        name = f"sentencepiece_{hashlib.sha256(self._proto).hexdigest()}"
        return kernels.sentencepiece_op(model=self._proto, shared_name=name)


def _model_proto(pipeline: dict[str, Any]) -> bytes:
    """Serialises a `ModelProto`. The sentencepiece package's classes need a later protobuf than TensorFlow 2.15's."""
    model, entries = pipeline["model"], []
    for index, (piece, score) in enumerate(model["vocab"]):
        kind = _UNKNOWN if index == model["unk_id"] else _CONTROL if piece.startswith(" ") else _NORMAL
        # 0x15 and 0x18 are the tags of the score, a float in field 2, and of the type, an integer in field 3.
        entries.append(_field(1, _field(1, piece.encode()) + struct.pack("<BfBB", 0x15, score, 0x18, kind)))
    charsmap = "".join(step.get("precompiled_charsmap", "") for step in pipeline["normalizer"]["normalizers"])
    return b"".join(entries) + _field(3, _field(2, base64.b64decode(charsmap)))


def _field(number: int, content: bytes) -> bytes:
    """A length-delimited field: its tag, its length in groups of seven bits, and its content."""
    header, length = [number << 3 | 2], len(content)
    while length >= 0x80:
        header.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*header, length]) + content
