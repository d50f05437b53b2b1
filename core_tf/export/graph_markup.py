"""What `markup.words_of` does, in TensorFlow's string ops."""

from __future__ import annotations

import html
import html.entities

import tensorflow as tf

from core_tf import markup

_TAG_END = r"""(?:[^>=]|=\s*"[^"]*"|=\s*'[^']*'|=)*(?:>|$)"""
_REMOVALS = {
    r"(?s)<!--.*?(?:-->|$)": "",
    "(?is)" + "|".join(rf"<{tag}\b.*?(?:</{tag}\s*>|$)" for tag in markup.HIDDEN_TAGS): " ",
    rf"(?i)</?(?:{'|'.join(markup.INLINE_TAGS)})(?:>|[\s/]{_TAG_END})|<[!?][^>]*>": "",
    rf"</?[A-Za-z]{_TAG_END}": " ",
}
# Browsers read these numbers as Windows-1252.
_NUMBERED = [name for code in range(128, 160) for name in (f"#{code};", f"#x{code:x};", f"#x{code:X};")]
_ENTITIES = {f"&{name}": html.unescape(f"&{name}") for name in (*html.entities.html5, *_NUMBERED)}


def words_in_graph(texts: tf.Tensor) -> tf.Tensor:
    """Takes and gives valid UTF-8 texts, `[batch]`."""
    words = tf.strings.regex_replace(texts, "\x00", "")
    for pattern, replacement in _REMOVALS.items():
        words = tf.strings.regex_replace(words, pattern, replacement)
    parts = tf.strings.split(tf.strings.regex_replace(words, r"(&#?\w+;?)", "\x00\\1\x00"), "\x00")
    words = tf.strings.reduce_join(parts.with_values(_unescaped(parts.values)), axis=1)
    return tf.where(tf.strings.regex_full_match(texts, f"(?s).*(?:{markup.IS_HTML}).*"), words, texts)


def _unescaped(parts: tf.Tensor) -> tf.Tensor:
    """Gives each part that is an entity its character."""
    is_number = tf.strings.regex_full_match(parts, r"&#(\d{1,7}|[xX][[:xdigit:]]{1,6});?")
    numbers = tf.strings.lower(tf.where(is_number, parts, "0"))
    bases = tf.where(tf.strings.regex_full_match(numbers, ".*x.*"), 16, 10)
    digits = tf.strings.unicode_decode(tf.strings.regex_replace(numbers, "[&#x;]", ""), "UTF-8")
    values = tf.where(digits.values < ord("a"), digits.values - ord("0"), digits.values - ord("a") + 10)
    rows = digits.value_rowids()
    powers = tf.cast(tf.gather(digits.row_limits(), rows), tf.int32) - tf.range(tf.size(values)) - 1
    codes = tf.math.unsorted_segment_sum(values * tf.gather(bases, rows) ** powers, rows, tf.size(parts))
    numbered = tf.where(is_number, tf.strings.unicode_encode(codes[:, None], "UTF-8"), parts)
    places = tf.unique(tf.concat([list(_ENTITIES), parts], axis=0)).idx[len(_ENTITIES) :]
    named = tf.gather([*_ENTITIES.values(), ""], tf.minimum(places, len(_ENTITIES)))
    return tf.where(places < len(_ENTITIES), named, numbered)
