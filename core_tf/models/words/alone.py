"""A run's word model by itself, to show what the network adds. It needs neither TensorFlow nor scikit-learn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from core_tf.answers.decision import Decision
from core_tf.data.examples import Example
from core_tf.encoders.tokenizers.tokenizer import Tokenizer
from core_tf.evaluation.selection import highest
from core_tf.models.shortlist.terms import Terms

LOGITS_PER_MARGIN = 5.0  # Any factor would do, since the threshold is fitted.
_ROWS_AT_ONCE, _KEPT_LABELS = 256, 64


class WordModel(NamedTuple):
    """Holds the SVMs of `--blend_words`. Those of a shortlist are among the model's own weights, under `words/`."""

    arrays: Mapping[str, np.ndarray]

    @property
    def rule(self) -> Decision:
        return Decision(tuple(self.arrays["thresholds"].tolist()), int(self.arrays["min_labels"][0]))

    def out_of_fold(self) -> dict[str, np.ndarray]:
        return {"logits": self.arrays["out_of_fold"] * LOGITS_PER_MARGIN}

    def outputs(self, tokenizer: Tokenizer, examples: Sequence[Example]) -> dict[str, np.ndarray]:
        """Gives `logits`, and a `shortlist` if the model has one, as a network does."""
        own = self.arrays
        ids, _ = tokenizer.encode([row.text for row in examples], keep=int(own["read_tokens"][0]))
        if "kernel" in own:
            features = word_counts(ids, len(own["idf"]))
            features.data = 1 + np.log(features.data)
            margins = unit_rows(features, own["idf"])[:, own["used"]] @ own["kernel"] + own["bias"]
            return {"logits": margins * LOGITS_PER_MARGIN}
        idf, bias = own["words/idf"], own["words/svm_bias"]
        features = unit_rows(Terms(own["words/stems"], len(idf)).weigh(ids), idf)
        index = tuple(own[f"words/svm_{part}"] for part in ("weights", "labels", "offsets"))
        kernel, parts = sparse.csr_matrix(index, (len(idf), len(bias))), []
        for start in range(0, len(ids), _ROWS_AT_ONCE):
            margins = (features[start : start + _ROWS_AT_ONCE] @ kernel).toarray() + bias
            labels = np.nonzero(highest(margins, _KEPT_LABELS))[1].reshape(len(margins), -1)
            parts.append((np.take_along_axis(margins, labels, axis=1) * LOGITS_PER_MARGIN, labels))
        return dict(zip(("logits", "shortlist"), map(np.concatenate, zip(*parts))))


def word_counts(texts: Sequence[np.ndarray], vocabulary_size: int) -> sparse.csr_matrix:
    """Counts each token id in each text, `[texts, vocabulary]`."""
    ends = np.cumsum([0, *map(len, texts)])
    counts = sparse.csr_matrix((np.ones(ends[-1]), np.concatenate(texts), ends), shape=(len(texts), vocabulary_size))
    counts.sum_duplicates()
    return counts


def unit_rows(features: sparse.csr_matrix, idf: np.ndarray) -> sparse.csr_matrix:
    weighted = features @ sparse.diags(idf)
    return sparse.diags(np.maximum(weighted.power(2).sum(axis=1).A1, 1e-12) ** -0.5) @ weighted
