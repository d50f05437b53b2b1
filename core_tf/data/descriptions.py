"""The words that LEAM and LSAN start each label's vector from."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from core_tf.errors import UserError
from core_tf.files import read_json

log = logging.getLogger(__name__)


def known_codes(dataset: str) -> dict[str, str]:
    """The label codes of `aapd` or `rcv1`, and what each means."""
    lines = Path(__file__).with_name(f"{dataset}_labels.txt").read_text().splitlines()
    return {code: meaning for code, _, meaning in (line.partition(" ") for line in lines)}


def describe(labels: Sequence[str], path: Path | None, declared: Mapping[str, str] = {}) -> list[str]:
    """Describes each label: by the file, as `declared`, by the meaning of an AAPD or RCV1 code, or by its name."""
    given = read_json(path) if path else {}
    if not isinstance(given, dict) or not all(isinstance(words, str) for words in given.values()):
        raise UserError(f'{path} must be a JSON object such as {{"cs.CV": "computer vision"}}.')
    if absent := given.keys() - set(labels):
        log.warning("%s describes labels that the data does not have: %s.", path, ", ".join(sorted(absent)[:8]))
    codes = {code.lower(): meaning for name in ("aapd", "rcv1") for code, meaning in known_codes(name).items()}
    given = {**declared, **given}
    return [given.get(label) or codes.get(label.lower()) or label.replace("_", " ") for label in labels]
