"""Files and folders that appear whole or not at all."""

from __future__ import annotations

import errno
import fcntl
import functools
import glob
import json
import os
import re
import secrets
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO, TypeVar, cast

from core_tf.errors import UserError

T = TypeVar("T")
PARTIAL_SUFFIX = ".partial"
NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOTSUP)  # From a file system that has none.
# TensorFlow and lxml have errors of their own for a full disk.
FULL_DISK = re.compile("No space left on device|Disk quota exceeded|File too large|ENOSPC|EDQUOT|EFBIG")
_SECONDS_TO_LOCK = 60


@contextmanager
def written_whole(destination: Path) -> Iterator[Path]:
    """Yields a path to write a file or a folder at; it becomes `destination` if the block succeeds."""
    destination = Path(os.path.realpath(destination))  # Write through a link instead of replacing it.
    # A folder of its own, since some writers put temporary files beside their target.
    with workspace_for(destination) as workspace:
        partial = workspace / destination.name
        yield partial
        for path in [*partial.rglob("*"), partial]:
            _flush_to_disk(path)
        partial.replace(destination)


@contextmanager
def workspace_for(destination: Path) -> Iterator[Path]:
    """Yields a hidden folder beside `destination`, and removes it at the end, with new parents that stayed empty.

    What a killed process left for the same destination is removed first.
    """
    new_folders = [folder for folder in destination.parents if not folder.exists()]
    prefix = f".{destination.name[:50]}."
    workspace = destination.with_name(f"{prefix}{secrets.token_hex(6)}{PARTIAL_SUFFIX}")
    try:
        workspace.mkdir(0o700, parents=True)
        with _locked(workspace):
            remove_abandoned(destination.parent, prefix)
            yield workspace
    finally:
        _remove_workspace(workspace)
        with suppress(OSError):
            for folder in new_folders:
                folder.rmdir()


@contextmanager
def text_output(path: Path | None, encoding: str = "utf-8") -> Iterator[TextIO]:
    """Opens a file that appears whole; or standard output, a device or a pipe, which take text as it comes."""
    if path is None:
        yield sys.stdout
        return
    is_stream = path.exists() and not path.is_file()
    with ExitStack() as stack:
        target = path if is_stream else stack.enter_context(written_whole(path))
        yield stack.enter_context(target.open("w", encoding=encoding, errors="replace", newline=""))


def write_json(path: Path, value: Any) -> None:
    with written_whole(path) as partial:
        partial.write_text(json.dumps(value, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (RecursionError, ValueError) as error:
        raise UserError(f"{path} is not valid JSON ({error}). Mend it, or restore it from a good copy.") from error


def as_record(kind: type[T], values: Any, exact: bool = False) -> T:
    """Undoes `dataclasses.asdict` and JSON, or raises a ValueError. If `exact`, it converts and skips nothing."""
    from pydantic import ValidationError

    adapter = _adapter(cast(Any, kind))
    try:
        if exact:
            return adapter.validate_json(json.dumps(values), strict=True, extra="forbid")
        return adapter.validate_python(values)
    except ValidationError as errors:
        error = errors.errors()[0]
        place = ".".join(part for part in error["loc"] if isinstance(part, str))
        raise ValueError(f"{place} holds {error['input']!r:.40}: {error['msg']}" if place else error["msg"]) from errors


@functools.cache
def _adapter(kind: Any) -> Any:
    from pydantic import TypeAdapter  # Most commands start sooner without it.

    return TypeAdapter(kind)


@contextmanager
def damage_as(refusal: Callable[[Exception], UserError]) -> Iterator[None]:
    """Raises `refusal` for a damaged packed file that the block reads, and lets a fault of the system through."""
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:  # Each container and each compression raises its own.
        # gzip and bz2 raise OSError without a number, and a zip's wrong offset makes a seek invalid.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise refusal(error) from error


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def _locked(folder: Path) -> Iterator[bool]:
    """Tries for a lock that dies with the process, and yields whether it is held."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        is_held = False
        with suppress(OSError):  # Another process has it, or the file system has no locks.
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_held = True
        yield is_held
    finally:
        os.close(descriptor)


def remove_abandoned(folder: Path, prefix: str = ".") -> None:
    """Removes the workspaces that no process holds. A new and empty one may be about to be locked."""
    for workspace in folder.glob(f"{glob.escape(prefix)}*{PARTIAL_SUFFIX}"):
        with suppress(OSError):
            if os.listdir(workspace) or time.time() - workspace.stat().st_mtime > _SECONDS_TO_LOCK:
                with _locked(workspace) as is_abandoned:
                    if is_abandoned and not workspace.is_symlink():
                        _remove_workspace(workspace)


def _remove_workspace(workspace: Path) -> None:
    for folder, _, _ in os.walk(workspace):
        with suppress(OSError):
            os.chmod(folder, 0o700)  # A copy of a read-only folder could not be emptied.
    shutil.rmtree(workspace, ignore_errors=True)


def _flush_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
