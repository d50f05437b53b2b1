"""Reads a Hugging Face model's tokenizer. An option is either honoured or refused by name."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

from core_tf.encoders.sources.hugging_face import EXAMPLES, SENTENCE_FILE, read_architecture, read_optional, required
from core_tf.encoders.tokenizers.kinds import LONGEST_WORD, WordRules, byte_level, unigram, wordpiece
from core_tf.encoders.tokenizers.tokenizer import Tokenizer
from core_tf.encoders.tokenizers.vocabulary import SpecialTokens, Vocabulary, read_tokens
from core_tf.errors import UserError
from core_tf.files import read_json

# The classes that take `tokenizer.json` as it is. For the others, `tokenizer_config.json` overrules it.
_GENERIC_CLASSES = ("PreTrainedTokenizer", "TokenizersBackend")
_NAMED_CLASSES = tuple(
    f"{name}Tokenizer" for name in ("Bert", "DistilBert", "Electra", "MPNet", "Roberta", "XLMRoberta")
)
_WORD_RULES = {  # From the names in `tokenizer_config.json` to those in `tokenizer.json`.
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
}


def read_tokenizer(folder: Path, prefix: str = "") -> Tokenizer:
    """Reads the tokenizer, for texts that will follow that `prefix`."""
    try:
        return _read_tokenizer(folder, prefix)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise UserError(
            f"The tokenizer's files in {folder} are not as Transformers saves them ({error!r}). Fetch them again."
        ) from error


def _read_tokenizer(folder: Path, prefix: str) -> Tokenizer:
    pipeline, settings = (read_optional(folder / name) for name in ("tokenizer.json", "tokenizer_config.json"))
    model = pipeline.get("model", {})
    special = _special_tokens(folder, settings)
    settings["tokenizer_class"] = (settings.get("tokenizer_class") or _named_in_config(folder)).removesuffix("Fast")
    _expect(settings, "tokenizer_class", *_GENERIC_CLASSES, *_NAMED_CLASSES)
    lowers = read_optional(folder / SENTENCE_FILE).get("do_lower_case")  # Before the tokenizer sees a text.
    if lowers and ("merges" in model or isinstance(model.get("vocab"), list)):
        _refuse(f"has do_lower_case in {SENTENCE_FILE}")
    if "merges" in model:
        _check_byte_level(pipeline)
        if settings["tokenizer_class"] not in _GENERIC_CLASSES and "add_prefix_space" in settings:
            pipeline["pre_tokenizer"]["add_prefix_space"] = settings["add_prefix_space"]
        if prefix.endswith(" "):  # That space belongs to the first word's piece.
            pipeline["pre_tokenizer"]["add_prefix_space"] = True
        return byte_level(pipeline, special)
    _check_added_tokens(folder, pipeline, settings, special)
    if isinstance(model.get("vocab"), list):
        _check_unigram(pipeline)
        uncut = {**pipeline, "truncation": None, "padding": None}  # For others who read the saved file.
        return unigram(json.dumps(uncut, ensure_ascii=False).encode(), special)
    _check_wordpiece(pipeline, settings)
    rules = _word_rules(pipeline, settings)
    rules = dataclasses.replace(rules, lower_case=True) if lowers else rules
    return wordpiece(Vocabulary(_word_pieces(folder, pipeline), special), rules)


def _special_tokens(folder: Path, settings: dict[str, Any]) -> SpecialTokens:
    named = {**read_optional(folder / "special_tokens_map.json"), **settings}
    defaults = dataclasses.asdict(read_architecture(folder).special_tokens)
    return SpecialTokens(**{role: _content(named.get(f"{role}_token") or token) for role, token in defaults.items()})


def _named_in_config(folder: Path) -> str:
    return read_json(folder / "config.json").get("tokenizer_class") or "BertTokenizer"


def _check_added_tokens(
    folder: Path, pipeline: dict[str, Any], settings: dict[str, Any], special: SpecialTokens
) -> None:
    """Refuses words that were added to the vocabulary. Special tokens do no harm: no text is searched for them."""
    listed = [*pipeline.get("added_tokens", []), *settings.get("added_tokens_decoder", {}).values()]
    harmless = {*dataclasses.astuple(special), *(token["content"] for token in listed if token.get("special"))}
    added = {*map(_content, listed), *read_optional(folder / "added_tokens.json")} - harmless
    if added:
        _refuse(f"has added tokens, such as {min(added)!r}")


def _word_pieces(folder: Path, pipeline: dict[str, Any]) -> tuple[str, ...]:
    """The tokens of `tokenizer.json`, which Transformers prefers too, or else those of `vocab.txt`."""
    ids = pipeline.get("model", {}).get("vocab")
    if ids and sorted(ids.values()) == list(range(len(ids))):  # A repeated token leaves a gap.
        return tuple(sorted(ids, key=ids.__getitem__))
    if not (folder / "vocab.txt").exists():
        required(folder / "tokenizer.json")
        _refuse("has gaps in its ids")
    return read_tokens(folder / "vocab.txt")


def _word_rules(pipeline: dict[str, Any], settings: dict[str, Any]) -> WordRules:
    rules = dict(pipeline.get("normalizer") or {})
    if not rules or settings["tokenizer_class"] not in _GENERIC_CLASSES:
        rules.update({name: settings[key] for key, name in _WORD_RULES.items() if key in settings})
    lower_case = rules.get("lowercase", True)
    strip_accents = lower_case if rules.get("strip_accents") is None else rules["strip_accents"]
    return WordRules(lower_case, strip_accents, rules.get("handle_chinese_chars", True))


def _check_wordpiece(pipeline: dict[str, Any], settings: dict[str, Any]) -> None:
    _expect(settings, "do_basic_tokenize", True)
    _expect(settings, "never_split", None, [])
    steps = {step: _types(pipeline[step]) for step in ("normalizer", "pre_tokenizer") if step in pipeline}
    _expect(steps, "normalizer", ["BertNormalizer"])
    _expect(steps, "pre_tokenizer", ["BertPreTokenizer"])
    _expect(pipeline.get("normalizer", {}), "clean_text", True)
    model = pipeline.get("model", {})
    _expect(model, "type", "WordPiece")
    _expect(model, "continuing_subword_prefix", "##")
    _expect(model, "max_input_chars_per_word", LONGEST_WORD)


def _check_byte_level(pipeline: dict[str, Any]) -> None:
    """Accepts GPT-2's way of finding words, with which no piece spans the start of a word."""
    if _types(pipeline.get("pre_tokenizer")) != ["ByteLevel"] or pipeline["pre_tokenizer"]["type"] != "ByteLevel":
        _refuse("is a BPE, but not of bytes")
    _expect(pipeline["pre_tokenizer"], "use_regex", True)
    _expect({"normalizer": _types(pipeline.get("normalizer"))}, "normalizer", [], ["NFC"])
    _expect(pipeline["model"], "dropout", None, 0)
    _expect(pipeline["model"], "ignore_merges", False)
    for token in pipeline.get("added_tokens", []):
        takes_spaces = token.get("lstrip") or token.get("rstrip") or re.search(r"\S ", token["content"])
        if takes_spaces and not token.get("special"):
            _refuse(f"has an added token that spans words, {token['content']!r}")


def _check_unigram(pipeline: dict[str, Any]) -> None:
    """Accepts what Transformers makes of a SentencePiece model with the usual settings, old releases and new."""
    normalizers, pre_tokenizers = _steps(pipeline.get("normalizer")), _steps(pipeline.get("pre_tokenizer"))
    steps = {
        "normalizer": [step["type"] for step in normalizers if not _only_trims_spaces(step)],
        "pre_tokenizer": [step["type"] for step in pre_tokenizers],
    }
    _expect(steps, "normalizer", ["Precompiled"])
    _expect(steps, "pre_tokenizer", ["WhitespaceSplit", "Metaspace"], ["Metaspace"])
    for key, value in {"replacement": "▁", "add_prefix_space": True, "prepend_scheme": "always", "split": True}.items():
        _expect(pre_tokenizers[-1], key, value)
    _expect(pipeline["model"], "byte_fallback", False)


def _only_trims_spaces(step: dict[str, Any]) -> bool:
    return step["type"] == "Strip" or (step.get("pattern") == {"Regex": " {2,}"} and step["content"] in (" ", "▁"))


def _steps(step: dict[str, Any] | None) -> list[dict[str, Any]]:
    """The steps of a normalizer or a pre-tokenizer, which may be none, one, or a sequence."""
    return step.get("normalizers", step.get("pretokenizers", [step])) if step else []


def _types(step: dict[str, Any] | None) -> list[str]:
    return [part["type"] for part in _steps(step)]


def _content(token: str | dict[str, Any]) -> str:
    return token if isinstance(token, str) else token["content"]


def _expect(values: Mapping[Any, Any], key: str, *supported: object) -> None:
    """Refuses the tokenizer if it sets `key` to a value that is not among those `supported`."""
    if key in values and values[key] not in supported:
        _refuse(f"has {key} {values[key]!r}")


def _refuse(cause: str) -> NoReturn:
    raise UserError(
        f"The encoder's tokenizer {cause}, which is not supported. Give an encoder with BERT's WordPiece, XLM-R's "
        f"SentencePiece or RoBERTa's byte-level BPE, {EXAMPLES}."
    )
