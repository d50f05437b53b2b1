"""Turns texts into token ids with the `tokenizers` library. It imports no TensorFlow."""

from __future__ import annotations

import json
import re
import unicodedata
from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tokenizers

from core_tf import limits
from core_tf.encoders.tokenizers.vocabulary import SpecialTokens, Vocabulary
from core_tf.files import written_whole
from core_tf.markup import words_of

_REMEMBERED_WORDS, _LONGEST_REMEMBERED = 200_000, 40  # Some 40 MB at most.
_BEFORE_SPACES = re.compile(r"(?<=\S)(?= )")
_UNSPACED_SCRIPTS = ("CJK", "HIRAGANA", "KATAKANA", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")


class WordPieces(NamedTuple):
    """A text's pieces, and the words that they spell."""

    ids: np.ndarray  # `[pieces]`
    word_of_piece: np.ndarray  # `[pieces]`: an index into `spans`.
    spans: list[tuple[int, int]]  # Each word's start and end in the text as it was written.


class _Words(dict[str, bytes]):
    """Gives each word's ids, packed, and remembers those of the words that it has cut lately."""

    def __init__(self, backend: tokenizers.Tokenizer) -> None:
        self._backend = backend

    def __missing__(self, word: str) -> bytes:
        packed = array("i", self._backend.encode(word).ids).tobytes()
        if len(self) >= _REMEMBERED_WORDS:
            self.clear()
        if len(word) <= _LONGEST_REMEMBERED:
            self[word] = packed
        return packed


@dataclass(frozen=True, repr=False)
class Tokenizer:
    """Turns texts into ids. It adds no special token, and a text that spells one stays ordinary text.

    No piece spans two words, so the library is given one word at a time, and a word that recurs is cut only once.
    That is faster than its batches, and starts no threads, which a process that forks would lose.
    """

    vocabulary: Vocabulary
    definition: str  # The content of a `tokenizer.json`.
    backend: tokenizers.Tokenizer = field(compare=False)  # Made from `definition`.
    description: Mapping[str, Any] = field(default_factory=dict)  # Its entry in a run's manifest.
    files: Mapping[str, bytes] = field(default_factory=dict)  # What a run keeps of it, by file name.
    reads_html: bool = False

    @classmethod
    def from_pipeline(
        cls, pipeline: dict[str, Any], vocabulary: Vocabulary, description: dict[str, Any], files: dict[str, bytes]
    ) -> Tokenizer:
        return cls(vocabulary, json.dumps(pipeline), _backend(pipeline), description, files)

    @classmethod
    def from_file(cls, path: Path, unknown_id: int, reads_html: bool = False) -> Tokenizer:
        """Reads an ONNX export's `tokenizer.json`."""
        definition = path.read_text(encoding="utf-8")
        backend = _backend(json.loads(definition))
        special = SpecialTokens(unk=backend.id_to_token(unknown_id) or "")
        is_of_bytes = isinstance(backend.pre_tokenizer, tokenizers.pre_tokenizers.ByteLevel)
        return cls(Vocabulary.of(backend.get_vocab(), special, is_of_bytes), definition, backend, reads_html=reads_html)

    def encode(self, texts: Sequence[str], keep: int) -> tuple[list[np.ndarray], int]:
        """The first `keep` ids of each text, and the number of texts that had more."""
        rows, cut, packed_ids = [], 0, self._words.__getitem__
        for text in texts:
            words = self._parts(readable_part(self.cleaned(text)))
            ids = np.frombuffer(b"".join(map(packed_ids, words[: keep + 1])), np.int32)
            if len(ids) <= keep < len(words) - 1:  # Some of those words gave no piece, so the rest may count.
                ids = np.frombuffer(b"".join(map(packed_ids, words)), np.int32)
            rows.append(ids[:keep].copy())
            cut += len(ids) > keep
        return rows, cut

    def ids_of_prefix(self, prefix: str) -> list[int]:
        """Encodes what stands before a text, and so follows no space."""
        if not (prefix and self.vocabulary.is_of_bytes):
            return self.backend.encode(prefix).ids
        pipeline = self.pipeline()
        pipeline["pre_tokenizer"]["add_prefix_space"] = False
        return _backend(pipeline).encode(prefix).ids

    def cleaned(self, text: str) -> str:
        """Gives the text that the ids stand for."""
        return words_of(text) if self.reads_html else text

    def words(self, text: str, keep: int) -> WordPieces:
        """The ids that `encode` gives for a `cleaned` text, with the words that they come from."""
        text = readable_part(text)
        ids: list[int] = []
        owners: list[int] = []
        spans: list[tuple[int, int]] = []
        for token, index, start, end in self._pieces(text):
            if len(ids) > keep and start > spans[-1][1]:  # A word that is cut is shown whole.
                break
            if spans and start == end:  # In a byte-level BPE, spaces can be a piece of their own.
                pass
            elif spans and _is_same_word(text, spans[-1][1], start, token):
                spans[-1] = spans[-1][0], max(end, spans[-1][1])
            else:
                spans.append((start, end))
            ids.append(index)
            owners.append(len(spans) - 1)
        word_of_piece = np.array(owners[:keep], np.int64)
        return WordPieces(np.array(ids[:keep], np.int32), word_of_piece, spans[: word_of_piece.max(initial=-1) + 1])

    @cached_property
    def _words(self) -> _Words:
        return _Words(self.backend)

    def _parts(self, text: str) -> list[str]:
        """Cuts a text at its spaces. For a byte-level BPE, each part keeps the spaces before it."""
        return _BEFORE_SPACES.split(text) if self.vocabulary.is_of_bytes else text.split(" ")

    def _pieces(self, text: str) -> Iterator[tuple[str, int, int, int]]:
        """Yields each piece's token and id, and its start and end in `text`."""
        offset = 0
        for part in self._parts(text):
            encoding, offset = self.backend.encode(part), text.index(part, offset)
            next_starts = [*(start for start, _ in encoding.offsets[1:]), len(part)]
            for token, index, (start, end), limit in zip(encoding.tokens, encoding.ids, encoding.offsets, next_starts):
                while end < limit and not part[end].isspace():  # An accent that was dropped or joined has no piece.
                    end += 1
                if self.vocabulary.is_of_bytes:
                    start = end - len(part[start:end].lstrip())
                yield token, index, offset + start, offset + end
            offset += len(part)

    def pipeline(self) -> dict[str, Any]:
        """The steps that make the ids, as a `tokenizer.json` lists them."""
        return json.loads(self.definition)

    def save(self, folder: Path) -> None:
        """Writes the vocabulary, in the file that other tools expect of this kind of tokenizer."""
        for name, content in self.files.items():
            with written_whole(folder / name) as partial:
                partial.write_bytes(content)


def readable_part(text: str) -> str:
    """Cuts a text to the limit, and makes valid Unicode of it."""
    if text.isascii():
        return text[: limits.TOKENIZED_BYTES]
    valid = re.sub("[\ud800-\udfff]", "\ufffd", text[: limits.TOKENIZED_BYTES])
    return valid.encode()[: limits.TOKENIZED_BYTES].decode(errors="replace")


def _backend(pipeline: dict[str, Any]) -> tokenizers.Tokenizer:
    model = pipeline["model"]
    if model["type"] != "Unigram":
        return tokenizers.Tokenizer.from_str(json.dumps(pipeline))
    # The library's JSON parser may miss a score's last bit, which decides ties such as `zz` + `z` and `z` + `zz`.
    backend = tokenizers.Tokenizer.from_str(json.dumps({**pipeline, "model": {"type": "Unigram", "vocab": [["", 0]]}}))
    backend.model = tokenizers.models.Unigram(list(map(tuple, model["vocab"])), model["unk_id"], False)
    return backend


def _is_same_word(text: str, word_end: int, start: int, token: str) -> bool:
    """Whether the piece `token`, from `start` on, belongs to the word that has reached `word_end`."""
    if start != word_end:
        return start < word_end  # Pieces overlap after a lone `▁`, or if one character became several.
    is_attached = token.startswith("##") or unicodedata.category(text[start : start + 1] or " ")[0] == "M"
    return is_attached or all(map(_continues_word, text[start - 1 : start + 1]))


def _continues_word(character: str) -> bool:
    """Whether it is a letter, a digit or a mark of a script that puts spaces between its words."""
    is_spaced = not unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS)
    return is_spaced and unicodedata.category(character)[0] in "LMN"
