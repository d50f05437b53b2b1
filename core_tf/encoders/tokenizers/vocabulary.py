"""The tokens that an encoder knows."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import tokenizers

from core_tf.errors import UserError

UNUSED = re.compile(r"\[unused\d+\]")


@dataclass(frozen=True)
class SpecialTokens:
    """How a vocabulary spells the tokens that stand for no text. The defaults are BERT's."""

    cls: str = "[CLS]"
    sep: str = "[SEP]"
    pad: str = "[PAD]"
    unk: str = "[UNK]"


@dataclass(frozen=True)
class Vocabulary:
    """An encoder's tokens, in the order of their ids."""

    tokens: tuple[str, ...]
    special: SpecialTokens = SpecialTokens()
    is_of_bytes: bool = False  # Each character of a token stands for one byte, and a token may begin with a space.

    @classmethod
    def of(cls, ids: Mapping[str, int], special: SpecialTokens, is_of_bytes: bool) -> Vocabulary:
        by_id = {index: token for token, index in ids.items()}  # A repeated token leaves a gap.
        return cls(tuple(by_id.get(index, "") for index in range(max(by_id) + 1)), special, is_of_bytes)

    @cached_property
    def spellings(self) -> tuple[str, ...]:
        """The tokens in a text's own letters. A token that holds part of a letter is spelled by its id."""
        if not self.is_of_bytes:
            return self.tokens
        decoder = tokenizers.decoders.ByteLevel()
        decoded = (decoder.decode([token]).strip() for token in self.tokens)
        return tuple(f"<{index}>" if "\ufffd" in own else own for index, own in enumerate(decoded))

    @cached_property
    def ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.tokens)}

    @property
    def cls_id(self) -> int:
        return self._special_id(self.special.cls)

    @property
    def sep_id(self) -> int:
        return self._special_id(self.special.sep)

    @property
    def pad_id(self) -> int:
        return self._special_id(self.special.pad)

    @property
    def unk_id(self) -> int:
        return self._special_id(self.special.unk)

    def unused_ids(self) -> list[int]:
        """Finds the `[unusedN]` tokens by name: they are not one range, and cased vocabularies start at N = 1."""
        return [index for token, index in self.ids.items() if UNUSED.fullmatch(token)]

    def _special_id(self, token: str) -> int:
        if token not in self.ids:
            raise UserError(f"The encoder's vocabulary has no {token}. Give --encoder a model with its own tokenizer.")
        return self.ids[token]


def read_tokens(path: Path) -> tuple[str, ...]:
    """Reads a `vocab.txt`: one token a line."""
    # Not splitlines(): some pieces are characters that it takes for line ends.
    return tuple(path.read_text(encoding="utf-8").removesuffix("\n").split("\n"))
