"""The tasks, and the encoders that are compared on them."""

from __future__ import annotations

import random
from pathlib import Path
from typing import NamedTuple

from core_tf.data.examples import Example
from core_tf.data.reading.reader import read_examples

_HEAD_RATE, _HEAD_RATE_OF_A_SHORTLIST = 4e-3, 2.4e-3  # About those of `english`. A new head needs them on any encoder.


class Task(NamedTuple):
    files: tuple[str, str, str]  # Training, validation and test.
    rows: int
    validation_rows: int = 1000

    def splits(self, data_dir: Path) -> dict[str, list[Example]]:
        train, val, test = (read_examples(data_dir / name) for name in self.files)
        return {"train": _sample(train, self.rows), "val": _sample(val, self.validation_rows), "test": test}


def _sample(rows: list[Example], most: int) -> list[Example]:
    return rows if len(rows) <= most else random.Random(0).sample(rows, most)


def _files(folder: str) -> tuple[str, str, str]:
    return f"{folder}/train.jsonl", f"{folder}/val.jsonl", f"{folder}/test.jsonl"


TASKS = {
    "banking-150": Task(_files("banking"), 150),
    "banking": Task(_files("banking"), 1244),
    "goemotions": Task(_files("goemotions"), 2500),
    "cooking": Task(_files("cooking"), 2500),
    # Abstracts are long, and validation reads them whole after each epoch.
    "arxiv54": Task(("arxiv54/train.jsonl", "aapd/text_val", "aapd/text_test"), 2500, validation_rows=500),
}
RATE_TASK = "banking-150"  # The cheapest. A search on GoEmotions gave Granite the same rate.


class Candidate(NamedTuple):
    encoder: str
    first_rate: float | None = None  # Where the search starts. Without one, the recipe runs as it is.
    layer_decay: float = 0.95  # Gives the lowest layer about half the top one's rate, as in `english`.
    max_length: int = 512

    def flags(self, rate: float | None) -> list[str]:
        if rate is None:
            return ["--recipe=english"]
        return [
            "--recipe=english",
            f"--encoder={self.encoder}",
            f"--learning_rate={rate:g}",
            f"--head_rate_factor={_HEAD_RATE / rate:g}",
            f"--many_labels_head_rate_factor={_HEAD_RATE_OF_A_SHORTLIST / rate:g}",
            f"--layer_decay={self.layer_decay}",
            f"--max_length={self.max_length}",
            "--min_steps=500",
        ]


CANDIDATES = {
    "english": Candidate("sentence-transformers/all-MiniLM-L6-v2"),
    "granite": Candidate("ibm-granite/granite-embedding-small-english-r2", 1e-4, max_length=4096),
    "mpnet": Candidate("sentence-transformers/all-mpnet-base-v2", 5e-5),
    "roberta": Candidate("FacebookAI/roberta-base", 5e-5),
    "modernbert": Candidate("answerdotai/ModernBERT-base", 5e-5, layer_decay=0.97, max_length=4096),
}
