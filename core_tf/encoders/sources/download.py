"""Finds a pretrained encoder's folder on this machine, and fetches it if need be."""

from __future__ import annotations

import errno
import hashlib
import logging
import math
import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from tqdm import tqdm

from core_tf.encoders.sources.hugging_face import ALL_FILES, OPTIONAL_FILES
from core_tf.errors import UserError
from core_tf.files import NO_LOCKS, remove
from core_tf.terminal import progress_bar

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 30  # Of silence, not of the whole download.
_NOT_WRITABLE = (errno.EACCES, errno.EDQUOT, errno.ENOSPC, errno.ENOTDIR, errno.EROFS)


def hugging_face_folder(name: str, files: Sequence[str] = ALL_FILES) -> Path:
    """The folder of a Hugging Face model, given by name or as a folder, with those of `files` that the model has.

    A second call adds its files to the same folder, so the small ones can be checked before the weights are fetched.
    """
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_download, hf_hub_url, snapshot_download

    try:
        # A download would try for 23 seconds to reach a host that this one request finds missing at once.
        with suppress(errors.HfHubHTTPError):
            get_hf_file_metadata(hf_hub_url(name, "config.json"))
        # The commit is that of a file, since a mirror's description of a model can name one that it does not hold.
        commit = Path(hf_hub_download(name, "config.json", tqdm_class=_Unseen)).parent.name
        with _showing_progress() as counter:
            return Path(snapshot_download(name, revision=commit, allow_patterns=list(files), tqdm_class=counter))
    except errors.GatedRepoError as error:
        raise UserError(
            f"The encoder {name} is gated. Accept its terms at https://huggingface.co/{name}, then log in with "
            "`hf auth login`, or set HF_TOKEN."
        ) from error
    except Exception as error:  # Its HTTP client's errors share no base class across releases.
        if refusal := _cache_refusal(error, constants.HF_HUB_CACHE, "HF_HUB_CACHE"):
            raise refusal from error
        with suppress(OSError, ValueError):  # It turns to its cache by itself, but not when a proxy fails.
            needed = [file for file in files if file not in OPTIONAL_FILES]
            return Path(snapshot_download(name, allow_patterns=needed, local_files_only=True))
        raise UserError(
            f"The encoder {name!r} is not a folder, and fetching it from huggingface.co failed "
            f"({type(error.__cause__ or error).__name__}). Check the name and the network; a private model needs "
            "HF_TOKEN. Or give an encoder such as google-bert/bert-base-uncased."
        ) from error


def hub_folder(handle: str, afresh: bool = False) -> Path:
    """The folder of a TF-Hub SavedModel, given by its handle or as a folder. `afresh` drops a cached copy."""
    import tensorflow_hub as hub

    # The library's own cache is in the temporary folder, and its downloads wait for ever.
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    cache = os.environ.get("TFHUB_CACHE_DIR") or str(user_cache / "core-tf" / "tfhub")
    copy = Path(cache, hashlib.sha1(handle.encode()).hexdigest())
    try:
        with ExitStack() as held:
            held.callback(socket.setdefaulttimeout, socket.getdefaulttimeout())
            socket.setdefaulttimeout(TIMEOUT_SECONDS)
            if not os.environ.get("TFHUB_CACHE_DIR"):
                held.callback(os.environ.pop, "TFHUB_CACHE_DIR")
                os.environ["TFHUB_CACHE_DIR"] = cache
            if handle.startswith("http") and "://" not in cache and (afresh or not copy.exists()):
                log.info("Downloading it to %s.", copy)
                # Its lock outlives a killed process by ten minutes. Whoever holds ours knows that it is stale.
                held.enter_context(FileLock(copy.with_suffix(".flock")))
                for stale in [copy.with_suffix(".lock"), *copy.parent.glob(f"{copy.name}.*.tmp"), *[copy] * afresh]:
                    remove(stale)
            return Path(hub.resolve(handle))
    except Exception as error:  # urllib, http, tarfile and TensorFlow each raise their own.
        raise _cache_refusal(error, cache, "TFHUB_CACHE_DIR") or UserError(
            f"Fetching the encoder {handle} failed ({error}). Check the handle and the network. "
            "For BERT-base uncased, --encoder=google-bert/bert-base-uncased (ENCODER= for make) holds the "
            "same weights."
        ) from error


def _cache_refusal(error: Exception, cache: Path | str, variable: str) -> UserError | None:
    """The message for an error that the cache's file system caused; None for any other."""
    number = getattr(error, "errno", None)
    if number in NO_LOCKS:
        return UserError(f"The file system of {cache} has no locks. Set {variable} to a folder on a local disk.")
    if number in _NOT_WRITABLE:
        return UserError(f"The encoder cannot be saved in {cache} ({error}). Set {variable} to another folder.")
    return None


class _Unseen(tqdm):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, total=options.get("total"), disable=True)


@contextmanager
def _showing_progress() -> Iterator[type[tqdm]]:
    """Yields a class for Hugging Face's several bars. They feed one bar, which appears only if something is fetched."""
    with progress_bar(desc="Encoder", unit="B", unit_scale=True, delay=math.inf) as bar:

        class Counter(_Unseen):
            def __init__(self, *arguments: Any, **options: Any) -> None:
                # Its other bars count files, or count the same bytes as they cross the network.
                self.counts_bytes = options.get("unit") == "B" and options.get("desc") != "Downloading bytes"
                super().__init__(*arguments, **options)

            def update(self, n: float | None = 1) -> None:
                if self.counts_bytes and n:
                    bar.total, bar.delay = self.total, 0
                    bar.update(n)

        yield Counter
