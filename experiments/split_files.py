"""Three splits as files in one folder."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path

from core_tf.data.examples import Example
from core_tf.errors import UserError
from core_tf.files import text_output

_STEMS = {"train": ("train",), "val": ("val", "dev", "valid"), "test": ("test",)}
_PATTERNS = ("text_{}", "{}.jsonl", "{}.jsonl.gz", "{}.tsv", "{}.csv", "{}.src")


def find_split(folder: Path, split: str) -> Path | None:
    paths = (folder / pattern.format(stem) for pattern in _PATTERNS for stem in _STEMS[split])
    return next((path for path in paths if path.is_file()), None)


def find_split_files(folder: Path) -> dict[str, Path]:
    files = {}
    for split in _STEMS:
        if not (path := find_split(folder, split)):
            raise UserError(
                f"{folder} has no text_{split}, and no {split}.jsonl, .tsv, .csv or .src. "
                "Point DATA_DIR at a folder with training, validation and test splits; see data/README.md."
            )
        files[split] = path
    return files


def write_examples(path: Path, examples: Iterable[Example]) -> None:
    with text_output(path) as file:
        for example in examples:
            print(json.dumps({"id": example.id, "text": example.text, "labels": example.labels}), file=file)
