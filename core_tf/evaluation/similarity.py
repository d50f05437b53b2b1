"""How alike texts are in their words and in their characters, which needs no knowledge of the language."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

MOST_TEXTS = 3000  # Memory grows with the square of this.
_CHARACTERS = 3000
_COMMON_SHARE = 0.03


def text_similarity(texts: Sequence[str]) -> np.ndarray:
    """Gives the mean of two cosines of TF-IDF, `[texts, texts]`: of words and their pairs, and of 2 to 5 characters.

    At least one text must not be blank.
    """
    starts = [text[:_CHARACTERS] for text in texts]
    words = TfidfVectorizer(token_pattern=r"\w+|[^\w\s]", ngram_range=(1, 2), sublinear_tf=True, dtype=np.float32)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True, dtype=np.float32)
    features = sparse.hstack([words.fit_transform(starts), characters.fit_transform(starts)], "csc")
    # A sparse product is slow on the features that many texts share.
    is_common = features.getnnz(axis=0) > _COMMON_SHARE * len(texts)
    common, rare = features[:, is_common].toarray(), features[:, ~is_common].tocsr()
    return (common @ common.T + (rare @ rare.T).toarray()) / 2
