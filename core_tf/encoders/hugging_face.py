"""Reads a Hugging Face BERT, by name or from a folder, without PyTorch or Transformers."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from core_tf.encoders.vocabulary import Vocabulary, read_tokens
from core_tf.errors import UserError
from core_tf.files import read_json
from core_tf.nn.config import BertConfig

_EXAMPLE = "such as google-bert/bert-base-uncased or sentence-transformers/all-MiniLM-L6-v2"
_APPROXIMATE_GELU = {"gelu": False, "gelu_new": True, "gelu_pytorch_tanh": True}
_ENCODER_PARTS = ("embeddings.", "encoder.", "pooler.")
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


def read_config(folder: Path) -> BertConfig:
    values = read_json(_required(folder / "config.json"))
    standard = {"model_type": "bert", "position_embedding_type": "absolute", "layer_norm_eps": 1e-12}
    for key, expected in standard.items():
        if values.get(key, expected) != expected:
            raise UserError(f"The encoder has {key} {values[key]!r}. Give a standard BERT, {_EXAMPLE}.")
    try:
        return BertConfig(
            vocab_size=values["vocab_size"],
            hidden_size=values["hidden_size"],
            num_layers=values["num_hidden_layers"],
            num_heads=values["num_attention_heads"],
            intermediate_size=values["intermediate_size"],
            max_positions=values["max_position_embeddings"],
            type_vocab_size=values["type_vocab_size"],
            approximate_gelu=_APPROXIMATE_GELU[values["hidden_act"]],
            hidden_dropout=values["hidden_dropout_prob"],
            attention_dropout=values["attention_probs_dropout_prob"],
        )
    except KeyError as error:
        raise UserError(f"{folder}/config.json is not a standard BERT's ({error}). Give one, {_EXAMPLE}.") from error


def read_vocabulary(folder: Path) -> Vocabulary:
    rules_file = folder / "tokenizer_config.json"
    rules = read_json(rules_file) if rules_file.exists() else {}
    lower_case = rules.get("do_lower_case", True)
    strip_accents = lower_case if rules.get("strip_accents") is None else rules["strip_accents"]
    if (folder / "vocab.txt").exists():
        return Vocabulary(read_tokens(folder / "vocab.txt"), lower_case, strip_accents)
    ids = read_json(_required(folder / "tokenizer.json"))["model"]["vocab"]
    if not isinstance(ids, dict):
        raise UserError(f"The encoder's tokenizer is not WordPiece. Give a standard BERT, {_EXAMPLE}.")
    return Vocabulary(tuple(sorted(ids, key=ids.__getitem__)), lower_case, strip_accents)


class Weights(Mapping[str, np.ndarray]):
    """The encoder's weights under TF-Hub's names, read one at a time. Task heads are left out."""

    def __init__(self, folder: Path) -> None:
        path = _required(folder / "model.safetensors")
        try:
            self._file = safe_open(path, framework="numpy")
        except SafetensorError as error:
            raise UserError(f"{path} is damaged ({error}). Delete it and fetch it again.") from error
        stored_names = self._file.keys()
        self._stored_names = {
            _hub_name(name): name
            for name in stored_names
            if name.removeprefix("bert.").startswith(_ENCODER_PARTS) and not name.endswith("_ids")
        }

    def __getitem__(self, name: str) -> np.ndarray:
        value = self._file.get_tensor(self._stored_names[name])
        return value.T if name.endswith("/kernel") else value

    def __iter__(self) -> Iterator[str]:
        return iter(self._stored_names)

    def __len__(self) -> int:
        return len(self._stored_names)


def _hub_name(name: str) -> str:
    name = name.removeprefix("bert.")
    for pattern, replacement in _HUB_NAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def _required(path: Path) -> Path:
    if not path.exists():
        raise UserError(
            f"The encoder in {path.parent} has no {path.name}. Give a Hub SavedModel, or a BERT saved with "
            f"safetensors weights, {_EXAMPLE}."
        )
    return path
