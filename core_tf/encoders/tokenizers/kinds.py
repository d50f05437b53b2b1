"""The kinds of tokenizer (WordPiece, a unigram model, a byte-level BPE), and what a run folder keeps of each."""

from __future__ import annotations

import base64
import dataclasses
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from core_tf.encoders.saved import TOKENIZER_FILE, VOCABULARY_FILE
from core_tf.encoders.tokenizers.tokenizer import Tokenizer, readable_part
from core_tf.encoders.tokenizers.vocabulary import UNUSED, SpecialTokens, Vocabulary, read_tokens
from core_tf.errors import UserError

LONGEST_WORD = 100  # In characters. To WordPiece, a longer word is unknown.
# Unicode lowers a Σ that ends a word to ς. The `tokenizers` library lowers one character at a time, and gives σ.
_FINAL_SIGMA = r"Σ(?<=\p{Cased}Σ|\p{Cased}\p{Case_Ignorable}Σ)(?!\p{Case_Ignorable}*\p{Cased})"
# Hugging Face adds scores in float64, so that `!!` + `!` ties with `!` + `!!`, and the first one wins. SentencePiece,
# in a SavedModel, adds them in float32, which is exact for multiples of this step, and so breaks ties alike.
_SCORE_STEP = 2.0**-15


@dataclass(frozen=True)
class WordRules:
    """How a text becomes words, before WordPiece cuts them."""

    lower_case: bool
    strip_accents: bool
    split_chinese: bool = True  # Each Chinese character is a word.


def wordpiece(vocabulary: Vocabulary, rules: WordRules) -> Tokenizer:
    """Makes a tokenizer that splits at spaces and punctuation, and covers each word with its longest pieces."""
    normalizer = {
        "type": "BertNormalizer",
        "clean_text": True,
        "handle_chinese_chars": rules.split_chinese,
        "strip_accents": rules.strip_accents,
        "lowercase": rules.lower_case,
    }
    final_sigma = {"type": "Replace", "pattern": {"Regex": _FINAL_SIGMA}, "content": "ς"}
    pipeline = {
        "normalizer": {"type": "Sequence", "normalizers": [final_sigma] * rules.lower_case + [normalizer]},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {
            "type": "WordPiece",
            "unk_token": vocabulary.tokens[vocabulary.unk_id],
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": LONGEST_WORD,
            "vocab": vocabulary.ids,
        },
    }
    special = dataclasses.asdict(vocabulary.special)
    description = {"kind": "wordpiece", "special_tokens": special, "rules": dataclasses.asdict(rules)}
    files = {VOCABULARY_FILE: ("\n".join(vocabulary.tokens) + "\n").encode()}
    return Tokenizer.from_pipeline(pipeline, vocabulary, description, files)


def unigram(content: bytes, special: SpecialTokens) -> Tokenizer:
    """Makes a tokenizer that normalises, splits at spaces, and covers each part with the likeliest pieces.

    `content` is that of a Hugging Face `tokenizer.json`.
    """
    source = json.loads(content)
    model, normalizer = source["model"], source["normalizer"]
    vocabulary = Vocabulary(tuple(token for token, _ in model["vocab"]), special)
    (rules,) = (step for step in normalizer.get("normalizers", [normalizer]) if step["type"] == "Precompiled")
    base64.b64decode(rules["precompiled_charsmap"], validate=True)  # The library would panic if it were damaged.
    # The library applies the rules to one character at a time, where SentencePiece also joins a letter and a mark.
    normalizers = [{"type": "NFC"}, rules, {"type": "NFC"}] if rules["precompiled_charsmap"] else []
    metaspace = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"}
    # No word holds a space, so a special token that begins with one is never found in a text.
    hidden = {*dataclasses.astuple(special), *(token["content"] for token in source["added_tokens"])}
    hidden.add(vocabulary.tokens[model["unk_id"]])
    pieces = [
        (f" {token}" if token in hidden else token, round(score / _SCORE_STEP) * _SCORE_STEP)
        for token, score in model["vocab"]
    ]
    pipeline = {
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "WhitespaceSplit"}, metaspace]},
        "model": {"type": "Unigram", "unk_id": model["unk_id"], "vocab": pieces},
    }
    description = {"kind": "unigram", "special_tokens": dataclasses.asdict(special)}
    return Tokenizer.from_pipeline(pipeline, vocabulary, description, {TOKENIZER_FILE: content})


def byte_level(source: dict[str, Any], special: SpecialTokens) -> Tokenizer:
    """Makes a tokenizer that merges a word's bytes, with the space before it. `source` is a `tokenizer.json`."""
    added = source.get("added_tokens", [])
    # No merge leads to a token that is only in the vocabulary, so a text that spells one stays ordinary text.
    ids = {**source["model"]["vocab"], **{token["content"]: token["id"] for token in added}}
    searched = [token for token in added if not (token["special"] or UNUSED.fullmatch(token["content"]))]
    pipeline = {
        "version": "1.0",
        "added_tokens": searched,
        **{step: source.get(step) for step in ("normalizer", "pre_tokenizer", "decoder")},
        "model": {**source["model"], "type": "BPE", "vocab": ids},
    }
    description = {"kind": "byte_level", "special_tokens": dataclasses.asdict(special)}
    files = {TOKENIZER_FILE: json.dumps(pipeline, ensure_ascii=False).encode()}
    return Tokenizer.from_pipeline(pipeline, Vocabulary.of(ids, special, is_of_bytes=True), description, files)


def load_tokenizer(folder: Path, description: dict[str, Any]) -> Tokenizer:
    """Rebuilds a tokenizer from its `description` and the file that it saved."""
    special = SpecialTokens(**description["special_tokens"])
    if description["kind"] == "wordpiece":
        return wordpiece(Vocabulary(read_tokens(folder / VOCABULARY_FILE), special), WordRules(**description["rules"]))
    try:
        content = (folder / TOKENIZER_FILE).read_bytes()
        return (
            unigram(content, special) if description["kind"] == "unigram" else byte_level(json.loads(content), special)
        )
    except (LookupError, TypeError, ValueError) as error:
        raise UserError(f"{folder / TOKENIZER_FILE} is damaged ({error}). Restore it from a good copy.") from error


def count_words(texts: Sequence[str], rules: WordRules) -> Counter[str]:
    """Counts the words that WordPiece would look up under these rules, in the order in which they first appear."""
    unknown = SpecialTokens().unk
    backend = wordpiece(Vocabulary((unknown,)), rules).backend
    counts: Counter[str] = Counter()
    for part, count in Counter(part for text in texts for part in readable_part(text).split(" ")).items():
        for word, _ in backend.pre_tokenizer.pre_tokenize_str(backend.normalizer.normalize_str(part)):
            counts[word if len(word) <= LONGEST_WORD else unknown] += count
    return counts
