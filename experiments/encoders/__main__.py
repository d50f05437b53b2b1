"""Compares each encoder's token ids and states with those of Transformers on PyTorch."""

from __future__ import annotations

import json
import random
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from core_tf.cli.common import Values
from core_tf.cli.main import run_script
from core_tf.options import REQUIRED, Options, option
from experiments.encoders import awkward

ENCODERS = (
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "FacebookAI/xlm-roberta-base",
    "distilbert/distilbert-base-uncased",
    "sentence-transformers/all-mpnet-base-v2",
    "intfloat/e5-small-v2",
    "google-bert/bert-base-multilingual-cased",
    "FacebookAI/roberta-base",
    "answerdotai/ModernBERT-base",
    "ibm-granite/granite-embedding-small-english-r2",
)


@dataclass(frozen=True)
class CompareFlags(Options):
    """Comparison"""

    data: tuple[str, ...] = option(REQUIRED, "JSON Lines files with a `text` in each row.")
    peer_python: Path = option(REQUIRED, "The Python of an environment with experiments/bench/requirements.txt.")
    encoders: tuple[str, ...] = option(ENCODERS, "Hugging Face names or folders.")
    texts: int = option(1000, "How many texts to draw, in equal parts from the files.", at_least=1)
    states: int = option(30, "For how many of them the states are compared too, beside the awkward ones.", at_least=0)


OPTIONS = (CompareFlags,)


def run(values: Values) -> None:
    flags, chance = CompareFlags.from_values(values), random.Random(0)
    drawn = []
    for path in flags.data:
        rows = [json.loads(line)["text"] for line in Path(path).read_bytes().splitlines()]
        drawn += chance.sample(rows, min(-(-flags.texts // len(flags.data)), len(rows)))
    chance.shuffle(drawn)
    long_texts = [" ".join(drawn[start::2])[:20_000] for start in (0, 1)]
    texts = [*awkward.TEXTS, *long_texts, *drawn[: flags.texts]]
    with_states = list(range(len(texts)))[: len(awkward.TEXTS) + flags.states]
    for encoder in flags.encoders:
        with tempfile.TemporaryDirectory() as scratch:
            request, answer = Path(scratch) / "texts.json", Path(scratch) / "reference.npz"
            request.write_text(json.dumps({"texts": texts, "with_states": with_states}))
            script = Path(__file__).with_name("reference.py")
            subprocess.run([str(flags.peer_python), str(script), encoder, str(request), str(answer)], check=True)
            with np.load(answer) as reference:
                print(json.dumps(_compare(encoder, texts, with_states, reference), ensure_ascii=False), flush=True)


def _compare(name: str, texts: list[str], with_states: list[int], reference: Any) -> dict[str, Any]:
    import tensorflow as tf

    from core_tf.encoders.encoder import INPUT_NAMES
    from core_tf.encoders.loading import load_pretrained
    from core_tf.encoders.options import EncoderOptions

    tf.config.experimental.enable_tensor_float_32_execution(False)  # As in PyTorch.
    encoder = load_pretrained(EncoderOptions(encoder=name))
    ids, _ = encoder.tokenizer.encode(texts, keep=sys.maxsize)
    differing = [text for index, text in enumerate(texts) if not np.array_equal(ids[index], reference[f"ids_{index}"])]

    signature = [{name: tf.TensorSpec([None, None], tf.int32) for name in INPUT_NAMES}]
    forward = tf.function(lambda inputs: encoder.layer(inputs), input_signature=signature, autograph=False)
    vocabulary, errors = encoder.vocabulary, []
    for index in with_states:
        expected = reference[f"states_{index}"]
        # The reference has no padding, and this has some, which must change nothing.
        text_ids = reference[f"ids_{index}"][: len(expected) - 2]
        row = np.array([[vocabulary.cls_id, *text_ids, vocabulary.sep_id, vocabulary.pad_id]])
        inputs = row, np.arange(row.shape[1])[None] < len(expected), np.zeros_like(row)
        states = forward({name: value.astype(np.int32) for name, value in zip(INPUT_NAMES, inputs)})["sequence_output"]
        errors.append(float(np.abs(states[0, : len(expected)] - expected).max()))
    return {"encoder": name, "texts": len(texts), "other_ids": differing, "largest_state_error": max(errors)}


if __name__ == "__main__":
    run_script(sys.modules[__name__])
