"""Finds a pretrained encoder's folder on this machine, and fetches it if need be."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from core_tf.errors import UserError

BERT_FILES = ("config.json", "model.safetensors", "vocab.txt", "tokenizer.json", "tokenizer_config.json")


def hugging_face_folder(name: str, files: Sequence[str] = BERT_FILES) -> Path:
    """The folder of a Hugging Face model, given by name or as a folder, with those of `files` that the model has.

    A second call adds its files to the same folder, so the small ones can be checked before the weights are fetched.
    """
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download, utils

    utils.disable_progress_bars()
    try:
        return Path(snapshot_download(name, allow_patterns=list(files)))
    except Exception as error:  # Its HTTP client's errors share no base class across releases.
        raise UserError(
            f"The encoder {name!r} is not a folder, and fetching it from huggingface.co failed "
            f"({type(error).__name__}). Check the name and the network, or give a BERT such as "
            "google-bert/bert-base-uncased or sentence-transformers/all-MiniLM-L6-v2."
        ) from error


def hub_folder(handle: str) -> Path:
    """The folder of a TF-Hub SavedModel, given by its handle or as a folder."""
    import tensorflow_hub as hub

    try:
        return Path(hub.resolve(handle))
    except Exception as error:  # urllib, http, tarfile and TensorFlow each raise their own.
        raise UserError(
            f"Fetching the encoder {handle} failed ({error}). Check the handle and the network. "
            "For BERT-base uncased, --encoder=google-bert/bert-base-uncased (ENCODER= for make) holds the "
            "same weights."
        ) from error
