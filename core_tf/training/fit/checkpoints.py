"""Checkpoints: the weights, the optimiser's moments and the loop's progress, each in one file."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from core_tf.errors import UserError
from core_tf.runs import tensors

log = logging.getLogger(__name__)
_KEPT = 2
_FIRST_LOSS_SCALE = 2.0**12


@dataclass
class Progress:
    """How far a run has come: all that it needs to resume, beside the weights and the moments."""

    step: int = 0
    history: list[dict[str, Any]] = field(default_factory=list)  # Each `Validation`, as JSON.
    loss_sum: float = 0.0  # Since the last validation.
    loss_scale: float = _FIRST_LOSS_SCALE  # Used in float16 only.

    @property
    def validated_step(self) -> int:
        return self.history[-1]["step"] if self.history else 0


class Checkpoints:
    """Saves and restores the state of training. It keeps two files, in case the newer one is damaged."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def save(self, values: Mapping[str, np.ndarray], progress: Mapping[str, Any]) -> None:
        path = self._folder / f"step-{progress['step']:09d}.safetensors"
        tensors.save(path, values, progress)
        # A file past this step is one that `restore` found damaged.
        kept = [other for other in _paths(self._folder) if other <= path][-_KEPT:]
        for other in set(_paths(self._folder)) - set(kept):
            other.unlink()

    def restore(self, variables: Mapping[str, tf.Variable]) -> dict[str, Any] | None:
        """Loads the newest checkpoint that is whole, and returns its progress."""
        for path in reversed(_paths(self._folder)):
            try:
                return tensors.load(path, variables)
            except tensors.DamagedFile:
                log.warning("The checkpoint %s is damaged; going back to the one before.", path)
        if _paths(self._folder):
            raise UserError(f"No checkpoint in {self._folder} is whole. Delete that folder to start again.")
        return None


class Writer:
    """Does writes in order, if asked `in_background`, so that a GPU trains on. After one that fails, it does none."""

    def __init__(self, in_background: bool) -> None:
        self._in_background, self._pool = in_background, ThreadPoolExecutor(1)
        self._last: Future[None] = self._pool.submit(lambda: None)

    def do(self, write: Callable[..., None], *arguments: Any) -> None:
        def after(earlier: Future[None]) -> None:
            earlier.result()
            write(*arguments)

        self._last = self._pool.submit(after, self._last)
        if not self._in_background:
            self.wait()

    def wait(self) -> None:
        """Waits for all writes, and raises the error of any."""
        self._last.result()

    def check(self) -> None:
        """Raises the error of a write that has failed, and waits for none."""
        if self._last.done():
            self.wait()

    def close(self) -> None:
        self._pool.shutdown()
        self.wait()


def _paths(folder: Path) -> list[Path]:
    return sorted(folder.glob("step-*.safetensors"))
