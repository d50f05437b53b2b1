"""A run folder, and what it holds. docs/reference/runs.md describes the format."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from core_tf.data.examples import Example
from core_tf.data.labels.label_set import LabelSet
from core_tf.data.labels.structure import Structure
from core_tf.data.labels.texts import LabelText
from core_tf.data.reading.options import Schema
from core_tf.encoders.tokenizers.kinds import load_tokenizer
from core_tf.encoders.tokenizers.tokenizer import Tokenizer
from core_tf.errors import UserError
from core_tf.files import NO_LOCKS, as_record, read_json, remove_abandoned, write_json, written_whole
from core_tf.runs import migrate, tensors
from core_tf.runs.layout import RunLayout
from core_tf.runs.objective import TuningObjective
from core_tf.runs.published import NOTES_KEY, PublishedModel, StoredModel
from core_tf.runs.settings import Settings
from core_tf.runs.trained_rows import TrainedRows
from core_tf.runs.validation import OutOfFold, Validation

if TYPE_CHECKING:
    from core_tf.encoders.encoder import Encoder

_LONG_LIST = 100


@dataclass(frozen=True)
class Manifest:
    """What `run.json` holds: how the run was started, and the shape of its network."""

    settings: dict[str, Any]
    labels: list[str]
    label_counts: list[int]
    label_map: dict[str, str | None]
    reading: Schema
    data: dict[str, dict[str, Any]]  # Rows and a hash, for each split.
    encoder: dict[str, Any]  # From `Encoder.describe`.
    packages: dict[str, str]
    inherited_aim: TuningObjective | None = None  # That of the run of `--init_from`.
    label_words: dict[str, LabelText] = field(default_factory=dict)  # The names and descriptions that it trains on.
    is_few: bool = False  # Its rows were few, by `--few_rows`.
    unjudged_counts: dict[str, int] = field(default_factory=dict)
    sources: dict[str, str] = field(default_factory=dict)  # Where each setting that is not a default came from.
    structure: Structure = Structure()
    inherited_labels: dict[str, int] = field(default_factory=dict)
    dates: dict[str, str] = field(default_factory=dict)  # When it `started`, and its `first_row` and `last_row`.
    lifetimes: dict[str, str] = field(default_factory=dict)  # Of the labels that are new, or have ended.
    carries_on: bool = True  # From its last fold's fit. If not, its own fit had all rows from the start.


class RunFolder(RunLayout):
    """Reads and writes a run. Only `publish` changes what it answers."""

    @classmethod
    def trained(cls, path: Path) -> RunFolder:
        """Opens a run that has weights to predict with."""
        run = cls(path)
        if run.manifest and not run.best_weights.exists():
            raise UserError(f"{path} has no trained weights yet. Run `core-tf train` until its first validation.")
        return run

    @cached_property
    def manifest(self) -> Manifest:
        if not self._manifest.is_file():
            raise UserError(f"{self.path} is not a run folder: it has no run.json. `core-tf train` makes one.")
        try:
            return as_record(Manifest, migrate.manifest(read_json(self._manifest), self.path))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise UserError(f"{self._manifest} is not a run's manifest ({error}). Check --run_dir.") from error

    @property
    def has_progress(self) -> bool:
        saved = self.best_weights.exists() or any(self.checkpoints.glob("step-*"))
        return saved and self._manifest.exists()

    @property
    def has_checkpoint(self) -> bool:
        return self.has_progress and any(self.checkpoints.glob("step-*"))

    def read_history(self) -> list[dict[str, Any]]:
        """Reads one record for each validation."""
        return read_json(self.history) if self.history.exists() else []

    @property
    def settings(self) -> Settings:
        return Settings.from_values(self.manifest.settings)

    @property
    def untagged(self) -> str | None:
        """What the user said of rows whose labels are blank, which holds for later files too."""
        return self.manifest.settings["untagged"]

    @property
    def labels(self) -> LabelSet:
        manifest = self.manifest
        descriptions = {label: text.description for label, text in manifest.label_words.items()}
        counts = dict(zip(manifest.labels, manifest.label_counts))
        structure, inherited = manifest.structure, manifest.inherited_labels
        return LabelSet(counts, manifest.unjudged_counts, descriptions, manifest.label_map, structure, inherited)

    def open_model(self, path: Path | None = None) -> StoredModel:
        """Opens the published model, or the one in `path`."""
        weights = tensors.TensorFile(path or self.best_weights)
        notes = migrate.model_notes(weights.notes, self.path)
        if NOTES_KEY not in weights.notes and NOTES_KEY in tensors.read_notes(weights.path):
            return self.open_model(path)  # A model was published meanwhile, so an older one's other files may be gone.
        return StoredModel(PublishedModel.from_notes(notes), weights)

    def published(self) -> PublishedModel | None:
        return self.open_model().model if self.best_weights.exists() else None

    def publish(self, model: PublishedModel, weights: Mapping[str, Any]) -> None:
        """Puts a model in the published one's place, by one rename. The caller must have `claimed` the folder."""
        self.store_manifest(self.manifest)  # First, so that a release that only knows an older format refuses the rest.
        model.write(self.best_weights, weights)
        migrate.remove_old_files(self.path)

    def tokenizer(self) -> Tokenizer:
        tokenizer = load_tokenizer(self.path, self.manifest.encoder["tokenizer"])
        return dataclasses.replace(tokenizer, reads_html=self.settings.model.html)

    def trained_rows(self) -> TrainedRows:
        return TrainedRows.read(self.trained_rows_file)

    def trim_checkpoints(self, keep_newest: bool) -> None:
        for path in sorted(self.checkpoints.glob("step-*.safetensors"))[: -1 if keep_newest else None]:
            path.unlink()

    def held_out(self, split: str) -> list[Example]:
        """Reads the `val`, `test` or `folds` rows; none if the run has no such rows."""
        if split not in self.manifest.data:
            return []
        rows: list[Example] = []
        with (self._held_out / f"{split}.jsonl").open(encoding="utf-8") as lines:
            for row in map(json.loads, lines):
                own = rows[row["unjudged_as"]].unjudged if "unjudged_as" in row else tuple(row.get("unjudged", ()))
                rows.append(Example(row["id"], row["text"], tuple(row["labels"]), unjudged=own, date=row.get("date")))
        return rows

    def held_out_file(self, name: str) -> Path:
        return self._held_out / Path(name).name

    def out_of_fold(self, validation: Validation) -> tuple[list[Example], OutOfFold]:
        """Reads the rows that a model's cross-validation left out, with their scores."""
        if not validation.out_of_fold:
            raise UserError(f"{self.path} has no rows that it did not train on. Give labelled rows with --data.")
        scores, rows = OutOfFold.read(self.held_out_file(validation.out_of_fold.file)), self.held_out("folds")
        return [rows[row] for row in scores.rows], scores

    def store_manifest(self, manifest: Manifest) -> None:
        write_json(self._manifest, {"format_version": migrate.FORMAT_VERSION, **dataclasses.asdict(manifest)})
        self.manifest = manifest

    def store_inputs(self, encoder: Encoder, held_out: dict[str, Sequence[Example]]) -> None:
        encoder.save(self.path)
        if encoder.frozen_weights:
            tensors.save(self.frozen_weights, encoder.frozen_weights, {})
        for split, examples in held_out.items():
            with written_whole(self._held_out / f"{split}.jsonl") as partial, partial.open("w") as file:
                first: dict[int, int] = {}  # A long list of unjudged labels is written once.
                for line, example in enumerate(examples):
                    row: dict[str, Any] = {"id": example.id, "text": example.text, "labels": example.labels}
                    row |= {name: value for name in ("unjudged", "date") if (value := getattr(example, name))}
                    if len(example.unjudged) > _LONG_LIST and first.setdefault(id(example.unjudged), line) < line:
                        row["unjudged_as"] = first[id(row.pop("unjudged"))]
                    print(json.dumps(row), file=file)

    def check_is_ours(self) -> None:
        """Refuses a folder in which training would overwrite another program's files."""
        foreign = [] if self._manifest.exists() else [path for path in self.own_paths() if path.exists()]
        if foreign:
            raise UserError(f"{foreign[0]} exists, but {self.path} is not a run. Give another --run_dir.")
        if self._manifest.exists():
            self.manifest  # noqa: B018  A run.json that is not ours, or is newer, must not be overwritten.

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Holds the folder for the one process that may change it. The lock dies with the process."""
        self.check_is_ours()
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(timeout=0)
        except Timeout as error:
            raise UserError(f"Another process is training or tuning in {self.path}. Wait until it ends.") from error
        except OSError as error:
            if error.errno not in NO_LOCKS:
                raise
            raise UserError(
                f"The file system of {self.path} has no locks, so two processes could spoil each other's work there. "
                "Give a --run_dir on another disk."
            ) from error
        try:
            for folder in (self.path, self.checkpoints, self._held_out):
                remove_abandoned(folder)
            yield
        finally:
            lock.release()
