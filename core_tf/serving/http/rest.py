"""What the routes share in reading a request: its limits, its JSON, and the parts of its description."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from core_tf.answers.decision import Prediction
from core_tf.errors import UserError
from core_tf.serving.predictor import OnnxPredictor

_BYTES_BESIDE_A_NAME = 20  # A score, a flag and the punctuation.


class TooLarge(UserError):
    """A request is past one of the server's limits."""


class Limits(NamedTuple):
    texts: int
    body_bytes: int
    answer_bytes: int
    queue: int

    def check_texts(self, count: int) -> None:
        if count > self.texts:
            raise TooLarge(f"The request has {count} texts, and --max_texts is {self.texts}. Send them in parts.")

    def check_answer(self, entries: int, labels: Sequence[str], remedy: str) -> None:
        """Refuses an answer that would name and score a label so many times that it is too large."""
        sample = labels[:: len(labels) // 100 + 1]
        size = entries * (len("".join(sample).encode()) // len(sample) + _BYTES_BESIDE_A_NAME)
        if size > self.answer_bytes:
            raise TooLarge(
                f"The answer would have about {size} bytes, and --max_answer_bytes is {self.answer_bytes}. {remedy}"
            )


class Asked(NamedTuple):
    texts: list[str]
    allowed: np.ndarray | None = None
    top_k: int | None = None
    by_row: bool = True  # It gave `instances` and gets `predictions`; else it gave `inputs` and gets `outputs`.


Read = Callable[[bytearray, OnnxPredictor, Limits], Asked]
Write = Callable[[Asked, Prediction, OnnxPredictor], dict[str, Any]]


def parsed(body: bytearray, form: str) -> dict[str, Any]:
    """Reads a JSON object. `form` is a sentence that shows a right one."""
    try:
        request = json.loads(body)
    except (RecursionError, ValueError) as error:
        raise UserError(f"The body is not valid JSON ({error}). {form}") from error
    if not isinstance(request, dict):
        raise UserError(f"The body must be an object. {form}")
    return request


def check_keys(request: dict[str, Any], keys: Collection[str]) -> None:
    if unknown := [key for key in request if key not in keys]:
        raise UserError(f"The key {shown(unknown[0])} is unknown. The keys are {', '.join(keys)}.")


def shown(value: Any) -> str:
    """Describes a value briefly, and in ASCII, however large or deep it is."""
    if isinstance(value, dict):
        return f"an object with the keys {json.dumps(list(value)):.60}"
    return "a list" if isinstance(value, list) else f"{json.dumps(value):.60}"


def list_of(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items}


def object_of(**properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties}


STRING, NUMBER, INTEGER, FLAG = ({"type": name} for name in ("string", "number", "integer", "boolean"))
STRINGS, ERROR = list_of(STRING), object_of(error=STRING)
