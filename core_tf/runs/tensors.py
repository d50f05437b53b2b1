"""Named weights on disk, as safetensors: data only, with notes in JSON and a checksum."""

from __future__ import annotations

import json
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from core_tf.errors import UserError
from core_tf.files import written_whole


class DamagedFile(UserError):
    pass


def save(path: Path, variables: Mapping[str, Any], notes: Mapping[str, Any]) -> None:
    """Writes variables or arrays, and `notes`, to a file that appears whole."""
    values = {name: _as_array(variables[name]) for name in sorted(variables)}
    text = json.dumps(notes)
    metadata = {"notes": text, "notes_crc32": _text_checksum(text), "crc32": _checksum(values.values())}
    with written_whole(path) as partial:
        partial.touch()
        mode = partial.stat().st_mode  # safetensors makes files that only their owner can read.
        try:
            save_file(values, partial, metadata)
        except SafetensorError as error:
            raise UserError(
                f"Writing {path} failed ({error}). If the disk is full, free some space; then run the "
                "command again. What was saved before is whole."
            ) from error
        partial.chmod(mode)


class TensorFile(Mapping[str, np.ndarray]):
    """An open file of weights. It stays the file that was opened, even if another is renamed over it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._file = safe_open(path, framework="numpy")
            metadata = self._file.metadata()
            self.notes: dict[str, Any] = json.loads(metadata["notes"])
            self.checksum = metadata["crc32"]
            checksum = _text_checksum(metadata["notes"])
            if metadata.get("notes_crc32", checksum) != checksum:  # Format versions 1 and 2 lack it.
                raise ValueError("wrong checksum")
        except (KeyError, SafetensorError, TypeError, ValueError) as error:
            raise DamagedFile(f"{path} is damaged ({error}). Restore it from a good copy.") from error
        self._names = sorted(self._file.keys())

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._names:
            raise KeyError(name)
        return self._file.get_tensor(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def verified(self) -> TensorFile:
        """Gives this file, once its checksum is found right."""
        if _checksum(self.values()) != self.checksum:
            raise DamagedFile(f"{self.path} is damaged (wrong checksum). Restore it from a good copy.")
        return self

    def assign_to(self, variables: Mapping[str, Any]) -> None:
        """Gives every variable its value, once the names and the checksum are found right."""
        if self._names != sorted(variables):
            raise DamagedFile(f"{self.path} holds another model's weights. Restore it from a good copy.")
        for name, value in self.verified().items():
            variables[name].assign(value)


def load(path: Path, variables: Mapping[str, Any]) -> dict[str, Any]:
    """Assigns to every variable, and returns the file's notes."""
    file = TensorFile(path)
    file.assign_to(variables)
    return file.notes


def read_values(path: Path) -> dict[str, np.ndarray]:
    return dict(TensorFile(path).verified())


def read_notes(path: Path) -> dict[str, Any]:
    return TensorFile(path).notes


def _as_array(value: Any) -> np.ndarray:
    return value if isinstance(value, np.ndarray) else np.asarray(value.numpy())


def _text_checksum(text: str) -> str:
    return f"{zlib.crc32(text.encode()):08x}"


def _checksum(values: Iterable[np.ndarray]) -> str:
    checksum = 0
    for value in values:
        checksum = zlib.crc32(np.ascontiguousarray(value).data, checksum)
    return f"{checksum:08x}"
