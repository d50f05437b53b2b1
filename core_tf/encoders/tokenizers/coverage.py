"""Notices texts in a script that a vocabulary does not cover. They get scores like any other, which mean nothing."""

from __future__ import annotations

import logging
import math
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from core_tf.encoders.tokenizers.tokenizer import Tokenizer

log = logging.getLogger(__name__)
_SAMPLED_TEXTS = 200
_SAMPLED_CHARACTERS = 500
_EAST_ASIAN_TOKENS = 2000  # English BERT has about 700, and a vocabulary made for those scripts has many thousands.


class Coverage:
    """Finds the texts whose letters mostly end up in unknown tokens, or alone in tokens of one character.

    `whole_words` is for a vocabulary of the training texts' own words. That shatters nothing, and misses many words
    in any language, so there a text must be almost wholly unknown.
    """

    def __init__(self, tokenizer: Tokenizer, whole_words: bool) -> None:
        self._tokenizer, self._whole_words = tokenizer, whole_words
        self._checked = 0
        self._unreadable = 0
        self._has_warned = False

    def warn_once(self, texts: Sequence[str]) -> None:
        """Checks a sample of `texts`, and warns if a tenth of all that were checked so far are unreadable.

        It takes three such texts, or half of fewer than six.
        """
        if self._has_warned or not len(texts):
            return
        sample = texts[:: math.ceil(len(texts) / _SAMPLED_TEXTS)]
        unreadable = self.unreadable(sample)
        self._checked += len(sample)
        self._unreadable += len(unreadable)
        if unreadable and self._unreadable >= max(self._checked / 10, min(3, self._checked / 2)):
            self._has_warned = True
            log.warning(
                "%d of %d texts that were checked, such as one in %s script, are mostly unknown tokens or single "
                "characters to this model, so their scores mean little. Train with --recipe=multilingual, or with an "
                "--encoder made for their language.",
                self._unreadable,
                self._checked,
                _script(unreadable[0]),
            )

    def unreadable(self, texts: Sequence[str]) -> list[str]:
        """The starts of those `texts` that the vocabulary does not cover."""
        # Code, paths and hashes fall into single characters under any vocabulary, so ASCII always counts as read.
        starts = [start for text in texts if not (start := text[:_SAMPLED_CHARACTERS]).isascii()]
        rows, _ = self._tokenizer.encode(starts, keep=4 * _SAMPLED_CHARACTERS)
        least_share = 0.1 if self._whole_words else 0.5
        return [
            start
            for start, ids in zip(starts, rows)
            if sum(map(self._letters_read, ids)) < least_share * _letters(start)
        ]

    def _letters_read(self, token_id: int) -> int:
        vocabulary = self._tokenizer.vocabulary
        piece = vocabulary.spellings[token_id].lstrip("#▁")
        if token_id == vocabulary.unk_id or (len(piece) == 1 and not self._reads_alone(piece)):
            return 0
        return _letters(piece)

    def _reads_alone(self, character: str) -> bool:
        """Whether a token of this one character is as the vocabulary's makers meant it."""
        return character.isascii() or self._whole_words or (_is_east_asian(character) and self._knows_east_asian)

    @cached_property
    def _knows_east_asian(self) -> bool:
        tokens = self._tokenizer.vocabulary.spellings
        return sum(_is_east_asian(token[0]) for token in tokens if token) >= _EAST_ASIAN_TOKENS


def _script(text: str) -> str:
    """Names the script of most of a text's letters. The text itself must stay out of a server's log."""
    names = Counter(unicodedata.name(letter, "unnamed").split()[0] for letter in text if letter.isalpha())
    return names.most_common(1)[0][0].title().replace("Cjk", "CJK")


def _letters(text: str) -> int:
    return sum(map(str.isalpha, text))


def _is_east_asian(character: str) -> bool:
    """Whether it is a Chinese character, a kana or a Hangul syllable, each of which can be a word."""
    return character.isalpha() and unicodedata.east_asian_width(character) == "W"
