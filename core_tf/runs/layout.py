"""Where a run folder keeps each thing. The light install imports this, so that no output overwrites a run."""

from __future__ import annotations

from pathlib import Path

from core_tf.encoders.saved import ENCODER_FILES
from core_tf.runs.migrate import RULE_FILE


class RunLayout:
    """The paths of a run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.best_weights = path / "best.safetensors"
        self.frozen_weights = path / "frozen.safetensors"
        self.candidate = path / "candidate.safetensors"
        self.unfinished = path / "unfinished"  # There while the published weights await their finishing.
        self.checkpoints = path / "checkpoints"
        self.history = path / "history.json"
        self.tensorboard = path / "tensorboard"
        self.trained_rows_file = path / "trained_rows.safetensors"
        self.word_model = path / "words.safetensors"
        self.stored_scores = path / "held_out" / "scores.safetensors"
        self._manifest = path / "run.json"
        self._held_out = path / "held_out"

    def own_paths(self) -> list[Path]:
        """Lists the files and folders that belong to the run, whether or not they exist yet."""
        weights = [self.best_weights, self.frozen_weights, self.candidate, self.word_model, self.checkpoints]
        named = [self.path / name for name in (*ENCODER_FILES, RULE_FILE)]
        return [*weights, *named, self.history, self.trained_rows_file, self._held_out]

    def all_paths(self) -> list[Path]:
        """Adds to `own_paths` what a folder may hold before it is a run, and what only some runs have."""
        others = [self.path / name for name in (".lock", "estimator.json", "likelihood")]
        return [*self.own_paths(), self._manifest, self.tensorboard, self.unfinished, *others]
