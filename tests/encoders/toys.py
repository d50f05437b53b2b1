"""Random checkpoints at a toy size, in Hugging Face's layout for each architecture.

To print `STATES` again, run this file with the Python of the benchmark's environment, which has Transformers.
"""

import json
import string
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

HIDDEN, INNER, LAYERS, POSITIONS = 8, 12, 2, 160
WORDS = ["refund", "charged", "login", "parcel", "für", "straße"]
CHARACTERS = [*string.ascii_lowercase, *".,<>/ü"]
WORD_PIECES = [*WORDS, *CHARACTERS, *(f"##{character}" for character in CHARACTERS)]
UNIGRAMS = ["▁", *(f"▁{word}" for word in WORDS), *CHARACTERS]
ROBERTA_SPECIALS = ["<s>", "<pad>", "</s>", "<unk>"]
# A byte-level BPE writes the printable bytes as themselves, and the others from U+0100 on. Ġ is the space.
BYTES = list(map(chr, [*range(33, 127), *range(161, 173), *range(174, 324)]))
MERGES = [["Ġ", "l"], ["Ġl", "o"], ["i", "n"], ["Ġlo", "g"], ["Ġlog", "in"], ["Ã", "¼"], ["Ġ", "Ġ"]]
BYTE_PIECES = [*BYTES, *map("".join, MERGES)]
TOKENS = {
    "distilbert": ["[PAD]", "[unused0]", "[unused1]", "[UNK]", "[CLS]", "[SEP]", *WORD_PIECES],
    "mpnet": [*ROBERTA_SPECIALS, "[UNK]", "[CLS]", *WORD_PIECES],
    "xlm-roberta": [*ROBERTA_SPECIALS, *UNIGRAMS],
    "roberta": [*ROBERTA_SPECIALS, *BYTE_PIECES],
    "modernbert": [*BYTE_PIECES, "   ", "[UNK]", "[CLS]", "[SEP]", "[PAD]", "[unused0]", "[unused1]"],
}
IDS = [6 + index * 7 % 30 for index in range(150)]  # Long enough for each of MPNet's buckets, and two stretches.
# The first four features of the first state and of the last, for `IDS`.
STATES = {
    "distilbert": [[-1.36597, 1.122922, 0.837853, 0.54519], [-1.366204, 1.31634, 0.830542, 0.539356]],
    "mpnet": [[-1.216126, 1.142857, 0.722813, 0.496703], [-1.317991, 1.144688, 0.879654, 0.575195]],
    "xlm-roberta": [[1.601242, -0.678788, -0.664206, -0.886514], [1.693151, -0.547485, -0.438489, -1.098578]],
    "roberta": [[1.30903, 0.871779, -0.319508, -1.476419], [2.202545, -0.448349, -0.419132, -1.241836]],
    "modernbert": [[-0.452453, 1.282057, -0.280859, 1.533038], [-1.095181, 1.374652, -0.278818, 1.502125]],
}

_SIZES = {"hidden_size": HIDDEN, "num_hidden_layers": LAYERS, "num_attention_heads": 2, "intermediate_size": INNER}
_ROBERTA = {
    **_SIZES,
    **{"hidden_act": "gelu", "hidden_dropout_prob": 0.1, "attention_probs_dropout_prob": 0.1, "pad_token_id": 1},
    "layer_norm_eps": 0.05,  # So large that a norm which ignores it shows.
}
_CONFIGS = {
    "distilbert": {
        **{"dim": HIDDEN, "n_layers": LAYERS, "n_heads": 2, "hidden_dim": INNER},
        **{"activation": "gelu", "dropout": 0.1, "attention_dropout": 0.1},
    },
    "mpnet": {**_ROBERTA, "relative_attention_num_buckets": 32},
    "xlm-roberta": {**_ROBERTA, "type_vocab_size": 1},
    "roberta": {**_ROBERTA, "type_vocab_size": 1},
    "modernbert": {
        **{**_SIZES, "norm_eps": 0.05, "local_attention": 8, "global_attn_every_n_layers": 2},
        **{"global_rope_theta": 50.0, "local_rope_theta": 4.0},
        **dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"), 1),
    },
}
# The name of a block, then those of its four attention layers, its two feed-forward layers and its two norms.
_BLOCKS = {
    "distilbert": "transformer.layer attention.q_lin attention.k_lin attention.v_lin attention.out_lin "
    "ffn.lin1 ffn.lin2 sa_layer_norm output_layer_norm",
    "mpnet": "encoder.layer attention.attn.q attention.attn.k attention.attn.v attention.attn.o "
    "intermediate.dense output.dense attention.LayerNorm output.LayerNorm",
    "xlm-roberta": "encoder.layer attention.self.query attention.self.key attention.self.value attention.output.dense "
    "intermediate.dense output.dense attention.output.LayerNorm output.LayerNorm",
}


def write_toy(folder, model_type):
    folder.mkdir(parents=True, exist_ok=True)
    tokens = TOKENS[model_type]
    sizes = {"model_type": model_type, "vocab_size": len(tokens), "max_position_embeddings": POSITIONS}
    (folder / "config.json").write_text(json.dumps({**_CONFIGS[model_type], **sizes}))
    if model_type == "xlm-roberta":
        (folder / "tokenizer.json").write_text(json.dumps(_unigram_pipeline(tokens)))
    elif model_type in ("roberta", "modernbert"):
        (folder / "tokenizer.json").write_text(json.dumps(_byte_level_pipeline(tokens)))
    else:
        (folder / "vocab.txt").write_text("\n".join(tokens) + "\n", encoding="utf-8")
    random, prefix = np.random.RandomState(0), model_type.removeprefix("xlm-").replace("modernbert", "model")
    weights = {
        f"{prefix}.{name}": random.normal("norm.weight" in name.lower(), 0.5, shape).astype(np.float32)
        for name, shape in _shapes(model_type).items()
    }
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder


def _shapes(model_type):
    if model_type == "modernbert":
        return _modern_shapes()
    block, *parts = _BLOCKS["xlm-roberta" if model_type == "roberta" else model_type].split()
    kernels = [*[(HIDDEN, HIDDEN)] * 4, (INNER, HIDDEN), (HIDDEN, INNER), (HIDDEN,), (HIDDEN,)]
    layers = {f"{block}.{index}.{part}": shape for index in range(LAYERS) for part, shape in zip(parts, kernels)}
    shapes = {
        "embeddings.word_embeddings.weight": (len(TOKENS[model_type]), HIDDEN),
        "embeddings.position_embeddings.weight": (POSITIONS, HIDDEN),
    }
    for name, shape in {"embeddings.LayerNorm": (HIDDEN,), **layers}.items():
        shapes.update({f"{name}.weight": shape, f"{name}.bias": shape[:1]})
    if model_type.endswith("roberta"):
        shapes["embeddings.token_type_embeddings.weight"] = (1, HIDDEN)
    if model_type == "mpnet":
        shapes["encoder.relative_attention_bias.weight"] = (32, 2)
    return shapes


def _modern_shapes():
    block = {"attn.Wqkv": (3 * HIDDEN, HIDDEN), "attn.Wo": (HIDDEN, HIDDEN), "mlp_norm": (HIDDEN,)}
    block |= {"mlp.Wi": (2 * INNER, HIDDEN), "mlp.Wo": (HIDDEN, INNER)}
    shapes = {f"layers.{index}.{part}": shape for index in range(LAYERS) for part, shape in block.items()}
    shapes |= dict.fromkeys(("embeddings.norm", "layers.1.attn_norm", "final_norm"), (HIDDEN,))
    shapes["embeddings.tok_embeddings"] = (len(TOKENS["modernbert"]), HIDDEN)
    return {f"{name}.weight": shape for name, shape in shapes.items()}


def _byte_level_pipeline(tokens):
    plain = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    added = [(index, token) for index, token in enumerate(tokens) if token not in BYTE_PIECES]
    return {
        "added_tokens": [
            {"id": n, "content": token, "special": token.isupper() or "<" in token, **plain} for n, token in added
        ],
        "normalizer": {"type": "NFC"},
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True},
        "model": {"type": "BPE", "vocab": {token: tokens.index(token) for token in BYTE_PIECES}, "merges": MERGES},
    }


def _unigram_pipeline(tokens):
    return {
        "added_tokens": [{"id": index, "content": token, "special": True} for index, token in enumerate(tokens[:4])],
        "normalizer": {"type": "Precompiled", "precompiled_charsmap": ""},
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"},
        "model": {"type": "Unigram", "unk_id": 3, "vocab": [[token, -5.0] for token in tokens]},
    }


if __name__ == "__main__":
    import torch
    import transformers

    for model_type in TOKENS:
        with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
            model = transformers.AutoModel.from_pretrained(write_toy(Path(scratch), model_type)).eval()
            states = model(torch.tensor([IDS])).last_hidden_state[0, [0, -1], :4]
            print(f'    "{model_type}": {states.double().round(decimals=6).tolist()},')
