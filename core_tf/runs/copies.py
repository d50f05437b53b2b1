"""Copies of a run that hold one given model, whatever the run has published since."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from core_tf.files import PARTIAL_SUFFIX
from core_tf.runs.folder import RunFolder
from core_tf.runs.published import PublishedModel


class ScratchRun(RunFolder):
    """A run folder that is removed along with this object."""

    def __init__(self) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="core-tf-")
        super().__init__(Path(self._scratch.name))

    @classmethod
    def from_bytes(cls, files: Mapping[str, bytes]) -> ScratchRun:
        """Undoes `to_bytes`."""
        run = cls()
        for name, content in files.items():
            (run.path / name).parent.mkdir(parents=True, exist_ok=True)
            (run.path / name).write_bytes(content)
        return run

    def to_bytes(self) -> dict[str, bytes]:
        """Gives the content of each file, by its path within the run."""
        files = (path for path in self.path.rglob("*") if path.is_file())
        return {str(path.relative_to(self.path)): path.read_bytes() for path in files}


def copy_run(
    run: RunFolder, model: PublishedModel, weights: Mapping[str, Any], copy: RunFolder, with_checkpoints: bool
) -> None:
    """Copies the run's files into `copy`, with `model` and its `weights` as what is published there."""
    left_out = [f".*{PARTIAL_SUFFIX}", *([] if with_checkpoints else [run.checkpoints.name, run.candidate.name])]
    shutil.copytree(run.path, copy.path, ignore=shutil.ignore_patterns(*left_out), dirs_exist_ok=True)
    if copy.published() != model:
        copy.publish(model, weights)
