from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from core_tf.errors import UserError


@dataclass(frozen=True)
class Vocabulary:
    """A BERT's word pieces, in the order of their ids, and its rules for case and accents."""

    tokens: tuple[str, ...]
    lower_case: bool
    strip_accents: bool

    @cached_property
    def ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.tokens)}

    def id_of(self, token: str) -> int:
        if token not in self.ids:
            raise UserError(f"The encoder's vocabulary has no {token}. Give --encoder a BERT model.")
        return self.ids[token]

    def unused_ids(self) -> list[int]:
        """Found by name: they are not one range of ids, and cased vocabularies start at `[unused1]`."""
        return [index for token, index in self.ids.items() if re.fullmatch(r"\[unused\d+\]", token)]

    def write(self, path: Path) -> None:
        path.write_text("\n".join(self.tokens) + "\n", encoding="utf-8")


def read_tokens(path: Path) -> tuple[str, ...]:
    # Not splitlines(): some pieces are characters that it takes for line ends.
    return tuple(path.read_text(encoding="utf-8").removesuffix("\n").split("\n"))
