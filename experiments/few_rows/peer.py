"""SetFit and frozen vectors on one task, which is JSON on standard input. It runs in the benchmark's environment.

SetFit trains for the given processor time at each rate. The rate, the head and the rule are then chosen on the
validation rows, which core-tf never sees, and that is not counted as time.
"""

from __future__ import annotations

import itertools
import json
import sys
import tempfile
import time
from typing import Any, NamedTuple

import numpy as np
from setfit import SetFitModel, Trainer, TrainingArguments
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.multiclass import OneVsRestClassifier

from experiments.peer_rule import best_rule

_PROBE_STEPS = 10
_RATES = (1.25e-6, 5e-6, 2e-5, 8e-5)  # SetFit's default is 2e-5.
_NAME_WEIGHTS = (0, 3, 10, 30, 100)
_LABELS_PER_TEXT = np.linspace(0.2, 3, 57)  # A threshold is tried where it gives each of these, on average.
Split = dict[str, Any]


class Graded(NamedTuple):
    val_micro_f1: float
    test_micro_f1: float
    test_macro_f1: float


def main() -> None:
    task = json.load(sys.stdin)
    texts = {split: [row["text"] for row in task[split]] for split in ("train", "val", "test", "names")}
    truth = {
        split: np.array([[label in row["labels"] for label in task["labels"]] for row in task[split]], int)
        for split in texts
    }

    def fine_tuned(rate: float, steps: int) -> tuple[Any, float]:
        """Runs SetFit's contrastive phase, and gives the model and the processor seconds that it took."""
        model = SetFitModel.from_pretrained(task["encoder"], multi_target_strategy="one-vs-rest")
        with tempfile.TemporaryDirectory() as scratch:
            quiet = {"save_strategy": "no", "report_to": "none", "show_progress_bar": False}
            arguments = TrainingArguments(scratch, max_steps=steps, body_learning_rate=rate, **quiet)
            trainer, started = Trainer(model=model, args=arguments), time.process_time()
            trainer.train_embeddings(texts["train"], truth["train"].tolist())
        return model, time.process_time() - started

    steps = max(round(task["seconds"] / fine_tuned(_RATES[0], _PROBE_STEPS)[1] * _PROBE_STEPS), 1)
    by_rate, seconds = {}, {}
    for rate in _RATES:
        model, seconds[rate] = fine_tuned(rate, steps)
        by_rate[rate] = _graded(model, texts, truth)
    rate = max(by_rate, key=lambda each: by_rate[each].val_micro_f1)
    frozen = _graded(SetFitModel.from_pretrained(task["encoder"]), texts, truth)
    figures = {
        "SetFit's micro-F1": by_rate[rate].test_micro_f1,
        "Its macro-F1": by_rate[rate].test_macro_f1,
        "Its minutes": seconds[rate] / 60,
        "Its rate, in millionths": rate * 1e6,
        "Frozen vectors' micro-F1": frozen.test_micro_f1,
        "Frozen vectors' macro-F1": frozen.test_macro_f1,
    }
    print(json.dumps(figures))


def _graded(model: Any, texts: Split, truth: Split) -> Graded:
    """Grades the best head and rule. A logit is a logistic regression's, plus a weighted cosine with the name."""
    vectors = {split: model.model_body.encode(texts[split], normalize_embeddings=True) for split in texts}
    cosines = {split: vectors[split] @ vectors["names"].T @ truth["names"] for split in ("val", "test")}

    def logits(head: Any, weight: float, split: str) -> np.ndarray:
        return head.decision_function(vectors[split]) + weight * cosines[split]

    candidates = []
    for c, balance in itertools.product((1, 10, 100, 1000), (None, "balanced")):
        head = OneVsRestClassifier(LogisticRegression(C=c, class_weight=balance, max_iter=500))
        head.fit(vectors["train"], truth["train"])
        for weight in _NAME_WEIGHTS:
            val = logits(head, weight, "val")
            thresholds = np.quantile(val, 1 - _LABELS_PER_TEXT / val.shape[1])
            candidates.append((*best_rule(val, truth["val"], thresholds), head, weight))
    on_val, rule, head, weight = max(candidates, key=lambda candidate: candidate[0])
    given = rule.given(logits(head, weight, "test"))
    return Graded(on_val, *(f1_score(truth["test"], given, average=of, zero_division=0) for of in ("micro", "macro")))


if __name__ == "__main__":
    main()
