"""Labels in words: what a label's name and description say, in a form that an encoder can read."""

from __future__ import annotations

import logging
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from core_tf.data.examples import Example
from core_tf.data.labels.label_set import LabelSet
from core_tf.errors import UserError
from core_tf.files import read_json

log = logging.getLogger(__name__)
_INNER_CAPITAL = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
_JOINING_MARKS = re.compile(r"[\s_:/|>-]+")
_STRAY_LETTERS = 0.05
_SERIAL_WORDS = ("label", "class", "tag", "category", "topic", "cluster")  # With a number, they say nothing.


class LabelText(NamedTuple):
    """What stands for one label. Either part is empty if it would say nothing."""

    name: str
    description: str


def label_words(labels: Sequence[str], descriptions: Mapping[str, str]) -> dict[str, LabelText]:
    """Spells out each label.

    Bare numbers and codes (`E11`) are left out, unless they tell two names apart, as in `python` and `python-2.7`. A
    serial name (`label_7`) gives no words, nor does a single letter, unless such names are rare, as `c` and `r` are.
    """
    categories = {code.lower(): meaning for code, meaning in known_codes("aapd").items() if not code.isalpha()}
    whole = {label: categories.get(label.lower()) or spelled_out(label) * ("://" not in label) for label in labels}
    plain = {label: " ".join(word for word in name.split() if not _is_code(word)) for label, name in whole.items()}
    uses = Counter(name.casefold() for name in plain.values())
    bare = {name.casefold() for label, name in plain.items() if name == whole[label]}
    letters = {name for name in plain.values() if name.isascii() and len(name) == 1}  # One Chinese character is a word.

    def name_of(label: str) -> str:
        name, key = plain[label], plain[label].casefold()
        is_serial = key not in bare and (uses[key] > len(labels) / 2 or key in _SERIAL_WORDS) and uses[key] > 1
        if not name or is_serial or (name in letters and len(letters) > _STRAY_LETTERS * len(labels)):
            return ""
        return name if uses[key] == 1 else whole[label]

    return {label: LabelText(name_of(label), descriptions.get(label, "")) for label in labels}


def label_text_rows(words: Mapping[str, LabelText], labels: LabelSet = LabelSet()) -> Sequence[Example]:  # noqa: B008
    """Makes a training row of each name and description. Without it, a label that no text has is trained away."""
    texts, absent = (
        [(label, text) for label, own in words.items() for text in dict.fromkeys(own) if text],
        labels.absent,
    )
    return [Example(label, text, labels.structure.with_ancestors([label]), unjudged=absent) for label, text in texts]


def as_within_a_text(names: Sequence[str]) -> list[str]:
    """Puts a space before each name, since a byte-level BPE has other pieces for a text's first word."""
    return [name and f" {name}" for name in names]


def known_codes(dataset: str) -> dict[str, str]:
    """Reads the label codes of `aapd` or `rcv1`, and what each means."""
    _, *lines = Path(__file__).with_name(f"{dataset}_labels.tsv").read_text().splitlines()
    return {cells[0]: cells[1] for cells in (line.split("\t") for line in lines)}


def describe(labels: Sequence[str], path: Path | None, declared: Mapping[str, str] = {}) -> list[str]:
    """Describes each label for LEAM and LSAN: by the file, as `declared`, by a known code, or by its name."""
    given = read_json(path) if path else {}
    if not isinstance(given, dict) or not all(isinstance(words, str) for words in given.values()):
        raise UserError(f'{path} must be a JSON object such as {{"cs.CV": "computer vision"}}.')
    if absent := given.keys() - set(labels):
        log.warning("%s describes labels that the data does not have: %s.", path, ", ".join(sorted(absent)[:8]))
    codes = {code.lower(): meaning for name in ("aapd", "rcv1") for code, meaning in known_codes(name).items()}
    given = {**declared, **given}
    return [given.get(label) or codes.get(label.lower()) or label.replace("_", " ") for label in labels]


def spelled_out(name: str) -> str:
    """Splits `card_lost` or `CardLost` into words."""
    return " ".join(filter(None, _JOINING_MARKS.split(_INNER_CAPITAL.sub(" ", name))))


def _is_code(word: str) -> bool:
    """Tells `42`, `2.7` and `E11` from `s3`, `2fa` and `html5`."""
    letters, digits = sum(map(str.isalpha, word)), sum(map(str.isdigit, word))
    return digits > letters and letters <= 1
