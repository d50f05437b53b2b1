"""The version of an export that a server answers with: the newest that loads."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from core_tf.errors import UserError
from core_tf.serving.format import FILES, version_folders
from core_tf.serving.predictor import OnnxPredictor

log = logging.getLogger(__name__)
_SECONDS_BETWEEN_LOOKS = 1
_SECONDS_BETWEEN_WARNINGS = 60
Stamp = tuple[Path, tuple[tuple[str, int, int], ...]]  # A folder, and each file's name, size and time of change.


class LiveModel:
    """Holds `predictor`, which changes by one assignment. A request that has taken it finishes with it."""

    predictor: OnnxPredictor

    def __init__(self, model_dir: Path, threads: int | None = None) -> None:
        self._model_dir, self._threads = Path(os.path.abspath(model_dir)), threads
        self._loaded: Stamp | None = None
        self._damaged: set[Stamp] = set()  # One is tried again when its files change, as they do during a copy.
        errors = self._load_newest()
        if not self._loaded:
            raise errors[0]
        self._report(errors)
        is_one_version = self.predictor.folder == self._model_dir and self._model_dir.name.isdecimal()
        self.name: str = self._model_dir.parent.name if is_one_version else self._model_dir.name

    @contextmanager
    def following_versions(self) -> Iterator[None]:
        """Looks for another version once a second, in a thread, until the block ends."""
        ended = threading.Event()
        thread = threading.Thread(target=self._follow, args=(ended,))
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

    def _follow(self, ended: threading.Event) -> None:
        last_problem, next_warning = "", 0.0
        while not ended.wait(_SECONDS_BETWEEN_LOOKS):
            if self.predictor.texts_cut and time.monotonic() >= next_warning:
                self.predictor.warn_of_cut_texts()
                next_warning = time.monotonic() + _SECONDS_BETWEEN_WARNINGS
            try:
                self._report(self._load_newest())
                last_problem = ""
            except Exception as error:  # The folder has gone, or memory is short. This thread must outlive that.
                if str(error) != last_problem:
                    self._report([error])
                last_problem = str(error)

    def _load_newest(self) -> list[Exception]:
        """Loads the newest version that is whole, unless it is loaded, and gives the faults found on the way."""
        errors: list[Exception] = []
        for folder in version_folders(self._model_dir):
            stamp = _stamp(folder)
            if stamp != self._loaded and stamp not in self._damaged:
                try:
                    self.predictor, self._loaded = OnnxPredictor(folder, threads=self._threads), stamp
                    log.info("Loaded %s.", folder)
                except (OSError, UserError) as error:
                    self._damaged.add(stamp)
                    errors.append(error)
            if self._loaded and self._loaded[0] == folder:  # Also if its files were damaged since: memory has it whole.
                break
        return errors

    def _report(self, errors: list[Exception]) -> None:
        for error in errors:
            log.warning("%s Version %s answers meanwhile.", error, version_of(self.predictor))


def version_of(predictor: OnnxPredictor) -> str:
    """Gives the version's number. A folder that was renamed counts as the first."""
    return predictor.folder.name if predictor.folder.name.isdecimal() else "1"


def _stamp(folder: Path) -> Stamp:
    files = ((name, (folder / name).stat()) for name in FILES if (folder / name).is_file())
    return folder, tuple((name, status.st_size, status.st_ctime_ns) for name, status in files)
