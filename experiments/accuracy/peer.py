"""The usual way: Transformers' `AutoModelForSequenceClassification` and `Trainer`, on one task and at one rate.

It reads the task as JSON from standard input, and runs in the benchmark's environment. As core-tf does, it keeps the
checkpoint and the rule that score best on validation, batches texts of like length, and uses bfloat16 where the
processor has it. Its head starts from nothing, so it gets the labels' names as rows, a bias at each label's log odds,
and twice core-tf's steps.
"""

from __future__ import annotations

import json
import math
import sys
import tempfile
import time
from typing import Any

import numpy as np
import torch
import transformers

from experiments.peer_rule import Rule, best_rule, micro_f1

_STEPS, _VALIDATIONS, _BATCH_SIZE, _MAX_LENGTH = 1000, 16, 16, 512
_THRESHOLDS = [math.log(share / (1 - share)) for share in np.linspace(0.05, 0.95, 37)]  # Of the logits.


def main() -> None:
    task = json.load(sys.stdin)
    labels = sorted({label for row in task["train"] for label in row["labels"]})
    task["train"] += [{"text": label.replace("_", " "), "labels": [label]} for label in labels]
    transformers.set_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(task["encoder"])
    train, val, test = (
        [
            {
                **tokenizer(row["text"], truncation=True, max_length=_MAX_LENGTH),
                "labels": [float(label in row["labels"]) for label in labels],
            }
            for row in task[split]
        ]
        for split in ("train", "val", "test")
    )
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        task["encoder"], num_labels=len(labels), problem_type="multi_label_classification", dtype=torch.float32
    )
    output_layer = getattr(model.classifier, "out_proj", model.classifier)
    output_layer.bias.data = torch.tensor([row["labels"] for row in train]).mean(dim=0).logit()

    with tempfile.TemporaryDirectory() as scratch:
        arguments = transformers.TrainingArguments(
            scratch,
            learning_rate=task["rate"],
            max_steps=_STEPS,
            train_sampling_strategy="group_by_length",
            per_device_train_batch_size=_BATCH_SIZE,
            per_device_eval_batch_size=32,
            warmup_steps=_STEPS // 10,
            weight_decay=0.01,
            bf16=torch.cpu._is_avx512_bf16_supported(),
            use_cpu=True,
            eval_strategy="steps",
            eval_steps=_STEPS // _VALIDATIONS,
            save_strategy="best",
            save_only_model=True,
            save_total_limit=1,
            load_best_model_at_end=True,
            metric_for_best_model="micro_f1",
            report_to="none",
            disable_tqdm=True,
        )
        trainer = transformers.Trainer(
            model,
            arguments,
            train_dataset=train,
            eval_dataset=val,
            processing_class=tokenizer,
            compute_metrics=lambda output: {"micro_f1": _best_rule(output)[0]},
        )
        trainer.train()
        on_val, rule = _best_rule(trainer.predict(val))
        minutes, output = time.process_time() / 60, trainer.predict(test)
    unknown = sum(label not in labels for row in task["test"] for label in row["labels"])
    on_test = micro_f1(rule.given(output.predictions), output.label_ids, unknown)
    print(json.dumps({"val_micro_f1": on_val, "test_micro_f1": on_test, "processor_minutes": minutes}))


def _best_rule(output: Any) -> tuple[float, Rule]:
    return best_rule(output.predictions, output.label_ids, _THRESHOLDS)


if __name__ == "__main__":
    main()
