"""The recipes that ship with the package: one flag file each, and the choice among them by language."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from core_tf.markup import words_of
from core_tf.options import Options, option

RECIPES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.flags"))}
_SAMPLED_TEXTS, _SAMPLED_CHARACTERS = 1000, 500
_ENGLISH = re.compile(  # Frequent words that other languages of the Latin script hardly have.
    r"\b(the|and|of|to|for|with|from|that|this|it|is|are|be|been|have|has|had|not|can|you|your|my|we|our|they|their"
    r"|how|what|when|why|which|would)\b"
)
_LEAST_ENGLISH_WORDS = 0.12  # English prose has twice this share.
_MOST_FOREIGN_TEXTS = 0.03


@dataclass(frozen=True)
class RecipeOptions(Options):
    """Recipe"""

    recipe: str | None = option(None, "A set of flags to start from; any other flag wins.", choices=tuple(RECIPES))


def recipe_for(texts: Sequence[str], are_prose: bool = True) -> str:
    """Takes `multilingual` in case of doubt, since its encoder reads English too."""
    sample = [words_of(text)[:_SAMPLED_CHARACTERS].lower() for text in texts[:: len(texts) // _SAMPLED_TEXTS + 1]]
    foreign = sum(not _is_english(text) and any(c.isalpha() and not c.isascii() for c in text) for text in sample)
    is_english = foreign <= _MOST_FOREIGN_TEXTS * len(sample) and (not are_prose or _is_english(" ".join(sample)))
    return "english" if is_english else "multilingual"


def _is_english(text: str) -> bool:
    return len(_ENGLISH.findall(text)) >= _LEAST_ENGLISH_WORDS * len(text.split())
