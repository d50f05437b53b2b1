"""What the routes share in reading a request: its limits, its JSON, and the parts of its description."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from pydantic import BaseModel, ValidationError

from core_tf.answers.decision import Prediction
from core_tf.data.reading.records import shown
from core_tf.errors import UserError
from core_tf.serving.predictor import OnnxPredictor

T = TypeVar("T", bound="Request")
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


class Request(BaseModel, strict=True, extra="forbid"):
    """What every route's body may hold. Another key is refused, since it may be a misspelt one."""

    only_labels: list[str] | None = None
    without_labels: list[str] | None = None


def parsed(kind: type[T], body: bytearray) -> T:
    """Reads a body, or says what is wrong with it and shows a right one."""
    form = f"Send {json.dumps(cast(Any, kind.model_config)['json_schema_extra']['examples'][0])}."
    try:
        return kind.model_validate(json.loads(body))  # pydantic's own parser refuses half of an emoji.
    except ValidationError as errors:
        error = errors.errors()[-1]
        faults = {
            "missing": "is missing",
            "extra_forbidden": f"is unknown. The keys are {', '.join(kind.model_fields)}",
        }
        fault = faults.get(error["type"], f"is {shown(error['input'])}. {error['msg']}")
        place = shown(error["loc"][0]) if error["loc"] else "The body must be an object, and"
        raise UserError(f"{place} {fault}. {form}") from errors
    except (RecursionError, ValueError) as error:
        raise UserError(f"The body is not valid JSON ({error}). {form}") from error
