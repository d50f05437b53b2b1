"""The rule of a model that has no rows to learn from: how near to a label's words a text must be to get it.

No fixed cosine will do. Encoders spread their cosines very differently, and among a thousand labels many are near to
any text. So the rule is read from the scores of the labels' own words, and of untagged texts if there are any.
The constants were chosen on four encoders' scores for the bundled tickets and for three validation sets.
"""

from __future__ import annotations

import numpy as np

MOST_TEXTS = 2000
_SHARE_OF_OWN = 0.28  # A text must come this far from a label's usual logit to that of its own words.
_LEAST_SHARE_OF_OWN = 0.18  # From zero. Among very few labels, the usual logit is far below that.
_OTHERS_PER_WORDS = 1.25  # The most other labels that a label's words may get, on average.
_SHARE_OF_BEST, _LABELS_PER_TEXT = 0.5, 2.5  # The same two limits, for untagged texts.


def least_logits(of_words: np.ndarray, owners: np.ndarray, of_texts: np.ndarray) -> np.ndarray:
    """Gives the logit that earns each label, `[labels]`.

    `of_words` holds the logits of names and descriptions, `[rows, labels]`, and `owners` the label of each row.
    `of_texts` holds those of untagged texts.
    """
    is_other = owners[:, None] != np.arange(of_words.shape[1])
    usual = (of_words * is_other).sum(axis=0) / np.maximum(is_other.sum(axis=0), 1)
    if len(of_texts):
        usual = (usual + np.median(of_texts, axis=0)) / 2
        above = of_texts - usual
        margin = max(_SHARE_OF_BEST * np.median(above.max(axis=1)), _nth_highest(above, _LABELS_PER_TEXT * len(above)))
    else:
        above = of_words - usual
        margin = max(
            _SHARE_OF_OWN * above[~is_other].mean(), _nth_highest(above[is_other], _OTHERS_PER_WORDS * len(above))
        )
    return usual + max(margin, _LEAST_SHARE_OF_OWN * of_words[~is_other].mean() - usual.mean())


def _nth_highest(values: np.ndarray, count: float) -> float:
    return float(-np.partition(-values, int(count), axis=None)[int(count)]) if count < values.size else -np.inf
