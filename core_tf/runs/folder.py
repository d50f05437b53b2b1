"""A run folder: where each thing is kept. docs/run-folder.md describes the format."""

from __future__ import annotations

import dataclasses
import json
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from core_tf.data.examples import Example
from core_tf.data.options import ResolvedReading
from core_tf.encoders.saved import ENCODER_FILES, with_current_encoder_entry
from core_tf.errors import UserError
from core_tf.evaluation.decision import Decision
from core_tf.files import PARTIAL_SUFFIX, read_json, remove, write_json, written_whole
from core_tf.runs import tensors
from core_tf.runs.settings import Settings

if TYPE_CHECKING:
    from core_tf.encoders.encoder import Encoder

log = logging.getLogger(__name__)
FORMAT_VERSION = 2


@dataclass(frozen=True)
class Manifest:
    """`run.json`."""

    settings: dict[str, Any]
    labels: list[str]
    label_counts: list[int]
    label_map: dict[str, str | None]
    reading: dict[str, Any]  # How the training file was read: a `ResolvedReading`.
    data: dict[str, dict[str, Any]]  # Rows and a hash, for each split.
    encoder: dict[str, Any]  # From `Encoder.describe`.
    packages: dict[str, str]


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.best_weights = path / "best.safetensors"
        self.frozen_weights = path / "frozen.safetensors"
        self.checkpoints = path / "checkpoints"
        self.history = path / "history.json"
        self.tensorboard = path / "tensorboard"
        self.thresholds = path / "thresholds.json"
        self._manifest = path / "run.json"
        self._held_out = path / "held_out"

    @classmethod
    def trained(cls, path: Path) -> RunFolder:
        """A run that has weights to predict with."""
        run = cls(path)
        if run.manifest and not run.best_weights.exists():
            raise UserError(f"{path} has no trained weights yet. Run `core-tf train` until its first validation.")
        return run

    @cached_property
    def manifest(self) -> Manifest:
        if not self._manifest.is_file():
            raise UserError(f"{self.path} is not a run folder: it has no run.json. `core-tf train` makes one.")
        values = read_json(self._manifest)
        try:
            version = values.pop("format_version")
            if version > FORMAT_VERSION:
                raise UserError(
                    f"{self.path} has run format version {version}, and this core-tf reads up to version "
                    f"{FORMAT_VERSION}. Upgrade core-tf."
                )
            return Manifest(**(with_current_encoder_entry(values) if version == 1 else values))
        except (AttributeError, KeyError, TypeError) as error:
            raise UserError(f"{self._manifest} is not a run's manifest ({error}). Check --run_dir.") from error

    @property
    def has_progress(self) -> bool:
        saved = self.best_weights.exists() or any(self.checkpoints.glob("step-*"))
        return saved and self._manifest.exists()

    @property
    def has_checkpoint(self) -> bool:
        return self.has_progress and any(self.checkpoints.glob("step-*"))

    def read_history(self) -> list[dict[str, Any]]:
        """One record for each validation."""
        return read_json(self.history) if self.history.exists() else []

    @property
    def settings(self) -> Settings:
        return Settings.from_values(self.manifest.settings)

    @property
    def reading(self) -> ResolvedReading:
        return ResolvedReading.from_values(self.manifest.reading)

    def best_record(self) -> dict[str, Any]:
        """The validation at which the best weights were kept."""
        return tensors.read_notes(self.best_weights)

    @property
    def has_current_thresholds(self) -> bool:
        step = self.best_record()["step"]
        return self.thresholds.exists() and read_json(self.thresholds).get("weights_step", step) == step

    def decision(self) -> Decision:
        """The stored thresholds, else the rule by which the best weights were validated."""
        labels, best = self.manifest.labels, self.best_record()
        if not self.has_current_thresholds:
            if self.thresholds.exists():
                log.warning("The stored thresholds were fitted to earlier weights, so they no longer apply.")
            return Decision.shared(best["threshold"], len(labels), best["min_labels"], best.get("by_decoder", False))
        stored = read_json(self.thresholds)
        try:
            return Decision(tuple(float(stored["thresholds"][name]) for name in labels), int(stored["min_labels"]))
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"{self.thresholds} is incomplete ({error!r}). Run `core-tf tune` again.") from error

    def store_decision(self, decision: Decision, fitted: dict[str, Any]) -> None:
        stored = {
            "thresholds": dict(zip(self.manifest.labels, decision.thresholds)),
            "min_labels": decision.min_labels,
            "weights_step": self.best_record()["step"],
            "fitted": fitted,
        }
        write_json(self.thresholds, stored)

    def held_out(self, split: str) -> list[Example]:
        """The `val` or `test` rows; none if the run held out no such rows."""
        if split not in self.manifest.data:
            return []
        with (self._held_out / f"{split}.jsonl").open(encoding="utf-8") as lines:
            return [Example(row["id"], row["text"], tuple(row["labels"])) for row in map(json.loads, lines)]

    def store_manifest(self, manifest: Manifest) -> None:
        write_json(self._manifest, {"format_version": FORMAT_VERSION, **dataclasses.asdict(manifest)})
        self.manifest = manifest

    def store_inputs(self, encoder: Encoder, held_out: dict[str, Sequence[Example]]) -> None:
        encoder.save(self.path)
        if encoder.frozen_weights:
            tensors.save(self.frozen_weights, encoder.frozen_weights, {})
        for split, examples in held_out.items():
            with written_whole(self._held_out / f"{split}.jsonl") as partial, partial.open("w") as file:
                for example in examples:
                    print(json.dumps({"id": example.id, "text": example.text, "labels": example.labels}), file=file)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Holds the folder for one training process. The lock dies with the process."""
        own = [self.best_weights, self.frozen_weights, self.checkpoints, self.history, self.thresholds]
        own += [self.path / name for name in ENCODER_FILES]
        foreign = [] if self._manifest.exists() else [path for path in (*own, self._held_out) if path.exists()]
        if foreign:
            raise UserError(f"{foreign[0]} exists, but {self.path} is not a run. Give another --run_dir.")
        if self._manifest.exists():
            self.manifest  # noqa: B018  A run.json that is not ours, or is newer, must not be overwritten.
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(timeout=0)
        except Timeout as error:
            raise UserError(f"Another process is training in {self.path}. Wait, or give another --run_dir.") from error
        try:
            for folder in (self.path, self.checkpoints, self._held_out):
                for leftover in folder.glob(f".*{PARTIAL_SUFFIX}"):
                    remove(leftover)
            yield
        finally:
            lock.release()
