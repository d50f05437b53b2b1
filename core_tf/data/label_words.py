"""Labels in words: what a label's name and description say, in a form that an encoder can read."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from core_tf.data.descriptions import known_codes
from core_tf.data.examples import Example

_INNER_CAPITAL = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
_JOINING_MARKS = re.compile(r"[\s_:/|>-]+")


class LabelWords(NamedTuple):
    """What stands for one label. Either part is empty if it would say nothing."""

    name: str
    description: str


def label_words(labels: Sequence[str], descriptions: Mapping[str, str]) -> dict[str, LabelWords]:
    """Spells out each label.

    A name that is a code (`E11`), or that only a number tells from another (`label_7`), gives no words.
    """
    categories = {code.lower(): meaning for code, meaning in known_codes("aapd").items() if not code.isalpha()}
    names = {label: categories.get(label.lower()) or _spelled(label) for label in labels}
    uses = Counter(name.casefold() for name in names.values())
    return {
        label: LabelWords(name if uses[name.casefold()] == 1 else "", descriptions.get(label, ""))
        for label, name in names.items()
    }


def word_rows(words: Mapping[str, LabelWords]) -> list[Example]:
    """Makes a training row of each name and description. Without it, a label that no text has is trained away."""
    return [Example(label, text, (label,)) for label, texts in words.items() for text in dict.fromkeys(texts) if text]


def _spelled(name: str) -> str:
    """Splits `card_lost` or `CardLost` into words, and drops those that hold a digit."""
    words = [word for word in _JOINING_MARKS.split(_INNER_CAPITAL.sub(" ", name)) if not re.search(r"\d", word)]
    spelled = " ".join(filter(None, words))
    return "" if spelled.isascii() and len(spelled) == 1 else spelled  # One Chinese character is a word.
