"""What a system gains over another in the metrics that the paper's claims name, with intervals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

_RESAMPLES = 2_000


def label_gains(
    truth: np.ndarray, first: Sequence[np.ndarray], second: Sequence[np.ndarray], groups: Mapping[str, np.ndarray]
) -> dict[str, tuple[float, float, float]]:
    """Gives `first` less `second` in Hamming loss and in each group's macro-F1, and the ends of its 95% interval.

    A system is its seeds' predictions, `[rows, labels]`, and a group is a mask of labels. As in `paired_bootstrap`,
    each resample draws the same test rows for both systems, and the seeds of each on their own.
    """
    random, rows = np.random.default_rng(0), len(truth)
    # Each row's share in the numerator and the denominator of each label's F1; sparse, for RCV1's 781,265 rows.
    shares = [
        (2 * sparse.csr_matrix((run & truth).T, dtype=float), sparse.csr_matrix(run.T.astype(np.int8) + truth.T))
        for run in (*first, *second)
    ]

    def metrics_of_seeds(weights: np.ndarray) -> list[np.ndarray]:
        """Gives `[seeds, metrics]` for each system, when each row counts as often as its weight."""
        twice_hits, total = (np.stack([run[part] @ weights for run in shares]) for part in (0, 1))
        f1 = twice_hits / np.maximum(total, 1)
        hamming_loss = (total - twice_hits).sum(axis=1) / truth.size
        metrics = np.column_stack([hamming_loss, *(f1[:, members].mean(axis=1) for members in groups.values())])
        return np.split(metrics, [len(first)])

    resampled = []
    for _ in range(_RESAMPLES):
        systems = metrics_of_seeds(np.bincount(random.integers(rows, size=rows), minlength=rows))
        resampled.append(np.subtract(*(random.choice(seeds, len(seeds)).mean(axis=0) for seeds in systems)))
    observed = np.subtract(*(seeds.mean(axis=0) for seeds in metrics_of_seeds(np.ones(rows))))
    low, high = np.percentile(resampled, [2.5, 97.5], axis=0)
    return dict(zip(["Hamming loss", *groups], zip(observed.tolist(), low.tolist(), high.tolist())))
