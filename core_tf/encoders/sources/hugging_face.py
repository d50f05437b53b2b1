"""Reads a Hugging Face model's configuration and weights, without PyTorch or Transformers."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from core_tf.encoders.architectures import MODEL_TYPES, Architecture, EncoderConfig, architecture_of
from core_tf.errors import UserError
from core_tf.files import read_json

WEIGHTS_FILE, _INDEX_FILE = "model.safetensors", "model.safetensors.index.json"  # The index lists shards.
_PROMPTS_FILE, SENTENCE_FILE = "config_sentence_transformers.json", "sentence_bert_config.json"
# A cache that lacks these still serves offline.
OPTIONAL_FILES = ("special_tokens_map.json", "added_tokens.json", _PROMPTS_FILE, SENTENCE_FILE)
DESCRIBING_FILES = ("config.json", "vocab.txt", "tokenizer.json", "tokenizer_config.json", *OPTIONAL_FILES)
ALL_FILES = (*DESCRIBING_FILES, WEIGHTS_FILE, _INDEX_FILE, "model-*-of-*.safetensors")
EXAMPLES = "such as google-bert/bert-base-uncased or sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# From the names of Hugging Face's BERT to TF-Hub's, in this order.
_HUB_NAMES = {
    r"embeddings\.word_embeddings\.weight": "word_embeddings/embeddings",
    r"embeddings\.position_embeddings\.weight": "position_embedding/embeddings",
    r"embeddings\.token_type_embeddings\.weight": "type_embeddings/embeddings",
    r"embeddings\.LayerNorm\.": "embeddings/layer_norm/",
    r"encoder\.layer\.(\d+)\.": r"transformer/layer_\1/",
    r"attention\.self\.(\w+)\.": r"self_attention/\1/",
    r"attention\.output\.dense\.": "self_attention/attention_output/",
    r"attention\.output\.LayerNorm\.": "self_attention_layer_norm/",
    r"output\.LayerNorm\.": "output_layer_norm/",
    r"pooler\.dense\.": "pooler_transform/",
    r"\.dense\.": "/",
    r"norm/weight$": "norm/gamma",
    r"norm/bias$": "norm/beta",
    r"/weight$": "/kernel",
}


def read_model_type(folder: Path) -> str:
    model_type = read_json(required(folder / "config.json")).get("model_type", "bert")
    if model_type not in MODEL_TYPES:
        raise UserError(
            f"The encoder has model_type {model_type!r}, which is not one of {', '.join(MODEL_TYPES)}. "
            f"Give one of those, {EXAMPLES}."
        )
    return model_type


def read_architecture(folder: Path) -> Architecture:
    return architecture_of(read_model_type(folder))


def read_prompt(folder: Path) -> str:
    """Reads what a sentence encoder wants before a text, if its settings for Sentence Transformers name that."""
    settings = read_optional(folder / _PROMPTS_FILE)
    return (settings.get("prompts") or {}).get(settings.get("default_prompt_name") or "classification", "")


def read_optional(path: Path) -> dict[str, Any]:
    return read_json(path) if path.exists() else {}


def read_config(folder: Path) -> EncoderConfig:
    try:
        return read_architecture(folder).read_config(read_json(folder / "config.json"))
    except KeyError as error:
        raise UserError(f"{folder}/config.json lacks {error}. Give a standard model, {EXAMPLES}.") from error


class Weights(Mapping[str, np.ndarray]):
    """The encoder's weights under TF-Hub's names, read one at a time. Task heads are left out."""

    def __init__(self, folder: Path) -> None:
        architecture = read_architecture(folder)
        self._files: dict[str, Any] = {}  # The open file of each stored weight.
        for path in _weight_files(folder):
            try:
                file = safe_open(path, framework="numpy")
            except SafetensorError as error:
                raise UserError(f"{path} is damaged ({error}). Delete it and fetch it again.") from error
            self._files.update(dict.fromkeys(file.keys(), file))
        self._stored_names = {
            _hub_name(name, architecture): name
            for name in self._files
            if name.removeprefix(architecture.prefix).startswith(architecture.parts) and not name.endswith("_ids")
        }
        stored_positions = read_json(folder / "config.json")["max_position_embeddings"]
        self._reserved_positions = stored_positions - read_config(folder).max_positions

    def __getitem__(self, name: str) -> np.ndarray:
        value = self._files[self._stored_names[name]].get_tensor(self._stored_names[name])
        if name == "position_embedding/embeddings":
            return value[self._reserved_positions :]
        return value.T if name.endswith("/kernel") else value

    def __iter__(self) -> Iterator[str]:
        return iter(self._stored_names)

    def __len__(self) -> int:
        return len(self._stored_names)


def _weight_files(folder: Path) -> list[Path]:
    """Gives the one file of weights, or its shards."""
    if (folder / WEIGHTS_FILE).exists():
        return [folder / WEIGHTS_FILE]
    if (folder / _INDEX_FILE).exists():
        shards = read_json(folder / _INDEX_FILE).get("weight_map", {}).values()
        return [required(folder / Path(name).name) for name in sorted(set(shards))]
    raise UserError(
        f"The encoder in {folder} has no {WEIGHTS_FILE}. A pytorch_model.bin is a pickle, which core-tf does not open. "
        "Convert it where Transformers and PyTorch are installed, with AutoModel.from_pretrained(NAME) and "
        "AutoTokenizer.from_pretrained(NAME), each followed by .save_pretrained(FOLDER). Then give --encoder=FOLDER."
    )


def required(path: Path) -> Path:
    """Returns `path`, which is a file of a model, or says that the model lacks it."""
    if not path.exists():
        raise UserError(
            f"The encoder in {path.parent} has no {path.name}. Give a Hub SavedModel, or a model saved with its "
            f"tokenizer and with safetensors weights, {EXAMPLES}."
        )
    return path


def _hub_name(name: str, architecture: Architecture) -> str:
    name = name.removeprefix(architecture.prefix)
    for pattern, replacement in (*architecture.renames.items(), *_HUB_NAMES.items()):
        name = re.sub(pattern, replacement, name)
    return name
