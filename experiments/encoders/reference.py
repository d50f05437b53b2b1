"""Transformers' side of the comparison. It runs in the benchmark's environment, which has no core-tf.

python experiments/encoders/reference.py ENCODER TEXTS.json OUTPUT.npz
"""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
import torch
import transformers

MAX_TOKENS = 1000  # Of a text whose states are compared, so that local attention matters.


def main(encoder: str, texts_file: str, output: str) -> None:
    """Stores `ids_N` for each of the file's `texts`, and `states_N`, `[length, hidden]`, for its `with_states`."""
    request = json.loads(Path(texts_file).read_bytes())
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder)
    plain = _without_special_tokens(tokenizer)
    ids = [plain.encode(text, add_special_tokens=False).ids for text in request["texts"]]
    results: dict[str, Any] = {f"ids_{index}": np.array(row, np.int32) for index, row in enumerate(ids)}
    model = transformers.AutoModel.from_pretrained(encoder, dtype=torch.float32).eval()
    most = min(MAX_TOKENS, model.config.max_position_embeddings - 5)
    with torch.no_grad():
        for index in request["with_states"]:
            row = [tokenizer.cls_token_id, *ids[index][:most], tokenizer.sep_token_id]
            results[f"states_{index}"] = model(torch.tensor([row])).last_hidden_state[0].numpy()
    np.savez(output, **results)


def _without_special_tokens(tokenizer: Any) -> tokenizers.Tokenizer:
    """The same tokenizer, for which a text that spells `<s>` is ordinary text.

    `split_special_tokens` is not enough: a unigram model also finds `<s>` among its own pieces.
    """
    pipeline = json.loads(tokenizer.backend_tokenizer.to_str())
    special = {token["content"] for token in pipeline["added_tokens"] if token["special"]}
    if pipeline["model"]["type"] == "Unigram":
        pieces = pipeline["model"]["vocab"]
        pipeline["model"]["vocab"] = [[f" {piece}" if piece in special else piece, score] for piece, score in pieces]
    added = [token for token in pipeline["added_tokens"] if not (token["special"] or "[unused" in token["content"])]
    return tokenizers.Tokenizer.from_str(
        json.dumps({**pipeline, "added_tokens": added, "truncation": None, "padding": None})
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
