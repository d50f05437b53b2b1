"""An export's folders: numbered versions, `1/`, `2/` and so on as TF Serving expects, and the files of an ONNX one."""

from __future__ import annotations

import dataclasses
import errno
import hashlib
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from core_tf import limits
from core_tf.answers.calibration import Calibration
from core_tf.answers.constraints import FLAT, Constraints
from core_tf.answers.decision import Decision
from core_tf.data.labels.label_set import LabelSet
from core_tf.data.labels.structure import Structure
from core_tf.data.reading.options import Schema
from core_tf.drift import Reference
from core_tf.errors import UserError
from core_tf.files import as_record, read_json, workspace_for, written_whole

FORMAT_VERSION = 3  # Each version has only added fields. The first had no checksum of its manifest.
FILES = GRAPH_FILE, TOKENIZER_FILE, MANIFEST_FILE = "model.onnx", "tokenizer.json", "tagger.json"
GRAPH_INPUT, GRAPH_OUTPUT = "text_ids", "scores"
GRAPH_SHORTLIST = "shortlist"  # A second output, if the model has a shortlist: the index of each score's label.
_BLANK_CHECKSUM = "0" * 64  # Stands in the manifest's text while its own checksum is taken.


@dataclass(frozen=True)
class ExportedModel:
    """What stands beside the graph and the tokenizer, and with them decides an answer."""

    labels: tuple[str, ...]
    decision: Decision
    windows: int
    max_text_tokens: int  # In one window.
    max_length: int  # The same with the special tokens and the labels'.
    unknown_id: int
    int8: bool
    reading: Schema  # The columns that training read.
    constraints: Constraints = FLAT
    calibration: Calibration | None = None
    reference: Reference | None = None  # For `drift`.
    micro_batch_tokens: int = 256  # With a transformer, more would leave the cache, and gain nothing.
    reads_html: bool = False
    label_map: dict[str, str | None] = dataclasses.field(default_factory=dict)  # These two are for `evaluate`.
    untagged: str | None = None

    def __post_init__(self) -> None:
        rule, count = self.decision, len(self.labels)
        if not count == len(set(self.labels)) == len(rule.thresholds) or any(map(math.isnan, rule.thresholds)):
            raise ValueError("each label needs one name and one threshold")
        if {len(self.constraints.parents), len(self.reference.label_rows if self.reference else ())} - {0, count}:
            raise ValueError("the structure or the reference is of other labels")
        if rule.by_decoder or not 0 <= rule.min_labels <= (count if rule.max_labels is None else rule.max_labels):
            raise ValueError("the decision rule is impossible")
        if not (1 <= self.windows <= limits.WINDOWS and 0 < self.max_text_tokens < self.max_length):
            raise ValueError("the windows are out of range")

    @property
    def label_set(self) -> LabelSet:
        """What turns a file's labels into the model's."""
        parents = {name: self.labels[at] for name, at in zip(self.labels, self.constraints.parents)}
        structure = Structure({name: parent for name, parent in parents.items() if name != parent})
        return LabelSet(dict.fromkeys(self.labels, 0), label_map=self.label_map, structure=structure)

    def write(self, folder: Path) -> None:
        """Writes the manifest, with its own checksum and those of the graph and the tokenizer that are in `folder`."""
        checksums = {name: _BLANK_CHECKSUM if name == MANIFEST_FILE else _sha256(folder / name) for name in FILES}
        values = {"format_version": FORMAT_VERSION, "sha256": checksums, **dataclasses.asdict(self)}
        text = json.dumps(values, indent=2, ensure_ascii=False) + "\n"
        own = hashlib.sha256(text.encode()).hexdigest()
        (folder / MANIFEST_FILE).write_text(text.replace(_BLANK_CHECKSUM, own, 1), encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> ExportedModel:
        """Reads a version's manifest, and checks its three files: a damaged weight or threshold would still run."""
        path = folder / MANIFEST_FILE
        if not path.is_file():
            raise UserError(_why_not_an_export(folder))
        values = read_json(path)
        try:
            if type(version := values.pop("format_version")) is not int:
                raise ValueError(f"format_version holds {version!r:.40}")
            if version > FORMAT_VERSION:
                raise UserError(f"It has format version {version}, which is newer than this core-tf. Upgrade core-tf.")
            checksums = values.pop("sha256")
            if version != 1 or MANIFEST_FILE in checksums:
                text = path.read_text(encoding="utf-8").replace(checksums[MANIFEST_FILE], _BLANK_CHECKSUM, 1)
                if hashlib.sha256(text.encode()).hexdigest() != checksums[MANIFEST_FILE]:
                    raise ValueError("it has changed since it was exported")
            for name in (GRAPH_FILE, TOKENIZER_FILE):
                if not (folder / name).is_file() or _sha256(folder / name) != checksums[name]:
                    raise UserError(f"{name} is missing or damaged. Copy or export it again.")
            return as_record(cls, values, exact=True)
        except UserError as error:
            raise UserError(f"The export that {path} describes cannot be loaded. {error}") from error
        except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
            raise UserError(f"{path} is damaged ({error!r}). Copy or export it again.") from error


def write_next_version(export_dir: Path, write: Callable[[Path], None]) -> Path:
    """Calls `write` to make a folder, then gives it the next free number, and returns its path.

    The number is taken by the rename itself, which fails on a folder that has files, so two exports never share one.
    """
    with workspace_for(export_dir / "version") as workspace:
        finished = workspace / "version"
        with written_whole(finished) as partial:
            write(partial)
        newest = max((int(path.name) for path in export_dir.iterdir() if path.name.isdecimal()), default=0)
        while True:
            try:
                return finished.rename(export_dir / str(newest := newest + 1))
            except OSError as error:
                if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
                    raise


def read_files(folder: Path, manifest: bytes) -> dict[str, bytes]:
    """Reads the files of the version that had this manifest when it was loaded."""
    files = {name: (folder / name).read_bytes() if (folder / name).is_file() else b"" for name in FILES}
    checksums = json.loads(manifest)["sha256"]
    if any(hashlib.sha256(files[name]).hexdigest() != checksums[name] for name in (GRAPH_FILE, TOKENIZER_FILE)):
        raise UserError(f"{folder} has changed or gone since it was loaded, so it cannot be copied. Load it again.")
    return {**files, MANIFEST_FILE: manifest}


def version_folders(model_dir: Path) -> list[Path]:
    """Lists the numbered versions in `model_dir`, the newest first. A folder that has none is itself the only one."""
    if not model_dir.is_dir():
        raise UserError(f"{model_dir} is not a folder. Name one that `core-tf export --to=onnx` wrote.")
    numbered = [path for path in model_dir.iterdir() if path.name.isdecimal() and path.is_dir()]
    return sorted(numbered, key=lambda path: -int(path.name)) or [model_dir]


def _why_not_an_export(folder: Path) -> str:
    if (folder / "saved_model.pb").exists():
        return f"{folder} is a SavedModel, which needs TensorFlow. Export the run with --to=onnx."
    if (folder / "run.json").exists():
        return f"{folder} is a run, not an export. `core-tf export --to=onnx` makes one of it."
    return f"{folder} has no {MANIFEST_FILE}. Name a whole folder that `core-tf export --to=onnx` wrote."


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
