"""The JSON of a request to `/tag`, and of its answer."""

from __future__ import annotations

from typing import Any

import jmespath

from core_tf.answers.decision import Prediction
from core_tf.data.reading.options import Schema
from core_tf.data.reading.table import MISSING, Record, joined_text, text_parts
from core_tf.errors import UserError
from core_tf.serving.http.live_model import version_of
from core_tf.serving.http.rest import (
    FLAG,
    INTEGER,
    NUMBER,
    STRING,
    STRINGS,
    Asked,
    Limits,
    check_keys,
    list_of,
    object_of,
    parsed,
    shown,
)
from core_tf.serving.predictor import OnnxPredictor

_FORM = 'Send {"texts": ["a text", "another"]}.'
_KEYS = {
    "texts": list_of({"oneOf": [STRING, {"type": "object"}]}),
    "top_k": INTEGER,
    "only_labels": STRINGS,
    "without_labels": STRINGS,
}
_SCORES = {"type": "object", "additionalProperties": NUMBER}
REQUEST = {**object_of(**_KEYS), "examples": [{"texts": ["I was charged twice."], "top_k": 2}]}
ANSWER = object_of(answers=list_of(object_of(labels=STRINGS, scores=_SCORES, sure=FLAG)), version=INTEGER)


def read(body: bytearray, predictor: OnnxPredictor, limits: Limits) -> Asked:
    request = parsed(body, _FORM)
    check_keys(request, _KEYS)
    if not isinstance(values := request.get("texts"), list):
        raise UserError(f"texts is {shown(values) if 'texts' in request else 'missing'}, and must be a list. {_FORM}")
    limits.check_texts(len(values))
    if (top_k := request.get("top_k")) is not None and (type(top_k) is not int or top_k < 1):
        raise UserError(f"top_k is {shown(top_k)}, and must be a whole number of at least 1.")
    texts = [record_text(value, predictor.model.reading, f"texts[{index}]") for index, value in enumerate(values)]
    return Asked(texts, predictor.allowed(request.get("only_labels"), request.get("without_labels")), top_k)


def answer(asked: Asked, prediction: Prediction, predictor: OnnxPredictor, limits: Limits) -> dict[str, Any]:
    entries = 2 * int(prediction.predicted.sum())  # A name stands in `labels` and in `scores`.
    limits.check_answer(entries, predictor.labels, "Send fewer texts, or a smaller top_k.")
    return {"answers": prediction.records(predictor.labels), "version": int(version_of(predictor))}


def record_text(value: Any, reading: Schema, place: str) -> str:
    """Makes of a record the text that training would have. One that lacks a column is refused, not read in part."""
    if isinstance(value, str):
        return joined_text([value])
    columns = reading.text_columns or ("text",)
    cells = _cells(value, reading.text_path, columns) if isinstance(value, dict) else [MISSING]
    if any(cell is MISSING for cell in cells) or (parts := text_parts(cells)) is None:
        wanted = reading.text_path or ", ".join(map(repr, columns))
        raise UserError(
            f"{place} is {shown(value)}. Give a string, or a record with a text at what training read: {wanted}. "
            "An empty column may be null."
        )
    return joined_text(parts)


def _cells(record: Record, path: str | None, columns: tuple[str, ...]) -> list[Any]:
    if not path:
        return [_column(record, name) for name in columns]
    try:
        found = jmespath.search(path, record)
    except (RecursionError, TypeError, ValueError):  # jmespath's own errors are ValueErrors.
        found = None
    is_absent = found is None or (isinstance(found, list) and all(item is None for item in found))
    return [MISSING if is_absent else found]


def _column(record: Any, name: str) -> Any:
    """Finds a column's value. A name such as `fields.summary` may also lead into an inner object."""
    if not isinstance(record, dict):
        return MISSING
    outer, dot, inner = name.partition(".")
    return record[name] if name in record else _column(record.get(outer), inner) if dot else MISSING
