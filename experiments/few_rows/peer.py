"""SetFit on one task, which it reads as JSON from standard input. It runs in the benchmark's environment.

It trains for the given processor time. Its head and its rule are then chosen on the validation rows, which
core-tf never sees, and that is not counted as time.
"""

from __future__ import annotations

import itertools
import json
import sys
import tempfile
import time
from typing import Any

import numpy as np
from setfit import SetFitModel, Trainer, TrainingArguments
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier

_PROBE_STEPS = 10
_THRESHOLDS = np.linspace(0.05, 0.95, 19)


def main() -> None:
    task = json.load(sys.stdin)
    texts = {split: [row["text"] for row in task[split]] for split in ("train", "val", "test")}
    truth = {
        split: np.array([[label in row["labels"] for label in task["labels"]] for row in task[split]], int)
        for split in texts
    }
    probe_seconds = _fine_tune(task["encoder"], texts["train"], truth["train"], _PROBE_STEPS)[1]
    steps = max(round(task["seconds"] / probe_seconds * _PROBE_STEPS), 1)
    model, seconds = _fine_tune(task["encoder"], texts["train"], truth["train"], steps)
    vectors = {split: model.encode(texts[split]) for split in texts}

    candidates = []
    for c, weights in itertools.product((1, 10, 100, 1000), (None, "balanced")):
        head = OneVsRestClassifier(LogisticRegression(C=c, class_weight=weights, max_iter=500))
        scores = head.fit(vectors["train"], truth["train"]).predict_proba(vectors["val"])
        for rule in itertools.product(_THRESHOLDS, (False, True)):
            candidates.append((f1_score(truth["val"].ravel(), _decide(scores, *rule).ravel()), head, rule))
    _, head, rule = max(candidates, key=lambda candidate: candidate[0])
    predicted = _decide(head.predict_proba(vectors["test"]), *rule)
    micro, macro = (f1_score(truth["test"], predicted, average=kind, zero_division=0) for kind in ("micro", "macro"))
    print(json.dumps({"SetFit's micro-F1": micro, "Its macro-F1": macro, "Its minutes": seconds / 60}))


def _fine_tune(encoder: str, texts: list[str], truth: np.ndarray, steps: int) -> tuple[Any, float]:
    """Runs SetFit's contrastive phase, and gives the model and the processor seconds that it took."""
    model = SetFitModel.from_pretrained(encoder, multi_target_strategy="one-vs-rest")
    with tempfile.TemporaryDirectory() as scratch:
        arguments = TrainingArguments(
            scratch, max_steps=steps, save_strategy="no", report_to="none", show_progress_bar=False
        )
        trainer, started = Trainer(model=model, args=arguments), time.process_time()
        trainer.train_embeddings(texts, truth.tolist())
    return model, time.process_time() - started


def _decide(scores: np.ndarray, threshold: float, at_least_one: bool) -> np.ndarray:
    return (scores >= threshold) | (at_least_one & (scores == scores.max(axis=1, keepdims=True)))


if __name__ == "__main__":
    main()
