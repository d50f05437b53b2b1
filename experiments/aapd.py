"""AAPD (Yang et al. 2018): where to get it, and how to know its official files."""

from __future__ import annotations

import hashlib
import io
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from core_tf.errors import UserError
from core_tf.files import written_whole
from experiments.fetch import FetchError, fetch

log = logging.getLogger("core_tf.aapd")

MIRRORS = (
    "https://raw.githubusercontent.com/rajcscw/nlp-gym/39d86066388d095c9453c9b7627d4af165ff3134/nlp_gym/data/AAPD",
    "https://raw.githubusercontent.com/jiangxinyang227/NLP-Project/b11f67d8962f40e17990b4fc4551b0ea5496881c"
    "/multi_label_classifier/data/AAPD",
)
GIT_BLOB_IDS = {
    "text_train": "df8e51b6d00ec56aa64718ed1d92c3b0b270f9cd",
    "text_val": "d2017fcf2cec8dca443109c5c03bd2a08fd19952",
    "text_test": "c9432ecdce861d69317de536e0d7792687c564b1",
    "label_train": "f4c54ab837aeb79f8d96435e9ee6a42e77789a4c",
    "label_val": "17c33b4d00f2991ca7e00f5c6cbafac55d3116d3",
    "label_test": "180334f5a0d5fd3d10600913faa65e247c4244f8",
}


def git_blob_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def unverified_files(folder: Path, blob_ids: Mapping[str, str] = GIT_BLOB_IDS) -> list[str]:
    """The official files that are missing from `folder`, or differ."""
    return [
        name
        for name, blob_id in blob_ids.items()
        if not (folder / name).is_file() or git_blob_id((folder / name).read_bytes()) != blob_id
    ]


def download(folder: Path, mirrors: Sequence[str] = MIRRORS, blob_ids: Mapping[str, str] = GIT_BLOB_IDS) -> None:
    """Fetches the files that are missing. Only a verified file is ever written."""
    for name in unverified_files(folder, blob_ids):
        if (folder / name).exists():
            raise UserError(
                f"{folder / name} has the wrong checksum. Delete it to fetch it again, or use it as it is "
                f"with DATA_DIR={folder}."
            )
        log.info("Downloading AAPD's %s.", name)
        content = _fetch_verified(name, mirrors, blob_ids[name])
        with written_whole(folder / name) as partial:
            partial.write_bytes(content)


def _fetch_verified(name: str, mirrors: Sequence[str], blob_id: str) -> bytes:
    failures = []
    for mirror in mirrors:
        content = io.BytesIO()
        try:
            fetch(f"{mirror}/{name}", content, name)
        except FetchError as error:
            failures.append(f"{mirror}/{name}: {error}")
            continue
        if git_blob_id(content.getvalue()) == blob_id:
            return content.getvalue()
        failures.append(f"{mirror}/{name}: wrong checksum")
    raise UserError(
        f"Downloading AAPD failed ({'; '.join(failures)}). Check the network, or put the six files in a folder "
        "and give DATA_DIR=; data/README.md lists them."
    )
