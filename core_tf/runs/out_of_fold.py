"""Scores for training rows, each from a trial fit that did not see the row."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

import numpy as np

from core_tf.errors import UserError
from core_tf.runs import tensors
from core_tf.runs.settings import TrainingOptions


class OutOfFold(NamedTuple):
    """A model's validation record names the file that goes with it, so the two change by one rename."""

    rows: np.ndarray  # `[scored]`: indexes into the training rows.
    folds: np.ndarray  # `[scored]`: the fold that left each out.
    logits: np.ndarray  # `[scored, labels]`

    @staticmethod
    def file_name(options: TrainingOptions) -> str:
        """Names the scores by the length of training, since a longer one may or may not take a model's place."""
        length = options.epochs, options.min_steps, options.max_epochs, options.max_steps
        return f"scores-{'-'.join(str(value or 0) for value in length)}.safetensors"

    @classmethod
    def read(cls, path: Path) -> OutOfFold:
        if not path.is_file():
            raise UserError(f"{path} is missing. Restore it from a good copy.")
        file = tensors.TensorFile(path)
        return cls(*(file[name] for name in cls._fields))

    def write(self, path: Path) -> None:
        tensors.save(path, self._asdict(), {})
