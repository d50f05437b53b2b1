"""The peer: Omikuji's Bonsai, with three trees, on the TF-IDF of words and their pairs. napkinXC scores it.

It runs in an environment of its own, made from the requirements.txt beside this file:

    python experiments/many_labels/peer.py --train=train.jsonl --test=test.jsonl [--val=val.jsonl]

It trains on all the rows and reads each text whole. With `--val`, its threshold is fitted there.
"""

from __future__ import annotations

import argparse
import gzip
import json
import resource
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import omikuji
from napkinxc import metrics
from sklearn.datasets import dump_svmlight_file
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import MultiLabelBinarizer

Ranking = list[tuple[str, float]]
_RARE = 10


def read(path: Path) -> tuple[list[str], list[list[str]]]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as lines:
        rows = list(map(json.loads, lines))
    return [row["text"] for row in rows], [row["labels"] for row in rows]


def train(features: Any, targets: Any, threads: int) -> omikuji.Model:
    settings = omikuji.Model.default_hyper_param()
    settings.n_trees, settings.cluster_balanced, settings.cluster_k, settings.max_depth = 3, False, 100, 3
    with tempfile.NamedTemporaryFile(suffix=".txt") as file:
        rows = np.flatnonzero(features.getnnz(axis=1) * targets.getnnz(axis=1))  # Its reader refuses an empty one.
        file.write(f"{len(rows)} {features.shape[1]} {targets.shape[1]}\n".encode())
        dump_svmlight_file(features[rows], targets[rows], file, multilabel=True)
        file.flush()
        return omikuji.Model.train_on_data(file.name, settings, n_threads=threads)


def micro_f1(truth: list[list[str]], rankings: list[Ranking], threshold: float) -> float:
    """Scores the labels at or above the threshold, with at least one for each text."""
    chosen = [{name for name, score in ranking if score >= min(threshold, ranking[0][1])} for ranking in rankings]
    hits = sum(len(given.intersection(true)) for given, true in zip(chosen, truth))
    return 2 * hits / sum(map(len, [*chosen, *truth]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "val", "test"):
        parser.add_argument(f"--{name}", type=Path, required=name != "val")
    parser.add_argument("--min_df", type=int, default=2, help="Words and pairs in fewer texts are left out.")
    parser.add_argument("--threads", type=int, default=2)
    flags = parser.parse_args()

    texts, labels = read(flags.train)
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=flags.min_df, sublinear_tf=True, dtype=np.float32)
    names = MultiLabelBinarizer(sparse_output=True)
    targets = names.fit_transform(labels)
    model = train(words.fit_transform(texts), targets, flags.threads)
    result = {"training_cpu_minutes": time.process_time() / 60}

    def ranked(texts: list[str]) -> list[Ranking]:
        rows = (model.predict(list(zip(row.indices, row.data)), top_k=20) for row in words.transform(texts))
        return [[(names.classes_[label], score) for label, score in row] for row in rows]

    texts, truth = read(flags.test)
    rankings = ranked(texts)
    best = [[name for name, _ in ranking[:5]] for ranking in rankings]
    precision = metrics.precision_at_k(truth, best, k=5)
    rare = set(names.classes_[targets.getnnz(axis=0) <= _RARE])
    result.update(
        precision_at_1=precision[0],
        precision_at_5=precision[4],
        recall_at_5=metrics.recall_at_k(truth, best, k=5)[4],
        f1_at_5=metrics.f1_measure(truth, best, average="samples"),
        rare_recall_at_5=float(np.mean([name in top for true, top in zip(truth, best) for name in rare & set(true)])),
    )
    if flags.val:
        val_texts, val_truth = read(flags.val)
        val_rankings = ranked(val_texts)
        threshold = max(np.linspace(0.01, 0.99, 99), key=lambda each: micro_f1(val_truth, val_rankings, each))
        result["micro_f1"] = micro_f1(truth, rankings, threshold)
    print(json.dumps({**result, "peak_gb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6}))


if __name__ == "__main__":
    main()
