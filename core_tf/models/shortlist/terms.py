"""Terms: what the words and the names of a shortlist count. A term is a word piece's stem, or two stems in a row.

Terms are made from token ids alone, so they need no knowledge of the language, and a graph can make them too:
`blend.py` does in TensorFlow what `Terms.weigh` does here.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from core_tf.encoders.tokenizers.vocabulary import Vocabulary

NO_STEM = 0  # That of a token which says nothing, such as a hyphen. It is in no term, and a pair reaches over it.
PAIR_FACTOR = 1_000_003  # Hashes two stems into one of the pairs' buckets.
# A term that first occurs at token n counts 1 + LEAD_WEIGHT × exp(-n / LEAD_TOKENS) times, since a title comes first.
LEAD_WEIGHT, LEAD_TOKENS = 2.0, 20.0
_STEM_LETTERS = 7
_MOST_BUCKETS = 2_000_003


class Terms(NamedTuple):
    """Numbers the terms: first the stems, and then the buckets of the pairs."""

    stems: np.ndarray  # `[vocabulary]`: each token's stem.
    total: int

    @classmethod
    def of(cls, vocabulary: Vocabulary, size: int, tokens_in_training: int) -> Terms:
        """Finds the stems of a vocabulary of that `size`, and gives the pairs about a bucket each."""
        spelled = [*map(_stem, vocabulary.spellings), *[""] * (size - len(vocabulary.tokens))]
        spelled[vocabulary.unk_id] = spelled[vocabulary.pad_id] = ""
        numbers = {"": NO_STEM}
        stems = np.array([numbers.setdefault(stem, len(numbers)) for stem in spelled], np.int64)
        return cls(stems, len(numbers) + min(8 * tokens_in_training + 1, _MOST_BUCKETS))

    @property
    def first_pair(self) -> int:
        return int(self.stems.max()) + 1

    def weigh(self, texts: Sequence[np.ndarray]) -> sparse.csr_matrix:
        """Gives each term of each text (1 + log count) × its weight for coming early, `[texts, terms]`."""
        first_pair, all_terms, all_values = self.first_pair, [], []
        for ids in texts:
            stems = np.pad(self.stems[ids], (2, 0))
            own, before = stems[2:], np.where(stems[1:-1] == NO_STEM, stems[:-2], stems[1:-1])
            pairs = first_pair + (before * PAIR_FACTOR + own) % (self.total - first_pair)
            both = np.concatenate([own, pairs * (own != NO_STEM) * (before != NO_STEM)])
            terms, first, counts = np.unique(both, return_index=True, return_counts=True)
            lead = 1 + LEAD_WEIGHT * np.exp(-(first % max(len(ids), 1)) / LEAD_TOKENS)
            values = (1 + np.log(counts)) * lead
            all_terms.append(terms[terms != NO_STEM].astype(np.int32))
            all_values.append(values[terms != NO_STEM].astype(np.float32))
        content = np.concatenate(all_values), np.concatenate(all_terms), np.cumsum([0, *map(len, all_terms)])
        return sparse.csr_matrix(content, (len(texts), self.total))


def _stem(token: str) -> str:
    """Drops a token's mark of a word's start or middle, its case, its accents, a plural's s and a long word's end."""
    plain = unicodedata.normalize("NFKD", token.removeprefix("##").lstrip("▁").casefold())
    plain = "".join(letter for letter in plain if not "\u0300" <= letter <= "\u036f").strip("-_/")
    return (plain.removesuffix("s") if len(plain) > 3 else plain)[:_STEM_LETTERS]
